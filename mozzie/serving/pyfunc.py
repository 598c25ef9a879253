"""What `mlflow.pyfunc.load_model` calls."""

from typing import Any

import pandas as pd

from mozzie.serving.model import Model


class _Pyfunc:
    def __init__(self, folder: str) -> None:
        self._model = Model(folder)

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """Takes what `Model.predict` takes, or a DataFrame whose first column holds paths."""
        is_table = isinstance(model_input, pd.DataFrame)
        return self._model.predict(model_input.iloc[:, 0].tolist() if is_table else model_input)


def _load_pyfunc(folder: str) -> _Pyfunc:
    return _Pyfunc(folder)
