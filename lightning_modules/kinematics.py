"""Logistic regression on standardised movement statistics."""

from torch import Tensor, nn

from mozzie.config.settings import Settings
from mozzie.lightning_modules.network import Branch, BranchedNetwork, Classes
from mozzie.tracking.views import STATISTICS


class KinematicsNetwork(BranchedNetwork):
    def __init__(self, settings: Settings, classes: Classes) -> None:
        super().__init__()
        self.standardise = nn.BatchNorm1d(len(STATISTICS), affine=False, momentum=None)
        self.branches.extend(Branch(nn.Identity(), len(STATISTICS), len(names)) for names in classes.values())
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def features(self, encoded: Tensor) -> Tensor:
        return standardised(self.standardise, encoded.sqrt())  # Roots tame the long tails of speeds and durations.

    def penalty(self) -> Tensor | float:
        return lasso(self.branches, len(STATISTICS))


def standardised(norm: nn.Module, values: Tensor) -> Tensor:
    """Bounded, so that one wild value cannot outvote the rest."""
    standard: Tensor = norm(values)
    return standard.clamp(-3, 3)


def lasso(branches: nn.Module, first: int) -> Tensor | float:
    """On the `first` features: with few videos, the statistics that tell nothing would otherwise add their noise."""
    return 0.03 * sum(weight[:, :first].abs().sum() for weight in branches.parameters() if weight.ndim == 2)
