"""Grouped splits, weighted sampling, augmentation and the DataModule."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mozzie.datamodules.grouped import GroupedDataModule

__all__ = ["GroupedDataModule"]


def __getattr__(name: str) -> Any:
    """Imported when first used: a finished study needs its splits, but not torch."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from mozzie.datamodules.grouped import GroupedDataModule

    return GroupedDataModule
