"""The page's sections below the findings, in reading order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import matplotlib as mpl
import numpy as np
from PIL import Image

from mozzie.config.experiment import BACKGROUND
from mozzie.report import ablation, answering, figures
from mozzie.report.charts import Chart, strips
from mozzie.report.content import Gallery, Report
from mozzie.report.figures import Confusion
from mozzie.report.table import MISSING, Table, from_frame, p_value, points, with_interval, without_folders
from mozzie.scoring import ALPHA
from mozzie.scoring.comparisons import SAME
from mozzie.scoring.outcomes import UNSEEN_SITE, Outcomes
from mozzie.scoring.results import scores_of
from mozzie.scoring.rule import Rule
from mozzie.scoring.statistics import differences, group_means

_MAX_SLICES = 40
_MAX_STRIPS = 6


@dataclass(frozen=True)
class Section:
    title: str
    introduction: str = ""
    tables: Sequence[Table] = ()
    confusions: Sequence[Confusion] = ()
    charts: Sequence[Chart] = ()
    galleries: Sequence[Gallery] = ()
    folded: Sequence[Section] = ()  # closed until the reader opens them

    def __bool__(self) -> bool:
        return any((self.tables, self.confusions, self.charts, self.galleries, self.folded))


def sections(report: Report) -> list[Section]:
    extra = [
        replace(from_frame(title, frame), marked="published" not in title.lower())
        for title, frame in report.extra_tables.items()
    ]
    found = [
        _results(report),
        _search(report),
        *(_task(report, task) for task in report.tasks),
        _movement(report),
        Section("What the model sees", galleries=[gallery for gallery in report.galleries if gallery.pictures]),
        _training(report),
        Section("More tables", tables=extra),
    ]
    return [section for section in found if section]


def _results(report: Report) -> Section:
    introduction = (
        f"{ablation.LEGEND} A group is a set of related inputs, such as the photos of one specimen or the videos of "
        "one cage. Macro-F1 weighs rare and common classes alike."
    )
    if any(each.variant == BACKGROUND for each in report.outcomes):
        introduction += (
            " Two controls show what needs no look at the animal: background_only sees only its surroundings, and "
            "majority always names the largest class."
        )
    tests = [Section("Paired tests", tables=[ablation.comparison_table(report)])] if len(report.comparisons) else []
    tables = [
        *ablation.ablation_tables(report),
        *answering.answers_table(report),
        *ablation.variant_tables(report, described=True),
    ]
    return Section("Results", introduction, tables, folded=tests)


def _search(report: Report) -> Section:
    if report.trials is None or report.trial_plots is None:
        return Section("Search")
    return Section("Search", tables=[from_frame("Trials", report.trials)], galleries=[report.trial_plots])


def _task(report: Report, task: str) -> Section:
    candidates = [each for each in report.outcomes if each.task == task]
    variant = min(candidates, key=lambda each: each.variant != report.main).variant
    first, *others = (each for each in candidates if each.variant == variant)
    return Section(
        task,
        f"How '{variant}' did on {len(first.label):,} {first.things} from {first.groups.count:,} groups.",
        [
            *(_slice_table(each, "site") for each in others if each.level == UNSEEN_SITE),
            _class_table(report, first),
            *answering.cutoff_table(report, task),
            *(_slice_table(first, column) for column in report.slice_by),
        ],
        list(figures.confusions(first)),
        [
            *figures.roc(first),
            answering.trade(first, report.rules.get(task, Rule())),
            figures.reliability(first),
            *figures.radars(report, first),
            *figures.umap(report, first),
        ],
        list(figures.mistakes(report, first)),
        [
            *(
                Section(
                    f"By {each.level.replace('_', ' ')}",
                    tables=[_class_table(report, each)],
                    confusions=list(figures.confusions(each)),
                )
                for each in others
            ),
            Section("Every variant, by fold", tables=[ablation.fold_table(report, task)]),
            Section("Every variant, more scores", tables=[ablation.metric_table(report, task)]),
        ],
    )


def _class_table(report: Report, outcomes: Outcomes) -> Table:
    scores = report.scores(outcomes.variant, outcomes.task, outcomes.level)
    metrics = "sensitivity", "precision", "specificity", "f1"
    rows = [
        [
            name,
            f"{actual.sum():,}",
            f"{outcomes.rows['group'][actual].nunique():,}",
            *(with_interval(scores.get(f"{metric}:{name}")) for metric in metrics),
            points([1 - outcomes.kept[actual].mean()] if actual.any() else None),
        ]
        for name, actual in zip(outcomes.classes, outcomes.one_hot(outcomes.label).T, strict=True)
    ]
    caption = (
        "Sensitivity: how much of the class is found. Precision: how often that answer is right. Specificity: how "
        "much of the rest is not taken for it. Omitted: how much of it is not answered with a class."
    )
    return Table("By class", ["class", outcomes.things, "groups", *metrics[:-1], "F1", "omitted"], rows, caption)


def _slice_table(outcomes: Outcomes, column: str) -> Table:
    values = outcomes.rows[column].astype("string").fillna("").replace("", "(blank)")
    sizes, rows, bars = values.value_counts(), [], []
    for name in sorted(sizes.index[:_MAX_SLICES]):
        own = outcomes.only((values == name).to_numpy(bool))
        scores = {metric: (value, low, high) for metric, value, low, high in scores_of(own)}
        bars.append(scores["accuracy"])
        rows.append([without_folders(name), f"{sizes[name]:,}", with_interval(bars[-1]), points(scores["macro_f1"])])
    caption = f"The {_MAX_SLICES} most common of {len(sizes):,} values." if len(sizes) > _MAX_SLICES else ""
    title = f"By {column}" + ", each unseen by the fit that answers" * (outcomes.level == UNSEEN_SITE)
    return Table(title, [column, outcomes.things, "accuracy", "macro-F1"], rows, caption, bars)


def _movement(report: Report) -> Section:
    heat_maps = list(_occupancy(report))
    if report.kinematics is None or (means := group_means(report.kinematics)).empty:
        return Section("Movement", galleries=heat_maps)
    p_values = differences(means).sort_values(kind="stable")
    medians = means.groupby("label").median()
    rows = [
        [
            str(name),
            *(MISSING if np.isnan(median) else f"{median:.3g}" for median in medians[name]),
            p_value(p),
            MISSING if np.isnan(p) else "differs" if p <= ALPHA else SAME,
        ]
        for name, p in p_values.items()
    ]
    caption = "Medians over groups. The rank tests count groups, not videos, and are corrected for their number."
    table = Table("Which statistics differ", ["statistic", *medians.index, "p", "verdict"], rows, caption)
    charts = [
        strips(
            name,
            "A dot per group.",
            {str(label): own.dropna().to_numpy() for label, own in means[name].groupby("label")},
        )
        for name in p_values.index[:_MAX_STRIPS]
    ]
    return Section(
        "Movement", "Statistics of the animals' tracks, by class.", [table], charts=charts, galleries=heat_maps
    )


def _occupancy(report: Report) -> Iterator[Gallery]:
    shares = {name: np.nan_to_num(counts) / (np.nansum(counts) or 1) for name, counts in report.occupancy.items()}
    if not shares:
        return
    peak = max(share.max() for share in shares.values()) or 1
    pictures = []
    for name, share in shares.items():
        heat = Image.fromarray(mpl.colormaps["magma"](np.sqrt(share / peak), bytes=True)[..., :3])
        zoom = max(1, 480 // max(heat.size))
        pictures.append(
            (name, np.asarray(heat.resize((zoom * heat.width, zoom * heat.height), Image.Resampling.NEAREST)))
        )
    yield Gallery("Where the animals are", "Brighter means more time spent, on one scale for all classes.", pictures, 3)


def _training(report: Report) -> Section:
    titles = {"train_loss": "Training loss", "val_loss": "Validation loss", "val_accuracy": "Validation accuracy"}
    charts: list[Chart] = []
    others: list[Chart] = []
    for variant, history in report.history.reindex(columns=["variant", "fold", "epoch", *titles]).groupby(
        "variant", sort=False
    ):
        if variant == report.main:
            charts += (chart for item in titles.items() for chart in figures.training_curves(history, *item))
        else:
            others += figures.training_curves(history, "val_accuracy", str(variant))
    introduction = f"How '{report.main}' learned in each fold. A validation loss that turns upwards shows overfitting."
    folded = [Section("Validation accuracy of the other variants", charts=others)] if others else []
    return Section("Training", introduction if charts else "", charts=charts, folded=folded)
