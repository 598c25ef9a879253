"""The report's first screen: whether the model is fit for use, what it confuses, and what to do next."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from mozzie.report.charts import Chart, lines
from mozzie.report.content import Report
from mozzie.scoring import ALPHA
from mozzie.scoring.comparisons import against_chance
from mozzie.scoring.findings import percent
from mozzie.scoring.outcomes import UNSEEN_SITE, Outcomes, headline

_GOOD, _USABLE = 0.9, 0.75  # The accuracy that the interval must lie above.
_WORTHWHILE_GAIN = 0.015  # From the last doubling of the labels.
_FEW_LABELS = 400  # With fewer, a gain of that size is lost in the noise.
_FEW_GROUPS = 30
_NOT_REAL = "simulated", "random weights"


@dataclass(frozen=True)
class Summary:
    verdict: str
    is_good: bool
    scores: list[str]
    confusions: list[str]
    advice: list[str]
    curve: Chart | None


def summarise(report: Report) -> Summary | None:
    """On the first task, which is the one that leads."""
    familiar = next(iter(headline(report.outcomes, report.main).values()), None)
    if familiar is None:
        return None
    wanted = familiar.variant, familiar.task, UNSEEN_SITE
    lead = next((each for each in report.outcomes if (each.variant, each.task, each.level) == wanted), familiar)
    things, low = "photos" if familiar.level == "image" else "videos", _accuracy(report, lead)[1]
    where = f"for {things} like these" if lead is familiar else "at a new site"

    if marks := [mark for mark in report.marks if mark.removeprefix("model: ") in _NOT_REAL]:
        verdict = f"Not fit for use in the field ({', '.join(marks)})."
    elif against_chance(lead).p > ALPHA:
        verdict = f"Not fit for use {where}: it is not measurably better than chance."
    elif low < _USABLE:
        verdict = f"Not yet fit for use {where}: more than a quarter of its guesses may be wrong."
    else:
        verdict = f"Fit for use {where}" + ("." if low >= _GOOD else ", if an expert sees what it does not answer.")

    scores, advice = list(_scores(report, familiar, lead, things)), list(_advice(report, familiar, lead))
    return Summary(verdict, verdict.startswith("Fit"), scores, list(_confusions(lead)), advice, _curve(report))


def _scores(report: Report, familiar: Outcomes, lead: Outcomes, things: str) -> Iterator[str]:
    if report.is_evaluation:
        yield f"{_sentence(report, familiar)} on these {things}. That holds only for {things} like them."
        return
    if lead is not familiar:
        yield f"{_sentence(report, lead)} at sites that it never saw. Expect this in the field."
    yield f"{_sentence(report, familiar)} on {things} like those that it was trained on."
    if lead is familiar:
        yield f"That holds only for {things} like these: nothing here shows another site, camera or season."


def _accuracy(report: Report, outcomes: Outcomes) -> tuple[float, float, float]:
    return report.scores(outcomes.variant, outcomes.task, outcomes.level)["accuracy"]


def _sentence(report: Report, outcomes: Outcomes) -> str:
    value, low, high = _accuracy(report, outcomes)
    return f"'{outcomes.variant}' gets {percent(value)} ({100 * low:.1f} to {100 * high:.1f}) of {outcomes.task} right"


def _confusions(outcomes: Outcomes) -> Iterator[str]:
    wrong = ~outcomes.correct & (outcomes.predicted >= 0)
    for (true, taken), count in Counter(zip(outcomes.label[wrong], outcomes.predicted[wrong], strict=True)).most_common(
        3
    ):
        total = (outcomes.label == true).sum()
        yield f"{outcomes.classes[true]} for {outcomes.classes[taken]}: {count:,} of {total:,}"


def _advice(report: Report, familiar: Outcomes, lead: Outcomes) -> Iterator[str]:
    if report.is_evaluation:
        if _accuracy(report, familiar)[0] < _GOOD:
            yield "To do better here, train with some labelled data from here too, and evaluate on the rest."
        return
    if lead is familiar:
        yield "Add data from a second site, with a `site` column, to learn how the model travels."
    elif _accuracy(report, lead)[2] < _accuracy(report, familiar)[1]:
        some = "fifty photos labelled (`mozzie review`)" if familiar.level == "image" else "cohorts filmed and labelled"
        yield f"At each new site, have some {some}, and train with them too."
    if report.learning_curve is not None:
        gain = report.learning_curve["accuracy"].diff().iloc[-1]
        if gain >= _WORTHWHILE_GAIN:
            meaning = "so more labels would help"
        elif report.learning_curve["labels"].iloc[-1] < _FEW_LABELS:
            meaning = "but with so few labels that may be chance"
        else:
            meaning = "so more of the same would add little"
        yield f"The last doubling of the labels gave {100 * gain:+.1f} points, {meaning}."
    groups = familiar.rows.groupby("label")["group"].nunique().sort_values()
    if len(rare := groups[groups < _FEW_GROUPS].head(3)):
        yield f"Collect more of the rarest classes: {', '.join(f'{name} has {n} groups' for name, n in rare.items())}."
    if familiar.level == "image" and not familiar.correct.all():
        yield "Check the labels that look wrong: `mozzie review RUN`."


def _curve(report: Report) -> Chart | None:
    if report.learning_curve is None:
        return None
    curves = {
        "a linear classifier on frozen features": (report.learning_curve["labels"], report.learning_curve["accuracy"])
    }
    caption = "While it still rises on the right, more labels would help."
    return lines("Learning curve", caption, curves, ("labelled photos", "accuracy (%)"), shares="y", dots=curves)
