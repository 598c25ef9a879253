"""`train`: cross-validate one variant, then fit the model to ship."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from mozzie.config.experiment import CHOSEN
from mozzie.config.loading import load_experiment, require_applicable, require_known
from mozzie.errors import InputError, NoFrameRateError
from mozzie.experiments.datasets import Data
from mozzie.experiments.job import FINAL, HOLDOUT, ModelTarget
from mozzie.experiments.study.choosing import choose_to_ship
from mozzie.experiments.study.outputs import evidence_of, write_outputs
from mozzie.experiments.study.study import Engines, Study, open_study
from mozzie.experiments.study.variants import fit_final, run_variants
from mozzie.files import digest
from mozzie.tables.writing import write_table
from mozzie.terminal import say


def train(
    experiment: str | Path,
    data: Data,
    out: str | Path,
    *,
    variant: str | None = None,
    profile: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    storage: str | None = None,
) -> pd.DataFrame:
    """Write the run folder `out` with the model in `out/model`, and return the table of `results.csv`.

    Several tables are one data set. Where the profile lists several variants to train, the one with the best validation
    accuracy is shipped, and the results score that way of choosing as the variant `chosen`.
    """
    loaded = load_experiment(experiment, profile, overrides)
    names = [variant] if variant else list(loaded.train)
    require_known("variant", names, loaded.variants)
    require_applicable(loaded, names)
    if any(loaded.settings[name].network == "yolo" for name in names):
        raise InputError("A one-step YOLO is a row of `mozzie ablate`; it makes no model folder.")
    with open_study(loaded, data, Path(out), Engines(workers, ray, storage)) as study:
        whole = run_variants(study, names, featured=names, ships=True)
        finished = [name for name in names if name in whole]
        if not finished:
            study.raise_failures()
        # The profile's list is an offer: videos that rule one out are no fault.
        for name in [name for name, error in study.failures.items() if isinstance(error, NoFrameRateError)]:
            study.note(f"{name} is left out. {study.failures.pop(name)}")
        fits = {name: {fold: study.folder.result(name, fold) for fold in study.fits_of(name)} for name in finished}
        shipped = choose_to_ship(fits)
        if len(finished) > 1:
            study.note(
                f"Of {', '.join(finished)}, {shipped} did best on validation data, and is the model. Quote the score "
                f"of '{CHOSEN}', in which each fold chooses by its own validation data."
            )
        report = write_outputs(study, whole, shipped, train=names)
        results, scores = report.results, report.results[report.results["variant"] == report.reference]
        predictions = report.predictions[report.predictions["variant"] == shipped]
        del report  # On a large set it holds as much memory as the last fit needs.
        _ship(study, shipped, scores, predictions)
        return results


def _ship(study: Study, name: str, scores: pd.DataFrame, predictions: pd.DataFrame) -> None:
    settings = study.experiment.settings[name]
    dataset, folder = study.dataset_of(settings), study.folder.path / "model"
    folds = len(study.folds_of(settings))
    stamp = digest(name, folds, settings.max_error, settings.complexes)
    if folder.exists() and study.folder.record.get("shipped") == stamp:
        return
    from mozzie.experiments.mlflow_runs import code_version
    from mozzie.experiments.registry import log_model

    if not folder.exists() or study.folder.record.get("shipping") != stamp:
        shutil.rmtree(study.folder.result(name, FINAL).folder, ignore_errors=True)
        study.folder.update(shipping=stamp, shipped=None)
    roles = dataset.holdout()
    headline = scores[scores["metric"].isin(["accuracy", "macro_f1"])].drop(columns="variant")
    provenance = {
        "experiment": study.experiment.name,
        "profile": study.experiment.profile,
        "variant": name,
        "data_fingerprint": dataset.fingerprint,
        "weights_fitted_on": _count(dataset.rows[roles == "train"]),
        "held_out": _count(dataset.rows[roles == "val"]),
        "scores_apply_to": (
            f"the same recipe, out of fold over {folds} of {len(dataset.folds)} folds. These weights come from one "
            "more fit, on all groups but a hold-out, and have no test set of their own."
        ),
        "scores": headline.round(4).to_dict("records"),
        "code": code_version(),
    }
    card = {"marks": dataset.samples.marks, "provenance": provenance, **dataset.card_fields(settings)}
    ruling = evidence_of(study, name, predictions).ruling
    target = ModelTarget(folder, dataset.detector(settings), dataset.samples, card, ruling)
    final = fit_final(study, name, settings, dataset, target)
    if final.ending == "complete":
        held_out = dataset.rows.loc[roles == "val"].filter(["path", "cx", "cy", "w", "h"])
        held_out["path"] = [os.path.relpath(path, study.folder.path) for path in held_out["path"]]
        write_table(held_out.rename(columns={"path": settings.file_column}), study.folder.path / HOLDOUT)
        with study.stopwatch.stage("logging"):
            log_model(study.runs, f"{final.key}/{FINAL}", folder)
        study.folder.update(shipped=stamp)
        say(f"Model: {folder}")


def _count(rows: pd.DataFrame) -> dict[str, int]:
    return {"files": int(rows["path"].nunique()), "groups": int(rows["group"].nunique())}
