"""Runs an experiment's variants as the enqueued trials of one Optuna study."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mozzie.audit.copies import fingerprints_of
from mozzie.config.settings import Settings
from mozzie.errors import InputError
from mozzie.experiments.job import FINAL, Shipment
from mozzie.experiments.sources import Source, open_source
from mozzie.experiments.study.candidate import Candidate
from mozzie.experiments.study.running import run_candidates
from mozzie.experiments.study.study import Study
from mozzie.serving.card import CARD, find_model
from mozzie.serving.seen import read_seen


def run_variants(study: Study, names: Sequence[str], featured: Sequence[str]) -> list[str]:
    """Run what is still missing of `names`. Returns every variant that the run folder now holds whole."""
    experiment = study.experiment
    known = [name for name in experiment.variants if name in names or name in study.folder.record["variants"]]
    for name in known:
        study.folder.admit(name, experiment.settings[name])
    trial_store = study.trial_store(["maximize"])

    def attributes(name: str) -> dict[str, Any]:
        return {"variant": name, "folds": len(study.folds_of(experiment.settings[name]))}

    def is_whole(name: str) -> bool:
        return all(study.folder.result(name, fold).exists() for fold in range(attributes(name)["folds"]))

    pending = [name for name in names if not (is_whole(name) and trial_store.is_complete(**attributes(name)))]
    starts = {name: warm_start_folder(study, experiment.settings[name]) for name in pending}

    def candidates() -> Iterator[Candidate]:
        for name in pending:
            settings = experiment.settings[name]
            source, folds, trial = (
                study.source_of(settings),
                study.folds_of(settings),
                trial_store.enqueued(**attributes(name)),
            )
            yield Candidate(
                study, name, settings, source, folds, trial, featured=name in featured, warm_start=starts[name]
            )

    if pending:
        _check_backbones(experiment.settings[name] for name in pending)
        run_candidates(study, candidates(), sum(attributes(name)["folds"] for name in pending))
    return [name for name in known if is_whole(name)]


def fit_final(study: Study, name: str, settings: Settings, source: Source, shipment: Shipment) -> Candidate:
    """Fit on all groups but a hold-out, and write the model folder."""
    start = warm_start_folder(study, settings)
    candidate = Candidate(study, name, settings, source, {FINAL: source.holdout()}, warm_start=start, shipment=shipment)
    run_candidates(study, [candidate], 1)
    return candidate


def warm_start_folder(study: Study, settings: Settings) -> Path | None:
    """The model that a variant starts from: a given one, or one that is first trained here on another set."""
    if not settings.warm_start:
        return None
    if not settings.first_set:
        raise InputError("A warm start needs --set first_set=PATH: a model folder, or other data to pre-train on.")
    given = Path(settings.first_set)
    if (given / CARD).exists() or (given / "model" / CARD).exists():
        folder = find_model(given)
        _refuse_overlap(study, read_seen(folder), given)
        return folder.resolve()
    first = settings.model_copy(update={"warm_start": False, "splits_from": None, "searched": (), "group_by": ()})
    source = open_source(given, first, study.stopwatch)
    _refuse_overlap(study, fingerprints_of(source.samples), given)
    name = f"first_set-{source.fingerprint[:8]}"
    study.folder.admit(name, first)
    folder = study.folder.path / name
    if not (folder / CARD).exists():
        fit_final(study, name, first, source, Shipment(folder, None, source.samples, {}))
        study.raise_failures()
    return folder


def _refuse_overlap(study: Study, theirs: Any, given: Path) -> None:
    if count := int(fingerprints_of(study.source.samples).found_in(theirs).sum()):
        raise InputError(f"{given} has seen {count:,} of these files, so a warm start from it would leak their labels.")


def _check_backbones(variants: Iterator[Settings]) -> None:
    """A mistyped name stops the study now, not after the variants before it."""
    from mozzie.lightning_modules.weights import input_size

    for settings in variants:
        input_size(settings)
