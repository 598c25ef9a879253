"""`tune`: an Optuna search that never sees the groups that its winner is scored on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.pruners import MedianPruner
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import FixedTrial, FrozenTrial, Trial, TrialState

from mozzie.config.experiment import Dimension, Experiment, Variant, flatten
from mozzie.config.loading import changed, dump_experiment, load_experiment, require_applicable, require_known
from mozzie.config.settings import Settings
from mozzie.datamodules.splits import Roles, make_folds
from mozzie.errors import InputError
from mozzie.experiments.datasets import Data
from mozzie.experiments.datasets.labelled_set import SEARCHED_LENGTH
from mozzie.experiments.job import Job
from mozzie.experiments.mlflow_runs import STUDY
from mozzie.experiments.search_plots import write_search_files
from mozzie.experiments.study.candidate import Candidate
from mozzie.experiments.study.outputs import write_outputs
from mozzie.experiments.study.running import run_candidates
from mozzie.experiments.study.study import SPLIT_KEYS, Engines, Study, open_study
from mozzie.experiments.study.trial_store import TrialStore
from mozzie.experiments.study.variants import warm_start_folder
from mozzie.files import write_text
from mozzie.scoring.outcomes import HEADLINE_LEVELS
from mozzie.terminal import say

_FILES = "trials.csv", "best.yaml", "history.png", "importance.png", "pareto.png"
_RANDOM_TRIALS = 6
_MOST_REPEATS = 30
_FIXED = {*SPLIT_KEYS, "max_folds", "group_by", "columns"}


def tune(
    experiment: str | Path,
    data: Data,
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
    require_applicable(loaded, [variant])
    loaded = _with_only(loaded, variant, loaded.settings[variant])
    space, search = _checked_space(loaded), loaded.search
    if trials < 1:
        raise InputError("--trials must be at least 1.")
    purpose = {"search": search.model_dump(mode="json")}
    with open_study(loaded, data, Path(out), Engines(workers, ray, storage), purpose) as study:
        if "config.yaml" in study.outputs:
            write_text(study.folder.path / "config.yaml", dump_experiment(loaded, [variant]))
            study.outputs.remove("config.yaml")  # It describes the search, not its winner.
        objectives = {search.metric: "maximize"} | ({search.also_minimise: "minimize"} if search.also_minimise else {})
        store = TrialStore(*study.optuna_address, objectives)  # type: ignore[arg-type]
        store.study.pruner = MedianPruner(n_startup_trials=3)
        folds = _search_folds(study)
        left = trials - len(_distinct(store, TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL))
        if left > 0 and study.folder.record["outdated"] and loaded.base.augmentation:
            raise InputError(f"The trials in {out} are from a release that augmented wrongly. Choose another --out.")
        run_candidates(study, _trials(study, store, space, folds, trials), left * len(folds))
        if not store.trials(TrialState.COMPLETE):
            study.raise_failures()
            raise InputError("No trial has finished. Raise --trials, or choose another --out.")
        winner = max(store.study.best_trials, key=lambda trial: (trial.values[0], -trial.number))
        fields = write_search_files(store.study, search, study.marks, study.folder.path)
        results = _score_winner(study, variant, winner, space, fields)
        study.runs.attach(STUDY, [path for name in _FILES if (path := study.folder.path / name).exists()])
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
        chosen = scores[(scores["metric"] == search.metric) & scores["level"].isin(HEADLINE_LEVELS)]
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
        tried = [
            changed(experiment.base, {key: value}) for value in dimension.choices or (dimension.low, dimension.high)
        ]
        if not any(key.split(".")[0] in settings.applicable for settings in tried):
            raise InputError(
                f"{key} does not apply to {experiment.train[0]}. Drop it from the search with `{key}: null`."
            )
    return space


def _search_folds(study: Study) -> dict[int, Roles]:
    """Folds within the searched groups. What a trial calls its test rows are validation rows to the study."""
    dataset, settings = study.dataset, study.experiment.base
    inside = dataset.folds[0] != "test"
    inner = make_folds(
        dataset.rows["group"][inside], dataset.strata[inside], settings.folds, settings.validation_share, settings.seed
    )
    folds = {}
    for fold, roles in enumerate(inner[: settings.max_folds]):
        folds[fold] = np.full(len(inside), "", "U5")
        folds[fold][inside] = roles
    return folds


def _trials(
    study: Study, store: TrialStore, space: dict[str, Dimension], folds: dict[int, Roles], wanted: int
) -> Iterator[Candidate]:
    base = study.experiment.base
    start = warm_start_folder(study, base)
    unfinished = list(store.trials(TrialState.RUNNING))
    while unfinished or len(_distinct(store)) < wanted:
        if unfinished:
            trial = store.reopen(unfinished.pop(0))
        elif drawn := _draw(store, space, base):
            store.study.enqueue_trial(drawn)
            trial = store.study.ask()
        else:
            say("The search space holds no more settings to try.")
            return
        settings = changed(base, {key: _suggest(trial, key, dimension, base) for key, dimension in space.items()})
        yield _SearchTrial(study, f"trial-{trial.number}", settings, study.dataset, folds, trial, warm_start=start)


def _draw(store: TrialStore, space: dict[str, Dimension], base: Settings) -> dict[str, Any] | None:
    """Parameters that no trial has had. They are drawn in a copy of the study, so a repeat leaves no trial behind."""
    earlier = store.trials()
    # A seed for each trial: with one for the study, a restart would draw the first trials again.
    seed = (base.seed * 100_003 + len(earlier)) % 2**32
    sampler = TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS, constant_liar=True)
    copy = optuna.create_study(directions=store.study.directions, sampler=sampler)
    copy.add_trials(earlier)
    for _ in range(_MOST_REPEATS):
        trial = copy.ask()
        for key, dimension in space.items():
            _suggest(trial, key, dimension, base)
        if all(other.params != trial.params for other in earlier):
            return trial.params
        copy.sampler = RandomSampler(seed := seed + 1 & 2**32 - 1)
    return None


def _distinct(store: TrialStore, *states: TrialState) -> list[FrozenTrial]:
    """A stored search may hold repeats."""
    return [trial for trial in store.trials(*states) if "repeat" not in trial.user_attrs]


def _suggest(trial: Trial, key: str, dimension: Dimension, base: Settings) -> Any:
    low, high = dimension.low, dimension.high
    if low is None or high is None:
        # Optuna stores plain values only, and a choice may be a whole block of prompts.
        choices = {str(choice): choice for choice in dimension.choices}
        return choices[trial.suggest_categorical(key, list(choices))]
    if isinstance(flatten(changed(base, {key: low}).model_dump())[key], int):
        return trial.suggest_int(key, int(low), int(high), log=dimension.log)
    return trial.suggest_float(key, low, high, log=dimension.log)


def _score_winner(
    study: Study, variant: str, winner: FrozenTrial, space: dict[str, Dimension], fields: dict[str, Any]
) -> pd.DataFrame:
    fixed: Any = FixedTrial(winner.params)
    values = {key: _suggest(fixed, key, dimension, study.experiment.base) for key, dimension in space.items()}
    searched, dataset = study.experiment, study.dataset
    settings = changed(searched.base, values)
    seen = dataset.rows["digest"][dataset.folds[0] != "test"].str[:SEARCHED_LENGTH]
    remembered = settings.model_copy(
        update={"searched": tuple(sorted({*settings.searched, *seen})), "splits_from": None}
    )
    if "best.yaml" in study.outputs:
        write_text(
            study.folder.path / "best.yaml", dump_experiment(_with_only(searched, variant, remembered), [variant])
        )

    name, settings = f"winner-{winner.number}", settings.model_copy(update={"max_folds": 1, "site_folds": 0})
    chosen = ", ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in values.items()
    )
    study.note(f"Trial {winner.number} won ({chosen}). Its scores here are on groups that no trial saw.")
    study.experiment = _with_only(searched, name, settings, Variant(description=chosen))
    start = warm_start_folder(study, settings)
    final = Candidate(study, name, settings, dataset, {0: dataset.folds[0]}, featured=True, warm_start=start)
    run_candidates(study, [final], 1)
    return write_outputs(study, [name] if final.done else [], name, **fields).results
