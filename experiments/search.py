"""`tune`: an Optuna search that never sees the groups that its winner is scored on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import pandas as pd
from optuna.pruners import MedianPruner
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import FixedTrial, FrozenTrial, Trial, TrialState

from mozzie.config.experiment import Dimension, Experiment, Variant, flatten
from mozzie.config.loading import changed, dump_experiment, load_experiment, require_known
from mozzie.config.settings import Settings
from mozzie.datamodules.splits import Roles, make_folds
from mozzie.errors import InputError
from mozzie.experiments.job import Job
from mozzie.experiments.search_plots import write_search_files
from mozzie.experiments.sources import SEARCHED_LENGTH
from mozzie.experiments.study.candidate import Candidate
from mozzie.experiments.study.outputs import write_outputs
from mozzie.experiments.study.running import run_candidates
from mozzie.experiments.study.study import SPLIT_KEYS, Engines, Study, open_study
from mozzie.experiments.study.trial_store import TrialStore
from mozzie.experiments.study.variants import warm_start_folder
from mozzie.files import write_text
from mozzie.terminal import say

_SEARCH_RUN = "search"
_RANDOM_TRIALS = 6
_MOST_REPEATS = 30
_FIXED = {*SPLIT_KEYS, "max_folds", "group_by", "columns"}


def tune(
    experiment: str | Path,
    data: str | Path,
    out: str | Path,
    *,
    trials: int = 20,
    variant: str | None = None,
    profile: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    storage: str | None = None,
) -> pd.DataFrame:
    """Search until `out` holds `trials` trials, write `out/best.yaml`, and return the winner's held-out results."""
    loaded = load_experiment(experiment, profile, overrides)
    variant = variant or loaded.train[0]
    require_known("variant", [variant], loaded.variants)
    loaded = _with_only(loaded, variant, loaded.settings[variant])
    space = _checked_space(loaded)
    if trials < 1:
        raise InputError("--trials must be at least 1.")
    purpose = {"search": loaded.search.model_dump(mode="json")}
    with open_study(loaded, Path(data), Path(out), Engines(workers, ray, storage), purpose) as study:
        write_text(study.folder.path / "config.yaml", dump_experiment(loaded, [variant]))
        trial_store = study.trial_store(["maximize", "minimize"][: 2 if loaded.search.also_minimise else 1])
        trial_store.study.pruner = MedianPruner(n_startup_trials=3)
        folds = _search_folds(study)
        study.runs.start(_SEARCH_RUN, "search", {"space": ", ".join(space), "metric": loaded.search.metric})
        left = trials - len(_distinct(trial_store, TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL))
        run_candidates(study, _trials(study, trial_store, space, folds, trials), left * len(folds))
        if not trial_store.trials(TrialState.COMPLETE):
            study.runs.finish(_SEARCH_RUN, status="FAILED")
            study.raise_failures()
            raise InputError("No trial has finished. Raise --trials, or choose another --out.")
        winner = max(trial_store.study.best_trials, key=lambda trial: (trial.values[0], -trial.number))
        files = write_search_files(trial_store.study, loaded.search, study.folder.path)
        results = _score_winner(study, variant, winner, space)
        study.runs.attach(_SEARCH_RUN, [*files, study.folder.path / "best.yaml"])
        study.runs.finish(_SEARCH_RUN, {f"best_search_{loaded.search.metric}": winner.values[0]})
        return results


@dataclass
class _SearchTrial(Candidate):
    """Its folds run one after another, so that a poor start can be pruned."""

    def can_start_fold(self) -> bool:
        return bool(self.waiting) and not self.running

    def should_stop(self) -> bool:
        # Optuna cannot prune on two objectives.
        if self.trial is None or self.study.experiment.search.also_minimise:
            return False
        self.trial.report(self.objectives()[0], step=len(self.done))
        return self.trial.should_prune()

    def objectives(self) -> list[float]:
        search, scores = self.study.experiment.search, self.scores(self.done)
        chosen = scores[(scores["metric"] == search.metric) & scores["level"].isin(["image", "video"])]
        costs = {"latency": "milliseconds", "size": "megabytes"}
        summaries = [self.result(fold).summary for fold in self.done]
        cost = [median(each[costs[search.also_minimise]] for each in summaries)] if search.also_minimise else []
        return [fmean(chosen["value"]), *cost]

    def job(self, fold: int, run_id: str) -> Job:
        return replace(
            super().job(fold, run_id), time_inference=self.study.experiment.search.also_minimise == "latency"
        )

    def stage(self) -> str:
        return "search"


def _with_only(experiment: Experiment, name: str, settings: Settings, variant: Variant | None = None) -> Experiment:
    variants = {name: variant or experiment.variants.get(name, Variant())}
    update = {"base": settings, "variants": variants, "settings": {name: settings}, "train": (name,), "skip": ()}
    return experiment.model_copy(update=update)


def _checked_space(experiment: Experiment) -> dict[str, Dimension]:
    space = {key: dimension for key, dimension in experiment.search.space.items() if dimension}
    if not space:
        raise InputError("The experiment has nothing under `search.space`.")
    for key, dimension in space.items():
        if key.split(".")[0] in _FIXED:
            raise InputError(f"{key} cannot be searched: every trial must be scored on the same groups.")
        for value in dimension.choices or (dimension.low, dimension.high):
            changed(experiment.base, {key: value})
    return space


def _search_folds(study: Study) -> dict[int, Roles]:
    """Folds within the searched groups. What a trial calls its test rows are validation rows to the study."""
    source, settings = study.source, study.experiment.base
    inside = source.folds[0] != "test"
    inner = make_folds(
        source.rows["group"][inside], source.strata[inside], settings.folds, settings.validation_share, settings.seed
    )
    folds = {}
    for fold, roles in enumerate(inner[: settings.max_folds]):
        folds[fold] = np.full(len(inside), "", "U5")
        folds[fold][inside] = roles
    return folds


def _trials(
    study: Study, trial_store: TrialStore, space: dict[str, Dimension], folds: dict[int, Roles], wanted: int
) -> Iterator[Candidate]:
    base = study.experiment.base
    start = warm_start_folder(study, base)
    unfinished, repeats = list(trial_store.trials(TrialState.RUNNING)), 0
    while (unfinished or len(_distinct(trial_store)) < wanted) and repeats < _MOST_REPEATS:
        # A seed for each trial: with one for the study, a restart would draw the first trials again.
        seed = (base.seed * 100_003 + (unfinished[0].number if unfinished else len(trial_store.trials()))) % 2**32
        tpe = TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS, constant_liar=True)
        trial_store.study.sampler = RandomSampler(seed) if repeats else tpe
        trial = trial_store.reopen(unfinished.pop(0)) if unfinished else trial_store.study.ask()
        values = {key: _suggest(trial, key, dimension, base) for key, dimension in space.items()}
        if any(other.params == trial.params for other in trial_store.trials() if other.number < trial.number):
            trial.set_user_attr("repeat", True)
            trial_store.study.tell(trial, state=TrialState.FAIL)
            repeats += 1
            continue
        repeats, settings = 0, changed(base, values)
        name = f"trial-{trial.number}"
        yield _SearchTrial(study, name, settings, study.source, folds, trial, parent=_SEARCH_RUN, warm_start=start)
    if repeats:
        say("The search space holds no more settings to try.")


def _distinct(trial_store: TrialStore, *states: TrialState) -> list[FrozenTrial]:
    return [trial for trial in trial_store.trials(*states) if "repeat" not in trial.user_attrs]


def _suggest(trial: Trial, key: str, dimension: Dimension, base: Settings) -> Any:
    low, high = dimension.low, dimension.high
    if low is None or high is None:
        # Optuna stores plain values only, and a choice may be a whole block of prompts.
        choices = {str(choice): choice for choice in dimension.choices}
        return choices[trial.suggest_categorical(key, list(choices))]
    if isinstance(flatten(changed(base, {key: low}).model_dump())[key], int):
        return trial.suggest_int(key, int(low), int(high), log=dimension.log)
    return trial.suggest_float(key, low, high, log=dimension.log)


def _score_winner(study: Study, variant: str, winner: FrozenTrial, space: dict[str, Dimension]) -> pd.DataFrame:
    fixed: Any = FixedTrial(winner.params)
    values = {key: _suggest(fixed, key, dimension, study.experiment.base) for key, dimension in space.items()}
    searched, source = study.experiment, study.source
    settings = changed(searched.base, values)
    seen = source.rows["digest"][source.folds[0] != "test"].str[:SEARCHED_LENGTH]
    remembered = settings.model_copy(
        update={"searched": tuple(sorted({*settings.searched, *seen})), "splits_from": None}
    )
    write_text(study.folder.path / "best.yaml", dump_experiment(_with_only(searched, variant, remembered), [variant]))

    name, settings = f"winner-{winner.number}", settings.model_copy(update={"max_folds": 1})
    chosen = ", ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in values.items()
    )
    study.notes.append(f"Trial {winner.number} won ({chosen}). Its scores here are on groups that no trial saw.")
    say(study.notes[-1])
    study.experiment = _with_only(searched, name, settings, Variant(description=chosen))
    start = warm_start_folder(study, settings)
    final = Candidate(
        study, name, settings, source, {0: source.folds[0]}, parent=_SEARCH_RUN, featured=True, warm_start=start
    )
    run_candidates(study, [final], 1)
    return write_outputs(study, [name] if final.done else [], name, save_config=False).results
