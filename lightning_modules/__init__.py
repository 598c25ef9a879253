"""The LightningModules, their networks and their losses."""

from mozzie.lightning_modules.contrastive import ContrastiveModule
from mozzie.lightning_modules.multi_task import MultiTaskModule

__all__ = ["ContrastiveModule", "MultiTaskModule"]
