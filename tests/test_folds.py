"""One fold: that it learns, names classes rightly, and takes nothing from its test rows."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from tiny import PHOTO, PLAIN

from mozzie.callbacks.history import History
from mozzie.config.loading import load_experiment
from mozzie.experiments import sources
from mozzie.experiments.controls import control_predictions
from mozzie.experiments.fold import run_fold
from mozzie.experiments.job import FoldResult, Job
from mozzie.experiments.sources import Stopwatch, open_source
from mozzie.preparation.cropping import crop_photo

# The config lists these in another order than the alphabet.
COLOURS = {"Culex": 0, "Aedes": 1, "Mansonia": 2}
LEARNING = {"max_epochs": 12, "batch_size": 8, "learning_rate": 0.003, "monitor": "val_loss", "cutoff": None}
SETTINGS = load_experiment("vectorbrain", "paper", PLAIN | LEARNING | {"calibrate": True}).base


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("colours"), np.random.default_rng(0)
    for name, channel in COLOURS.items():
        (folder / name).mkdir()
        for number in range(15):
            pixels = rng.integers(128, size=(32, 32, 3), dtype=np.uint8)
            pixels[..., channel] += 127
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return open_source(folder, SETTINGS, Stopwatch())


def predictions(inputs, roles, out):
    run_fold(Job("full", 0, SETTINGS, inputs, roles, out))
    return FoldResult(out).predictions


def with_other_test_labels(source):
    other = source.rows["species"].map({"Culex": "Aedes", "Aedes": "Mansonia", "Mansonia": "Culex"})
    return source.rows.assign(species=other.where(source.folds[0] == "test", source.rows["species"]))


def test_a_fold_learns_and_its_test_labels_change_no_answer(source, tmp_path):
    inputs, roles = source.inputs(SETTINGS), source.folds[0]
    assert inputs.classes["species"] == list(COLOURS)
    true = predictions(inputs, roles, tmp_path / "true")
    assert (true["predicted"] == true["file"].str.split("/").str[0]).mean() > 0.9
    other = predictions(replace(inputs, rows=with_other_test_labels(source)), roles, tmp_path / "other")
    pd.testing.assert_frame_equal(other.drop(columns="label"), true.drop(columns="label"))


def test_test_labels_change_no_answer_of_a_control(source, monkeypatch):
    true = control_predictions(source, {0: source.folds[0]}, 0)
    monkeypatch.setattr(source, "rows", with_other_test_labels(source))
    other = control_predictions(source, {0: source.folds[0]}, 0)
    pd.testing.assert_frame_equal(other.drop(columns="label"), true.drop(columns="label"))


def test_the_detector_never_sees_the_photos_that_score_the_pipeline(photos, monkeypatch):
    settings, seen = load_experiment("vectorbrain", "paper", PHOTO).base, []
    monkeypatch.setattr(sources, "fit_detector", lambda train, val, *_: seen.extend([*train["file"], *val["file"]]))
    source = open_source(photos, settings, Stopwatch())
    scored = set(source.pipeline_inputs(settings).rows["file"])
    assert set(seen) == set(source.rows["file"]) - scored


def test_early_stopping_ends_on_the_best_epochs_weights():
    history, module = History("val_loss", patience=2), torch.nn.Linear(1, 1)
    trainer = SimpleNamespace(strategy=SimpleNamespace(broadcast=lambda value: value), should_stop=False)
    module.learned_state, stops = module.state_dict, []
    for epoch, loss in enumerate([3, 1, 2, 2]):
        module.weight.data.fill_(epoch)
        module.pop_epoch_scores = lambda loss=loss: {"train_loss": 1, "val_loss": loss}
        history.on_train_epoch_end(trainer, module)
        stops.append(trainer.should_stop)
    history.on_train_end(trainer, module)
    assert (stops, module.weight.item()) == ([False, False, False, True], 1)


def test_a_crop_is_its_box_centred_on_black():
    photo = np.full((40, 80, 3), 50, np.uint8)
    photo[10:20, 40:60] = 200
    expected = np.zeros((20, 20, 3), np.uint8)
    expected[5:15] = 200
    np.testing.assert_array_equal(crop_photo(photo, 20, (0.625, 0.375, 0.25, 0.25)).picture, expected)
