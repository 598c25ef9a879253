"""What the networks on a timm model share."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from timm.models._hub import save_config_for_hf
from torch import Tensor, nn

from mozzie.config.settings import Settings
from mozzie.lightning_modules.network import BranchedNetwork
from mozzie.lightning_modules.weights import create_backbone, timm_name

_SOURCES = "backbone"


class TimmNetwork(BranchedNetwork):
    backbone: Any
    frozen: list[nn.Module]

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.frozen:
            module.training = False
        return self

    def new_parameters(self) -> Iterator[nn.Parameter]:
        old = set(self.backbone.parameters() if self.settings.pretrained or self.settings.warm_start else ())
        return (parameter for parameter in self.parameters() if parameter not in old)

    def summary(self, encoded: Tensor) -> Tensor:
        """[N, width], from the output of a backbone that is all frozen."""
        return encoded.reshape(len(encoded), -1, encoded.shape[-1]).mean(1)

    def save_sources(self, folder: Path) -> None:
        """timm knows its own models by name. One from a folder or a hub needs its description."""
        if ":" in timm_name(self.settings.backbone):
            (folder / _SOURCES).mkdir()
            outline = create_backbone(self.settings.model_copy(update={"pretrained": False}))
            outline.pretrained_cfg.pop("file", None)  # It is a path of this machine.
            save_config_for_hf(outline, str(folder / _SOURCES / "config.json"))

    @staticmethod
    def from_sources(folder: Path) -> dict[str, Any]:
        return {"backbone": str(folder / _SOURCES)} if (folder / _SOURCES).is_dir() else {}
