"""Finding and freezing pretrained weights. A failed download is an error, never a random start."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import timm
from timm.models import PretrainedCfg, load_model_config_from_hf
from timm.models._hub import load_model_config_from_path
from torch import nn

from mozzie.config.settings import Settings
from mozzie.errors import InputError, did_you_mean
from mozzie.files import digest, file_digest, is_disk_full

_USUAL_SIZE = 224


@contextmanager
def downloading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_disk_full(error):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The pretrained weights '{name}' could not be loaded ({cause}). Check the name and the connection to "
            "huggingface.co. To train from random weights instead, pass --set pretrained=false."
        ) from error


def timm_name(backbone: str) -> str:
    return f"local-dir:{backbone}" if Path(backbone, "config.json").is_file() else backbone


def backbone_config(backbone: str) -> Any:
    """timm's record of a backbone: its input size, mean and deviation."""
    source, _, place = timm_name(backbone).partition(":")
    if place:
        with downloading(backbone):
            load = load_model_config_from_path if source == "local-dir" else load_model_config_from_hf
            stored = load(place)[0]
        return PretrainedCfg(
            **{key: stored[key] for key in stored.keys() & {"input_size", "fixed_input_size", "mean", "std"}}
        )
    try:
        config = timm.get_pretrained_cfg(backbone)
    except RuntimeError:
        config = None
    if config is None:
        known = timm.list_models(include_tags="." in backbone)
        raise InputError(f"'{backbone}' is no timm model, nor a folder with one.{did_you_mean(backbone, known)}")
    return config


def create_backbone(settings: Settings, **options: Any) -> Any:
    if backbone_config(settings.backbone).fixed_input_size:
        options["img_size"] = input_size(settings)
    with downloading(settings.backbone):
        return timm.create_model(timm_name(settings.backbone), pretrained=settings.pretrained, **options)


def frozen_key(settings: Settings, *details: object) -> str:
    """Names pretrained weights that stay as they are. Random or warm-started ones have no name."""
    if not settings.pretrained or settings.warm_start:
        return ""
    files = [file_digest(file) for file in sorted(Path(settings.backbone).glob("*.*"))]
    return digest(settings.network, files or settings.backbone, *details)


def input_size(settings: Settings) -> int:
    """The side of the network's input: `image_size`, or else the size that the weights were trained at."""
    own = backbone_config(settings.backbone).input_size[-1] if "backbone" in settings.applicable else _USUAL_SIZE
    return settings.image_size or int(own)


def by_timm_name(backbone: nn.Module) -> dict[str, nn.Module]:
    """Modules in running order. timm's feature wrappers turn dots into underscores, or add `model.`."""
    return {name.removeprefix("model.").replace(".", "_"): module for name, module in backbone.named_modules()}


def freeze(backbone: nn.Module, stages: Sequence[Mapping[str, Any]], settings: Settings) -> list[nn.Module]:
    """Freeze the first `frozen_depth` of the stages, and return the modules that must stay in evaluation mode."""
    count, modules = round(settings.frozen_depth * len(stages)), by_timm_name(backbone)
    frozen = list(modules.values()) if count else []
    if 0 < count < len(stages):
        last = list(modules[stages[count - 1]["module"].replace(".", "_")].modules())[-1]
        frozen = frozen[: frozen.index(last) + 1]
    for module in frozen:
        for parameter in module.parameters(recurse=False):
            parameter.requires_grad_(False)
    if settings.keeps_statistics and (settings.pretrained or settings.warm_start):
        frozen += [module for module in modules.values() if isinstance(module, nn.BatchNorm2d)]
    return frozen
