"""What the results say, in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mozzie.config.experiment import BACKGROUND, CONTROLS
from mozzie.scoring import ALPHA
from mozzie.scoring.comparisons import BETTER, INFLATED, LEAKY_SPLITS, SAME, WORSE, ChanceTest, against_chance
from mozzie.scoring.outcomes import Outcomes, headline
from mozzie.scoring.resampling import holm
from mozzie.scoring.results import scores_of

SHUFFLED = "shuffled_labels"
NO_RIVALS = *CONTROLS, SHUFFLED, *LEAKY_SPLITS
_TELLING_KAPPA = 0.1  # with thousands of groups, even a harmless trace of the label is measurable
_FEW_GROUPS = 10
_WEAK_SENSITIVITY = 0.7
_MANY_OMITTED = 0.25


@dataclass(frozen=True)
class Finding:
    text: str
    warning: bool = False


def main_variant(outcomes: Sequence[Outcomes], preferred: str) -> str:
    variants = [each.variant for each in outcomes]
    return preferred if preferred in variants else min(variants, key=CONTROLS.__contains__, default=preferred)


def findings_of(outcomes: Sequence[Outcomes], comparisons: pd.DataFrame, reference: str) -> list[Finding]:
    main = headline(outcomes, reference)
    found = [finding for each in main.values() for finding in _performance(each)]
    found = [*_background(headline(outcomes, BACKGROUND)), *found] if reference != BACKGROUND else found
    found += _shuffled(headline(outcomes, SHUFFLED))
    for task, each in main.items():
        found += _variants(comparisons[(comparisons["task"] == task) & (comparisons["level"] == each.level)], each)
    groups = max((each.groups.count for each in main.values()), default=_FEW_GROUPS)
    if groups < _FEW_GROUPS:
        text = f"Independent groups tested: only {groups}. Intervals are wide, and real differences can go unseen."
        found.append(Finding(text, warning=True))
    if not outcomes:
        found.append(Finding("No prediction has a label, so nothing was scored.", warning=True))
    return sorted(found, key=lambda finding: not finding.warning)


def percent(share: float) -> str:
    return f"{100 * share:.1f} %"


def _performance(outcomes: Outcomes) -> Iterator[Finding]:
    scores = {metric: numbers for metric, *numbers in scores_of(outcomes)}
    accuracy, low, high = scores["accuracy"]
    test, task, rows = against_chance(outcomes), outcomes.task, outcomes.things
    result = (
        f"{percent(accuracy)} of {len(outcomes.label):,} {rows} right (95 % interval {100 * low:.1f} to "
        f"{100 * high:.1f}), where always naming the largest class gives {percent(test.largest_class)}"
    )
    if test.p > ALPHA:
        yield Finding(f"On {task}, '{outcomes.variant}' is not measurably better than chance: {result}.", warning=True)
        return
    yield Finding(f"On {task}, '{outcomes.variant}' gets {result}.", warning=accuracy <= test.largest_class)

    sensitivity = {name: scores[key][0] for name in outcomes.classes if (key := f"sensitivity:{name}") in scores}
    weakest = min(sensitivity, key=sensitivity.__getitem__)
    if sensitivity[weakest] < _WEAK_SENSITIVITY:
        yield Finding(
            f"The hardest {task} class is {weakest}: {percent(sensitivity[weakest])} of its {rows} are found."
        )
    omitted = scores["omitted"][0]
    if omitted > _MANY_OMITTED:
        rest = f" Of the rest, {percent(scores['accuracy_kept'][0])} are right." if omitted < 1 else ""
        yield Finding(f"On {task}, the confidence cut-off omits {percent(omitted)} of {rows}.{rest}")


def _control_tests(control: Mapping[str, Outcomes]) -> Iterator[tuple[Outcomes, ChanceTest, bool]]:
    """Each task's test, and whether the control predicts that task, corrected for the number of tasks."""
    tests = [against_chance(each) for each in control.values()]
    for each, test, p in zip(control.values(), tests, holm(np.array([test.p for test in tests])), strict=True):
        yield each, test, p <= ALPHA and test.kappa >= _TELLING_KAPPA


def _background(control: Mapping[str, Outcomes]) -> Iterator[Finding]:
    telling: list[str] = []
    harmless: list[str] = []
    for each, test, predicts in _control_tests(control):
        (telling if predicts else harmless).append(
            f"{each.task} ({percent(test.accuracy)} of {each.things} right, where chance gives {percent(test.chance)} "
            f"and the largest class {percent(test.largest_class)})"
        )
    if telling:
        yield Finding(
            f"The background alone predicts {' and '.join(telling)}. A model can gain here from the tint, light or "
            "setting, without looking at the animal. Set group_by to what the backgrounds share (cage, day, site or "
            "phone), or record all classes in the same conditions.",
            warning=True,
        )
    if harmless:
        yield Finding(f"There is no clear sign that the background gives away {' or '.join(harmless)}.")


def _shuffled(control: Mapping[str, Outcomes]) -> Iterator[Finding]:
    for each, test, predicts in _control_tests(control):
        if predicts:
            yield Finding(
                f"Trained on shuffled labels, the model still gets {percent(test.accuracy)} on {each.task}, where "
                f"chance gives {percent(test.chance)}. That can be luck, or labels may leak into the test folds: "
                "repeat it with another seed.",
                warning=True,
            )


def _variants(comparisons: pd.DataFrame, reference: Outcomes) -> Iterator[Finding]:
    inflated = comparisons[comparisons["verdict"] == INFLATED]
    for name, gain in zip(inflated["variant"], inflated["difference"], strict=True):
        yield Finding(
            f"The split of '{name}' would have claimed {100 * gain:.1f} points more on {reference.task}, by testing on "
            "specimens or cohorts that it was trained on."
        )
    rivals = comparisons[~comparisons["variant"].isin(NO_RIVALS)]
    parts = []
    for verdict in (BETTER, WORSE):
        chosen = rivals[rivals["verdict"] == verdict]
        names = [
            f"{name} ({100 * d:+.1f} points)" for name, d in zip(chosen["variant"], chosen["difference"], strict=True)
        ]
        parts += [f"{verdict}: {', '.join(names)}"] if names else []
    same = rivals.loc[rivals["verdict"] == SAME, "variant"]
    parts += [f"{SAME}: {', '.join(same)}"] if len(same) else []
    if parts:
        yield Finding(f"Against '{reference.variant}' on {reference.task}, {'; '.join(parts)}.")
