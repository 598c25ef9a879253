"""Loading CLIP into transformers, from a transformers model or from OpenAI's weights as timm publishes them."""

from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import CLIPConfig, CLIPModel, CLIPTokenizer

from mozzie.cache import cached_folder
from mozzie.config.networks import ClipSettings
from mozzie.errors import InputError
from mozzie.lightning_modules.weights import downloading

OPENAI_B32 = ClipSettings().model

# open_clip's names to transformers', applied in order.
_RENAMES = (
    ("visual.transformer.resblocks", "vision_model.encoder.layers"),
    ("transformer.resblocks", "text_model.encoder.layers"),
    ("visual.class_embedding", "vision_model.embeddings.class_embedding"),
    ("visual.conv1", "vision_model.embeddings.patch_embedding"),
    ("visual.positional_embedding", "vision_model.embeddings.position_embedding.weight"),
    ("positional_embedding", "text_model.embeddings.position_embedding.weight"),
    ("token_embedding", "text_model.embeddings.token_embedding"),
    ("visual.ln_pre", "vision_model.pre_layrnorm"),
    ("visual.ln_post", "vision_model.post_layernorm"),
    ("ln_final", "text_model.final_layer_norm"),
    ("ln_1", "layer_norm1"),
    ("ln_2", "layer_norm2"),
    ("c_fc", "fc1"),
    ("c_proj", "fc2"),
    (".attn.", ".self_attn."),
)


def load_clip(name: str, pretrained: bool) -> tuple[CLIPModel, CLIPTokenizer]:
    transformers.logging.disable_progress_bar()
    with downloading(name):
        converts = name == OPENAI_B32 and pretrained
        source = str(cached_folder("weights", name, _convert_openai_weights)) if converts else name
        tokenizer = CLIPTokenizer.from_pretrained(source)
        if pretrained:
            loaded: Any = CLIPModel.from_pretrained(source, output_loading_info=True, attn_implementation="sdpa")
            model, report = loaded
            if report["missing_keys"]:
                raise ValueError(f"{len(report['missing_keys'])} of CLIP's tensors are missing")
        elif name == OPENAI_B32:
            model = CLIPModel(CLIPConfig())
        else:
            model = CLIPModel(CLIPConfig.from_pretrained(source, attn_implementation="sdpa"))
    # transformers builds an empty tokenizer, without a word, from a folder that has none.
    if len(tokenizer) < 10:
        raise InputError(f"'{name}' has no tokenizer files.")
    return model.float(), tokenizer


def rename_open_clip(state: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for key, tensor in state.items():
        for old, new in _RENAMES:
            key = key.replace(old, new)
        if "in_proj_" in key:
            for part, chunk in zip("qkv", tensor.chunk(3), strict=True):
                renamed[key.replace("in_proj_", f"{part}_proj.")] = chunk.clone()
        elif key in ("visual.proj", "text_projection"):
            renamed[key.replace("visual.proj", "visual_projection") + ".weight"] = tensor.T.contiguous()
        else:
            renamed[key] = tensor
    return renamed


def _convert_openai_weights(folder: Path) -> None:
    state = load_file(hf_hub_download(OPENAI_B32, "open_clip_model.safetensors"))
    CLIPConfig().save_pretrained(folder)
    CLIPTokenizer.from_pretrained(OPENAI_B32).save_pretrained(folder)
    save_file(rename_open_clip(state), folder / "model.safetensors", {"format": "pt"})
