"""Converting to LiteRT, and running the result."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import litert_torch
import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_quantizer import qtyping, quantizer, recipe
from numpy.typing import NDArray
from torch import nn


def convert(module: nn.Module, shape: tuple[int, ...], path: Path) -> Path:
    module = module.to(memory_format=torch.contiguous_format).eval()
    with torch.no_grad():
        module(torch.zeros(shape))  # YOLO's head builds its grid on the first call, which must not be the traced one.
    litert_torch.convert(module, sample_kwargs={"inputs": torch.zeros(shape)}).export(str(path))
    return path


def round_weights(source: Path, path: Path) -> Path:
    """Eight-bit weights with float32 arithmetic. EfficientNet's activations do not survive eight bits."""
    rounding = quantizer.Quantizer(str(source), recipe.weight_only_wi8_afp32())
    # Depthwise filters are the most easily hurt, and take little room.
    rounding.update_quantization_recipe(".*", qtyping.TFLOperationName.DEPTHWISE_CONV_2D, algorithm_key="no_quantize")
    path.write_bytes(rounding.quantize().quantized_model)
    return path


def run(path: Path, inputs: Iterable[NDArray[Any]], *, xnnpack: bool = True) -> dict[str, NDArray[Any]]:
    """The outputs by name, for inputs that are each a batch of one."""
    kernels = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    runner = Interpreter(str(path), experimental_op_resolver_type=kernels).get_signature_runner()
    outputs = [runner(inputs=np.ascontiguousarray(each, np.float32)) for each in inputs]
    return {name: np.concatenate([output[name] for output in outputs]) for name in outputs[0]}
