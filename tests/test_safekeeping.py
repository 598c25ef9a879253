"""No command loses a user's file, leaks a path, or stumbles over a damaged or moved one of its own."""

import os
import shutil
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from tiny import PLAIN, options, run, runs_of

from mozzie import cache
from mozzie.audit.shelf import shelved
from mozzie.errors import InputError
from mozzie.experiments import mlflow_runs
from mozzie.experiments.mlflow_store import open_client
from mozzie.outputs import replacing
from mozzie.report.table import without_folders

BRIEF = options(PLAIN, max_folds=1)


def ablation(table, out, only="full"):
    return "ablate", "vectorbrain", table, "--out", out, "--only", only, *BRIEF


def test_only_what_mozzie_wrote_and_nobody_changed_is_replaced(tmp_path):
    target = tmp_path / "new" / "answers.csv"
    for text in "first", "second":
        with replacing([target]):
            target.write_text(text)
    with pytest.raises(InputError, match="also read"), replacing([target], inputs=[target]):
        pytest.fail("An input was handed out to be written.")
    target.write_text("corrected by hand")
    with pytest.raises(InputError, match="would be lost"), replacing([target]):
        pytest.fail("A changed file was handed out to be written.")


@pytest.mark.parametrize("name", ["table.md", "holdout.csv", "trials.csv", "model"])
def test_a_study_does_not_start_over_a_users_file(photos, name, tmp_path):
    (tmp_path / name).write_text("mine")
    assert run(*ablation(photos, tmp_path)) == 2
    assert (tmp_path / name).read_text() == "mine"


def test_training_again_keeps_the_users_files_and_no_shared_file_holds_a_path(photos, tmp_path, capsys, monkeypatch):
    home, out = shutil.copytree(photos.parent, tmp_path / "o'brien"), tmp_path / "out"
    monkeypatch.setattr(Path, "home", lambda: home)
    table = pd.read_csv(photos).drop(columns="specimen")  # So that groups are named after files.
    table.assign(image=f"{home}/" + table["image"]).to_csv(home / "labels.csv", index=False)
    call = "train", "vectorbrain", home / "labels.csv", "--out", out, *BRIEF, "--set", "slice_by=group"
    assert run(*call) == 0
    (out / "model/notes.txt").write_text("mine")
    assert run(*call, "--variant", "full") == 0
    assert (out / "model/notes.txt").read_text() == "mine"
    assert "taken for" in (out / "report.html").read_text()
    assert "By group" in (out / "report.html").read_text()
    shared = out / "report.html", out / "results.csv", *out.glob("table.*"), *out.glob("model/*")
    assert not [path.name for path in shared if b"brien" in path.read_bytes()]
    assert str(tmp_path) not in (out / "holdout.csv").read_text()
    assert all((out / name).is_file() for name in pd.read_csv(out / "holdout.csv")["image"])

    other = shutil.copytree(out / "model", tmp_path / "other")
    assert run("export", out, "--out", other) == 2
    for file in "folds/full/0/predictions.parquet", "study.json":
        (out / file).write_bytes((out / file).read_bytes()[:99])
        assert run(*call, "--variant", "full") == 2
        assert f"{file} is missing or damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/home/ann b/1.jpg", "1.jpg"),
        (r"C:\Users\Ann\1.jpg", "1.jpg"),
        ("such as 'x/1.jpg' at /home/ann/x/1.jpg.", "such as 'x/1.jpg' at 1.jpg."),
        ("'/home/o'brien/site=a//1.jpg' is a copy", "'1.jpg' is a copy"),
        ("s3://ann/1.jpg", "1.jpg"),
        ("first_set=/home/ann/model", "first_set=model"),
        ("Culex/1.jpg and 3 mm/s", "Culex/1.jpg and 3 mm/s"),
    ],
)
def test_a_report_shows_no_absolute_path(text, shown):
    assert without_folders(text) == shown


def test_a_project_in_an_odd_folder_can_be_renamed(photos, tmp_path, monkeypatch):
    before, after = tmp_path / "100% sure?", tmp_path / "a%20b"
    before.mkdir()
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    monkeypatch.chdir(before)
    assert run(*ablation(photos, "out")) == 0
    os.chdir(before.rename(after))
    mlflow.tracking._tracking_service.utils._artifact_repos_cache.clear()  # as in a new process
    assert run(*ablation(photos, "out", "full,no_fusion")) == 0
    assert list(tmp_path.iterdir()) == [after]
    client = open_client()
    runs = {each.info.run_name: each.info.run_id for each in runs_of(Path("out"), client.tracking_uri)}
    assert [each.path for each in client.list_artifacts(runs["full"])] == ["scores.csv"]


def test_a_study_outlasts_a_server_that_is_away(photos, tmp_path, monkeypatch):
    calls, log_batch = [], MlflowClient.log_batch

    def unsteady(*arguments, **more):
        calls.append(1)
        if len(calls) % 2 == 0:
            raise MlflowException("API request to http://127.0.0.1:9/ failed with exception")
        return log_batch(*arguments, **more)

    monkeypatch.setattr(MlflowClient, "log_batch", unsteady)
    monkeypatch.setattr(mlflow_runs, "_RETRY_SECONDS", 0)
    assert run(*ablation(photos, tmp_path)) == 0
    assert all("accuracy" in each.data.metrics for each in runs_of(tmp_path))


def test_the_cache_drops_drafts_and_the_longest_unused_but_not_under_a_running_command(tmp_path, monkeypatch):
    monkeypatch.setenv("MOZZIE_CACHE", str(tmp_path))
    monkeypatch.setenv("MOZZIE_CACHE_GB", "2.5e-6")

    def entry(key):
        return cache.cached_folder("inputs", key, lambda folder: (folder / "array").write_bytes(bytes(1000)))

    (tmp_path / "inputs/mine").mkdir(parents=True)
    with cache.in_use():
        entries = [entry(key) for key in "abc"]
        os.utime(entries[1] / ".contents.json", (0, 0))
        (draft := entries[0].with_name(f".draft-12345678-{entries[0].name}")).mkdir()
        with pytest.raises(InputError, match="Another command"):
            cache.usage(clear=True)
    assert [each.exists() for each in (*entries, draft)] == [True, False, True, False]
    with cache.in_use():
        shelved(["key"], lambda _: bytes(3000))
    assert "fingerprints" not in cache.usage()
    shelved(["key"], lambda _: b"a thumbnail")
    assert run("cache", "--clear") == 0
    assert "fingerprints" not in cache.usage()
    assert [each.name for each in (tmp_path / "inputs").iterdir()] == ["mine"]
