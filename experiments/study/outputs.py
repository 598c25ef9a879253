"""Everything that a study writes and prints after its fits, all from the saved predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from mozzie.config.loading import dump_experiment
from mozzie.datamodules.splits import splits_table
from mozzie.errors import InputError
from mozzie.experiments.job import FoldResult
from mozzie.experiments.predictions import in_file_order
from mozzie.experiments.reporting import with_slices, write_results
from mozzie.experiments.study.candidate import run_key
from mozzie.experiments.study.study import Study
from mozzie.files import atomic, digest, write_text
from mozzie.report.content import Report
from mozzie.report.terminal import print_summary
from mozzie.scoring.results import score
from mozzie.tables.writing import write_table

_FILES = "splits.csv", "predictions.csv", "results.csv", "report.html"


def write_outputs(
    study: Study, names: Sequence[str], reference: str, train: Sequence[str] = (), save_config: bool = True
) -> Report:
    """`names` are the variants whose folds are all there."""
    if not names:
        study.raise_failures()
        raise InputError("There is no variant to run.")
    experiment, out = study.experiment, study.folder.path
    reference = reference if reference in names else names[0]
    results = {
        name: [study.folder.result(name, fold) for fold in study.folds_of(experiment.settings[name])] for name in names
    }
    controls = _controls(study)
    with study.stopwatch.stage("report"):
        report = _report(study, results, controls, reference)
        print_summary(report, said=study.notes)
        if save_config:
            write_text(out / "config.yaml", dump_experiment(experiment, names, [n for n in train if n in names]))
        seconds = [result.summary["seconds"] for folds in results.values() for result in folds]
        shown = reference, experiment.base.model_dump(), report.notes, study.compared_detectors
        stamp = digest(report.variants.to_json(), seconds, shown)
        if study.folder.record.get("reported") != stamp or not all((out / name).exists() for name in _FILES):
            from mozzie.experiments.study.illustrations import illustrations

            write_table(splits_table(study.source.rows, study.source.folds), out / "splits.csv")
            write_results(replace(report, **illustrations(study, report)), out)
            key = run_key(reference, experiment.settings[reference])
            study.runs.attach(key, [out / name for name in ("report.html", "results.csv", "table.md")])
            study.folder.update(reported=stamp)
    return report


def _report(study: Study, results: dict[str, list[FoldResult]], controls: pd.DataFrame, reference: str) -> Report:
    experiment, base = study.experiment, study.experiment.base
    tables = [result.predictions for folds in results.values() for result in folds]
    predictions = in_file_order(
        with_slices(pd.concat([*tables, controls], ignore_index=True), study.source.rows, base.slice_by)
    )
    variants: list[dict[str, Any]] = [
        {
            "variant": name,
            **experiment.variants[name].model_dump(include={"description", "origin"}),
            **{key: folds[0].summary[key] for key in ("parameters", "megabytes")},
            "seconds": sum(result.summary["seconds"] for result in folds),
        }
        for name, folds in results.items()
    ]
    history = [
        {"variant": name, "fold": fold, **epoch}
        for name, folds in results.items()
        for fold, result in enumerate(folds)
        for epoch in result.summary["history"]
    ]
    folds = f"{len(results[reference])} of {len(study.source.folds)} folds"
    classes = study.source.samples.classes
    return Report(
        experiment.name,
        predictions,
        classes,
        score(predictions, classes, vote=base.vote),
        marks=study.marks,
        notes=[f"Profile {experiment.profile}, {folds}. {experiment.summary}".strip(), *study.notes],
        variants=pd.DataFrame(variants),
        reference=reference,
        history=pd.DataFrame(history),
        slice_by=base.slice_by,
        vote=base.vote,
    )


def _controls(study: Study) -> pd.DataFrame:
    folds = study.folds_of(study.experiment.base)
    path = study.folder.path / "folds" / f"controls-{len(folds)}.parquet"
    if not path.exists():
        from mozzie.experiments.controls import control_predictions

        with study.stopwatch.stage("controls"), atomic(path) as draft:
            control_predictions(study.source, folds, study.experiment.base.seed).to_parquet(draft)
    return pd.read_parquet(path)
