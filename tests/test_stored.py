"""What earlier releases stored must open whole."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from tiny import run, runs_of

import mozzie
from mozzie.audit.copies import inspect_files
from mozzie.config.experiment import flatten, nest
from mozzie.config.loading import CONFIG_VERSION, load_experiment
from mozzie.detection import detector_card
from mozzie.experiments.mlflow_store import tracking_uri
from mozzie.experiments.shipping import load_network
from mozzie.experiments.study import run_folder
from mozzie.serving import card


# Named, so that a missing archive fails.
@pytest.fixture(autouse=True, params=[1, 2], ids="format-{}".format)
def version(request, tmp_path, monkeypatch):
    shutil.unpack_archive(
        Path(__file__).with_name("stored") / f"format-{request.param}.tar.xz", tmp_path, filter="data"
    )
    monkeypatch.chdir(tmp_path)
    return request.param


def test_there_is_an_archive_of_todays_formats():
    versions = card.FORMAT_VERSION, run_folder.FORMAT_VERSION, CONFIG_VERSION, detector_card.FORMAT
    assert (Path(__file__).with_name("stored") / f"format-{max(versions)}.tar.xz").exists()


@pytest.mark.parametrize("media", ["photo", "video"])
def test_a_model_folder_gives_the_answers_that_it_gave(media, version):
    assert run("predict", f"{media}_run/model", f"{media}s/labels.csv", "--detect", "--out", "now.csv") == 0
    now, then = pd.read_csv("now.csv"), pd.read_csv(f"{media}_answers.csv")
    tasks = [task.name for task in mozzie.load(f"{media}_run").card.tasks]
    assert then[f"{tasks[0]}_confidence"].std() > 3e-3
    if version == 1:  # Its answer was the guess, and it had no status `partial`.
        then = then.rename(columns={task: f"{task}_guess" for task in tasks})
        now["status"] = now["status"].replace("partial", "retake")
    pd.testing.assert_frame_equal(now[then.columns], then, atol=1e-3 if media == "photo" else 3e-3)


@pytest.mark.parametrize("media", ["photo", "video"])
def test_a_model_folders_weights_load_into_todays_network(media):
    model = mozzie.load(f"{media}_run")
    pictures = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
    with torch.no_grad():
        logits = load_network(model.folder)(torch.from_numpy(pictures)).logits
    for ours, stored in zip(logits, model.run(pictures)[0], strict=True):
        np.testing.assert_allclose(ours, stored, atol=1e-3, rtol=1e-3)
    with pytest.raises(mozzie.InputError, match="Training saw"):
        mozzie.evaluate(model.folder, f"{media}s/labels.csv", "again")


@pytest.mark.parametrize(("written", "own"), [("photo_run", "mine.yaml"), ("video_run", "cages.yaml")])
def test_a_config_keeps_its_settings(written, own):
    settings = load_experiment(f"{written}/config.yaml").base.model_dump(mode="json")
    stored = yaml.safe_load(Path(written, "config.yaml").read_text(encoding="utf-8"))
    assert flatten({key: stored[key] for key in stored.keys() & settings.keys()}).items() <= flatten(settings).items()
    given = flatten(nest(yaml.safe_load(Path(own).read_text(encoding="utf-8")))).keys() & flatten(settings).keys()
    again = flatten(load_experiment(own).base.model_dump(mode="json"))
    assert len(given) > 9
    assert {key: again[key] for key in given} == {key: flatten(settings)[key] for key in given}


def test_a_model_starts_another_of_its_own_backbone_only(capsys):
    other = mozzie.simulate_photos("other", seed=1, specimens=14, size=48)
    call = "train", "photo_run/config.yaml", other, "--set", "warm_start=true", "--set", "first_set=photo_run"
    assert run(*call, "--set", "backbone=test_resnet", "--set", "crop=false", "--out", "warm") == 2
    assert "--set backbone=test_efficientnet" in capsys.readouterr().err


@pytest.mark.parametrize("tracking", ["stored", "new"])
def test_a_run_folder_keeps_its_fits_and_takes_a_new_variant(tracking, version, monkeypatch, capsys):
    if tracking == "stored":
        monkeypatch.delenv("MLFLOW_TRACKING_URI")
    # Format 1 had another rule for what to leave unanswered.
    kept = "variant == 'full'" + " and metric not in ('omitted', 'accuracy_kept')" * (version == 1)
    before = pd.read_csv("photo_run/results.csv").query(kept).set_index(["task", "level", "metric"])
    Path("photo_run/report.html").unlink(missing_ok=True)
    Path("more.yaml").write_text("extends: photo_run/config.yaml\nvariants: {short: {max_epochs: 1, site_folds: 0}}")
    assert run("ablate", "more.yaml", "photos/labels.csv", "--out", "photo_run") == 0
    said = capsys.readouterr().err
    assert "full fold" not in said
    assert "Training the detector" not in said
    after = pd.read_csv("photo_run/results.csv").query(kept).set_index(["task", "level", "metric"])
    assert len(before) > 100
    pd.testing.assert_frame_equal(after.loc[before.index], before)
    names = {each.info.run_name for each in runs_of(Path("photo_run"), tracking_uri())}
    assert {"short", "short fold 0"} <= names
    assert ({"full", "full final fit", "full fold 0"} <= names) == (tracking == "stored")
    assert not Path("/example").exists()


def test_a_run_keeps_its_split_where_more_copies_are_found_today(version, monkeypatch, capsys):
    def merging(samples, _):
        rows = inspect_files(samples).rows
        return replace(samples, rows=rows.assign(group=rows["group"].replace(rows["group"][0], rows["group"].iloc[-1])))

    monkeypatch.setattr("mozzie.experiments.datasets.inspect_files", merging)
    status = run("ablate", "photo_run/config.yaml", "photos/labels.csv", "--out", "photo_run")
    assert (status, "keeps its earlier split" in capsys.readouterr().err) == ((0, True) if version == 1 else (2, False))


def test_fits_that_augmented_wrongly_are_never_mixed_with_new_ones(version, capsys):
    first = Path("photo_run/folds/full/0/summary.json").read_text()
    call = "ablate", "photo_run/config.yaml", "photos/labels.csv", "--out", "photo_run", "--set", "site_folds=0"
    assert run(*call, "--set", "max_folds=2") == 0
    assert (Path("photo_run/folds/full/0/summary.json").read_text() == first) == (version > 1)
    assert ("full starts again" in capsys.readouterr().err) == (version == 1)
