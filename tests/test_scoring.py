import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics

from mozzie.errors import InputError
from mozzie.report.content import Report
from mozzie.scoring.calibration import fit_temperature
from mozzie.scoring.comparisons import better_than_chance, compare, compare_by_class
from mozzie.scoring.resampling import Groups, holm
from mozzie.scoring.results import score, score_by

NAMES = ["a", "b", "c"]
CLASSES = {"kind": NAMES}


def findings(predictions, classes):
    return Report.of("", predictions, classes).findings


def table(labels, probabilities, *, views=1, variant="full", level="image", names=NAMES):
    """Predictions in which each run of `views` rows is one unit and one group."""
    probabilities, row = np.asarray(probabilities, dtype=float), np.arange(len(labels))
    predicted = np.array(names)[probabilities.argmax(axis=1)]
    units = [f"u{index:05d}" for index in row // views]
    return pd.DataFrame(
        {
            "variant": variant,
            "fold": row // views % 2,
            "file": units if level != "image" else [f"f{index}" for index in row],
            "frame": pd.array(row % views if level == "frame" else [None] * len(row), dtype="Int64"),
            "unit": units,
            "group": units,
            "task": "kind",
            "level": level,
            "label": np.array(names)[labels],
            "predicted": predicted,
            "reported": predicted,
            "confidence": probabilities.max(axis=1),
            "cutoff": 0.5,
            **{f"p_{name}": probabilities[:, index] for index, name in enumerate(names)},
        }
    )


def noisy(skill, *, seed=0, groups=60, views=3, **options):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(groups) % 5 % 3, views)
    logits = skill * np.eye(3)[labels] + rng.normal(size=(groups, 3)).repeat(views, axis=0)
    return table(labels, softmax(logits + rng.normal(size=logits.shape), axis=1), views=views, **options)


def values(results, level="image"):
    return results[results["level"] == level].set_index("metric")["value"]


def test_point_scores_equal_scikit_learns():
    rows = noisy(1.5).round({f"p_{name}": 1 for name in NAMES})  # rounding makes ties
    got, truth, answers = values(score(rows, CLASSES)), rows["label"], rows["predicted"]
    kept = rows["confidence"] >= 0.5
    gaps = ((truth == answers) - rows["confidence"]).groupby((rows["confidence"] * 15).astype(int)).sum()
    expected = {
        "accuracy": metrics.accuracy_score(truth, answers),
        "macro_f1": metrics.f1_score(truth, answers, average="macro"),
        "weighted_f1": metrics.f1_score(truth, answers, average="weighted"),
        "roc_auc": np.mean([metrics.roc_auc_score(truth == name, rows[f"p_{name}"]) for name in NAMES]),
        "omitted": 1 - kept.mean(),
        "accuracy_kept": metrics.accuracy_score(truth[kept], answers[kept]),
        "calibration_error": gaps.abs().sum() / len(rows),
    }
    for name in NAMES:
        expected[f"precision:{name}"] = metrics.precision_score(truth == name, answers == name)
        expected[f"sensitivity:{name}"] = metrics.recall_score(truth == name, answers == name)
        expected[f"specificity:{name}"] = metrics.recall_score(truth != name, answers != name)
        expected[f"f1:{name}"] = metrics.f1_score(truth == name, answers == name)
    assert got[list(expected)].to_dict() == pytest.approx(expected)


def test_blank_labels_are_skipped_and_missing_answers_are_mistakes():
    rows = table([0, 0, 1, 1, 1], np.eye(3)[[0, 1, 1, 1, 1]], level="pipeline")
    rows.loc[1, "label"] = ""
    rows.loc[2, ["predicted", "reported", "confidence", "p_b"]] = ["", "", np.nan, np.nan]
    rows.loc[3, "reported"] = ""
    results = score(rows, CLASSES)
    got = values(results, "pipeline")
    assert set(results["level"]) == {"pipeline"}
    assert got[["accuracy", "reported_accuracy", "omitted", "accuracy_kept"]].tolist() == [0.75, 0.5, 0.25, 1]
    assert got["macro_f1"] == pytest.approx(0.9)
    assert "sensitivity:c" not in got


def test_a_class_that_the_model_never_saw_counts_against_it():
    rows = table([0, 1], np.eye(3)[[0, 1]]).assign(label=["a", "new"])
    assert values(score(rows, CLASSES))[["accuracy", "sensitivity:new"]].tolist() == [0.5, 0]


def test_files_without_a_unit_are_not_rolled_into_one():
    rows = table([0, 0, 0, 0], np.eye(3)[[0, 0, 0, 1]]).assign(unit=["", "", None, None])
    assert values(score(rows, CLASSES), "specimen")["accuracy"] == 0.75


def test_videos_take_the_mean_probability_or_the_vote():
    rows = table([0, 0, 0], [[1, 0, 0], [0.4, 0.6, 0], [0.4, 0.6, 0]], views=3, level="frame")
    assert values(score(rows, CLASSES), "video")["accuracy"] == 1
    assert values(score(rows, CLASSES, vote=True), "video")["accuracy"] == 0


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0]])
def test_a_specimen_is_held_to_the_cut_off_of_its_own_class(order):
    """Class b is never named, and one photo leans to it."""
    rows = table([0, 0, 0], [[0.4, 0.6, 0], [1, 0, 0], [1, 0, 0]], views=3).assign(cutoff=[np.inf, 0.7, 0.7])
    assert values(score(rows.iloc[order], CLASSES), "specimen")["omitted"] == 0


def test_a_perfect_score_has_the_interval_of_its_groups_not_its_rows():
    labels = np.repeat(np.arange(30) % 3, 20)
    results = score(table(labels, np.eye(3)[labels], views=20), CLASSES)
    assert (results["high"] > results["low"]).all()
    assert results.query("metric == 'accuracy'")["low"].tolist() == pytest.approx([0.05 ** (1 / 30)] * 2, abs=0.015)


def test_many_groups_give_the_binomial_interval():
    right = (np.arange(10_000) % 5 > 0)[:, None]
    low, high = Groups(np.arange(10_000)).ratio(right, np.ones_like(right)).interval()
    assert (low.item(), high.item()) == pytest.approx((0.792, 0.808), abs=0.0015)


@pytest.mark.parametrize("count", [6, 26, 200])
def test_intervals_cover_and_tests_hold_their_level_on_correlated_rows(count):
    rng, covered, alarms = np.random.default_rng(count), [], []
    for _ in range(300):
        group = np.repeat(np.arange(count), rng.integers(2, 21, count))
        first, second = rng.random((2, len(group))) < rng.beta(1.6, 0.4, (2, count))[:, group]
        groups = Groups(group)
        low, high = groups.ratio(first[:, None], np.ones((len(group), 1))).interval()
        covered.append(low.item() <= 0.8 <= high.item())
        alarms.append(groups.sign_test(first.astype(float) - second, two_sided=True) <= 0.05)
    assert np.mean(covered) >= 0.92
    assert np.mean(alarms) <= 0.07


def test_slices_are_scored_apart():
    rows = noisy(1.5)
    by_fold = score_by(rows, CLASSES, "fold").query("metric == 'accuracy' and level == 'image'")
    assert by_fold["value"].tolist() == pytest.approx((rows["label"] == rows["predicted"]).groupby(rows["fold"]).mean())
    assert set(score_by(rows.assign(value="x"), CLASSES, "value")["slice_value"]) == {"x"}
    with pytest.raises(InputError, match="Did you mean 'fold'"):
        score_by(rows, CLASSES, "folds")


def test_holm():
    assert holm(np.array([0.04, np.nan, 0.01, 0.03])) == pytest.approx([0.06, np.nan, 0.03, 0.06], nan_ok=True)


def test_variants_are_paired_on_what_they_share():
    full = noisy(2, level="frame")
    rows = pd.concat(
        [
            full,
            full.assign(variant="one fold").query("fold == 1").iloc[::-1],
            full.assign(variant="other frames", frame=full["frame"] + 100),
            noisy(0, seed=1, variant="blind", level="frame"),
            noisy(9, views=1, variant="kinematics", level="video"),
        ]
    )
    got = compare(rows, CLASSES).set_index(["variant", "level"])
    assert got["verdict"].to_dict() == {
        ("one fold", "frame"): "no measurable difference",
        ("one fold", "video"): "no measurable difference",
        ("other frames", "frame"): "no rows in common",
        ("other frames", "video"): "no measurable difference",
        ("blind", "frame"): "worse",
        ("blind", "video"): "worse",
        ("kinematics", "video"): "better",
    }
    assert got.loc[("one fold", "frame"), "difference"] == 0
    assert compare(full, CLASSES).empty


def test_many_rows_from_few_groups_prove_nothing():
    labels = np.repeat([0, 1, 0, 1], 200)
    rows = pd.concat(
        [table(labels, np.eye(3)[labels], views=200), table(labels, np.eye(3)[1 - labels], views=200, variant="wrong")]
    )
    assert set(compare(rows, CLASSES)["verdict"]) == {"no measurable difference"}
    assert better_than_chance(rows, CLASSES)["p"].tolist()[:2] == [1 / 16, 1 / 16]


def test_comparison_by_class_names_the_class_that_got_worse():
    labels = np.arange(60) % 3
    new = table(labels, np.eye(3)[labels % 2], variant="new")
    got = compare_by_class(pd.concat([table(labels, np.eye(3)[labels]), new]), CLASSES, "new", "full")
    assert got.query("level == 'image'").set_index("class")["difference"].to_dict() == {"a": 0, "b": 0, "c": -1}
    assert set(got.query("verdict == 'worse'")["class"]) == {"c"}


@pytest.mark.parametrize(("right", "warns"), [(54, True), (34, False)])
def test_a_telling_background_is_the_first_warning(right, warns):
    labels = np.arange(60) % 2
    answers = np.where(np.arange(60) < right, labels, 1 - labels)
    background = table(labels, np.eye(3)[answers], variant="background_only", level="frame")
    first = findings(pd.concat([table(labels, np.eye(3)[labels], level="frame"), background]), CLASSES)[0]
    assert first.warning == warns
    assert first.text.startswith("The background alone predicts kind") == warns


def test_always_naming_the_largest_class_is_no_better_than_chance():
    labels = (np.arange(100) >= 90).astype(int)
    first = findings(table(labels, np.eye(3)[0 * labels], variant="other"), CLASSES)[0]
    assert first.warning
    assert "'other' is not measurably better than chance" in first.text


def test_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(3000, 4))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.1)


def test_temperature_stays_modest_on_tiny_or_perfect_sets():
    assert fit_temperature(np.empty((0, 2)), []) == fit_temperature([[1, 0]], [-1]) == 1
    logits = np.tile([[2.0, 0], [0, 2.0]], (4, 1))
    assert 0.8 < softmax(logits / fit_temperature(logits, [0, 1] * 4), axis=1).max() < 0.95
