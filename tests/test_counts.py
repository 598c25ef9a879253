"""Counts, and estimates of the true numbers behind them."""

import numpy as np
import pytest

from mozzie.errors import InputError
from mozzie.scoring.rule import Rule
from mozzie.serving.card import Card, TaskCard
from mozzie.serving.counts import count_rows
from mozzie.serving.periods import periods_of

CLASSES = "Aedes aegypti", "Aedes albopictus", "Culex pipiens"
AT_HOME = np.array([[0.7, 0.27, 0.03], [0.1, 0.88, 0.02], [0.02, 0.03, 0.95]])
AWAY = np.array([[0.35, 0.6, 0.05], [0.03, 0.95, 0.02], [0.02, 0.08, 0.9]])


def card_of(*tasks):
    return Card(media="photos", tasks=tasks, image_size=32, has_detector=False)


def species(confusions):
    return TaskCard(name="species", classes=CLASSES, rule=Rule(confusions={"file": confusions.tolist()}))


def rows_of(guesses, status="ok", **more):
    names = [CLASSES[guess] for guess in guesses]
    return [
        {"file": at, "species": name * (status == "ok"), "species_guess": name, "status": status, "marks": ""} | more
        for at, name in enumerate(names)
    ]


def batches(confusions, count):
    random = np.random.default_rng(0)
    for _ in range(count):
        card = card_of(species(random.multinomial(150, AT_HOME)))
        truth = random.choice(3, 400, p=random.dirichlet([1, 1, 1]))
        yield card, truth, rows_of(random.multinomial(1, confusions[truth]).argmax(axis=1))


def columns(lines, *names):
    return np.array([[line[name] for line in lines if line["status"] == "ok"] for name in names])


def test_estimates_undo_the_confusions_and_their_intervals_cover_shifted_shares():
    covered, errors = [], []
    for card, truth, rows in batches(AT_HOME, 60):
        count, estimate, low, high = columns(count_rows(rows, card), "count", "estimate", "low", "high")
        true = np.bincount(truth, minlength=3)
        covered.append((low <= true) & (true <= high))
        errors.append([abs(count - true).mean(), abs(estimate - true).mean(), (high - low).mean()])
        assert estimate.sum() == pytest.approx(400, abs=0.2)
    raw, corrected, width = np.mean(errors, axis=0)
    assert np.mean(covered) >= 0.92
    assert corrected < 0.7 * raw
    assert width < 80


def test_verified_labels_make_the_intervals_valid_at_a_new_site_and_beat_the_sample_alone():
    covered, widths = [], []
    for card, truth, rows in batches(AWAY, 60):
        labels = {at: {"species": CLASSES[label]} for at, label in enumerate(truth[:80])}
        true, share = np.bincount(truth, minlength=3), np.bincount(truth[:80], minlength=3) / 80
        without = columns(count_rows(rows, card), "low", "high")
        low, high = columns(count_rows(rows, card, verified=lambda row: labels.get(row["file"])), "low", "high")  # noqa: B023
        covered.append([(without[0] <= true) & (true <= without[1]), (low <= true) & (true <= high)])
        widths.append([high - low, 400 * 2 * 1.96 * np.sqrt(share * (1 - share) / 80 * (1 - 80 / 400))])
    unaided, verified = np.mean(covered, axis=(0, 2))
    ours, alone = np.mean(widths, axis=(0, 2))
    assert unaided < 0.7
    assert verified >= 0.92
    assert ours < alone


def test_a_fully_verified_batch_is_counted_exactly_and_other_insects_are_no_kind():
    labels = ["Aedes aegypti", "Aedes aegypti", "Culex", "Mansonia uniformis"]
    lines = count_rows(
        rows_of([1] * 4), card_of(species(AT_HOME)), verified=lambda row: {"species": labels[row["file"]]}
    )
    assert columns(lines, "estimate", "low", "high").tolist() == [[2, 0, 1]] * 3


def test_unfamiliar_insects_are_not_estimated_into_a_site_that_has_none():
    rows = rows_of([0] * 50, "unfamiliar", site="a") + rows_of([2] * 50, "retake", site="b")
    lines = count_rows(rows, card_of(species(100 * AT_HOME)), ["site"])
    count, estimate, low, high = columns(lines, "count", "estimate", "low", "high")
    assert not count.any()
    assert (estimate[:3].tolist(), low[0], high[0]) == ([0, 0, 0], 0, 50)
    assert estimate[5] > 48
    assert [line["count"] for line in lines if line["species"] == "unresolved"] == [50, 50]


def test_every_kind_has_a_row_but_for_those_that_cannot_be():
    sex = TaskCard(name="sex", classes=("Female", "Male"))
    abdomen = TaskCard(name="abdomen", classes=("Unfed", "Gravid"), not_applicable={"sex": ("Male",)})
    row = {"sex": "Female", "sex_guess": "Female", "abdomen": "", "abdomen_guess": "Unfed", "status": "partial"}
    lines = count_rows([row | {"marks": ""}], card_of(sex, abdomen))
    assert [tuple(line.values())[:4] for line in lines] == [
        *(("Female", "Unfed", "ok", 0), ("Female", "Gravid", "ok", 0), ("Male", "", "ok", 0)),
        ("Female", "unresolved", "partial", 1),
    ]


@pytest.mark.parametrize(
    "cells",
    [
        ["2027-01-03", "2027-01-13 10:00:00"],
        ["03/01/2027", "13/01/2027"],
        ["1/3/27", "1/13/27 9:30 PM"],
        ["3.1.2027", "13.1.2027"],
        ["3-Jan-27", "January 13, 2027"],
        ["46390", "46400.25"],
        ["20270103", "2027:01:13 08:00:00"],
    ],
)
def test_dates_are_read_as_people_write_them(cells):
    assert [periods_of([*cells, ""], "date", "week")[cell] for cell in (*cells, "")] == ["2026-W53", "2027-W02", ""]


@pytest.mark.parametrize(("cells", "cause"), [(["03/01/2027"], "day or the month"), (["2027-01-03", "rain"], "rain")])
def test_a_date_that_could_be_misread_is_refused(cells, cause):
    with pytest.raises(InputError, match=cause):
        periods_of(cells, "date", "month")


def test_an_empty_trap_has_its_rows_of_zero():
    rows = [{"site": "a", "species": "", "species_guess": "", "status": "no_mosquito", "marks": ""}]
    lines = count_rows(rows, card_of(species(AT_HOME)), ["site"], "insect")
    assert [(line["count"], line["estimate"], line["high"]) for line in lines] == [(0, 0, 0)] * 3
