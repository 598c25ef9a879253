"""`evaluate`, on models that need no training."""

from pathlib import Path

import pandas as pd
import pytest
from colours import SPECIES, colour_model, picture

import mozzie
from mozzie.config.data import DataSettings
from mozzie.errors import InputError
from mozzie.experiments import evaluation
from mozzie.report.summary import summarise
from mozzie.serving.seen import write_seen
from mozzie.tables.samples import read_samples


@pytest.fixture(autouse=True)
def labels(tmp_path, monkeypatch):
    """The north has Aedes and the south Culex. Drawing the report is tested elsewhere."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mozzie.report.page.write_report", lambda *_: None)
    table = pd.DataFrame({"image": [f"{number}.png" for number in range(37)], "kind": [*range(3)] * 12 + [0]})
    for number, kind in enumerate(table["kind"]):
        picture(kind, number).save(f"{number}.png")
    table = table.assign(
        species=table["kind"].map(SPECIES.__getitem__), site=table["kind"].map(("north", "north", "south").__getitem__)
    )
    table[:-1].to_csv("labels.csv", index=False)
    table[-1:].to_csv("learnt.csv", index=False)


def model(name, classes=SPECIES, **more):
    write_seen(read_samples(Path("learnt.csv"), DataSettings()), colour_model(Path(name), classes, **more))
    return name


def verdicts(file, key):
    return pd.read_csv(f"out/{file}").query("level == 'image'").set_index(key)["verdict"].to_dict()


def test_the_verdict_comes_site_by_site():
    mozzie.evaluate(model("new"), "labels.csv", "out", against=model("old", (SPECIES[1], SPECIES[0], SPECIES[2])))
    assert verdicts("sites.csv", "site") == {"(all)": "better", "north": "better", "south": "no measurable difference"}
    assert pd.read_csv("out/predictions.csv").query("variant == 'model'")["answer"].tolist() == list(SPECIES * 12)
    mozzie.evaluate("new", "labels.csv", "out")
    assert not Path("out/sites.csv").exists()


@pytest.mark.parametrize("swapped", [False, True])
def test_another_spelling_of_a_class_is_no_difference(swapped):
    models = [model("a"), model("b", ("aedes_aegypti", "Ae. albopictus", "Cx. pipiens"))]
    mozzie.evaluate(models[swapped], "labels.csv", "out", against=models[not swapped])
    assert pd.read_csv("out/comparison.csv")[["sensitivity", "reference_sensitivity"]].eq(1).all(axis=None)


def test_a_name_that_may_be_a_synonym_gives_no_verdict_until_it_is_settled(capsys):
    models = {"model": model("new"), "against": model("old", (*SPECIES[:2], "house mosquito"))}
    mozzie.evaluate(data="labels.csv", out="out", **models)
    assert "other names" in capsys.readouterr().err
    assert verdicts("comparison.csv", "class") == dict.fromkeys(SPECIES[:2], "no measurable difference")
    mozzie.evaluate(
        data="labels.csv", out="out", overrides={"tasks.species.classes": {SPECIES[2]: "house mosquito"}}, **models
    )
    assert verdicts("comparison.csv", "class") == dict.fromkeys(SPECIES, "no measurable difference")


def test_each_model_votes_or_averages_as_it_was_told(monkeypatch):
    """Two photos lean one way, and a third is sure of the other."""
    pd.DataFrame({"image": ["0.png", "3.png", "1.png"], "species": SPECIES[0], "specimen": "s"}).to_csv(
        "one.csv", index=False
    )
    leaning = evaluation.Model.run

    def run(self, inputs):
        (logits,), embeddings = leaning(self, inputs)
        return [logits * (0.02 if logits.argmax() == 0 else 1)], embeddings

    monkeypatch.setattr(evaluation.Model, "run", run)
    results = mozzie.evaluate(model("new"), "one.csv", "out", against=model("old", vote=True))
    accuracy = results.query("level == 'specimen' and metric == 'accuracy'").set_index("variant")["value"]
    assert accuracy.to_dict() == {"model": 0, "against": 1}


def test_a_photo_with_several_boxes_is_one_file_and_several_insects(capsys, monkeypatch):
    reports = []
    monkeypatch.setattr("mozzie.report.page.write_report", lambda report, _: reports.append(report))
    table = pd.concat(map(pd.read_csv, ["labels.csv", "learnt.csv"]))
    pd.concat(table.assign(cx=cx, cy=0.5, w=0.5, h=1.0) for cx in (0.25, 0.75)).to_csv("boxes.csv", index=False)
    mozzie.evaluate(model("new"), "boxes.csv", "out")
    assert "Training saw 1 of these files or their copies." in capsys.readouterr().err
    assert "of 72 insects right" in reports[0].findings[0].text
    assert reports[0].subject == f"Evaluation on 36 photos from {Path.cwd().name}/boxes.csv."
    assert summarise(reports[0]).scores[0].endswith("on these photos. That holds only for photos like them.")


def test_a_users_results_are_not_replaced():
    Path("results.csv").write_text("mine")
    with pytest.raises(InputError, match="would be lost"):
        mozzie.evaluate(model("new"), "labels.csv", ".")
    assert Path("results.csv").read_text() == "mine"
