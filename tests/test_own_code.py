"""The Lightning objects under a stock Trainer, and a researcher's classes in a study."""

import json
import shutil
import sys
from pathlib import Path

import lightning
import pandas as pd
import pytest
import timm
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from tiny import COMMON, PLAIN, options, run, runs_of

import mozzie
from mozzie.config.loading import load_experiment, require_applicable
from mozzie.datamodules import GroupedDataModule
from mozzie.experiments.shipping import load_network
from mozzie.lightning_modules import ContrastiveModule, MultiTaskModule

BRIEF = {"max_folds": 1, "crop": False, "max_tasks": 1}


@pytest.fixture(autouse=True)
def among_the_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "examples", tmp_path / "examples"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in "mine", "custom_loss", "custom_network", "plain_trainer":
        sys.modules.pop(name, None)


def test_the_plain_trainer_example_runs(photos):
    sys.path.append(".")
    from plain_trainer import main

    assert main(photos, pretrained=False, image_size=32, max_steps=6).keys() == {"test_loss", "test_accuracy"}


@pytest.mark.parametrize("media", ["photos", "videos"])
def test_a_checkpoint_gives_the_predictions_of_its_module(media, tiny_clip, request):
    table = request.getfixturevalue(media)
    if media == "photos":
        data = GroupedDataModule.from_table(table, fold=1, image_size=32, batch_size=8)
        model = MultiTaskModule(data.classes, backbone="test_efficientnet", pretrained=False, learning_rate=3e-4)
    else:
        data = GroupedDataModule.from_table(table, folds=3, image_size=32, view={"mask": "none", "frames": 3})
        model = ContrastiveModule(data.classes, clip={"model": str(tiny_clip)}, learning_rate=3e-4)
    batch = next(iter(data.train_dataloader()))
    assert set(data.inputs.rows["group"].iloc[data.inputs.row_of_item[batch.items]]).isdisjoint(
        data.rows_of("test")["group"]
    )

    last = ModelCheckpoint(monitor="step", mode="max")
    trainer = lightning.Trainer(
        max_steps=7, gradient_clip_val=1, callbacks=[EarlyStopping("val_loss", patience=9), last]
    )
    trainer.fit(model, data)
    trainer.save_checkpoint("end.ckpt")
    assert trainer.global_step == 7
    loaded = type(model).load_from_checkpoint("end.ckpt")
    assert loaded.hparams.learning_rate == 3e-4
    torch.testing.assert_close(loaded.eval()(batch.inputs), model.eval()(batch.inputs))

    predicted, rows = trainer.predict(loaded, data), data.rows_of("test")
    shares = []
    for task, names in data.classes.items():
        answers = pd.Series(names)[torch.cat([each.logits[task] for each in predicted]).argmax(1).tolist()]
        shares.append((answers.to_numpy() == rows[task])[rows[task] != ""].mean())
    assert trainer.test(loaded, data)[0]["test_accuracy"] == pytest.approx(sum(shares) / len(shares))


def test_training_and_validation_loss_are_one_quantity(photos):
    data = GroupedDataModule.from_table(photos, image_size=32, batch_size=64)
    model = MultiTaskModule(data.classes, backbone="test_efficientnet", pretrained=False, tasks={"sex": {"weight": 5}})
    (scores,) = lightning.Trainer(logger=False).validate(model, data)
    (batch,) = data.val_dataloader()
    assert scores["val_loss"] == pytest.approx(model.eval().step(batch).loss.item())


def test_a_loss_a_callback_an_optimiser_an_augmentation_and_a_logger_join_an_ablation(photos, capsys):
    Path("mine.py").write_text(
        "import pathlib, warnings, lightning\n"
        "class Mark(lightning.Callback):\n"
        "    def __init__(self, path, number): self.path, self.number = path, number\n"
        "    def on_train_end(self, trainer, module):\n"
        "        warnings.warn('a word of warning')\n"
        "        parts = module.criterion, trainer.optimizers[0], trainer.datamodule.settings.augmentation\n"
        "        with open(self.path, 'a') as file:\n"
        "            print(*(type(part).__name__ for part in parts), trainer.global_step, self.number + 1, file=file)\n"
    )
    Path("more.yaml").write_text(
        "extends: custom_loss.yaml\n"
        "logger: {class_path: lightning.pytorch.loggers.CSVLogger, init_args: {save_dir: own_log}}\n"
        "trainer: {limit_train_batches: 1}\n"
        "variants:\n"
        "  marked:\n"
        "    like: focal\n"
        "    callbacks: [{class_path: mine.Mark, init_args: {path: '007', number: 1e-1}}]\n"
        "    optimizer: {class_path: torch.optim.SGD, init_args: {momentum: 0.9}}\n"
        "    augmentation: {class_path: albumentations.ToGray, init_args: {p: 1}}\n"
    )
    call = "ablate", "more.yaml", photos, "--out", "out", "--only", "full,focal,marked", *options(PLAIN | BRIEF)
    assert run(*call) == 0
    assert Path("007").read_text() == "FocalLoss SGD Component 1 1.1\n"
    assert len(list(Path("own_log").rglob("metrics.csv"))) == 3
    folds = {each.info.run_name: each.data.metrics for each in runs_of(Path("out"))}
    assert folds["focal fold 0"]["train_loss"] < folds["full fold 0"]["train_loss"]
    assert "rate" in folds["focal fold 0"]
    assert "a word of warning" in Path("out/mozzie.log").read_text()
    assert "a word of warning" not in capsys.readouterr().err

    assert run("ablate", "out/config.yaml", photos, "--out", "out") == 0
    Path("mine.py").write_text(Path("mine.py").read_text().replace("+ 1", "+ 22"))
    del sys.modules["mine"]
    assert run(*call) == 2
    assert "other code in a class of yours" in capsys.readouterr().err


def test_an_own_network_ships_and_only_the_users_file_imports_it(photos, capsys):
    assert (
        run("train", "custom_network.yaml", photos, "--variant", "small", "--out", "out", *options(COMMON | BRIEF)) == 0
    )
    del sys.modules["custom_network"]
    assert len(mozzie.load("out").predict(photos)) == len(pd.read_csv(photos))
    assert run("export", "out", "--out", "files") == 2
    assert "--experiment" in capsys.readouterr().err
    assert "custom_network" not in sys.modules
    assert run("export", "out", "--out", "files", "--experiment", "custom_network.yaml") == 0
    assert json.loads(Path("files/export.json").read_text())["checks"][0]["same_answers"] == 1


def test_a_folders_encoder_teaches_a_student_with_unlabelled_photos(photos, tmp_path, capsys):
    timm.models._hub.save_for_hf(timm.create_model("test_vit"), tmp_path / "encoder", safe_serialization=True)
    extra = mozzie.simulate_photos(tmp_path / "extra", seed=5, specimens=7, size=96).parent / "photos"
    count = len(list(extra.iterdir()))
    shutil.copy(next(photos.parent.glob("photos/*.jpg")), extra / "copy.jpg")
    settings = options(PLAIN | BRIEF, backbone=str(tmp_path / "encoder"), pretrained=True, explain=False)
    assert run("train", "vectorbrain", photos, "--out", "teacher", *settings) == 0
    assert (
        run(
            "train",
            "vectorbrain",
            photos,
            "--out",
            "student",
            "--variant",
            "distilled",
            *settings,
            "--set",
            f"unlabelled={extra}",
        )
        == 0
    )
    assert f"{count} unlabelled photos join the training. 1 more" in capsys.readouterr().err
    assert set(pd.read_csv("student/predictions.csv")["file"]) <= set(pd.read_csv(photos)["image"])

    shutil.rmtree(tmp_path / "encoder")
    model, pictures = mozzie.load("teacher"), torch.randint(256, (2, 32, 32, 3))
    assert model.card.provenance["variant"] == "foundation"
    rebuilt, shipped = load_network(model.folder)(pictures).logits[0], model.run(pictures.numpy())[0][0]
    torch.testing.assert_close(rebuilt, torch.tensor(shipped), atol=1e-3, rtol=0)  # The two runtimes round differently.
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in model.folder.rglob("*.*"))


@pytest.mark.parametrize(
    ("experiment", "variant", "key", "value"),
    [
        ("vectorbrain", "foundation", "first_set", "other"),
        ("vectorbrain", "foundation", "fusion", False),
        ("vectorbrain", "full", "view.frames", 2),
        ("dengue", "full", "backbone", "resnet18"),
        ("dengue", "kinematics", "image_size", 64),
    ],
)
def test_a_setting_that_no_variant_of_the_run_uses_is_refused(experiment, variant, key, value):
    with pytest.raises(mozzie.InputError, match=f"{key.split('.')[0]} does not apply to {variant}"):
        require_applicable(load_experiment(experiment, overrides={key: value}), [variant])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("loss: {class_path: nowhere.Loss}", "cannot be imported"),
        ("loss: {class_path: custom_loss.FocalLoss, init_args: {gama: 1}}", "unexpected keyword argument 'gama'"),
        ("trainer: {max_step: 1}", "max_step"),
    ],
)
def test_a_class_or_argument_that_does_not_exist_is_named(photos, line, message, capsys):
    Path("bad.yaml").write_text(f"extends: vectorbrain\n{line}")
    assert run("ablate", "bad.yaml", photos, "--out", "out", "--only", "full", *options(PLAIN | BRIEF)) == 2
    assert message in capsys.readouterr().err
