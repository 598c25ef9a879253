"""A search's table and plots."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState
from PIL import Image

from mozzie.config.experiment import Search
from mozzie.files import atomic
from mozzie.report.content import Gallery
from mozzie.tables.writing import write_table


def write_search_files(study: optuna.Study, search: Search, marks: Sequence[str], out: Path) -> dict[str, Any]:
    """Returns them as fields of the report too."""
    from matplotlib import pyplot
    from optuna.visualization import matplotlib as plots

    def first(trial: FrozenTrial) -> float:
        return float(trial.values[0])

    names = [search.metric, *([search.also_minimise] if search.also_minimise else [])]
    table = study.trials_dataframe(attrs=("number", "state", "value", "params"))
    table = table.rename(columns=lambda column: column.removeprefix("values_").removeprefix("value_"))
    table = table[["repeat" not in trial.user_attrs for trial in study.trials]]
    table = table.assign(best=table["number"].isin([trial.number for trial in study.best_trials]))
    write_table(table.assign(marks="; ".join(marks)), out / "trials.csv")

    target: dict[str, Any] = {"target": first if search.also_minimise else None, "target_name": search.metric}
    drawings: dict[str, Callable[[], Any]] = {"history": lambda: plots.plot_optimization_history(study, **target)}
    # Importance is a share of the variance, which equal scores do not have.
    if len({first(trial) for trial in study.get_trials(states=[TrialState.COMPLETE])}) > 1:
        drawings["importance"] = lambda: plots.plot_param_importances(study, **target)
    if search.also_minimise:
        drawings["pareto"] = lambda: plots.plot_pareto_front(study, target_names=list(names))
    for name, draw in drawings.items():
        with matplotlib.rc_context({"text.parse_math": False}), atomic(out / f"{name}.png") as draft:
            figure = draw().figure
            figure.text(0.99, 0, "; ".join(marks), ha="right", va="top", color="#6b4a00", weight="bold")
            figure.savefig(draft, dpi=120, bbox_inches="tight")
            pyplot.close(figure)
    pictures = [(name, np.asarray(Image.open(out / f"{name}.png").convert("RGB"))) for name in drawings]
    caption = "Trials are scored on validation groups, and the best of many is optimistic."
    shown = table.rename(columns=lambda column: column.removeprefix("params_"))
    return {"trials": shown, "trial_plots": Gallery("The search", caption, pictures, columns=2)}
