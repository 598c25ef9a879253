"""How often the 95 % intervals hold the truth, and how often the tests cry wolf, on simulated correlated rows.

python benchmarks/intervals.py [--draws 500]
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from mozzie.scoring import ALPHA
from mozzie.scoring.comparisons import against_chance, compare_outcomes
from mozzie.scoring.outcomes import Outcomes
from mozzie.scoring.results import scores_of

METRICS = "accuracy", "macro_f1", "weighted_f1", "roc_auc", "calibration_error", "sensitivity:0", "precision:0"


@dataclass(frozen=True)
class World:
    shares: tuple[float, ...]
    skill: float  # how far the true class's logit stands above the noise
    correlation: float  # the share of the noise that a group's rows have in common
    mixed: bool = False  # whether a group holds several classes, as a site does


WORLDS = {
    "two classes": World((0.5, 0.5), 1.2, 0.5),
    "nearly perfect": World((0.5, 0.5), 2.5, 0.5),
    "all or nothing": World((0.5, 0.5), 1.2, 0.98),
    "imbalanced": World((0.5, 0.25, 0.15, 0.1), 2.0, 0.5),
    "twelve classes": World((0.2, 0.15, 0.15) + (0.1,) * 2 + (0.05,) * 5 + (0.025,) * 2, 3.0, 0.5),
    "mixed groups": World((0.5, 0.3, 0.2), 1.5, 0.5, mixed=True),
}


def draw(rng: np.random.Generator, world: World, groups: int, skills: list[float]) -> list[Outcomes]:
    """One data set with 2 to 20 rows a group, and the outcomes of one model per skill."""
    classes = len(world.shares)
    group = np.repeat(np.arange(groups), rng.integers(2, 21, groups))
    owner = np.arange(len(group)) if world.mixed else group
    label = rng.choice(classes, owner[-1] + 1, p=world.shares)[owner]
    rows = pd.DataFrame({"file": np.arange(len(group)), "frame": 0, "group": group, "label": label})
    names, models = [str(index) for index in range(classes)], []
    for index, skill in enumerate(skills):
        logits = np.sqrt(world.correlation) * rng.normal(size=(groups, classes))[group]
        logits += np.sqrt(1 - world.correlation) * rng.normal(size=logits.shape) + skill * np.eye(classes)[label]
        p = softmax(logits, axis=1)
        answer, confidence = p.argmax(axis=1), p.max(axis=1)
        models.append(
            Outcomes(str(index), "task", "image", names, rows, label, answer, answer, confidence, 0 * confidence, p)
        )
    return models


def measure(world: World, groups: int, draws: int, truth: dict[str, float]) -> dict[str, float]:
    rng, events = np.random.default_rng(groups), defaultdict(list)
    for _ in range(draws):
        model, *equals, blind = draw(rng, world, groups, [world.skill] * 4 + [0])
        for metric, _, low, high in scores_of(model):
            if metric in METRICS:
                events[metric].append(low <= truth[metric] <= high)
            if metric == "accuracy":
                events["width"].append(high - low)
        comparisons = compare_outcomes([model, *equals], model.variant)
        events["difference"].append(comparisons["low"][0] <= 0 <= comparisons["high"][0])
        events["false: one pair"].append(compare_outcomes([model, equals[0]], model.variant)["p"][0] <= ALPHA)
        events["false: any of 3"].append((comparisons["p"] <= ALPHA).any())
        events["false: chance"].append(against_chance(blind).p <= ALPHA)
    return {
        name: float(np.mean(events[name])) for name in (*METRICS, *(name for name in events if name not in METRICS))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=500)
    draws, table = parser.parse_args().draws, {}
    for name, world in WORLDS.items():
        (population,) = draw(np.random.default_rng(0), world, 100_000, [world.skill])
        truth = {metric: value for metric, value, _, _ in scores_of(population)}
        for groups in (6, 26, 200):
            table[f"{name} ({truth['accuracy']:.0%})", groups] = measure(world, groups, draws, truth)
    print((100 * pd.DataFrame(table).T).round(1).to_string())


if __name__ == "__main__":
    main()
