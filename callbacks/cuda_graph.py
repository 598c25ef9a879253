"""Replays a training step's trunk from a CUDA graph: one launch, in place of a thousand from Python."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor, nn


class CudaGraph(Callback):
    """Records on the first batch. All training batches have its shape."""

    def __init__(self, bfloat16: bool) -> None:
        self.bfloat16, self._is_first = bfloat16, True

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, number: int) -> None:
        if self._is_first:
            self._is_first = False
            module.recorded_trunk = record_trunk(module, module.encoded(batch), self.bfloat16)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        module.recorded_trunk = None
        module.zero_grad()


class _Trunk(nn.Module):
    def __init__(self, module: Any, bfloat16: bool) -> None:
        super().__init__()
        self.network, self.trunk, self.mixed = module.network, module.trunk, bfloat16

    def forward(self, encoded: Tensor) -> Any:
        with torch.autocast("cuda", torch.bfloat16, self.mixed, cache_enabled=False):
            return self.trunk(encoded)


def record_trunk(module: Any, encoded: Tensor, bfloat16: bool) -> Any:
    """A stand-in for `module.trunk`, or None if the trunk learns nothing or waits for the host, as no graph can."""
    trunk = _Trunk(module, bfloat16)
    with _leaving_no_trace(trunk):
        if not any(output.requires_grad for output in trunk(encoded)) or _waits_for_host(trunk, encoded):
            return None
        graphed: Any = torch.cuda.make_graphed_callables(trunk, (encoded.clone(),), 1, allow_unused_input=True)
    return graphed.forward


def _waits_for_host(trunk: nn.Module, encoded: Tensor) -> bool:
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.no_grad():
            trunk(encoded)
    except RuntimeError:
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


@contextmanager
def _leaving_no_trace(module: nn.Module) -> Iterator[None]:
    """Trial passes would otherwise count in BatchNorm's statistics, and use up random numbers."""
    buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
    with torch.random.fork_rng([torch.cuda.current_device()]):
        yield
    for buffer, before in buffers:
        buffer.copy_(before)
