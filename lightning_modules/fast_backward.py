"""The same gradients by faster routes, for the layers of EfficientNet and its kin.

On x86, oneDNN has fast depthwise kernels for the forward pass, but backwards only for filters up to three wide and,
in bfloat16, only without a stride. The rest took half of a training step.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad, silu
from torch.nn.grad import conv2d_weight
from torch.overrides import TorchFunctionMode

_FAST_WIDTH = 3
_IS_X86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")


def fast_backward(device: torch.device) -> AbstractContextManager[object]:
    """Stands in for three functions while a forward pass runs, so the network itself stays timm's."""
    return _StandIns() if _IS_X86 and device.type == "cpu" else nullcontext()


class _StandIns(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _STAND_INS.get(func, func)(*args, **(kwargs or {}))


def _convolve(*args: Any, **kwargs: Any) -> Tensor:
    match args:
        case (maps, weight, None, (stride, down), (padding, across), (1, 1), groups) if (
            groups == len(weight) == maps.shape[1] > 1
            and (stride, padding, weight.shape[2]) == (down, across, weight.shape[3])
            and padding < weight.shape[3] >= _FAST_WIDTH
            and (stride > 1 or weight.shape[3] > _FAST_WIDTH)
        ):
            dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else maps.dtype
            result: Tensor = _Depthwise.apply(maps.to(dtype), weight.to(dtype), stride, padding)
            return result
    return conv2d(*args, **kwargs)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
        context.save_for_backward(maps, weight)
        context.shape = stride, padding
        return conv2d(maps, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        arguments: Any = gradient.contiguous(memory_format=torch.channels_last), *context.saved_tensors, *context.shape
        for_maps, for_weight = context.needs_input_grad[:2]
        return _of_maps(*arguments) if for_maps else None, _of_weight(*arguments) if for_weight else None, None, None


def _of_maps(gradient: Tensor, maps: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
    """A forward convolution of the gradient, spread out by the stride, with the filter turned about."""
    side = weight.shape[3]
    if stride > 1:
        size = *maps.shape[:2], *(length + 2 * padding - side + 1 for length in maps.shape[2:])
        spread = torch.empty(size, dtype=gradient.dtype, memory_format=torch.channels_last).zero_()
        spread[..., ::stride, ::stride] = gradient
        gradient = spread
    return conv2d(gradient, weight.flip(2, 3), padding=side - 1 - padding, groups=len(weight))


def _of_weight(gradient: Tensor, maps: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
    """In strips three columns wide, each from the columns of the input that it meets."""
    channels, _, side, _ = weight.shape
    result, span = torch.empty_like(weight), (gradient.shape[3] - 1) * stride + _FAST_WIDTH
    for start in {min(start, side - _FAST_WIDTH) for start in range(0, side, _FAST_WIDTH)}:
        left = padding - start
        met = pad(maps, (left, span - left - maps.shape[3])).contiguous(memory_format=torch.channels_last)
        result[..., start : start + _FAST_WIDTH] = conv2d_weight(
            met, (channels, 1, side, _FAST_WIDTH), gradient, stride, (padding, 0), groups=channels
        )
    return result


def _mean(maps: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """A mean's gradient is written out in full, channels first, and slows each step after it. A sum's is a view."""
    total = maps.sum(*args, **kwargs)
    return total * (total.numel() / maps.numel())


def _silu(maps: Tensor, inplace: bool = False) -> Tensor:
    """In place, autograd would first have to copy the input."""
    return silu(maps)


_STAND_INS: dict[Callable[..., Any], Callable[..., Any]] = {conv2d: _convolve, Tensor.mean: _mean, silu: _silu}
