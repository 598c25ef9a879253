"""The figures, each computed from the saved predictions, the training history or the embeddings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from mozzie.report.charts import Chart, colours, lines, radar, scatter
from mozzie.report.content import Gallery, Report
from mozzie.report.projection import umap_layout
from mozzie.report.table import without_folders
from mozzie.scoring.findings import NO_RIVALS
from mozzie.scoring.outcomes import Outcomes

_MISTAKES = 12
_MAX_SPOKES = 12
_UMAP_POINTS = range(8, 2001)  # fewer make no map; more would only make the page heavy


@dataclass(frozen=True)
class Confusion:
    title: str
    classes: Sequence[str]
    answers: Sequence[str]  # the classes, then a column for rows without an answer if there are any
    counts: list[list[int]]


def confusions(outcomes: Outcomes) -> Iterator[Confusion]:
    views = {f"All {outcomes.things}": np.ones_like(outcomes.kept)}
    if (outcomes.cutoff > 0).any():
        views |= {"Answered with a class": outcomes.kept, "Not answered with a class": ~outcomes.kept}
    for title, shown in views.items():
        if shown.any():
            answers = [*outcomes.classes, *["no answer"] * bool((outcomes.predicted[shown] < 0).any())]
            counts = np.zeros((len(outcomes.classes), len(answers)), dtype=int)
            np.add.at(counts, (outcomes.label[shown], outcomes.predicted[shown]), 1)  # -1 is the last column
            yield Confusion(title, outcomes.classes, answers, counts.tolist())


def roc(outcomes: Outcomes) -> Iterator[Chart]:
    curves = {
        name: roc_curve(actual, probabilities)[:2]
        for name, actual, probabilities in zip(
            outcomes.classes, outcomes.one_hot(outcomes.label).T, outcomes.probabilities.T, strict=True
        )
        if actual.any() and not actual.all()
    }
    if curves:
        caption = "Each class against the rest. The top left corner is perfect, and the dotted line is chance."
        labels = "false alarms (%)", "found (%)"
        yield lines("ROC", caption, curves, labels, shares="xy", diagonal=True, legend=colours(outcomes.classes))


def reliability(outcomes: Outcomes) -> Chart:
    answered = np.flatnonzero(outcomes.predicted >= 0)
    ranked = answered[outcomes.confidence[answered].argsort()]
    bins = [rows for rows in np.array_split(ranked, min(10, len(ranked) // 20 + 1)) if len(rows)]
    means = [outcomes.confidence[rows].mean() for rows in bins], [outcomes.correct[rows].mean() for rows in bins]
    curves = {f"{outcomes.things}, in bins of equal count": means}
    caption = "Whether confidence can be taken at its word. Below the dotted line, the model is too sure."
    labels = "confidence (%)", "accuracy (%)"
    return lines("Calibration", caption, curves, labels, shares="xy", diagonal=True, dots=curves)


def radars(report: Report, outcomes: Outcomes) -> Iterator[Chart]:
    """The variants' averaged scores, and with three classes or more, their F1 by class."""
    task, level = outcomes.task, outcomes.level
    scores = {
        o.variant: {metric: value for metric, (value, _, _) in report.scores(o.variant, task, level).items()}
        for o in (outcomes, *report.outcomes)
        if (o.task, o.level) == (task, level) and (o is outcomes or o.variant not in NO_RIVALS)
    }
    present = [outcomes.classes[index] for index in np.unique(outcomes.label)]
    averaged = "sensitivity", "specificity", "precision", "f1"
    overall = {
        variant: [own.get("accuracy", 0), *(fmean(own.get(f"{m}:{name}", 0) for name in present) for m in averaged)]
        for variant, own in scores.items()
    }
    palette = colours(list(dict.fromkeys([report.main, *(o.variant for o in report.outcomes)])))
    caption = f"Per {level}, in percent; all but accuracy are means over the classes. Further out is better."
    yield radar("Variants at a glance", caption, ["accuracy", *averaged[:-1], "F1"], overall, palette)
    if 3 <= len(present) <= _MAX_SPOKES:
        by_class = {variant: [own.get(f"f1:{name}", 0) for name in present] for variant, own in scores.items()}
        yield radar("F1 by class", "A dent shows a class that a variant finds hard.", present, by_class, palette)


def umap(report: Report, outcomes: Outcomes) -> Iterator[Chart]:
    if outcomes.task not in report.embeddings:
        return
    embeddings, labels = map(np.asarray, report.embeddings[outcomes.task])
    usable = np.flatnonzero(np.isin(labels, outcomes.classes) & np.isfinite(embeddings).all(axis=1))
    chosen = np.random.default_rng(0).permutation(usable)[: _UMAP_POINTS[-1]]
    if len(chosen) not in _UMAP_POINTS:
        return
    xy = umap_layout(embeddings[chosen])
    caption = (
        f"{len(chosen):,} inputs, placed so that those which look alike to the network lie together, and coloured by "
        "their true class. The gaps between clusters mean little."
    )
    yield scatter("UMAP", caption, xy, labels[chosen], colours(outcomes.classes))


def training_curves(history: pd.DataFrame, column: str, title: str) -> Iterator[Chart]:
    known = history.reindex(columns=["fold", "epoch", column]).dropna().sort_values("epoch")
    curves = {f"fold {fold}": (rows["epoch"], rows[column]) for fold, rows in known.groupby("fold")}
    if curves:
        share = column == "val_accuracy"
        yield lines(title, "", curves, ("epoch", "accuracy (%)" if share else "loss"), shares="y" * share)


def mistakes(report: Report, outcomes: Outcomes) -> Iterator[Gallery]:
    wrong = outcomes.rows[~outcomes.correct & (outcomes.predicted >= 0)]
    worst = wrong.sort_values("confidence", ascending=False, kind="stable").drop_duplicates("unit").head(_MISTAKES)
    if report.picture_of is None or worst.empty:
        return
    pictures = []
    for row in worst.to_dict("records"):
        frame = None if pd.isna(row["frame"]) else int(row["frame"])
        where = without_folders(row["file"]) + ("" if frame is None else f", frame {frame}")
        caption = f"{row['label']}, taken for {row['predicted']} ({row['confidence']:.0%})\n{where}"
        pictures.append((caption, report.picture_of(row["file"], row["unit"], frame)))
    caption = "At most one per specimen or video. Check these labels first: the mistake may be in the table."
    yield Gallery("The most confident mistakes", caption, pictures, columns=6)
