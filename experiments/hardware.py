"""The device that trains, its arithmetic and its memory."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from mozzie.config.settings import Settings

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # mallopt's parameters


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


@contextmanager
def reused_memory() -> Iterator[None]:
    """glibc hands large tensors back to the kernel after each step, and zeroing them again takes a quarter of a fit."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        # The values that glibc's own tuning ends at, as any call of mallopt turns that off.
        for parameter, value in (_MMAP_MAX, 65536), (_MMAP_THRESHOLD, 32 << 20), (_TRIM_THRESHOLD, 64 << 20):
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)
