"""From settings to a LightningModule."""

from typing import Any

from mozzie.config.settings import Settings
from mozzie.lightning_modules.classifier import Classifier
from mozzie.lightning_modules.multi_task import MultiTaskModule
from mozzie.lightning_modules.network import KinematicsNetwork
from mozzie.lightning_modules.vectorbrain import VectorBrain
from mozzie.tracking.views import STATISTICS


def build_module(settings: Settings, classes: dict[str, list[str]]) -> Classifier[Any]:
    counts = [len(names) for names in classes.values()]
    if settings.network == "vectorbrain":
        return MultiTaskModule(VectorBrain(settings, counts), settings, classes)
    if settings.network == "kinematics":
        return MultiTaskModule(KinematicsNetwork(len(STATISTICS), counts), settings, classes)

    # transformers takes seconds to import, and photo studies never need it.
    from mozzie.lightning_modules.clip import ClipNetwork, ClipVisionNetwork
    from mozzie.lightning_modules.contrastive import ContrastiveModule

    if settings.network == "clip_vision":
        return MultiTaskModule(ClipVisionNetwork(settings, counts), settings, classes)
    (names,) = classes.values()
    return ContrastiveModule(ClipNetwork(settings, names), settings, classes)
