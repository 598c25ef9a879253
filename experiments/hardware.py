"""The device that trains, its arithmetic and its memory."""

import ctypes
import gc
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # mallopt's parameters
_LIGHTNING_NAMES = {torch.float32: "32-true", torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed"}


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu")


def arithmetic(precision: str = "auto") -> torch.dtype:
    """`auto` is the half precision that the hardware has. Emulated, one is slower than float32."""
    if precision != "auto":
        dtype: torch.dtype = getattr(torch, precision)
        return dtype
    match device().type:
        case "cuda":
            return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
        case "cpu" if torch.cpu._is_avx512_bf16_supported():
            return torch.bfloat16
    return torch.float32


def trainer_hardware(precision: str = "auto") -> dict[str, Any]:
    """Arguments for a Trainer."""
    return {"accelerator": device().type, "precision": _LIGHTNING_NAMES[arithmetic(precision)]}


def autocast(precision: str = "auto") -> torch.autocast:
    dtype = arithmetic(precision)
    halved = dtype != torch.float32
    return torch.autocast(device().type, dtype if halved else None, enabled=halved)


@contextmanager
def full_float32() -> Iterator[None]:
    """By default, cuDNN rounds float32 to a 10-bit mantissa in convolutions."""
    with autocast("float32"), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def describe_hardware(precision: str = "auto") -> str:
    """Which device trains, and why it is no GPU."""
    dtype = str(arithmetic(precision)).removeprefix("torch.")
    if device().type != "cpu":
        return f"Training on {torch.cuda.get_device_name() if device().type == 'cuda' else 'the Apple GPU'} in {dtype}."
    why = "no GPU was found"
    if shutil.which("nvidia-smi"):
        why = "this torch has no CUDA" if torch.version.cuda is None else _why_no_cuda()
    return f"Training on the CPU in {dtype}: {why}."


def release_memory() -> None:
    """torch keeps a GPU's memory for itself, where other processes' fits need it."""
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def _why_no_cuda() -> str:
    try:
        torch.cuda.init()
    except RuntimeError as error:
        return f"torch cannot use the NVIDIA GPU ({str(error).splitlines()[0].rstrip('.')})"
    return "torch sees no GPU"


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
