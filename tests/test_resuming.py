"""Studies that are killed, changed, run side by side or spread over processes."""

import errno
import multiprocessing
import os
import re
import signal
import subprocess
import time

import optuna
import pandas as pd
import pytest
from mlflow import MlflowClient
from tiny import PLAIN, command, options, run, runs_of

from mozzie.experiments.job import FoldResult
from mozzie.experiments.study.workers import share_gpus
from mozzie.lightning_modules import MultiTaskModule

# All of the network learns, with dropout and fresh augmentation, so that any lost random state would show.
SETTINGS = PLAIN | {"frozen_depth": 0, "max_epochs": 3, "max_folds": 2, "augmentation": {"rotate": 30}}
SETTINGS |= {"monitor": "val_loss", "checkpoint_seconds": 0}


def ablation(photos, out, only="full,no_fusion", **more):
    return ["ablate", "vectorbrain", photos, "--out", out, "--only", only, *options(SETTINGS, **more)]


def predictions(out):
    return pd.read_csv(out / "predictions.csv")


def require_tidy(out, runs, trials, uri=None):
    found = runs_of(out, uri)
    assert [each.info.status for each in found] == ["FINISHED"] * runs
    assert len({each.info.run_name for each in found}) == runs
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{out}/optuna.db")
    assert [trial.state.name for trial in study.trials] == ["COMPLETE"] * trials


@pytest.fixture(scope="module")
def unbroken(photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    assert run(*ablation(photos, out)) == 0
    return out


def test_one_seed_gives_one_result_and_the_config_repeats_it(photos, unbroken, tmp_path):
    assert run("ablate", unbroken / "config.yaml", photos, "--out", tmp_path / "again") == 0
    pd.testing.assert_frame_equal(predictions(tmp_path / "again"), predictions(unbroken))
    assert run(*ablation(photos, tmp_path / "other", seed=1)) == 0
    assert not predictions(tmp_path / "other").equals(predictions(unbroken))


def test_loader_workers_change_nothing_and_end_with_their_fit(photos, unbroken, tmp_path, monkeypatch):
    monkeypatch.setattr("mozzie.datamodules.grouped.count_workers", lambda _: 2)
    before = set(multiprocessing.active_children())
    assert run(*ablation(photos, tmp_path)) == 0
    pd.testing.assert_frame_equal(predictions(tmp_path), predictions(unbroken))
    assert set(multiprocessing.active_children()) <= before


def test_a_killed_study_goes_on_to_the_same_predictions(photos, unbroken, tmp_path):
    with subprocess.Popen(command(*ablation(photos, tmp_path)), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not any((tmp_path / "folds/full" / name).exists() for name in ("1.ckpt", "1")):
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    kept = (tmp_path / "folds/full/0/summary.json").read_text()
    assert run(*ablation(photos, tmp_path)) == 0
    assert (tmp_path / "folds/full/0/summary.json").read_text() == kept
    pd.testing.assert_frame_equal(predictions(tmp_path), predictions(unbroken))
    require_tidy(tmp_path, runs=9, trials=2)


def test_a_full_disk_is_named_and_the_fold_goes_on_from_its_checkpoint(photos, unbroken, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("mozzie.datamodules.grouped.count_workers", lambda _: 1)  # They fetch ahead.
    epochs = []

    def fill_up(module, batch, number):
        epochs.extend([module.current_epoch] * (number == 0))
        if len(epochs) == 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(MultiTaskModule, "on_train_batch_start", fill_up)
    assert run(*ablation(photos, tmp_path)) == 1
    assert "the disk is full" in capsys.readouterr().err
    assert run(*ablation(photos, tmp_path)) == 0
    assert epochs[:5] == [0, 1, 2, 2, 0]
    losses = [
        [epoch["train_loss"] for epoch in FoldResult(out / "folds/full/0").summary["history"]]
        for out in (tmp_path, unbroken)
    ]
    assert losses[0] == losses[1]
    pd.testing.assert_frame_equal(predictions(tmp_path), predictions(unbroken))
    (fold,) = (each for each in runs_of(tmp_path) if each.info.run_name == "full fold 0")
    assert [point.step for point in MlflowClient().get_metric_history(fold.info.run_id, "val_loss")] == [0, 1, 2]


def test_other_settings_or_labels_are_refused_and_a_new_variant_runs_alone(photos, tmp_path, capsys):
    out = tmp_path / "out"
    assert run(*ablation(photos, out, "full")) == 0
    before = predictions(out)
    assert run(*ablation(photos, out, "full", dropout=0.4)) == 2
    assert "dropout = 0.2, not 0.4" in capsys.readouterr().err
    relabelled = photos.with_name("relabelled.csv")
    relabelled.write_text(photos.read_text().replace("Female", "Male", 1))
    assert run(*ablation(relabelled, out, "full")) == 2
    assert "other files, labels or splits" in capsys.readouterr().err

    assert run(*ablation(photos, out)) == 0
    assert "full fold" not in capsys.readouterr().err
    pd.testing.assert_frame_equal(predictions(out).query("variant == 'full'"), before.query("variant == 'full'"))


def test_one_failing_variant_does_not_stop_the_others(photos, tmp_path, capsys):
    experiment = tmp_path / "mine.yaml"
    experiment.write_text("extends: vectorbrain\nvariants: {no_crop: {learning_rate: 1e30}}")
    assert run("ablate", experiment, *ablation(photos, tmp_path / "out", "no_crop,no_fusion")[2:]) == 1
    assert re.search("no_crop failed: .* not finite. Lower learning_rate", capsys.readouterr().err)
    assert "no_fusion" in set(predictions(tmp_path / "out")["variant"])
    statuses = {each.info.run_name: each.info.status for each in runs_of(tmp_path / "out")}
    assert (statuses["no_crop"], statuses["no_fusion"]) == ("FAILED", "FINISHED")


def test_two_commands_share_a_fresh_mlruns_and_workers_change_nothing(photos, unbroken, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"}
    calls = ablation(photos, "a"), [*ablation(photos, "b"), "--workers", 2]
    started = [subprocess.Popen(command(*call), cwd=tmp_path, env=environment) for call in calls]
    assert [process.wait() for process in started] == [0, 0]
    for name in "ab":
        require_tidy(tmp_path / name, runs=9, trials=2, uri=f"sqlite:///{tmp_path}/mlruns/mlflow.db")
        pd.testing.assert_frame_equal(predictions(tmp_path / name), predictions(unbroken))


def test_two_process_ddp_with_batches_that_lack_a_task(photos, tmp_path):
    table = pd.read_csv(photos)
    labelled = table.dropna(subset="abdomen").drop_duplicates("abdomen")["specimen"]
    sparse = photos.with_name("sparse.csv")
    table.assign(abdomen=table["abdomen"].where(table["specimen"].isin(labelled))).to_csv(sparse, index=False)
    assert run(*ablation(sparse, tmp_path, "full", devices=2, max_tasks=None, batch_size=2, max_folds=1)) == 0
    tested = pd.read_csv(tmp_path / "splits.csv").query("fold == 0 and role == 'test'")["file"]
    assert sorted(predictions(tmp_path).query("variant == 'full' and task == 'abdomen'")["file"]) == sorted(tested)
    (fold,) = (each for each in runs_of(tmp_path) if each.info.run_name == "full fold 0")
    assert fold.data.metrics["epoch"] == 2


def test_gpus_are_shared_out():
    assert [share_gpus(list("4567"), slot, 2) for slot in range(3)] == [["4", "5"], ["6", "7"], ["4", "5"]]
    assert share_gpus([], 1, 1) == []
