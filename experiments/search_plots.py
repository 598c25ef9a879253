"""A search's table and plots."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
import optuna
from optuna.trial import FrozenTrial, TrialState

from mozzie.config.experiment import Search
from mozzie.files import atomic
from mozzie.tables.writing import write_table


def write_search_files(study: optuna.Study, search: Search, out: Path) -> list[Path]:
    from matplotlib import pyplot
    from optuna.visualization import matplotlib as plots

    def first(trial: FrozenTrial) -> float:
        return float(trial.values[0])

    names = [search.metric, *([search.also_minimise] if search.also_minimise else [])]
    table = study.trials_dataframe(attrs=("number", "state", "value", "params"))
    table = table.rename(columns={"value": names[0]} | {f"values_{index}": name for index, name in enumerate(names)})
    table = table[["repeat" not in trial.user_attrs for trial in study.trials]]
    write_table(
        table.assign(best=table["number"].isin([trial.number for trial in study.best_trials])), out / "trials.csv"
    )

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
            figure.savefig(draft, dpi=120, bbox_inches="tight")
            pyplot.close(figure)
    return [out / "trials.csv", *(out / f"{name}.png" for name in drawings)]
