"""From a network's outputs to the rows of `predictions.csv`. No torch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.config.settings import Settings
from mozzie.preparation.inputs import NO_FRAME, Inputs
from mozzie.scoring.calibration import fit_temperature
from mozzie.scoring.novelty import Novelty
from mozzie.scoring.probabilities import PACKED, TASKS_WITH_COLUMNS, probability_columns
from mozzie.serving.card import TaskCard
from mozzie.tables.rules import apply_rules


class Outputs(NamedTuple):
    items: NDArray[np.intp]
    logits: list[NDArray[np.float32]]  # per task
    embeddings: list[NDArray[np.float32]]  # per task; none where a model has no such thing


def calibrate(validation: Outputs, labels: NDArray[np.int64], inputs: Inputs, settings: Settings) -> list[TaskCard]:
    """Each task's temperature, from validation rows alone. `labels` is [items, tasks]."""
    cards = []
    for (name, classes), logits, truth in zip(
        inputs.classes.items(), validation.logits, labels[validation.items].T, strict=True
    ):
        logits, truth = logits[truth >= 0], truth[truth >= 0]
        temperature = fit_temperature(logits, truth) if settings.calibrate and len(truth) else 1.0
        rules = settings.tasks[name].not_applicable if name in settings.tasks else {}
        fields = {"temperature": temperature, "cutoff": settings.cutoff or 0.0, "not_applicable": rules}
        cards.append(TaskCard(name=name, classes=tuple(classes), **fields))
    return cards


def prediction_table(
    inputs: Inputs,
    outputs: Outputs,
    tasks: Sequence[TaskCard],
    wanted: NDArray[np.bool_],
    novelty: Novelty | None = None,
) -> pd.DataFrame:
    """A row per item and task. A `wanted` file with no item, as the detector missed it, gets an empty answer."""
    answered = inputs.row_of_item[outputs.items]
    numbers = inputs.frames[outputs.items]
    frames = pd.arrays.IntegerArray(numbers, numbers == NO_FRAME)
    chances = [task.probabilities(logits) for task, logits in zip(tasks, outputs.logits, strict=True)]
    unfamiliar = novelty.score(outputs.embeddings[0]) if novelty and len(answered) else np.nan
    table = answer_table(inputs.rows.iloc[answered], tasks, chances, frame=frames, unfamiliar=unfamiliar, status="ok")
    missed = np.flatnonzero(wanted & (inputs.statuses != "ok"))
    blanks = blank_table(inputs.rows.iloc[missed], tasks, inputs.statuses[missed])
    return pd.concat([table, blanks], ignore_index=True).assign(level=inputs.level)


def blank_table(rows: pd.DataFrame, tasks: Sequence[TaskCard], statuses: NDArray[np.str_]) -> pd.DataFrame:
    """Files with no answer. They count as errors."""
    nothing = pd.array([None] * len(rows), dtype="Int64")
    columns: dict[str, Any] = {
        "predicted": "",
        "reported": "",
        "confidence": np.nan,
        "frame": nothing,
        "status": statuses,
    }
    return pd.concat([_identify(rows, task).assign(**columns) for task in tasks], ignore_index=True)


def answer_table(
    rows: pd.DataFrame, tasks: Sequence[TaskCard], chances: Sequence[NDArray[np.float64]], **columns: object
) -> pd.DataFrame:
    """`chances` holds, per task, the class probabilities of `rows`."""
    predicted = {
        task.name: np.array(task.classes)[task_chances.argmax(axis=1)]
        for task, task_chances in zip(tasks, chances, strict=True)
    }
    reported = apply_rules(predicted, {task.name: task.not_applicable for task in tasks})
    parts = []
    for number, (task, task_chances) in enumerate(zip(tasks, chances, strict=True)):
        answers: dict[str, object] = {"predicted": predicted[task.name], "confidence": task_chances.max(axis=1)}
        answers |= {"reported": reported[task.name], **columns}
        answers |= probability_columns(task.classes, task_chances, packed=number >= TASKS_WITH_COLUMNS)
        parts.append(pd.concat([_identify(rows, task), pd.DataFrame(answers)], axis=1))
    return pd.concat(parts, ignore_index=True)


def in_file_order(predictions: pd.DataFrame) -> pd.DataFrame:
    """The columns as `predictions.csv` has them."""
    leading = ["variant", "fold", "file", "frame", "group", "task", "label", "predicted", "confidence"]
    chances = [name for name in predictions if str(name).startswith("p_")] + [PACKED] * (PACKED in predictions)
    return predictions[[*leading, *chances, *(name for name in predictions if name not in leading + chances)]]


def _identify(rows: pd.DataFrame, task: TaskCard) -> pd.DataFrame:
    named = rows[["file", "unit", "group"]].assign(task=task.name, label=rows[task.name], cutoff=task.cutoff)
    return named.assign(temperature=task.temperature).reset_index(drop=True)
