"""Finding pretrained weights. A failed download is an error, never a random start."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import timm

from mozzie.config.settings import Settings
from mozzie.errors import InputError, did_you_mean
from mozzie.files import is_disk_full

CLIP_IMAGE_SIZE = 224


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


def backbone_config(name: str) -> Any:
    """timm's record of a backbone: its input size, mean and deviation."""
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError:
        config = None
    if config is None:
        known = timm.list_models(include_tags="." in name)
        raise InputError(f"timm has no backbone '{name}'.{did_you_mean(name, known)}")
    return config


def input_size(settings: Settings) -> int:
    """The side of the network's input: `image_size`, or else the size that the weights were trained at."""
    own = backbone_config(settings.backbone).input_size[-1] if settings.network == "vectorbrain" else CLIP_IMAGE_SIZE
    return settings.image_size or int(own)
