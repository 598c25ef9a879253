"""Mosquito imaging experiments on Lightning. Each command is a function here, imported when first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mozzie.environment import keep_libraries_offline, require_training_libraries
from mozzie.errors import InputError, StudyError

if TYPE_CHECKING:
    from pathlib import Path

    from mozzie.serving.model import Model

keep_libraries_offline()

_HOMES = {
    "simulate_photos": "simulate.photos",
    "simulate_videos": "simulate.videos",
    "check": "audit.check",
    "train": "experiments.training",
    "ablate": "experiments.ablation",
    "tune": "experiments.search",
    "detector": "experiments.detectors.benchmarking",
    "predict": "serving.prediction",
    "review": "reviewing.queue",
    "serve": "serving.server",
    "evaluate": "experiments.evaluation",
    "export": "experiments.exports.exporting",
    "track": "experiments.animal_tracking",
    "ui": "experiments.ui",
}
__all__ = ["InputError", "StudyError", "load"]


def load(folder: str | Path, detector: str | Path | None = None) -> Model:
    """Open a model folder for prediction. This imports no torch."""
    from mozzie.serving.model import Model

    return Model(folder, detector)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mozzie' has no attribute '{name}'")
    if _HOMES[name].startswith("experiments") and name != "track":  # That needs them only to learn a detector.
        require_training_libraries()
    return getattr(import_module(f"mozzie.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_HOMES]
