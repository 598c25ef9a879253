"""Where the predictions table keeps class probabilities.

A task's columns `p_<class>` are blank on all other tasks' rows, so they would make the table grow with the square of
the number of tasks. Only the first few tasks have them. The others share one column, with a JSON object in each cell.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

TASKS_WITH_COLUMNS = 3
PACKED = "probabilities"


def probability_columns(classes: Sequence[str], chances: NDArray[np.float64], *, packed: bool) -> dict[str, Any]:
    """The table's columns for `chances`, which is [rows, classes]."""
    if not packed:
        return {f"p_{name}": column for name, column in zip(classes, chances.T, strict=True)}
    cells = [json.dumps(dict(zip(classes, row, strict=True)), ensure_ascii=False) for row in chances.tolist()]
    return {PACKED: pd.array(cells, dtype="str")}


def is_packed(rows: pd.DataFrame) -> NDArray[np.bool_]:
    return rows[PACKED].notna().to_numpy() if PACKED in rows else np.zeros(len(rows), bool)


def probabilities_of(rows: pd.DataFrame, classes: Sequence[str]) -> NDArray[np.float64]:
    """[rows, classes], with 0 where a row has no answer, or its model no such class."""
    chances = rows.reindex(columns=[f"p_{name}" for name in classes]).to_numpy(float, na_value=0.0, copy=True)
    if (packed := is_packed(rows)).any():
        cells = map(json.loads, rows[PACKED][packed].tolist())
        chances[packed] = [[cell.get(name, 0.0) for name in classes] for cell in cells]
    return chances
