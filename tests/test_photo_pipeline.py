"""From a table of photos to an ablation, a model, its answers and its export, through the real command."""

import json
import shutil
import subprocess
import sys

import mlflow
import numpy as np
import optuna
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import f1_score
from tiny import PHOTO, PLAIN, options, run, runs_of

import mozzie
from mozzie.config.loading import load_experiment
from mozzie.detection.detector import Detector
from mozzie.experiments.datasets import photo_set
from mozzie.experiments.detectors.unboxed import Finding
from mozzie.reviewing.suspects import Run
from mozzie.scoring.probabilities import probabilities_of
from mozzie.scoring.results import score
from mozzie.serving.items import Item

TASKS = "species", "sex", "abdomen"
VARIANTS = list(load_experiment("vectorbrain").variants)


@pytest.fixture(scope="module")
def trained(photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    settings = options(PHOTO, max_epochs=4, frozen_depth=0, site_folds=2)
    assert run("train", "vectorbrain", photos, "--out", out, "--variant", "full", *settings) == 0
    return out


@pytest.fixture(scope="module")
def other_photos(tmp_path_factory):
    return mozzie.simulate_photos(tmp_path_factory.mktemp("other"), seed=1, specimens=8, size=96)


@pytest.fixture
def boxes_found(monkeypatch):
    """The tiny detector has learnt nothing, so each photo gets as many boxes as `counts` gives its width."""
    counts = {}
    box = np.array([[0.5, 0.5, 0.8, 0.8, 0.9, 0]], np.float32)
    monkeypatch.setattr(Detector, "detect", lambda _, rgb: box.repeat(counts.get(rgb.shape[1], 1), axis=0))
    return counts


def test_every_variant_runs(other_photos, trained, tmp_path, capsys):
    data = mozzie.simulate_photos(tmp_path / "data", seed=2, specimens=14, size=96)
    experiment, out = tmp_path / "tiny.yaml", tmp_path / "out"
    experiment.write_text(
        "extends: vectorbrain\nvariants: {vit_large: {backbone: test_vit}, foundation: {backbone: test_vit}}"
    )
    settings = options(PHOTO, max_folds=1, first_set=str(trained), score_pipeline=False)
    assert run("ablate", experiment, data, "--out", out, "--only", ",".join(VARIANTS), *settings) == 0
    assert [(folder / "samples.png").exists() for folder in (out, trained)] == [False, True]

    results, printed = pd.read_csv(out / "results.csv"), capsys.readouterr().out
    assert set(results["variant"]) == {*VARIANTS, "background_only", "majority"}
    assert all(name in printed for name in [*VARIANTS, "simulated"])
    assert set(results.loc[results["variant"] == "single_task", "task"]) == {"species"}
    runs = runs_of(out)
    (study,) = (each for each in runs if "mlflow.parentRunId" not in each.data.tags)
    children = [each for each in runs if each.data.tags.get("mlflow.parentRunId") == study.info.run_id]
    assert sorted(each.info.run_name for each in children) == sorted(set(results["variant"]))
    assert "report.html" in [each.path for each in mlflow.MlflowClient().list_artifacts(study.info.run_id)]
    assert "Warning" in study.data.tags["mlflow.note.content"]
    assert all(each.data.metrics["accuracy"] == each.data.metrics["test_species_image_accuracy"] for each in runs)
    logged = {each.info.run_name: each.data.params for each in children}
    assert {"seed", "data_fingerprint", "fusion"} <= logged["full"].keys()
    assert not {"fusion", "clip.model", "view.mask", "patience"} & logged["foundation"].keys()
    assert {each.info.status for each in runs} == {"FINISHED"}
    trials = optuna.load_study(study_name=None, storage=f"sqlite:///{out}/optuna.db").trials
    assert [trial.params["variant"] for trial in trials if trial.params["fusion"] == "False"] == ["no_fusion"]


def test_the_run_folder_holds_out_of_fold_predictions_and_their_scores(photos, trained):
    splits, predictions = pd.read_csv(trained / "splits.csv"), pd.read_csv(trained / "predictions.csv")
    assert splits.groupby(["fold", "group"])["role"].nunique().max() == 1
    species = predictions.query("variant == 'full' and task == 'species' and level == 'image'")
    tested = splits[splits["role"] == "test"]
    assert sorted(zip(species["fold"], species["file"], strict=True)) == sorted(
        tested[["fold", "file"]].itertuples(False)
    )
    assert species.set_index("file")["label"].to_dict() == pd.read_csv(photos).set_index("image")["species"].to_dict()

    results = pd.read_csv(trained / "results.csv").query("variant == 'full' and task == 'species'")
    assert set(results["level"]) == {"image", "specimen", "pipeline", "unseen_site"}
    (macro_f1,) = results.query("level == 'image' and metric == 'macro_f1'")["value"]
    assert macro_f1 == pytest.approx(f1_score(species["label"], species["predicted"], average="macro"))


def test_predict_gives_the_training_paths_probabilities(photos, trained):
    fitted = pd.read_parquet(trained / "folds/full/final/predictions.parquet")
    answers = mozzie.load(trained / "model").predict(photos).set_index("file")
    species = fitted[fitted["task"] == "species"].set_index("file")
    assert species["confidence"].std() > 1e-4
    assert answers.loc[species.index, "species_guess"].tolist() == species["predicted"].tolist()

    model, rows = mozzie.load(trained), pd.read_csv(photos).set_index("image")
    for file in species.index:
        box = tuple(rows.loc[file, ["cx", "cy", "w", "h"]])
        seen = model.observe(mozzie.serving.items.Item(file, photos.parent / file, box))
        for task, chances in zip(model.card.tasks, seen.chances, strict=True):
            expected = fitted.query("file == @file and task == @task.name")[[f"p_{name}" for name in task.classes]]
            np.testing.assert_allclose(chances, expected, atol=1e-3)


def test_the_report_shows_the_rule_that_the_model_ships(trained):
    card, page = mozzie.load(trained).card, (trained / "report.html").read_text()
    assert card.tasks[0].rule.taxa == {"Anopheles": card.tasks[0].classes[:3]}
    assert "too few groups to bound the error" in card.marks
    assert min(card.guard.least_quality) > 0
    assert "5 % of answers to be wrong, as a best estimate" in page
    assert all(f"{least:.4g}" in page for task in card.tasks for least in task.rule.cutoffs["alike"].values())


def test_a_moved_model_predicts_without_torch_and_holds_no_path(photos, trained, tmp_path):
    moved = shutil.copytree(trained / "model", tmp_path / "moved")
    script = "import sys, mozzie; print(len(mozzie.load('moved').predict(sys.argv[1])), 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, photos], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == [str(len(pd.read_csv(photos))), "False"], done.stderr
    for file in (path for path in moved.rglob("*") if path.is_file()):
        assert file.suffix in (".json", ".onnx", ".safetensors", ".npz")
        assert file.stat().st_mode == (moved / "model.json").stat().st_mode
        assert not any(text.encode() in file.read_bytes() for text in (str(photos.parent), sys.prefix, "valley"))


def test_each_file_gets_a_row_and_a_status(trained, boxes_found, tmp_path):
    folder = tmp_path / "field"
    folder.mkdir()
    for width, name in (50, "=empty"), (60, "one"), (70, "two"):
        Image.new("RGB", (width, 40), "grey").save(folder / f"{name}.png")
    (folder / "broken.jpg").write_text("no photo")
    boxes_found |= {50: 0, 70: 2}
    assert run("predict", trained, folder, "--out", tmp_path / "a.csv", "--annotate", tmp_path / "drawn") == 0
    answers = pd.read_csv(tmp_path / "a.csv")
    assert list(answers)[:11] == [
        "file",
        *(name for task in TASKS for name in (task, f"{task}_guess", f"{task}_confidence")),
        "status",
    ]
    assert answers["status"][[0, 1, 3]].tolist() == ["no_mosquito", "unreadable", "several"]
    assert answers["species_guess"].notna().tolist() == [False, False, True, False]
    assert len(list((tmp_path / "drawn").glob("*.jpg"))) == 3
    from_array = mozzie.load(trained).predict(np.array(Image.open(folder / "one.png")))
    assert from_array["species_confidence"][0] == pytest.approx(answers["species_confidence"][2], abs=1e-4)


def test_specimens_are_counted_by_site(photos, trained, tmp_path):
    out, table = tmp_path / "a.csv", pd.read_csv(photos)
    assert run("predict", trained, photos, "--out", out, "--per", "specimen", "--count-by", "site") == 0
    assert sorted(pd.read_csv(out)["specimen"]) == sorted(table["specimen"].unique())
    counts = pd.read_csv(tmp_path / "a_counts.csv")
    assert counts.groupby("site")["count"].sum().to_dict() == table.groupby("site")["specimen"].nunique().to_dict()
    assert counts["estimate"].notna().eq(counts["status"] == "ok").all()
    assert run("predict", trained, photos, "--out", photos) == 2


def test_evaluate_leaves_out_what_the_model_has_seen(photos, other_photos, trained, boxes_found, tmp_path, capsys):
    old, new = (pd.read_csv(table).assign(folder=str(table.parent)) for table in (photos, other_photos))
    mixed = pd.concat([new, old.head(4)])
    mixed.assign(image=mixed["folder"] + "/" + mixed["image"]).to_csv(tmp_path / "mixed.csv", index=False)
    assert run("evaluate", trained, tmp_path / "mixed.csv", "--out", tmp_path / "e", "--against", trained) == 0
    assert "Training saw 4 of these files" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "e/predictions.csv")["file"].nunique() == len(new)
    assert set(pd.read_csv(tmp_path / "e/comparison.csv")["verdict"]) == {"no measurable difference"}
    assert (tmp_path / "e/report.html").exists()


def test_no_other_command_overwrites_a_study(photos, trained, capsys):
    assert run("evaluate", trained, photos, "--out", trained) == run("detector", photos, "--out", trained) == 2
    assert capsys.readouterr().err.count("holds a study") == 2


def test_the_logged_model_can_be_registered_and_loaded(photos, trained):
    (final,) = (each for each in runs_of(trained) if each.data.params.get("fold") == "final")
    (output,) = mlflow.get_run(final.info.run_id).outputs.model_outputs
    version = mlflow.register_model(f"models:/{output.model_id}", "mosquitoes").version
    answers = mlflow.pyfunc.load_model(f"models:/mosquitoes/{version}").predict([str(photos)])
    pd.testing.assert_frame_equal(answers, mozzie.load(trained).predict(photos))


def test_an_onnx_export_is_checked_against_the_trained_weights(trained, tmp_path, capsys):
    assert run("export", trained, "--out", tmp_path / "good") == 0
    checks = json.loads((tmp_path / "good/export.json").read_text())["checks"]
    assert [(each["file"], each["same_answers"]) for each in checks] == [("classifier.onnx", 1), ("detector.onnx", 1)]

    from safetensors.numpy import load_file, save_file

    weights = shutil.copytree(trained / "model", tmp_path / "other") / "classifier.safetensors"
    tensors = {name: tensor.copy() for name, tensor in load_file(weights).items()}
    tensors["branches.1.classify.1.bias"][0] += 1
    save_file(tensors, weights)
    assert run("export", weights.parent, "--out", tmp_path / "bad", "--data", trained / "holdout.csv") == 1
    assert "otherwise than classifier.onnx" in capsys.readouterr().err
    assert not (tmp_path / "bad").exists()


def test_a_model_with_other_classes_is_refused_for_the_app(trained, tmp_path, capsys):
    card = shutil.copytree(trained / "model", tmp_path / "other") / "model.json"
    card.write_text(card.read_text().replace("Culex", "Culiseta"))
    assert run("export", card.parent, "--format", "vectorcam", "--out", tmp_path / "app") == 2
    assert "the app has no species called Culiseta" in capsys.readouterr().err


def test_a_warm_start_from_a_model_that_saw_the_data_is_refused(photos, trained, tmp_path, capsys):
    settings = options(PHOTO, first_set=str(trained))
    assert run("ablate", "vectorbrain", photos, "--out", tmp_path, "--only", "pretrained_domain", *settings) == 2
    assert "would leak" in capsys.readouterr().err


def test_users_text_stays_text_and_unused_columns_stay_out(photos, tmp_path):
    table, out = pd.read_csv(photos).drop(columns=["cx", "cy", "w", "h"]), tmp_path / "out"
    names = {"Culex": "<script>alert(1)</script>", "Aedes": "=1+1", "Mansonia": r"$\nope$ a/b"}
    hostile = table.assign(species=table["species"].replace(names), collector="Secret Name")
    hostile.to_csv(photos.with_name("hostile.csv"), index=False)
    settings = options(PLAIN, slice_by="site", crop=True)
    assert run("train", "vectorbrain", photos.with_name("hostile.csv"), "--out", out, *settings) == 0
    page = (out / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert all(text in page for text in ("valley", "whole photos are used"))
    assert "'=1+1" in set(pd.read_csv(out / "predictions.csv")["label"])
    assert not any(b"Secret" in file.read_bytes() for file in out.rglob("*") if file.is_file())
    assert "Secret" not in str([each.data for each in runs_of(out)])


def test_predictions_do_not_widen_with_further_tasks_and_still_give_their_scores(photos, tmp_path):
    table, out = pd.read_csv(photos).drop(columns=list(TASKS)), tmp_path / "out"
    classes = {f"trait{number}": [f'"yes", é{number}', f"no {number}"] for number in range(6)}
    kinds = pd.factorize(table["specimen"])[0] % 2
    table = table.assign(**{task: np.take(names, kinds) for task, names in classes.items()})
    table.to_csv(data := photos.with_name("traits.csv"), index=False)
    settings = options(PLAIN, max_tasks=None, **{f"tasks.{task}.weight": 1 for task in classes})
    assert run("ablate", "vectorbrain", data, "--out", out, "--only", "full", *settings) == 0

    predictions = pd.read_csv(out / "predictions.csv")
    assert list(predictions.filter(regex="^p_")) == [f"p_{name}" for own in [*classes.values()][:3] for name in own]
    for task, rows in predictions.groupby("task"):
        chances = probabilities_of(rows, classes[task])
        np.testing.assert_allclose(chances.max(1), rows["confidence"])
        assert np.take(classes[task], chances.argmax(1)).tolist() == rows["predicted"].tolist()
    np.testing.assert_allclose(
        score(predictions, classes)["value"], pd.read_csv(out / "results.csv")["value"], atol=1e-3
    )
    doubted = Run(out).predictions()
    right = doubted["label"] == doubted["predicted"]
    assert set(doubted["task"]) == set(classes)
    np.testing.assert_allclose(doubted["chance"], doubted["confidence"].where(right, 1 - doubted["confidence"]))


def test_a_study_without_boxes_crops_with_its_finder_and_ships_it(photos, trained, boxes_found, tmp_path, monkeypatch):
    asked, finder = [], trained / "model/detector"
    monkeypatch.setattr(
        photo_set, "learn_finder", lambda rows, *_: asked.append(len(rows)) or Finding(finder, "so it is")
    )
    table, out = pd.read_csv(photos).drop(columns=["cx", "cy", "w", "h"]), tmp_path / "out"
    table.to_csv(data := photos.with_name("unboxed.csv"), index=False)
    assert run("train", "vectorbrain", data, "--out", out, "--variant", "full", *options(PLAIN, crop=True)) == 0
    assert asked == [len(table)]
    assert "so it is. samples.png shows" in (out / "report.html").read_text()
    assert (out / "samples.png").exists()
    model = mozzie.load(out)
    assert model.detector.digest == Detector(finder).digest

    # The fit saw the very crops that the shipped model makes, and not whole photos.
    fitted = pd.read_parquet(out / "folds/full/final/predictions.parquet")
    files = [photos.parent / file for file in fitted["file"]]
    seen = np.concatenate([model.observe(Item("", file)).unfamiliar for file in files])
    np.testing.assert_allclose(seen, fitted["unfamiliar"], rtol=1e-2)
    model.detector = None
    assert not np.allclose(
        np.concatenate([model.observe(Item("", file)).unfamiliar for file in files]), seen, rtol=1e-2
    )
