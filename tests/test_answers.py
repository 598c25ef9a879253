"""From probabilities to the row that a user reads, and the rule between them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mozzie.config.answers import AnswerSettings
from mozzie.scoring.cutoffs import Trial, error_bound, fit_cutoffs
from mozzie.scoring.guard import Guard
from mozzie.scoring.novelty import Novelty, fit_novelty, usual_drift
from mozzie.scoring.quality import Quality
from mozzie.scoring.rule import ladder_of
from mozzie.scoring.ruling import UNBOUNDED, Evidence
from mozzie.scoring.taxa import genus_of
from mozzie.serving.answers import UNLIKE, Answers
from mozzie.serving.card import Card, TaskCard
from mozzie.serving.items import Item
from mozzie.serving.observation import Observation

SEX = TaskCard(name="sex", classes=("Female", "Male"), temperature=2, cutoff=0.7)
ABDOMEN = TaskCard(name="abdomen", classes=("Unfed", "Gravid"), cutoff=0.7, not_applicable={"sex": ("Male",)})
SPECIES = "Aedes aegypti", "Aedes albopictus", "Culex pipiens"


def card_of(*tasks, **more):
    return Card(media="photos", tasks=tasks, image_size=90, has_detector=False, **more)


def seen(*chances, unfamiliar=1.0, specimen=None, **more):
    item = Item("a", Path("a"), specimen=specimen)
    return Observation(
        item, "ok", chances=[np.atleast_2d(each) for each in chances], unfamiliar=np.array([unfamiliar]), **more
    )


def row(sex_odds, abdomen_odds, guard=Guard(), **more):  # noqa: B008
    chances = [task.probabilities(np.log([odds])) for task, odds in ((SEX, sex_odds), (ABDOMEN, abdomen_odds))]
    (answer,) = Answers([seen(*chances, **more)], card_of(SEX, ABDOMEN, guard=guard))
    return answer


def test_confidence_is_at_the_tasks_temperature():
    answer = row([9, 1], [1, 4])
    assert (answer["sex"], answer["abdomen"], answer["status"]) == ("Female", "Gravid", "ok")
    assert (answer["sex_confidence"], answer["abdomen_confidence"]) == pytest.approx((0.75, 0.8))


def test_a_male_has_no_abdomen_status_to_be_unsure_of():
    answer = row([1, 9], [1, 1])
    assert (answer["sex"], answer["abdomen"], answer["abdomen_guess"], answer["status"]) == ("Male", "", "", "ok")


def test_one_doubtful_task_withholds_no_other():
    answer = row([9, 1], [1, 2])
    assert [answer[key] for key in ("sex", "abdomen", "abdomen_guess", "status")] == ["Female", "", "Gravid", "partial"]


@pytest.mark.parametrize(
    ("odds", "more", "status", "reason"),
    [
        (1.1, {}, "retake", "unsure"),
        (9, {"unfamiliar": 2}, "unfamiliar", ""),
        (9, {"quality": Quality(0.2, 150), "sides": (400, 300), "unfamiliar": 2}, "retake", "blurred"),
        (9, {"quality": Quality(0.2, 150), "sides": (400, 300), "box": (0.5, 0.5, 0.05, 0.05)}, "retake", "tiny"),
        (9, {"quality": Quality(0.2, 20)}, "retake", "dark"),
    ],
)
def test_a_flagged_row_has_a_reason_and_a_guess_but_no_answer(odds, more, status, reason):
    answer = row([odds, 1], [odds, 1], Guard(least_quality=Quality(0.5, 60)), **more)
    assert [answer[key] for key in ("sex", "sex_guess", "status", "reason")] == ["", "Female", status, reason]


def test_a_specimens_blurred_photo_does_not_outweigh_its_sharp_one():
    photos = [
        seen([0.9, 0.1], quality=Quality(1, 99), specimen="s"),
        seen([0.01, 0.99], quality=Quality(), specimen="s"),
    ]
    (answer,) = Answers(photos, card_of(SEX, guard=Guard(least_quality=Quality(0.5, 0))), "specimen")
    assert (answer["sex"], answer["photos"], answer["photos_used"]) == ("Female", 2, 1)


def test_genera_come_from_latin_names_only():
    latin = {
        "Cx. pipiens": "Culex",
        "aedes_aegypti": "Aedes",
        "Anopheles other": "Anopheles",
        "Musca domestica": "Musca",
    }
    assert {name: genus_of(name) for name in latin} == latin
    assert not any(map(genus_of, ["Other species", "Non-Mosquito", "Fully Fed", "Species unknown", "", "an"]))
    assert not ladder_of("label", ["Malaria positive", "Malaria negative", "control"], AnswerSettings()).taxa


def test_a_taxon_that_every_class_shares_is_no_answer():
    classes = ["An. gambiae s.s.", "Anopheles arabiensis", "Anopheles funestus", "Anopheles mine"]
    assert ladder_of("species", classes, AnswerSettings()).taxa == {"Anopheles gambiae complex": tuple(classes[:2])}
    assert not ladder_of("species", classes[:2], AnswerSettings()).taxa
    own = AnswerSettings(complexes={"Ours": ["An. funestus", "An. mine"], "Anopheles gambiae complex": []})
    assert ladder_of("species", classes, own).taxa == {"Ours": tuple(classes[2:])}


def simulated(random, size, *, siblings=1.5):
    """Honest probabilities: the genus is easy, and the two Aedes lie `siblings` deviations apart."""
    labels = random.integers(3, size=size)
    centres = np.array([[0, -siblings / 2], [0, siblings / 2], [4.5, 0]])
    points = centres[labels] + random.normal(size=(size, 2))
    odds = np.exp(-((points[:, None] - centres) ** 2).sum(axis=2) / 2)
    return odds / odds.sum(axis=1, keepdims=True), labels


def trial(random, size, **more):
    chances, labels = simulated(random, size, **more)
    return Trial(ladder_of("species", SPECIES, AnswerSettings()), chances, chances.argmax(1), labels, np.arange(size))


def test_the_bound_holds_on_new_rows_nine_times_in_ten():
    random = np.random.default_rng(0)
    new, errors, shares = trial(random, 20_000), [], []
    for _ in range(40):
        answers = new.answers(fit_cutoffs(trial(random, 400), 0.05, bounded=True))
        errors.append(new.wrong(answers)[answers >= 0].mean())
        shares.append((answers >= 0).mean())
    assert (new.guesses != new.labels).mean() > 0.15
    assert np.mean(np.array(errors) <= 0.05) >= 0.85
    assert np.mean(shares) > 0.95


def test_easy_genera_do_not_hide_species_that_cannot_be_told_apart():
    rows = trial(np.random.default_rng(0), 1000, siblings=0.1)
    assert fit_cutoffs(rows, 0.05, bounded=True).keys() >= {"Aedes", "Culex pipiens"}
    answers = rows.answers(fit_cutoffs(rows, 0.05, bounded=True))
    assert np.isin(answers, [0, 1]).mean() < 0.05


def test_the_bound_counts_groups_and_not_rows():
    wrong = np.zeros(460, bool)
    assert error_bound(wrong, np.arange(460) // 10) == pytest.approx(1 - 0.1 ** (1 / 46))
    assert error_bound(wrong, np.arange(460)) < 0.006


def predictions(random, size, level="image", classes=SPECIES, **more):
    chances, labels = simulated(random, size, **more)
    names, ids = np.array(classes), np.arange(size).astype(str)
    table = pd.DataFrame(chances, columns=[f"p_{name}" for name in classes])
    table = table.assign(file=ids, unit=ids, group=ids, label=names[labels], predicted=names[chances.argmax(1)])
    table = table.assign(reported=table["predicted"], confidence=chances.max(1), unfamiliar=random.normal(1, 0.1, size))
    return table.assign(variant="v", task="species", level=level, frame=np.nan, cutoff=0.0, fold=0)


def ruled(table, classes=SPECIES, guard=Guard(), **settings):  # noqa: B008
    task = TaskCard(name="species", classes=classes, cutoff=settings.get("cutoff", 0))
    return card_of(task, guard=guard).ruled(Evidence(table, {"species": classes}, AnswerSettings(**settings)).ruling)


def answers_of(card, *chances, **more):
    return [each["species"] for each in Answers([seen(each, **more) for each in chances], card)]


def test_no_row_is_scored_by_cutoffs_that_its_own_label_chose():
    table = predictions(np.random.default_rng(0), 60)
    answers = Evidence(table, {"species": SPECIES}, AnswerSettings()).with_answers()
    spoilt = table.assign(label=table["label"].mask(table["confidence"].rank(ascending=False) <= 1, SPECIES[0]))
    again = Evidence(spoilt, {"species": SPECIES}, AnswerSettings()).with_answers()
    (changed,) = np.flatnonzero(spoilt["label"] != table["label"])
    assert again.loc[changed, ["answer", "cutoff"]].tolist() == answers.loc[changed, ["answer", "cutoff"]].tolist()
    assert (again["cutoff"] != answers["cutoff"]).any()


def test_the_folds_share_one_temperature():
    table = predictions(np.random.default_rng(0), 40)
    columns, own = [f"p_{name}" for name in SPECIES], np.tile([0.5, 2], 20)
    odds = table[columns].to_numpy() ** (1 / own[:, None])
    noisy = table.assign(fold=np.arange(40) % 2, temperature=own)
    noisy[columns] = odds / odds.sum(axis=1, keepdims=True)
    evidence = Evidence(noisy, {"species": SPECIES}, AnswerSettings())
    assert evidence.ruling.temperatures == {"species": pytest.approx(1)}
    np.testing.assert_allclose(evidence.with_answers()[[*columns, "confidence"]], table[[*columns, "confidence"]])


def test_a_videos_frames_share_its_answer():
    videos = predictions(np.random.default_rng(0), 40, "frame")
    frames = pd.concat([videos.assign(frame=0), videos.assign(frame=1, unfamiliar=1.0)])
    answers = Evidence(frames, {"species": SPECIES}, AnswerSettings()).with_answers()["answer"]
    assert answers[:40].tolist() == answers[40:].tolist()
    assert {"Aedes", SPECIES[2]} <= set(answers)


def test_a_doubtful_species_is_answered_with_its_genus():
    card = ruled(predictions(np.random.default_rng(0), 600))
    assert answers_of(card, [0.98, 0.02, 0], [0.55, 0.44, 0.01], [0.2, 0.25, 0.55]) == [SPECIES[0], "Aedes", SPECIES[2]]
    assert (card.marks, card.tasks[0].rule.bounded) == ((), True)
    assert card.guard.limit == pytest.approx(1.2, abs=0.03)
    assert Card.model_validate_json(card.model_dump_json()) == card


def test_few_groups_give_an_estimate_and_a_mark_and_a_given_cutoff_rules():
    table = predictions(np.random.default_rng(0), 600)
    card = ruled(table.assign(group=np.arange(600) // 30))
    assert (card.marks, answers_of(card, [0.98, 0.02, 0])) == ((UNBOUNDED,), [SPECIES[0]])
    assert answers_of(ruled(table, cutoff=0.8), [0.81, 0.19, 0], [0.79, 0.21, 0]) == [SPECIES[0], ""]


def test_an_unlike_batch_names_sibling_species_only_if_unseen_sites_bore_them_out():
    random = np.random.default_rng(0)
    home, batch = predictions(random, 600, siblings=4), [[0.9999, 0.0001, 0], [0, 0, 1]] * 3
    assert answers_of(ruled(home), *batch)[:2] == [SPECIES[0], SPECIES[2]]
    assert answers_of(ruled(home), *batch, unfamiliar=1.5)[:2] == ["Aedes", SPECIES[2]]
    away = predictions(random, 600, "unseen_site", siblings=4)
    confused = away.assign(label=away["label"].replace(SPECIES[1], SPECIES[0]))
    for unseen, expected in (away, SPECIES[0]), (confused, "Aedes"):
        assert answers_of(ruled(pd.concat([home, unseen])), *batch, unfamiliar=1.5)[0] == expected


def test_a_model_that_is_always_sure_at_home_still_names_a_genus_only_species_elsewhere():
    home = predictions(np.random.default_rng(0), 600)
    sure = {f"p_{name}": np.where(home["label"] == name, 0.998, 0.001) for name in SPECIES}
    card = ruled(home.assign(**sure, predicted=home["label"], reported=home["label"], confidence=0.998))
    assert answers_of(card, *[[0.05, 0.05, 0.9], [0.1, 0.1, 0.8]] * 3, unfamiliar=1.5)[:2] == [SPECIES[2], ""]


def test_a_model_of_one_genus_gives_its_name_to_nothing_in_an_unlike_batch():
    classes = "Anopheles gambiae", "Anopheles arabiensis", "Anopheles funestus"
    card = ruled(predictions(np.random.default_rng(0), 600, classes=classes), classes)
    answers = Answers([seen([0, 0, 1.0], unfamiliar=score) for score in (1, 1.5, 1.5, 1.5, 1.5)], card)
    assert {(each["species"], each["status"], each["marks"]) for each in answers} == {("", "unfamiliar", UNLIKE)}
    assert UNLIKE in answers.notes[0]


def test_drift_shows_a_new_site_whose_every_photo_looks_familiar():
    random = np.random.default_rng(0)
    centres, site = random.normal(size=(3, 256)), random.normal(size=256)

    def embed(size, spread=1.0, shift=0.0, labels=None):
        labels = np.arange(size) % 3 if labels is None else labels
        return centres[labels] + spread * random.normal(size=(size, 256)) + shift * site

    novelty = Novelty.from_arrays(fit_novelty(embed(300), np.arange(300) % 3, held := embed(90)).to_arrays())
    card = ruled(predictions(random, 600), guard=Guard(usual_drift=usual_drift(novelty.offsets(held))))

    def likeness(points, chances=(0, 0, 1.0)):
        pairs = zip(novelty.score(points), novelty.offsets(points), strict=True)
        return Answers([seen(chances, unfamiliar=score, offset=offset) for score, offset in pairs], card).likeness

    assert novelty.score(away := embed(100, 0.8, 0.5)).max() < card.guard.limit
    assert likeness(away) == "unlike"
    assert likeness(slight := embed(100, 1, 0.22), (0.6, 0.4, 0)) == "shifted"
    assert likeness(slight) == likeness(embed(100, labels=np.zeros(100, int))) == "alike"
    assert likeness(embed(12)[random.integers(12, size=200)]) == "alike"
    assert novelty.score(random.normal(size=(50, 256))).min() > card.guard.limit
