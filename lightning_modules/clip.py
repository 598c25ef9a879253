"""CLIP's two towers, run layer by layer so that frozen layers run once, and the networks built on them."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from timm.data.constants import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD
from torch import Tensor, nn
from torch.nn.functional import normalize

from mozzie.config.settings import Settings
from mozzie.errors import InputError
from mozzie.files import digest
from mozzie.lightning_modules.clip_weights import load_clip
from mozzie.lightning_modules.network import Answer, Branch, BranchedNetwork, Classes, Network, Normalise

MAX_LOGIT_SCALE = math.log(100)
_SOURCES = "clip"


class ImageTower(nn.Module):
    def __init__(self, model: Any, settings: Settings) -> None:
        super().__init__()
        self.model = model
        plain = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
        self.normalise = Normalise(*((OPENAI_CLIP_MEAN, OPENAI_CLIP_STD) if settings.clip.normalise else plain))
        layers = model.encoder.layers
        self.frozen = round(settings.frozen_depth * len(layers))
        self.all_frozen = self.frozen == len(layers)
        layers[-1].self_attn.k_proj.bias.requires_grad_(False)  # No answer depends on it.
        self.key = ""
        if self.frozen:
            for module in model.embeddings, model.pre_layrnorm, model if self.all_frozen else layers[: self.frozen]:
                module.requires_grad_(False)
            if settings.pretrained and not settings.warm_start:
                sample = model.embeddings.class_embedding.tolist(), layers[self.frozen - 1].mlp.fc2.bias.tolist()
                self.key = digest("clip", settings.clip.model, sample, settings.clip.normalise, self.frozen)

    def encode(self, pictures: Tensor) -> Tensor:
        return self._run(self._embed(pictures), 0, self.frozen) if self.frozen else pictures

    def forward(self, encoded: Tensor) -> Tensor:
        """The pooled features [N, width]."""
        hidden = encoded if self.frozen else self._embed(encoded)
        return self._run(hidden, self.frozen, len(self.model.encoder.layers))

    def explained_layers(self) -> dict[str, nn.Module]:
        # By the last layers, tokens of empty patches hold information on the whole picture.
        layers = self.model.encoder.layers
        return {"saliency": layers[len(layers) // 2].layer_norm1}

    def _embed(self, pictures: Tensor) -> Tensor:
        resized = pictures.shape[1] != self.model.config.image_size
        tokens: Tensor = self.model.pre_layrnorm(self.model.embeddings(self.normalise(pictures), resized))
        return tokens

    def _run(self, hidden: Tensor, start: int, stop: int) -> Tensor:
        layers = self.model.encoder.layers
        for depth in range(start, stop):
            if depth < len(layers) - 1:
                hidden = layers[depth](hidden, None)
            else:
                hidden = self.model.post_layernorm(_class_token_after(layers[depth], hidden))
        return hidden


def _class_token_after(layer: Any, hidden: Tensor) -> Tensor:
    """Only the class token leaves the last layer. With one query, no other token needs projecting: the query goes back
    through the keys' weights, and the tokens are mixed before the values' weights."""
    attention, normed = layer.self_attn, layer.layer_norm1(hidden)
    keys, values = (
        each.weight.unflatten(0, (attention.num_heads, -1)) for each in (attention.k_proj, attention.v_proj)
    )
    query = attention.q_proj(normed[:, 0]).unflatten(1, (attention.num_heads, -1)) * attention.scale
    # The keys' bias adds the same to each token's score, so the softmax does not see it.
    shares = (torch.einsum("nhd,hdw->nhw", query, keys) @ normed.transpose(1, 2)).float().softmax(2)
    mixed = torch.einsum("nhw,hdw->nhd", shares.to(normed.dtype) @ normed, values).flatten(1) + attention.v_proj.bias
    token = hidden[:, 0] + attention.out_proj(mixed)
    result: Tensor = token + layer.mlp(layer.layer_norm2(token))
    return result


class TextTower(nn.Module):
    """Embeds a fixed list of prompts, each once per step however many frames share it."""

    ids: Tensor
    ends: Tensor
    trained_tokens: Tensor

    def __init__(self, model: Any, tokenizer: Any, prompts: Sequence[str], settings: Settings) -> None:
        super().__init__()
        self.model, self.tokenizer, self.max_tokens = model, tokenizer, settings.clip.max_tokens
        layers = model.encoder.layers
        self.frozen = len(layers) if settings.clip.freeze_text else round(settings.frozen_depth * len(layers))
        self.set_prompts(prompts)
        # Only the prompts' own rows of the token table ever get a gradient. Training a shift on those rows
        # gives the same steps as training the table, and spares the optimiser 25 million weights.
        self.register_buffer("trained_tokens", self.ids.unique())
        self.token_shift = nn.Parameter(torch.zeros(len(self.trained_tokens), model.config.hidden_size))
        model.embeddings.token_embedding.requires_grad_(False)
        if self.frozen:
            self.token_shift.requires_grad_(False)
            for module in model.embeddings, model if self.frozen == len(layers) else layers[: self.frozen]:
                module.requires_grad_(False)

    def set_prompts(self, prompts: Sequence[str]) -> None:
        tokens = self.tokenizer(
            list(prompts), padding=True, truncation=True, max_length=self.max_tokens, return_tensors="pt"
        )
        self.register_buffer("ids", tokens["input_ids"], persistent=False)
        self.register_buffer("ends", tokens["attention_mask"].sum(dim=1) - 1, persistent=False)
        self._frozen_output: Tensor | None = None

    def forward(self) -> Tensor:
        if self.frozen and self._frozen_output is None:
            with torch.no_grad(), torch.autocast(self.ids.device.type, enabled=False):
                self._frozen_output = self._run(self._embed(), 0, self.frozen)
        hidden = self._embed() if self._frozen_output is None else self._frozen_output.to(self.ids.device)
        hidden = self._run(hidden, self.frozen, None)
        pooled: Tensor = self.model.final_layer_norm(hidden[torch.arange(len(hidden)), self.ends])
        return pooled

    def _embed(self) -> Tensor:
        shift = (self.ids[..., None] == self.trained_tokens).float() @ self.token_shift
        tokens: Tensor = self.model.embeddings(self.ids) + shift
        return tokens

    def _run(self, hidden: Tensor, start: int, stop: int | None) -> Tensor:
        # Attention is causal, so the padding after a prompt's end needs no mask.
        for layer in self.model.encoder.layers[start:stop]:
            hidden = layer(hidden, None, is_causal=True)
        return hidden


class _OnClip(Network):
    config: Any
    tokenizer: Any
    image: ImageTower

    def encode(self, inputs: Tensor) -> Tensor:
        return self.image.encode(inputs)

    def explained_layers(self) -> dict[str, nn.Module]:
        return self.image.explained_layers()

    def save_sources(self, folder: Path) -> None:
        self.config.save_pretrained(folder / _SOURCES)
        self.tokenizer.save_pretrained(folder / _SOURCES)

    @staticmethod
    def from_sources(folder: Path) -> dict[str, Any]:
        return {"clip": {"model": str(folder / _SOURCES)}}


class ClipNetwork(_OnClip):
    """Classifies a frame by the nearest inference prompt, after an LSTM over its sequence if there is one."""

    training_prompts: Tensor
    prompt_counts: Tensor
    settled_classes: Tensor | None

    def __init__(self, settings: Settings, classes: Classes) -> None:
        super().__init__()
        if len(classes) > 1:
            raise InputError("CLIP learns one task: give the DataModule max_tasks=1.")
        clip, self.tokenizer = load_clip(settings.clip.model, settings.pretrained)
        self.config = clip.config
        prompts = [settings.clip.prompts_for(name) for names in classes.values() for name in names]
        # The inference prompts come first, a class each.
        texts = [prompt.inference for prompt in prompts]
        texts += dict.fromkeys(text for prompt in prompts for text in prompt.train if text not in texts)
        table = [torch.tensor([texts.index(text) for text in prompt.train]) for prompt in prompts]
        self.register_buffer("training_prompts", nn.utils.rnn.pad_sequence(table, batch_first=True), persistent=False)
        self.register_buffer("prompt_counts", torch.tensor([len(row) for row in table]), persistent=False)
        self.register_buffer("settled_classes", None, persistent=False)

        self.image = ImageTower(clip.vision_model, settings)
        self.text = TextTower(clip.text_model, self.tokenizer, texts, settings)
        self.image_projection = clip.visual_projection
        self.text_projection = clip.text_projection
        learned = settings.clip.learned_temperature
        self.logit_scale = clip.logit_scale if learned else nn.Parameter(torch.zeros(()), requires_grad=False)
        self.frozen_key, self.sequence_length = self.image.key, settings.sequence_length
        width = clip.config.projection_dim
        self.lstm = nn.LSTM(width, width, batch_first=True) if self.sequence_length > 1 else None
        self._require_distinct_prompts()

    def set_inference_prompts(self, prompts: Sequence[str]) -> None:
        self.text.set_prompts(prompts)
        self.settled_classes = None
        self._require_distinct_prompts()

    def embed_images(self, encoded: Tensor) -> Tensor:
        embeddings = self.image_projection(self.image(encoded)).float()
        if self.lstm is not None:
            # Padding follows a short video's frames and the LSTM reads forwards, so no real frame sees it.
            # The skip connection keeps CLIP's embedding while the LSTM is still random.
            with torch.autocast(embeddings.device.type, enabled=False):
                sequences = embeddings.unflatten(0, (-1, self.sequence_length))
                embeddings = embeddings + self.lstm(sequences)[0].flatten(0, 1)
        return normalize(embeddings, dim=-1)

    def embed_prompts(self) -> Tensor:
        return normalize(self.text_projection(self.text()).float(), dim=-1)

    def embed_classes(self) -> Tensor:
        if self.settled_classes is not None:
            return self.settled_classes
        return self.embed_prompts()[: len(self.prompt_counts)]

    def draw_prompts(self, labels: Tensor) -> Tensor:
        """For each label, the row of one of its class's training prompts. Validation takes them in turn."""
        counts, turns = self.prompt_counts[labels], torch.arange(len(labels), device=labels.device)
        choice = (torch.rand(len(labels), device=labels.device) * counts).long() if self.training else turns % counts
        return self.training_prompts[labels, choice]

    def similarity(self, images: Tensor, texts: Tensor) -> Tensor:
        # In float32: scaled by 100, bfloat16's rounding of a cosine is as large as the gap between prompts.
        with torch.autocast(images.device.type, enabled=False):
            return self.logit_scale.clamp(max=MAX_LOGIT_SCALE + 1e-4).exp() * images @ texts.T

    def answer(self, encoded: Tensor) -> Answer:
        images = self.embed_images(encoded)
        return Answer([self.similarity(images, self.embed_classes())], [images])

    def new_parameters(self) -> Iterator[nn.Parameter]:
        return self.lstm.parameters() if self.lstm else iter(())

    def settle(self) -> None:
        with torch.no_grad():
            self.settled_classes = self.embed_classes()

    def _require_distinct_prompts(self) -> None:
        inference = self.text.ids[: len(self.prompt_counts)]
        if len(inference.unique(dim=0)) < len(inference):
            raise InputError(
                f"Two classes have the same inference prompt within its first {self.text.max_tokens} tokens. "
                "Change clip.prompts, or raise clip.max_tokens."
            )


class ClipVisionNetwork(_OnClip, BranchedNetwork):
    """CLIP's image tower with a linear head, and no text."""

    def __init__(self, settings: Settings, classes: Classes) -> None:
        super().__init__()
        clip, self.tokenizer = load_clip(settings.clip.model, settings.pretrained)
        self.config = clip.config
        self.image = ImageTower(clip.vision_model, settings)
        self.frozen_key = self.image.key
        self.branches.extend(
            Branch(nn.Identity(), clip.visual_projection.in_features, len(names)) for names in classes.values()
        )

    def features(self, encoded: Tensor) -> Tensor:
        pooled: Tensor = self.image(encoded)
        return pooled

    def new_parameters(self) -> Iterator[nn.Parameter]:
        return self.branches.parameters()
