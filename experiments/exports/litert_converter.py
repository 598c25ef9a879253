"""Converts saved torch programs to LiteRT, and runs the results. It has an environment of its own, without mozzie.

`conversions.json` in the working directory lists them.
"""

import json
from pathlib import Path

import litert_torch
import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_quantizer import qtyping, quantizer, recipe


def convert(name: str, small: str | None, xnnpack: bool) -> None:
    inputs = np.load(f"{name}.npy", mmap_mode="r")
    module = torch.export.load(f"{name}.pt2").module()
    litert_torch.convert(module, sample_kwargs={"inputs": torch.zeros(1, *inputs.shape[1:])}).export(name)
    if small:
        # Eight-bit weights with float32 arithmetic. EfficientNet's activations do not survive eight bits.
        rounding = quantizer.Quantizer(name, recipe.weight_only_wi8_afp32())
        # Depthwise filters are the most easily hurt, and take little room.
        depthwise = qtyping.TFLOperationName.DEPTHWISE_CONV_2D
        rounding.update_quantization_recipe(".*", depthwise, algorithm_key="no_quantize")
        Path(small).write_bytes(rounding.quantize().quantized_model)
    kernels = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    for file in filter(None, [name, small]):
        runner = Interpreter(file, experimental_op_resolver_type=kernels).get_signature_runner()
        outputs = [runner(inputs=np.ascontiguousarray(each[None], np.float32)) for each in inputs]
        joined = {key: np.concatenate([output[key] for output in outputs]) for key in outputs[0]}
        np.savez(f"{file}.npz", allow_pickle=False, **joined)


if __name__ == "__main__":
    for conversion in json.loads(Path("conversions.json").read_bytes()):
        convert(**conversion)
