"""One fold: that it learns, names classes rightly, and takes nothing from its test rows."""

from dataclasses import replace
from types import SimpleNamespace

import lightning
import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from timm.models._hub import save_for_hf
from tiny import PHOTO, PLAIN

from mozzie.config.loading import changed, load_experiment
from mozzie.experiments import fitting, timing
from mozzie.experiments.controls import control_predictions
from mozzie.experiments.datasets import open_dataset, photo_set
from mozzie.experiments.fitting import fit
from mozzie.experiments.fold import run_fold
from mozzie.experiments.frozen_part import cache_frozen_part, encode_on_device, fastest_encoder
from mozzie.experiments.job import FoldResult, Job
from mozzie.experiments.study.choosing import choose_by_fold
from mozzie.lightning_modules.classifier import build_module
from mozzie.preparation import photo_inputs
from mozzie.preparation.cropping import crop_photo
from mozzie.serving.card import WEIGHTS

# The config lists these in another order than the alphabet.
COLOURS = {"Culex": 0, "Aedes": 1, "Mansonia": 2}
LEARNING = {"max_epochs": 20, "batch_size": 8, "learning_rate": 0.003, "monitor": "val_loss", "cutoff": None}
SETTINGS = load_experiment("vectorbrain", "paper", PLAIN | LEARNING | {"calibrate": True}).base


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("colours"), np.random.default_rng(0)
    for name, channel in COLOURS.items():
        (folder / name).mkdir()
        for number in range(15):
            pixels = rng.integers(128, size=(32, 32, 3), dtype=np.uint8)
            pixels[..., channel] += 127
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return open_dataset(folder, SETTINGS)


def predictions(inputs, roles, out):
    run_fold(Job("full", 0, SETTINGS, inputs, roles, out))
    return FoldResult(out).predictions


def with_other_test_labels(dataset):
    other = dataset.rows["species"].map({"Culex": "Aedes", "Aedes": "Mansonia", "Mansonia": "Culex"})
    return dataset.rows.assign(species=other.where(dataset.folds[0] == "test", dataset.rows["species"]))


def test_a_fold_learns_and_its_test_labels_change_no_answer(dataset, tmp_path):
    inputs, roles = dataset.inputs(SETTINGS), dataset.folds[0]
    assert inputs.classes["species"] == list(COLOURS)
    true = predictions(inputs, roles, tmp_path / "true")
    assert (true["predicted"] == true["file"].str.split("/").str[0]).mean() > 0.9
    other = predictions(replace(inputs, rows=with_other_test_labels(dataset)), roles, tmp_path / "other")
    pd.testing.assert_frame_equal(other.drop(columns="label"), true.drop(columns="label"))


def test_test_labels_change_no_answer_of_a_control(dataset, monkeypatch):
    true = control_predictions(dataset, {0: dataset.folds[0]}, 0)
    monkeypatch.setattr(dataset, "rows", with_other_test_labels(dataset))
    other = control_predictions(dataset, {0: dataset.folds[0]}, 0)
    pd.testing.assert_frame_equal(other.drop(columns="label"), true.drop(columns="label"))


def test_the_detector_never_sees_the_photos_that_score_the_pipeline(photos, monkeypatch):
    settings, seen = load_experiment("vectorbrain", "paper", PHOTO).base, []
    monkeypatch.setattr(
        photo_set, "fit_detector", lambda train, val, *_, **__: seen.extend([*train["file"], *val["file"]])
    )
    dataset = open_dataset(photos, settings)
    scored = set(dataset.pipeline_inputs(settings).rows["file"])
    assert set(seen) == set(dataset.rows["file"]) - scored


class Worsening(lightning.Callback):
    """Marks each epoch's weights with its number, and makes the second epoch the best."""

    def on_validation_epoch_end(self, trainer, module):
        module.network.branches[0].classify[1].bias.data.fill_(trainer.current_epoch)

    def on_train_epoch_end(self, trainer, module):
        module.log("val_loss", [3.0, 1.0, 2.0, 2.0, 0.0][trainer.current_epoch])


def test_early_stopping_ends_on_the_best_epochs_weights(dataset, tmp_path):
    settings = changed(SETTINGS, {"patience": 2, "callbacks": [{"class_path": f"{__name__}.Worsening"}]})
    fitted = fit(Job("full", 0, settings, dataset.inputs(settings), dataset.folds[0], tmp_path / "0"))
    assert (len(fitted.history), fitted.module.network.branches[0].classify[1].bias[0]) == (4, 1)


def test_a_teacher_learns_nothing_from_its_students_test_rows_and_teaches_the_unlabelled(
    dataset, tmp_path, monkeypatch
):
    roles, taught = dataset.folds[0], []
    hidden = (roles == "train") & (np.arange(len(roles)) % 3 == 0)
    for number, rows in enumerate([dataset.rows, with_other_test_labels(dataset)]):
        monkeypatch.setenv("MOZZIE_CACHE", str(tmp_path / f"cache{number}"))
        inputs = replace(dataset.inputs(SETTINGS), rows=rows.assign(species=rows["species"].mask(hidden, "")))
        teacher = Job("distilled", 0, SETTINGS, inputs, roles, tmp_path / f"teacher{number}")
        student = fit(
            replace(teacher, settings=changed(SETTINGS, {"max_epochs": 1}), out=tmp_path / str(number), teacher=teacher)
        )
        taught.append(student.data.taught)
    np.testing.assert_array_equal(*taught)
    assert not taught[0][roles == "test"].any()
    assert (taught[0].argmax(1) == dataset.inputs(SETTINGS).labels()[:, 0])[hidden].mean() > 2 / len(COLOURS)
    assert set(np.flatnonzero(hidden)) <= set(student.data.training.ravel())


@pytest.mark.parametrize("refit", [True, False])
def test_fine_tuned_heads_end_at_the_discriminant_of_the_new_features(dataset, tmp_path, refit):
    save_for_hf(timm.create_model("test_vit"), tmp_path / "encoder")
    given = {"backbone": str(tmp_path / "encoder"), "image_size": 32, "crop": False, "cached_views": 1}
    given |= {"max_epochs": 1, "precision": "float32", "refit_heads": refit}
    settings = load_experiment("vectorbrain", "short", given).settings["foundation"]
    fitted = fit(Job("foundation", 0, settings, dataset.inputs(settings), dataset.folds[0], tmp_path / "fit"))
    head = fitted.module.network.branches[0].classify[1]
    ended = head.weight.detach().clone()
    fitted.module.fit_heads(fitted.data)
    assert head.weight.allclose(ended) == refit


def test_a_model_without_parts_still_starts_one_with_them(dataset, tmp_path, monkeypatch):
    given = {"backbone": "test_vit", "pretrained": False, "image_size": 32, "crop": False, "max_epochs": 1}
    settings = load_experiment("vectorbrain", "quick", given).settings["foundation"]
    old = build_module(changed(settings, {"parts": 0}), dataset.samples.classes).network
    save_file(old.state_dict(), tmp_path / WEIGHTS)
    monkeypatch.setattr(fitting, "read_card", lambda _: SimpleNamespace(settings=settings.model_dump(mode="json")))
    job = Job("foundation", 0, settings, dataset.inputs(settings), dataset.folds[0], tmp_path / "fit")
    new = fit(replace(job, warm_start=tmp_path)).module.network
    assert new.parts
    torch.testing.assert_close(new.backbone.state_dict(), old.backbone.state_dict())


def test_each_fold_chooses_a_variant_by_its_own_validation_rows():
    scores = {"full": [0.9, 0.5, 0.5], "trails": [0.8, 0.9, 0.9]}
    fits = {
        name: {fold: SimpleNamespace(name=name, summary={"validation_accuracy": each}) for fold, each in enumerate(own)}
        for name, own in scores.items()
    }
    assert [each.name for each in choose_by_fold(fits).values()] == ["full", "trails", "trails"]


def test_a_crop_is_its_box_centred_on_black():
    photo = np.full((40, 80, 3), 50, np.uint8)
    photo[10:20, 40:60] = 200
    expected = np.zeros((20, 20, 3), np.uint8)
    expected[5:15] = 200
    np.testing.assert_array_equal(crop_photo(photo, 20, (0.625, 0.375, 0.25, 0.25)).picture, expected)


def test_the_traced_frozen_part_gives_torchs_maps_and_leaves_the_network_as_it_was(monkeypatch):
    module = build_module(changed(SETTINGS, {"frozen_depth": 1}), {"species": list(COLOURS)}).eval()
    module.network.frozen_key = "as if pretrained"
    pictures = torch.randint(256, (3, 40, 40, 3), dtype=torch.uint8)
    expected, encode = encode_on_device(module, pictures), fastest_encoder(module)
    torch.testing.assert_close(encode(pictures), expected, atol=1e-4 * expected.abs().max(), rtol=0)
    assert not any(each.training for each in module.modules())
    monkeypatch.delattr(type(module.network), "_stack_maps")
    assert encode(pictures[:1]).shape == expected[:1].shape


def test_the_estimate_counts_only_the_views_that_are_not_cached(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("MOZZIE_CACHE", str(tmp_path))
    monkeypatch.setattr(timing, "_seconds", lambda *_, **__: 4.0)  # for four photos
    settings = changed(SETTINGS, {"frozen_depth": 1, "cached_views": 1, "augmentation": {"flip": True}})
    module = build_module(settings, dataset.samples.classes)
    module.network.frozen_key = "as if pretrained"
    monkeypatch.setattr(timing, "build_module", lambda *_: module)
    job = Job("full", 0, settings, dataset.inputs(settings), dataset.folds[0], tmp_path / "fold")
    assert timing.estimate_seconds(job)[0] == 2 * 45
    most = photo_inputs.prepare_photos(replace(dataset.samples, rows=dataset.rows[:40]), settings.image_size, None)
    cache_frozen_part(module, most, settings)
    assert timing.estimate_seconds(job)[0] == 2 * 5
