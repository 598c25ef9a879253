"""From rows to counts, with an estimate of how many of each kind there truly are."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from mozzie.scoring import ALPHA, abundance
from mozzie.scoring.abundance import BLANK, Counts, Floats
from mozzie.scoring.rule import NEW_SITE
from mozzie.scoring.taxa import genus_of
from mozzie.serving.answers import UNLIKE, Row
from mozzie.serving.card import Card, TaskCard
from mozzie.tables.rules import apply_rules

UNRESOLVED = "unresolved"

type Kind = tuple[str, ...]  # a class of each task, or "" where it does not apply
type Stratum = tuple[Kind | None, bool]  # a guess if there is one, and whether the input is unfamiliar

_CARRIES_OVER = 0.5  # The confusions are those of the folds' models, and the shipped one errs a little otherwise.
_NEW_SITE_GROUPS = 4  # what a class's known confusions are worth where the input is unlike the training data
# If no unseen site was tested: the shares of guesses that are taken to be blind there, within a genus and among all.
_BLIND_IN_GENUS, _BLIND = 0.7, 0.15
_EXPECTED_UNFAMILIAR = 0.05
_ENOUGH_LABELS = 20


@dataclass
class _Tally:
    """The rows of one site, week or the like."""

    lines: Counter[tuple[str, ...]] = field(default_factory=Counter)
    unverified: Counter[Stratum] = field(default_factory=Counter)
    # Per stratum, how often each picture occurs. Only copies have the very same confidences.
    pictures: dict[Stratum, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    verified: list[tuple[Stratum, Mapping[str, str]]] = field(default_factory=list)


def count_rows(
    rows: Iterable[Row],
    card: Card,
    by: Sequence[str] = (),
    per: str = "file",
    verified: Callable[[Row], Mapping[str, str] | None] | None = None,
) -> list[Row]:
    """The lines of the counts, each with the same keys. `verified` gives an expert's labels for a random few rows."""
    tasks, marks = [task.name for task in card.tasks], ""
    tallies: dict[tuple[str, ...], _Tally] = defaultdict(_Tally)
    for row in rows:
        tally, status, marks = tallies[tuple(row[name] for name in by)], row["status"], row["marks"]
        if card.row_unit(per) == "insect" and status == "no_mosquito":
            continue
        guess = tuple(row[f"{task}_guess"] for task in tasks)
        given = status in ("ok", "partial")
        tally.lines[*(row[t] or ("" if given and not row[f"{t}_guess"] else UNRESOLVED) for t in tasks), status] += 1
        stratum = guess if any(guess) else None, status == "unfamiliar"
        tally.pictures[stratum][hash(tuple(row.get(f"{task}_confidence", row.get("file")) for task in tasks))] += 1
        if verified and (labels := verified(row)):
            tally.verified.append((stratum, labels))
        else:
            tally.unverified[stratum] += 1

    kinds = _kinds(card)
    sample = [each for tally in tallies.values() for each in tally.verified]
    estimator = None
    if tasks and per != "frame" and (sample or all(task.rule.confusions for task in card.tasks)):
        estimator = _Estimator(card, kinds, NEW_SITE if UNLIKE in marks or sample else per, sample)
    lines = []
    for place, tally in sorted(tallies.items()):
        found: dict[tuple[str, ...], Row] = {(*kind, "ok"): {} for kind in kinds}
        if estimator:
            found = dict(zip(found, estimator.estimates(tally), strict=True))
        for key in *found, *sorted(tally.lines.keys() - found.keys()):
            line: Row = dict(zip([*by, *tasks, "status"], (*place, *key), strict=True)) | {"count": tally.lines[key]}
            lines.append(line | dict.fromkeys(("estimate", "low", "high"), "") | found.get(key, {}) | {"marks": marks})
    return lines


def _kinds(card: Card) -> list[Kind]:
    if not card.tasks:
        return [()]
    columns = zip(*product(*(task.classes for task in card.tasks)), strict=True)
    labels = {task.name: column for task, column in zip(card.tasks, columns, strict=True)}
    ruled = apply_rules(labels, {task.name: task.not_applicable for task in card.tasks})
    return list(dict.fromkeys(zip(*(column.tolist() for column in ruled.values()), strict=True)))


class _Estimator:
    def __init__(
        self, card: Card, kinds: list[Kind], level: str, sample: Sequence[tuple[Stratum, Mapping[str, str]]]
    ) -> None:
        self.tasks, self.kinds = card.tasks, kinds
        self.codes = self._coded(kinds)
        self.confusions = []
        random = np.random.default_rng(0)
        for number, task in enumerate(card.tasks):
            counts = _known_confusions(task, level)
            for (guess, _), labels in sample:
                if guess and guess[number] and len(meant := task.meant_by(labels.get(task.name, ""))) == 1:
                    counts[task.classes.index(meant[0]), task.classes.index(guess[number])] += 1
            self.confusions.append(abundance.draw_confusions(counts, random))

    def estimates(self, tally: _Tally) -> list[Row]:
        random = np.random.default_rng(1)
        strata = sorted(tally.pictures, key=str)
        origin = self._origins(tally, strata, random)
        left = np.array([tally.unverified[stratum] for stratum in strata], np.int64)
        origin = np.pad(origin, ((0, 0), (0, 0), (0, 1)))  # The last kind is any other thing.
        known = np.zeros((abundance.DRAWS, len(strata), len(self.kinds) + 1), np.int64)
        for stratum, labels in tally.verified:
            at = strata.index(stratum)
            known[:, at] += random.multinomial(1, self._fitting(labels, origin[:, at]))
        if tally.verified and len(tally.verified) >= min(_ENOUGH_LABELS, int(left.sum())):
            least = most = abundance.allot(left, abundance.verified_origins(known, origin.mean(0), random), random)
        else:
            # What is unfamiliar, beyond the few that always are, or has no guess, may be of no kind at all.
            strange = np.array([is_strange for _, is_strange in strata], bool)
            guessed = np.array([guess is not None for guess, _ in strata], bool)
            usual = min(1, _EXPECTED_UNFAMILIAR * left[guessed & ~strange].sum() / max(1, left[strange].sum()))
            sure = random.binomial(left, np.where(strange, usual, guessed), (abundance.DRAWS, len(strata)))
            least = abundance.allot(sure, origin, random)
            most = least + abundance.allot(left - sure, origin, random)
        least, most = least + known.sum(axis=1), most + known.sum(axis=1)
        estimate = least.mean(axis=0)
        low = np.minimum(np.quantile(least, ALPHA / 2, axis=0, method="lower"), np.floor(estimate))
        high = np.maximum(np.quantile(most, 1 - ALPHA / 2, axis=0, method="higher"), np.ceil(estimate.round(1)))
        return [
            {"estimate": round(float(estimate[at]), 1), "low": int(low[at]), "high": int(high[at])}
            for at in range(len(self.kinds))
        ]

    def _origins(self, tally: _Tally, strata: list[Stratum], random: np.random.Generator) -> Floats:
        guesses = self._coded([guess or ("",) * len(self.tasks) for guess, _ in strata])
        repeats = [np.fromiter(tally.pictures[stratum].values(), np.int64) for stratum in strata]
        sizes = np.array([each.sum() for each in repeats], np.int64)
        # Rows of a kind that is repeated much may have strayed into any stratum.
        own = np.array([each @ each for each in repeats]) / sizes
        usual = float(np.quantile(own, 0.75)) if strata else 0.0
        copies = own.clip(usual, sizes)
        return abundance.origins(self.confusions, self.codes, guesses, sizes, copies, random)

    def _fitting(self, labels: Mapping[str, str], expected: Floats) -> Floats:
        """The kinds that an expert's labels allow: a task may be left blank, or have only a genus."""
        fits = np.ones(len(self.kinds), bool)
        for number, task in enumerate(self.tasks):
            if label := labels.get(task.name):
                meant = {"", *task.meant_by(label)}
                fits &= [kind[number] in meant for kind in self.kinds]
        chances = np.append(fits, not fits.any()) * (expected + 1e-9)
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def _coded(self, kinds: Sequence[Kind]) -> Counts:
        codes = [
            [t.classes.index(name) if name else BLANK for t, name in zip(self.tasks, kind, strict=True)]
            for kind in kinds
        ]
        return np.array(codes, np.int64).reshape(len(kinds), len(self.tasks))


def _known_confusions(task: TaskCard, level: str) -> Floats:
    """[true class, guess], in groups."""
    size = len(task.classes)
    own = np.array(task.rule.confusions.get(level) or task.rule.confusions.get("file") or np.eye(size), float)
    if level != NEW_SITE:
        return np.asarray(_CARRIES_OVER * own)
    shares = own / own.sum(axis=1, keepdims=True).clip(min=1e-9)
    if level not in task.rule.confusions:
        genera = np.array([genus_of(name) or name for name in task.classes])
        kin = genera[:, None] == genera
        shares += _BLIND_IN_GENUS * ((shares * kin).sum(axis=1, keepdims=True) / kin.sum(axis=1) - shares) * kin
        shares += _BLIND * (1 / size - shares)
    return np.asarray(_NEW_SITE_GROUPS * shares)
