"""Tests at the level of groups: one variant against another on the rows they share, and a variant against chance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mozzie.scoring import ALPHA
from mozzie.scoring.outcomes import HEADLINE_LEVELS, Classes, Outcomes, Vote, outcomes_of
from mozzie.scoring.resampling import Groups, holm

BETTER, WORSE, SAME, UNPAIRED = "better", "worse", "no measurable difference", "no rows in common"
INFLATED = "inflated by the split"
LEAKY_SPLITS = "image_split", "video_split"
_NUMBERS = ["difference", "low", "high", "p"]


@dataclass(frozen=True)
class ChanceTest:
    accuracy: float
    chance: float  # the accuracy of the same answers, handed out blindly
    largest_class: float
    p: float

    @property
    def kappa(self) -> float:
        """The share of the way from chance to a perfect score."""
        return (self.accuracy - self.chance) / (1 - self.chance) if self.chance < 1 else 0.0


def against_chance(outcomes: Outcomes) -> ChanceTest:
    """Whether answers and labels agree more than they would if they were unrelated."""
    actual, called = outcomes.one_hot(outcomes.label), outcomes.one_hot(outcomes.predicted)
    shares, answers = actual.mean(axis=0), called.mean(axis=0)
    agreement = ((actual - shares) * (called - answers)).sum(axis=1)
    p = outcomes.groups.sign_test(agreement, two_sided=False, centred=True)
    return ChanceTest(float(outcomes.correct.mean()), float(shares @ answers), float(shares.max()), p)


def better_than_chance(predictions: pd.DataFrame, classes: Classes, *, vote: Vote = False) -> pd.DataFrame:
    """`variant, task, level, accuracy, chance, largest_class, p`."""
    rows = [
        (each.variant, each.task, each.level, *vars(against_chance(each)).values())
        for each in outcomes_of(predictions, classes, vote=vote)
    ]
    return pd.DataFrame(rows, columns=["variant", "task", "level", "accuracy", "chance", "largest_class", "p"])


def compare(
    predictions: pd.DataFrame, classes: Classes, reference: str = "full", *, vote: Vote = False
) -> pd.DataFrame:
    """Each variant's accuracy less the reference's. `p` is corrected for the number of variants; intervals are not."""
    return compare_outcomes(outcomes_of(predictions, classes, vote=vote), reference)


def compare_outcomes(outcomes: Sequence[Outcomes], reference: str) -> pd.DataFrame:
    rows = [
        (ours.variant, ours.task, ours.level, *_test(_paired(ours, theirs)))
        for ours, theirs in _pairs(outcomes, reference)
    ]
    table = _judge(pd.DataFrame(rows, columns=["variant", "task", "level", *_NUMBERS]))
    leaky = {
        *LEAKY_SPLITS,
        *(ours.variant for ours, theirs in _pairs(outcomes, reference) if _parts_groups(ours, theirs)),
    }
    return table.assign(
        verdict=table["verdict"].mask(table["variant"].isin(leaky) & (table["verdict"] == BETTER), INFLATED)
    )


def _parts_groups(ours: Outcomes, theirs: Outcomes) -> bool:
    """Whether a variant's split may put apart what the reference's keeps together."""
    both = (
        ours.rows[["file", "group"]]
        .drop_duplicates()
        .merge(theirs.rows[["file", "group"]].drop_duplicates(), on="file")
    )
    return bool((both.groupby("group_y")["group_x"].nunique() > 1).any())


def compare_by_class(
    predictions: pd.DataFrame, classes: Classes, variant: str, reference: str, *, vote: Vote = False
) -> pd.DataFrame:
    """Each class's sensitivity under `variant` less that under `reference`, corrected for the number of classes."""
    both = predictions[predictions["variant"].isin([variant, reference])]
    rows = [
        (ours.task, ours.level, name, len(shared), shared["ours"].mean(), shared["theirs"].mean(), *_test(shared))
        for ours, theirs in _pairs(outcomes_of(both, classes, vote=vote), reference)
        for name, shared in _paired(ours, theirs).groupby(level="label")
    ]
    columns = ["task", "level", "class", "rows", "sensitivity", "reference_sensitivity", *_NUMBERS]
    return _judge(pd.DataFrame(rows, columns=columns))


def compare_by_site(
    predictions: pd.DataFrame, classes: Classes, variant: str, reference: str, *, vote: Vote = False
) -> pd.DataFrame:
    """Accuracy under `variant` less that under `reference`, over all sites and then at each, corrected for how many."""
    both = predictions[predictions["variant"].isin([variant, reference])]
    sites = list(both.groupby("site")) if "site" in both else []
    rows = [
        (ours.task, ours.level, site or "(blank)", len(shared), *shared[["ours", "theirs"]].mean(), *_test(shared))
        for site, own in (("(all)", both), *sites)
        for ours, theirs in _pairs(outcomes_of(own, classes, vote=vote), reference)
        if ours.level in HEADLINE_LEVELS
        for shared in [_paired(ours, theirs)]
    ]
    table = pd.DataFrame(rows, columns=["task", "level", "site", "rows", "accuracy", "reference_accuracy", *_NUMBERS])
    overall = table["site"] == "(all)"
    return pd.concat([_judge(table[overall]), _judge(table[~overall])] if sites else [_judge(table)])


def _pairs(outcomes: Sequence[Outcomes], reference: str) -> list[tuple[Outcomes, Outcomes]]:
    theirs = {(o.task, o.level): o for o in outcomes if o.variant == reference and o.level != "pipeline"}
    return [(o, theirs[o.task, o.level]) for o in outcomes if o.variant != reference and (o.task, o.level) in theirs]


def _paired(ours: Outcomes, theirs: Outcomes) -> pd.DataFrame:
    """Who was right, on the rows that both have. Groups are the reference's, as a variant may split without any."""
    mine = pd.Series(ours.correct, ours.identity, dtype=float)
    if not mine.index.equals(theirs.identity):
        mine = mine[~mine.index.duplicated()].reindex(theirs.identity)
    columns = {"ours": mine.to_numpy(), "theirs": theirs.correct, "group": theirs.rows["group"].to_numpy()}
    return pd.DataFrame(columns, theirs.identity).dropna(subset="ours")


def _test(shared: pd.DataFrame) -> tuple[float, ...]:
    if shared.empty:
        return (np.nan,) * len(_NUMBERS)
    groups, gain = Groups(shared["group"]), (shared["ours"] - shared["theirs"]).to_numpy(float)
    # As a share between 0 and 1, the imagined group is one that only one of the two gets right.
    low, high = groups.ratio((gain[:, None] + 1) / 2, np.ones((len(gain), 1))).interval()
    return gain.mean(), 2 * low.item() - 1, 2 * high.item() - 1, groups.sign_test(gain, two_sided=True)


def _judge(table: pd.DataFrame) -> pd.DataFrame:
    table = table.astype(dict.fromkeys(_NUMBERS, float))
    table["p"] = table.groupby(["task", "level"])["p"].transform(lambda p: holm(p.to_numpy()))
    cases = [table["p"].isna(), table["p"] > ALPHA, table["difference"] > 0]
    return table.assign(verdict=np.select(cases, [UNPAIRED, SAME, BETTER], WORSE))
