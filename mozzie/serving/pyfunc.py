"""What `mlflow.pyfunc.load_model` and `mlflow models serve` call."""

import base64
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from mozzie.serving.items import listed
from mozzie.serving.model import Model

_SERVING = "_MLFLOW_IS_IN_SERVING_ENVIRONMENT"  # MLflow's scoring server sets it.


class _Pyfunc:
    def __init__(self, folder: str) -> None:
        self._model = Model(folder)

    def predict(self, model_input: Any, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Takes what `Model.predict` takes, and pictures in base64; also as a table's column `image`, or its first."""
        is_request = _SERVING in os.environ
        names, cells = _names_and_cells(model_input)
        inputs = [_given(name, cell, is_request) for name, cell in zip(names, cells, strict=True)]
        answers = self._model.predict(inputs, per=(params or {}).get("per", "file"))
        # JSON has no NaN.
        return answers.astype(object).where(answers.notna(), None) if is_request else answers


def _names_and_cells(given: Any) -> tuple[list[str], list[Any]]:
    names = None
    if isinstance(given, Mapping):
        given = pd.DataFrame({key: np.atleast_1d(cells) for key, cells in given.items()})
    if isinstance(given, pd.DataFrame):
        names = given["file"].tolist() if {"file", "image"} <= set(given) else None
        given = given["image"] if "image" in given else given.iloc[:, 0]
    cells = list(listed(given))
    return [str(name) for name in names or (f"picture {number}" for number in range(len(cells)))], cells


def _given(name: str, cell: Any, is_request: bool) -> Any:
    """Whatever a request holds becomes bytes, so that it cannot name a file of the server's."""
    if isinstance(cell, bytes):
        return name, cell
    if isinstance(cell, str) and (is_request or not os.path.exists(cell)):  # noqa: PTH110
        with suppress(ValueError):
            return name, base64.b64decode("".join(cell.rpartition("base64,")[2].split()), validate=True)
    return (name, b"") if is_request else cell


def _load_pyfunc(folder: str) -> _Pyfunc:
    return _Pyfunc(folder)
