"""The tables that set variants side by side."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import pandas as pd

from mozzie.config.experiment import CONTROLS
from mozzie.report.content import Report
from mozzie.report.table import MISSING, Table, p_value, points, with_interval
from mozzie.scoring.findings import percent
from mozzie.scoring.outcomes import HEADLINE_LEVELS, LEVELS, UNSEEN_SITE

LEGEND = "Scores are percentages, pooled over all test data; brackets hold 95 % intervals from resampling groups."
_PIPELINE = "pipeline"


def level_sets(report: Report, task: str) -> list[list[str]]:
    """The levels that share a table. Unseen sites lead. They and the pipeline are other tests, and stand alone."""
    levels = [level for level in LEVELS if any(o.task == task and o.level == level for o in report.outcomes)]
    sets = [UNSEEN_SITE], [level for level in levels if level not in (UNSEEN_SITE, _PIPELINE)], [_PIPELINE]
    return [each for each in sets if each and each[0] in levels]


def ablation_tables(report: Report) -> list[Table]:
    return [ablation_table(report, task, levels) for task in report.tasks for levels in level_sets(report, task)]


def ablation_table(report: Report, task: str, levels: Sequence[str]) -> Table:
    judged = next((level for level in levels if level in HEADLINE_LEVELS), levels[0])
    sizes = {o.variant: len(o.label) for o in report.outcomes if (o.task, o.level) == (task, judged)}
    comparisons = report.comparisons[(report.comparisons["task"] == task) & (report.comparisons["level"] == judged)]
    verdicts = {report.main: "reference"} | {
        row["variant"]: row["verdict"] if pd.isna(row["p"]) else f"{100 * row['difference']:+.1f} {row['verdict']}"
        for row in comparisons.to_dict("records")
    }
    variants = sorted(sizes, key=lambda variant: (variant != report.main, variant in CONTROLS))
    other_rows = [variant for variant in variants if sizes[variant] != sizes[variants[0]]]

    columns, rows = ["variant"], [[variant + " *" * (variant in other_rows)] for variant in variants]
    for level in levels:
        columns += ["accuracy" if level == UNSEEN_SITE else f"{level} accuracy", "macro-F1"]
        for variant, row in zip(variants, rows, strict=True):
            scores = report.scores(variant, task, level)
            row += [with_interval(scores.get("accuracy")), points(scores.get("macro_f1"))]
    if len(comparisons):
        columns.append(f"against {report.main}" + f", by {judged}" * (judged != UNSEEN_SITE))
        for variant, row in zip(variants, rows, strict=True):
            row.append(verdicts[variant])

    caption = f"* Scored on other {judged}s than {variants[0]}; compared on those they share." if other_rows else ""
    title = task
    if judged == UNSEEN_SITE:
        title, caption = f"{task}, at unseen sites", "Each site is answered by a fit that had nothing from it."
    if judged == _PIPELINE:
        title, caption = f"{task}, whole pipeline", "Detection, then classification. A missed insect is a mistake."
        caption += _on_given_boxes(report, task)
    bars = [report.scores(variant, task, judged).get("accuracy") for variant in variants]
    return Table(title, columns, rows, caption, bars)


def _on_given_boxes(report: Report, task: str) -> str:
    own = {o.level: o for o in report.outcomes if (o.variant, o.task) == (report.main, task)}
    if not {"image", _PIPELINE} <= own.keys():
        return ""
    same = own["image"].rows["file"].isin(own[_PIPELINE].rows["file"]).to_numpy()
    return f" On the table's boxes, {report.main} gets {percent(own['image'].correct[same].mean())} of the same photos."


def variant_tables(report: Report, *, described: bool) -> list[Table]:
    """What each variant costs; no table if nothing is known."""
    formats: dict[str, tuple[str, Callable[[Any], str]]] = {
        "origin": ("from", str),
        "parameters": ("parameters (M)", lambda count: f"{count / 1e6:,.2f}"),
        "megabytes": ("size (MB)", lambda size: f"{size:,.1f}"),
        "seconds": ("time", lambda seconds: str(timedelta(seconds=round(seconds)))),
        **({"description": ("what it is", str)} if described else {}),
    }
    rows = [
        [row["variant"], *(MISSING if pd.isna(row.get(key)) else show(row[key]) for key, (_, show) in formats.items())]
        for row in report.variants.to_dict("records")
    ]
    return [Table("Variants", ["variant", *(name for name, _ in formats.values())], rows)] if rows else []


def comparison_table(report: Report) -> Table:
    rows = [
        [
            variant,
            task,
            level,
            MISSING if pd.isna(p) else f"{100 * gain:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})",
            p_value(p),
            verdict,
        ]
        for variant, task, level, gain, low, high, p, verdict in report.comparisons.to_numpy()
    ]
    caption = "The p-values are corrected for the number of variants, and give the verdict. The intervals are not."
    columns = ["variant", "task", "level", "difference in accuracy", "p", "verdict"]
    return Table(f"Paired tests against {report.main}", columns, rows, caption)


def metric_table(report: Report, task: str) -> Table:
    names = {
        "macro_f1": "macro-F1",
        "weighted_f1": "weighted F1",
        "roc_auc": "ROC-AUC",
        "calibration_error": "calibration error",
        "omitted": "omitted",
        "accuracy_kept": "accuracy of the rest",
        "reported_accuracy": "after the rules",
    }
    rows = [
        [o.variant, o.level, *(with_interval(report.scores(o.variant, task, o.level).get(name)) for name in names)]
        for o in report.outcomes
        if o.task == task
    ]
    caption = "After the rules: accuracy once answers that do not apply, such as a male's abdomen, are left blank."
    return Table(f"{task}: more scores", ["variant", "level", *names.values()], rows, caption)


def fold_table(report: Report, task: str) -> Table:
    accuracy = {
        (o.variant, o.level): 100 * pd.Series(o.correct).groupby(o.rows["fold"].to_numpy()).mean()
        for o in report.outcomes
        if o.task == task
    }
    folds = sorted({fold for scores in accuracy.values() for fold in scores.index})
    rows = [
        [
            *names,
            *(f"{scores[fold]:.1f}" if fold in scores else MISSING for fold in folds),
            f"{scores.mean():.1f} ± {scores.std():.1f}" if len(scores) > 1 else MISSING,
        ]
        for names, scores in accuracy.items()
    ]
    return Table(f"{task}: accuracy by fold", ["variant", "level", *(f"fold {f}" for f in folds), "mean ± sd"], rows)
