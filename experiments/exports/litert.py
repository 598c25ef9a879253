"""Hands networks to the LiteRT converter, which needs older libraries than mozzie and so has its own environment."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from uv import find_uv_bin

_HERE = Path(__file__).parent


class Conversion(NamedTuple):
    name: str
    module: nn.Module
    inputs: NDArray[Any]  # to run the file on, one at a time
    small: str | None = None  # the name of a second file, with rounded weights
    xnnpack: bool = True


def convert(conversions: Sequence[Conversion], out: Path) -> dict[str, dict[str, NDArray[Any]]]:
    """Write the files to `out`, and return each one's outputs by name."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name, module, inputs, *_ in conversions:
            sample = torch.zeros(1, *inputs.shape[1:])
            with torch.no_grad():
                # YOLO's head builds its grid on the first call, which must not be the traced one.
                module.to(memory_format=torch.contiguous_format).eval()(sample)
                torch.export.save(torch.export.export(module, (), {"inputs": sample}), scratch / f"{name}.pt2")
            np.save(scratch / f"{name}.npy", inputs)
        listed = [{"name": each.name, "small": each.small, "xnnpack": each.xnnpack} for each in conversions]
        (scratch / "conversions.json").write_text(json.dumps(listed), encoding="utf-8")
        # uv installs the pinned converter into its cache the first time, and finds it there from then on.
        environment = "--isolated", "--no-project", "--python", sys.executable, "--with-requirements"
        script = _HERE / "litert-requirements.txt", "python", "-I", _HERE / "litert_converter.py"
        subprocess.run([find_uv_bin(), "run", *environment, *script], cwd=scratch, stdin=subprocess.DEVNULL, check=True)
        files = [file.move_into(out) for file in scratch.glob("*.tflite")]
        return {file.name: dict(np.load(scratch / f"{file.name}.npz")) for file in files}
