"""How often a model answers, and how often it is then wrong."""

from collections.abc import Iterator, Sequence

import numpy as np

from mozzie.report.charts import Chart, lines
from mozzie.report.content import Report
from mozzie.report.table import MISSING, Table, with_interval
from mozzie.scoring.cutoffs import CONFIDENCE, SIBLING_CAUTION, Ladder
from mozzie.scoring.outcomes import HEADLINE_LEVELS, UNSEEN_SITE, Outcomes
from mozzie.scoring.rule import Rule
from mozzie.scoring.ruling import trial_of

_SHOWN = {"pipeline": "cropped by the detector", UNSEEN_SITE: "unseen sites"} | dict.fromkeys(HEADLINE_LEVELS, "tested")
_FEWEST = 0.1  # of the rows: fewer answers make only noise


def answers_table(report: Report) -> Iterator[Table]:
    rows = []
    for each in report.outcomes:
        if each.variant == report.main and each.level in _SHOWN and each.task in report.rules:
            given, named, wrong = _judged(each, report.rules[each.task])
            parts = np.column_stack([given, wrong, named, wrong & named])
            shares = each.groups.ratio(parts, np.column_stack([np.ones_like(given), given, np.ones_like(given), named]))
            cells = (None if np.isnan(own[0]) else own for own in zip(shares.value, *shares.interval(), strict=True))
            rows.append([each.task, _SHOWN[each.level], *map(with_interval, cells)])
    if rows:
        columns = ["task", "rows", "answered", "of these wrong", "with a class", "of these wrong"]
        yield Table("Answers", columns, rows, _promise(list(report.rules.values())))


def cutoff_table(report: Report, task: str) -> Iterator[Table]:
    if (rule := report.rules.get(task)) and rule.max_error:
        names = [*report.classes[task], *rule.taxa]
        rows = [
            [name, *(f"{own[name]:.4g}" if name in own else MISSING for own in rule.cutoffs.values())] for name in names
        ]
        caption = (
            "The model gives the finest answer whose probability reaches its cut-off; a dash is never. Which column "
            "applies depends on how like the training data the whole input is."
        )
        yield Table("The model's cut-offs", ["answer", *rule.cutoffs], rows, caption)


def trade(outcomes: Outcomes, rule: Rule) -> Chart:
    ladders = {"classes only": Ladder(outcomes.classes, {})}
    if rule.taxa:
        ladders["with complexes and genera"] = Ladder(outcomes.classes, rule.taxa)
    curves = {}
    for name, ladder in ladders.items():
        trial, points = trial_of(outcomes, ladder).rows(outcomes.reported >= 0), []
        surest = trial.chances.max(axis=1)
        for least in map(float, np.quantile(surest, np.linspace(0, 1, 41)) if len(surest) else ()):
            doubt = 1 - least
            own = ladder.cutoffs(doubt, SIBLING_CAUTION * doubt) if ladder.taxa else dict.fromkeys(ladder.names, least)
            answers = trial.answers(own)
            if (share := (answers >= 0).sum() / len(outcomes.label)) >= _FEWEST:
                points.append((share, trial.wrong(answers)[answers >= 0].mean()))
        curves[name] = [share for share, _ in points], [error for _, error in points]
    given, _, wrong = _judged(outcomes, rule)
    dots = {list(curves)[-1]: ([given.mean()], [wrong[given].mean()])} if given.any() else {}
    caption = f"What is gained by passing doubtful {outcomes.things} to a person. The dot is the model's rule."
    return lines("Answering and erring", caption, curves, ("answered (%)", "answers wrong (%)"), shares="xy", dots=dots)


def _judged(outcomes: Outcomes, rule: Rule) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether each row has an answer, whether that is a class, and whether it is wrong."""
    ladder = Ladder(outcomes.classes, rule.taxa)
    answers = np.where(outcomes.kept, outcomes.predicted, -1)
    if "answer" in outcomes.rows:
        answers = (
            outcomes.rows["answer"].map({name: at for at, name in enumerate(ladder.names)}).fillna(-1).to_numpy(int)
        )
    return answers >= 0, ladder.is_class(answers), trial_of(outcomes, ladder).wrong(answers)


def _promise(rules: Sequence[Rule]) -> str:
    if not (limit := rules[0].max_error):
        return "In percent, at the given cut-off."
    sure = f"with {100 * CONFIDENCE:.0f} % confidence" if all(rule.bounded for rule in rules) else "as a best estimate"
    return (
        f"In percent. The rule allows {100 * limit:g} % of answers to be wrong, {sure}, on input like the training "
        "data. An answer is a class, a complex or a genus. No row is scored by cut-offs that it helped to choose."
    )
