"""Runs an experiment's variants as the enqueued trials of one Optuna study."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mozzie.config.experiment import Experiment, flatten
from mozzie.config.settings import Settings
from mozzie.errors import InputError
from mozzie.experiments.datasets import open_dataset
from mozzie.experiments.datasets.labelled_set import LabelledSet
from mozzie.experiments.job import FINAL, ModelTarget
from mozzie.experiments.study.candidate import Candidate
from mozzie.experiments.study.running import run_candidates
from mozzie.experiments.study.study import Study
from mozzie.experiments.study.trial_store import Parameters, VariantTrials
from mozzie.serving.card import CARD, find_model
from mozzie.serving.seen import overlap, seen_by
from mozzie.tables.samples import Samples


def run_variants(study: Study, names: Sequence[str], featured: Sequence[str], ships: bool = False) -> list[str]:
    """Run what is still missing of `names`. Returns every variant that the run folder now holds whole."""
    experiment, folder = study.experiment, study.folder
    known = [name for name in experiment.variants if name in names or name in folder.record["variants"]]
    for name in known:
        folder.admit(name, experiment.settings[name])

    def is_whole(name: str) -> bool:
        return all(folder.result(name, fold).exists() for fold in study.fits_of(name))

    for name in [name for name in known if name in folder.record["outdated"]]:
        if name in names and not (is_whole(name) and (not ships or folder.record.get("shipped"))):
            study.note(f"{name} starts again, as its fits so far are from a release that augmented wrongly.")
            shutil.rmtree(folder.path / "folds" / name, ignore_errors=True)
            folder.update(outdated=[other for other in folder.record["outdated"] if other != name])
        elif set(names) - set(folder.record["outdated"]):
            study.note(f"{name} was fitted by an earlier release, which never mirrored a picture.")

    with study.stopwatch.stage("logging"):
        trials = VariantTrials(*study.optuna_address, _parameters(experiment))
    count = {name: len(study.folds_of(experiment.settings[name])) for name in names}
    pending = [name for name in names if not (is_whole(name) and trials.is_complete(name, count[name]))]
    starts = {name: warm_start_folder(study, experiment.settings[name]) for name in pending}

    def candidates() -> Iterator[Candidate]:
        for name in pending:
            settings, trial = experiment.settings[name], trials.trial_of(name, count[name])
            dataset, fits = study.dataset_of(settings), study.fits_of(name)
            yield Candidate(study, name, settings, dataset, fits, trial, name in featured, starts[name])

    if pending:
        _check_backbones(experiment.settings[name] for name in pending)
        run_candidates(study, candidates(), sum(len(study.fits_of(name)) for name in pending))
    return [name for name in known if is_whole(name)]


def fit_final(study: Study, name: str, settings: Settings, dataset: LabelledSet, target: ModelTarget) -> Candidate:
    """Fit on all groups but a hold-out, and write the model folder."""
    start, roles = warm_start_folder(study, settings), {FINAL: dataset.holdout()}
    candidate = Candidate(study, name, settings, dataset, roles, warm_start=start, model_target=target)
    run_candidates(study, [candidate], 1)
    return candidate


def warm_start_folder(study: Study, settings: Settings) -> Path | None:
    """The model that a variant starts from: a given one, or one that is first trained here on another set."""
    if not settings.warm_start:
        return None
    if not settings.first_set:
        raise InputError("A warm start needs --set first_set=PATH: a model folder, or other data to pre-train on.")
    given, samples = Path(settings.first_set), study.dataset_of(settings).samples
    if (given / CARD).exists() or (given / "model" / CARD).exists():
        folder = find_model(given)
        _refuse_overlap(given, samples, *seen_by(folder, samples))
        return folder.resolve()
    first = settings.model_copy(update={"warm_start": False, "splits_from": None, "searched": (), "group_by": ()})
    dataset = open_dataset(given, first, study.stopwatch)
    _refuse_overlap(given, samples, *overlap(dataset.samples, samples))
    name = f"first_set-{dataset.fingerprint[:8]}"
    study.folder.admit(name, first)
    folder = study.folder.path / name
    if not (folder / CARD).exists():
        fit_final(study, name, first, dataset, ModelTarget(folder, None, dataset.samples, dataset.card_fields(first)))
        study.raise_failures()
    return folder


def _refuse_overlap(given: Path, samples: Samples, files: NDArray[np.bool_], related: NDArray[np.bool_]) -> None:
    if files.any() or related.any():
        raise InputError(
            f"{given} has seen {samples.count_files(files):,} of these files, and the specimen or cohort of "
            f"{samples.count_files(related):,} more, so a warm start from it would leak their labels. To learn from "
            "old and new data together, give `train` both tables and no warm start."
        )


def _parameters(experiment: Experiment) -> dict[str, Parameters]:
    """Each variant's value of every setting that defines one."""
    keys = sorted({key for each in experiment.variants.values() for key in flatten(each.overrides)} - {"teacher"})
    values = {name: flatten(each.model_dump(mode="json")) for name, each in experiment.settings.items()}
    return {name: {"variant": name} | {key: str(own.get(key, "-")) for key in keys} for name, own in values.items()}


def _check_backbones(variants: Iterable[Settings]) -> None:
    """A mistyped name stops the study now, not after the variants before it."""
    from mozzie.lightning_modules.weights import input_size

    for settings in variants:
        input_size(settings)
