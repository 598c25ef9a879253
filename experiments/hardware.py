"""The device that trains, and its arithmetic."""

import torch

from mozzie.config.settings import Settings


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_bfloat16() -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def uses_bfloat16(settings: Settings) -> bool:
    if settings.precision != "auto" or settings.network == "kinematics":
        return settings.precision == "bfloat16"
    return has_bfloat16()


def autocast(settings: Settings, enabled: bool = True) -> torch.autocast:
    return torch.autocast(device().type, torch.bfloat16, enabled=enabled and uses_bfloat16(settings))
