"""Everything that a study writes and prints after its fits, all from the saved predictions."""

import html
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from mozzie.config.experiment import CHOSEN, CONTROLS
from mozzie.config.loading import dump_experiment
from mozzie.datamodules.splits import splits_table
from mozzie.errors import InputError
from mozzie.experiments.datasets import data_paths
from mozzie.experiments.job import FoldResult, number_site_folds, stored
from mozzie.experiments.predictions import in_file_order
from mozzie.experiments.reporting import name_of, with_slices, write_results
from mozzie.experiments.study.candidate import logged_scores
from mozzie.experiments.study.choosing import choose_by_fold, chosen_predictions
from mozzie.experiments.study.study import Study
from mozzie.files import atomic, digest, write_text
from mozzie.report.content import Report
from mozzie.report.terminal import print_summary
from mozzie.scoring.ruling import Evidence
from mozzie.tables.writing import write_table

_FILES = "splits.csv", "predictions.csv", "results.csv", "report.html"


def write_outputs(
    study: Study, names: Sequence[str], featured: str, train: Sequence[str] = (), **fields: Any
) -> Report:
    """`names` are the variants whose fits are all there. `fields` are for the report.

    Where `train` lists several of them, the report is about choosing among these.
    """
    if not names:
        study.raise_failures()
        raise InputError("There is no variant to run.")
    experiment, out = study.experiment, study.folder.path
    featured, train = featured if featured in names else names[0], [name for name in train if name in names]
    results = {name: {fold: study.folder.result(name, fold) for fold in study.fits_of(name)} for name in names}
    controls = _controls(study, results[featured].keys())
    for sentence in study.dataset.notes(experiment.base):  # Some are known only once the inputs are made.
        study.note(sentence)
    with study.stopwatch.stage("report"):
        report = replace(_report(study, results, controls, featured, train), **fields)
        print_summary(report, said=study.notes)
        if "config.yaml" in study.outputs:
            write_text(out / "config.yaml", dump_experiment(experiment, names, train))
        seconds = [result.summary["seconds"] for folds in results.values() for result in folds.values()]
        shown = report.reference, experiment.base.model_dump(), report.notes, study.compared_detectors
        stamp = digest(report.variants.to_json(), seconds, shown)
        if study.folder.record.get("reported") != stamp or not all((out / name).exists() for name in _FILES):
            from mozzie.experiments.study.illustrations import illustrations

            if "splits.csv" in study.outputs:
                write_table(splits_table(study.dataset.rows, study.dataset.folds), out / "splits.csv")
            report = replace(report, **illustrations(study, report, featured, ships=bool(train)))
            write_results(report, out)
            _log(study, report)
            study.folder.update(reported=stamp)
    return report


def _report(
    study: Study, results: dict[str, dict[int, FoldResult]], controls: pd.DataFrame, featured: str, train: Sequence[str]
) -> Report:
    experiment, base = study.experiment, study.experiment.base
    variants: list[dict[str, Any]] = [
        {
            "variant": name,
            **experiment.variants[name].model_dump(include={"description", "origin"}),
            **{key: folds[0].summary[key] for key in ("parameters", "megabytes")},
            "seconds": sum(result.summary["seconds"] for result in folds.values()),
        }
        for name, folds in results.items()
    ]
    tables = [result.predictions for folds in results.values() for result in folds.values()]
    voting = [name for name in results if experiment.settings[name].vote]
    if len(train) > 1:
        chosen = choose_by_fold({name: results[name] for name in train})
        tables.append(chosen_predictions(chosen.values()))
        results, voting = results | {CHOSEN: chosen}, voting + [CHOSEN] * (featured in voting)
    sliced = list(dict.fromkeys([*base.slice_by, *["site"] * ("site" in study.dataset.rows)]))
    evidence = {
        str(name): evidence_of(study, featured if name == CHOSEN else str(name), rows)
        for name, rows in with_slices(pd.concat(tables), study.dataset.rows, sliced).groupby("variant", sort=False)
    }
    answered = [each.with_answers() for each in evidence.values()]
    predictions = in_file_order(
        pd.concat([*answered, with_slices(controls, study.dataset.rows, sliced)], ignore_index=True)
    )
    history = [
        {"variant": name, "fold": fold, **epoch}
        for name, folds in results.items()
        for fold, result in folds.items()
        for epoch in (result.summary["history"] if fold >= 0 else ())
    ]
    classes: dict[str, list[str]] = {}
    for settings in base, *(experiment.settings[name] for name in results if name != CHOSEN):
        for task, own in study.dataset_of(settings).samples.classes.items():
            classes[task] = list(dict.fromkeys([*classes.get(task, ()), *own]))
    folds = f"{len(study.folds_of(experiment.settings[featured]))} of {len(study.dataset.folds)} folds"
    names = ", ".join(map(name_of, data_paths(study.data)))
    return Report.of(
        experiment.name,
        predictions,
        classes,
        voting,
        subject=f"Study {study.folder.path.name}: {study.size}, from {names}.",
        marks=study.marks,
        notes=[f"Profile {experiment.profile}, {folds}. {experiment.summary}".strip(), *study.notes],
        variants=pd.DataFrame(variants),
        reference=CHOSEN if CHOSEN in results else featured,
        history=pd.DataFrame(history),
        slice_by=base.slice_by,
        rules=evidence[featured].ruling.rules,
    )


def evidence_of(study: Study, name: str, predictions: pd.DataFrame) -> Evidence:
    settings = study.experiment.settings[name]
    return Evidence(predictions, study.dataset_of(settings).samples.classes, settings)


def _controls(study: Study, fits: Collection[int]) -> pd.DataFrame:
    base = study.experiment.base
    by_site = study.dataset.site_folds(base.site_folds if min(fits) < 0 else 0)
    folds = study.folds_of(base) | number_site_folds(by_site)
    path = (
        study.folder.path
        / "folds"
        / f"controls-{len(folds) - len(by_site)}{f'+{len(by_site)}' * bool(by_site)}.parquet"
    )
    if not path.exists():
        from mozzie.experiments.controls import control_predictions

        with study.stopwatch.stage("controls"), atomic(path) as draft:
            control_predictions(study.dataset, folds, base.seed).to_parquet(draft)
    with stored(path):
        return pd.read_parquet(path)


def _log(study: Study, report: Report) -> None:
    """The study's own run holds its report and its warnings, and the controls stand among the variants."""
    from mozzie.experiments.mlflow_runs import STUDY

    with study.stopwatch.stage("logging"):
        runs, results = study.runs, dict(list(report.results.groupby("variant")))
        for name in [name for name in (*CONTROLS, CHOSEN) if name in results]:
            runs.start(name, name, {"variant": name})
            runs.finish(name, logged_scores(results[name]))
        runs.attach(STUDY, [study.folder.path / name for name in ("report.html", "results.csv", "table.md")])
        warnings = [f"Warning: {finding.text}" for finding in report.findings if finding.warning]
        runs.tag(STUDY, "warnings", str(len(warnings)))
        runs.tag(STUDY, "mlflow.note.content", html.escape("\n\n".join([*warnings, report.subject]), quote=False))
        runs.finish(STUDY, logged_scores(results[report.main]) if report.main in results else {})
