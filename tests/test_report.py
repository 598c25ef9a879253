import base64
import html
import re
import sys
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.manifold import trustworthiness

from mozzie.experiments.reporting import picture_finder, with_slices
from mozzie.report.content import Gallery, Report
from mozzie.report.figures import confusions, mistakes
from mozzie.report.page import write_report
from mozzie.report.projection import umap_layout
from mozzie.report.sections import sections
from mozzie.report.summary import summarise
from mozzie.report.terminal import print_summary
from mozzie.scoring.statistics import differences, group_means

AWKWARD = ["<script>", r"$\bad$ & 50%|_x_", "[red]蚊\x1b"]
PICTURE = np.zeros((8, 8, 3), np.uint8)


def made_up(names, skills, *, count=60, level="image", task="species", **options):
    rng, row, tables = np.random.default_rng(0), np.arange(count), []
    labels = row // 2 % len(names)
    for variant, skill in skills.items():
        p = softmax(skill * np.eye(len(names))[labels] + rng.normal(size=(count, len(names))), axis=1)
        columns = {
            "variant": variant,
            "fold": row // 2 % 2,
            "file": [f"<i>{index}" for index in row],
            "frame": pd.array(row % 2 if level == "frame" else [None] * count, dtype="Int64"),
            "unit": (row // 2).astype(str),
            "group": (row // 2).astype(str),
            "task": task,
            "level": level,
            "label": np.array(names)[labels],
            "predicted": np.array(names)[p.argmax(axis=1)],
            "reported": np.array(names)[p.argmax(axis=1)],
            "confidence": p.max(axis=1),
            "cutoff": 0.6,
            "unfamiliar": rng.random(count),
            "site": np.array(["<b>north", None])[row // 4 % 2],
        }
        tables.append(pd.DataFrame(columns | {f"p_{name}": p[:, index] for index, name in enumerate(names)}))
    return report_of(pd.concat(tables), {task: names}, **options)


def report_of(predictions, classes, **options):
    return Report.of("<u>run", predictions, classes, marks=["simulated"], **options)


@pytest.fixture(scope="module")
def report():
    history = {
        "variant": "full",
        "fold": 0,
        "epoch": [0, 1],
        "train_loss": 1.0,
        "val_loss": np.nan,
        "val_accuracy": 0.5,
    }
    kinematics = {"file": range(12), "group": range(12), "label": np.repeat(AWKWARD[:2], 6), "<s>speed": range(12)}
    return made_up(
        AWKWARD,
        {"full": 2, AWKWARD[0]: 2, AWKWARD[1]: -2, "background_only": 3},
        notes=["<em>quick"],
        variants=pd.DataFrame({"variant": ["full"], "parameters": [7_100_000], "megabytes": None, "seconds": [93.0]}),
        history=pd.DataFrame(history),
        slice_by=["site"],
        galleries=[Gallery("<q>Crops", "<q>", [('"><script>', PICTURE)], 4)],
        picture_of=lambda *_: PICTURE,
        extra_tables={"Published figures": pd.DataFrame({"<q>": [94.44, None]})},
        kinematics=pd.DataFrame(kinematics),
        occupancy={AWKWARD[0]: np.eye(4), AWKWARD[1]: np.zeros((4, 4))},
    )


@pytest.fixture(scope="module")
def written(report, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    write_report(report, out)
    return {path.name: path.read_text(encoding="utf-8") for path in out.iterdir()}


def test_the_page_is_self_contained_with_warnings_first(written):
    page = written["report.html"]
    assert all(target.startswith(("data:", "#")) for target in re.findall(r'(?:src|href)="([^"]*)', page))
    assert page.index("The background alone predicts species") < page.index("<table")
    titles = {html.unescape(title).strip(): marks for title, marks in re.findall(r"<h3>([^<]*)(.*?)</h3>", page, re.S)}
    expected = {"ROC", "Answering and erring", "Calibration", "F1 by class", "Training loss", "By site", "<q>Crops"}
    assert expected | {"The most confident mistakes", "Which statistics differ", "Where the animals are"} <= set(titles)
    assert {title for title, marks in titles.items() if "simulated" not in marks} == {
        *("About this run", "It most often takes", "What to do next"),
        "Published figures",
    }


def test_users_text_stays_text_in_every_format(written):
    page = written["report.html"]
    assert "&lt;script&gt;" in page
    assert not re.search(r"<(script|u|em|q|s)>|<i>\d|<b>north", page)
    charts = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'svg\+xml;base64,([^"]*)', page)]
    assert r"$\bad$" in "".join(text for chart in charts for text in chart.itertext())
    assert r"| \$\\bad\$ &amp; 50%\|\_x\_ |" in written["table.md"]
    assert r"\$\textbackslash{}bad\$ \& 50\%\textbar{}\_x\_ & " in written["table.tex"]
    for name in ("table.md", "table.tex"):
        assert "<script>" not in written[name]
        assert "species (simulated)" in written[name]


def test_confusions_add_up(report):
    everything, kept, omitted = (np.array(matrix.counts) for matrix in confusions(report.outcomes[0]))
    rows = report.predictions.query("variant == 'full'")
    assert (everything == pd.crosstab(rows["label"], rows["predicted"]).loc[AWKWARD, AWKWARD]).all(axis=None)
    assert (kept + omitted == everything).all()
    assert omitted.sum() == (rows["confidence"] < 0.6).sum()


def test_the_surest_mistake_comes_first():
    asked = []
    report = made_up(["a", "b"], {"full": 0}, level="frame", picture_of=lambda *where: asked.append(where))
    list(mistakes(report, report.outcomes[0]))
    worst = report.predictions.query("label != predicted").sort_values("confidence").iloc[-1]
    assert asked[0] == (worst["file"], worst["unit"], worst["frame"])


def test_each_insect_of_a_photo_keeps_its_own_slice_and_picture():
    rows = pd.DataFrame({"file": ["a", "a", "b"], "unit": ["a1", "a2", "b"], "state": ["whole", "damaged", "dry"]})
    sliced = with_slices(rows[["file", "unit"]][::-1], rows, ["state"])
    assert sliced["state"].tolist() == ["dry", "damaged", "whole"]
    inputs = SimpleNamespace(rows=rows, row_of_item=np.arange(3), frames=np.full(3, -1), items=np.arange(3))
    assert [picture_finder(inputs)(file, unit, None) for file, unit, _ in rows.to_numpy()] == [0, 1, 2]


def test_an_unseen_site_is_scored_by_its_videos_not_by_their_first_frames():
    familiar = made_up(["a", "b"], {"full": 0}, level="frame").predictions.assign(site=np.repeat(["x", "y"], 30))
    # A first frame leans to the wrong class. At site x, the second one outweighs it.
    right = np.where((familiar["frame"] == 1) & (familiar["site"] == "x"), 0.9, 0.4)
    p_a = np.where(familiar["label"] == "a", right, 1 - right)
    away = familiar.assign(level="unseen_site", p_a=p_a, p_b=1 - p_a, predicted=np.where(p_a > 0.5, "a", "b"))
    report = report_of(pd.concat([familiar, away]), {"species": ["a", "b"]})
    table = next(section for section in sections(report) if section.title == "species").tables[0]
    assert [(site, count, accuracy.split()[0]) for site, count, accuracy, _ in table.rows] == [
        ("x", "15", "100.0"),
        ("y", "15", "0.0"),
    ]


@pytest.mark.parametrize(("level", "advice"), [("image", "fifty photos"), ("frame", "some cohorts")])
def test_the_advice_for_a_new_site_suits_the_media(level, advice):
    familiar, away = (made_up(["a", "b"], {"full": skill}, level=level).predictions for skill in (9, 0))
    summary = summarise(report_of(pd.concat([familiar, away.assign(level="unseen_site")]), {"species": ["a", "b"]}))
    assert advice in summary.advice[0]
    assert ("mozzie review" in summary.advice[0]) == (level == "image")


def test_an_evaluation_does_not_take_its_data_for_the_models_own():
    study = report_of(made_up(["a", "b"], {"full": 1}).predictions, {"species": ["a", "b"]})
    ours, theirs = (str(summarise(replace(study, is_evaluation=each))) for each in (False, True))
    for claim in "trained on", "nothing here shows another site", "second site", "review RUN":
        assert claim in ours
        assert claim not in theirs


@pytest.mark.parametrize(
    ("labels", "gain", "advice"), [(70, 0.01, "may be chance"), (900, 0.01, "add little"), (70, 0.08, "would help")]
)
def test_a_flat_learning_curve_counts_only_with_enough_labels(report, labels, gain, advice):
    curve = pd.DataFrame({"labels": [labels // 2, labels], "accuracy": [0.7, 0.7 + gain]})
    assert advice in " ".join(summarise(replace(report, learning_curve=curve)).advice)


@pytest.mark.parametrize("width", [None, 80])
def test_the_summary_is_whole_in_a_pipe_and_fits_a_narrow_terminal(report, capsys, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: width is not None)
    print_summary(report)
    out = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)
    accuracy = "{:.1f} ({:.1f}-{:.1f})".format(*np.multiply(100, report.scores("full", "species", "image")["accuracy"]))
    for text in (accuracy, "species (simulated)", "no measurable difference", "worse", "7.10", "0:01:33", "Warning: "):
        assert text in out
    assert (max(map(len, out.splitlines())) <= 80) == (width is not None)


def test_the_summary_repeats_neither_a_level_nor_a_note(capsys):
    paired = made_up(["a", "b"], {"full": 2}, notes=["Said before.", "New."])
    print_summary(paired, said=["Said before."])
    out = capsys.readouterr().out
    assert ("specimen accuracy" in out, "New." in out, "Said before." in out) == (True, True, False)
    print_summary(report_of(paired.predictions.assign(unit=paired.predictions["file"]), paired.classes))
    assert "specimen accuracy" not in capsys.readouterr().out


DEGENERATE = {
    "one row": lambda rows: rows.head(1),
    "a class never tested": lambda rows: rows[rows["label"] != "c"],
    "no answers": lambda rows: rows.assign(level="pipeline", predicted="", reported="", confidence=np.nan, p_a=np.nan),
    "no folds": lambda rows: rows.assign(fold=None, unfamiliar=np.nan, cutoff=0.0),
    "no labels": lambda rows: rows.assign(label=""),
}


@pytest.mark.parametrize("case", DEGENERATE)
@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
def test_degenerate_predictions_still_give_a_report(case, tmp_path, capsys):
    whole = made_up(["a", "b", "c"], {"mine": 2}, level="frame")
    report = report_of(DEGENERATE[case](whole.predictions), whole.classes, slice_by=["site"])
    write_report(report, tmp_path)
    print_summary(report)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ("nothing was scored" if case == "no labels" else "mine") in capsys.readouterr().out
    assert not re.search(r"\bnan\b", re.sub(r'"data:[^"]*', "", page))


def test_sixty_classes(tmp_path):
    report = made_up([f"class {index}" for index in range(60)], {"full": 4}, count=240)
    write_report(replace(report, marks=()), tmp_path)
    assert "class 59" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("count", [8, 300])
def test_umap_keeps_neighbours_together(count):
    points = np.eye(8)[np.arange(count) % 2] + np.random.default_rng(0).normal(0, 0.05, (count, 8))
    xy = umap_layout(points)
    nearest = np.linalg.norm(xy[:, None] - xy, axis=2).argsort(axis=1)[:, 1]
    assert (nearest % 2 == np.arange(count) % 2).all()
    assert trustworthiness(points, xy, n_neighbors=3, metric="cosine") > 0.85


def test_movement_is_tested_by_group():
    videos = pd.DataFrame({"file": range(48), "label": np.repeat(["a", "b"], 24), "speed": range(48), "flat": 1.0})

    def p(groups):
        return differences(group_means(videos.assign(group=groups)))

    assert p(np.arange(48) // 8)["speed"] > 0.05  # three groups a side can show nothing
    assert p(np.arange(48) // 4)["speed"] < 0.01
    assert p(np.arange(48) % 12)["speed"] < 0.01  # every group holds both classes
    assert p(np.arange(48))["flat"] == 1
