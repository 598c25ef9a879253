import pandas as pd
import pytest
from tiny import PLAIN, options, run, runs_of

from mozzie.terminal import without_passwords

SETTINGS = PLAIN | {"max_epochs": 5, "batch_size": 4, "max_folds": 2, "frozen_depth": 0}


def search(data, out, trials, experiment="vectorbrain", **more):
    return run("tune", experiment, data, "--out", out, "--trials", trials, *options(SETTINGS, **more))


@pytest.fixture(scope="module")
def searched(photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("searched")
    assert search(photos, out, 8) == 0
    return out


def held_out(searched):
    return set(pd.read_csv(searched / "splits.csv").query("fold == 0 and role == 'test'")["file"])


def test_trials_differ_nest_in_mlflow_and_never_see_the_test_groups(searched):
    trials = pd.read_csv(searched / "trials.csv")
    assert trials["params_learning_rate"].nunique() == 8
    assert all((searched / name).exists() for name in ("history.png", "importance.png", "best.yaml"))
    runs = {each.info.run_name: each for each in runs_of(searched)}
    assert runs["trial-3"].data.tags["mlflow.parentRunId"] == runs[searched.name].info.run_id
    assert runs["trial-3 fold 0"].data.tags["mlflow.parentRunId"] == runs["trial-3"].info.run_id
    scored = pd.concat(map(pd.read_parquet, searched.glob("folds/trial-*/*/predictions.parquet")))
    assert held_out(searched).isdisjoint(scored["file"])
    assert set(pd.read_csv(searched / "predictions.csv")["file"]) == held_out(searched)


def test_the_test_groups_labels_do_not_change_the_search(photos, searched, tmp_path):
    table = pd.read_csv(photos)
    names = sorted(table["species"].unique())
    rotated = table["species"].map(dict(zip(names, names[1:] + names[:1], strict=True)))
    changed = photos.with_name("changed.csv")
    table.assign(species=rotated.where(table["image"].isin(held_out(searched)), table["species"])).to_csv(
        changed, index=False
    )
    assert search(changed, tmp_path, 8, splits_from=str(searched / "splits.csv")) == 0
    before, after = (pd.read_csv(out / "trials.csv") for out in (searched, tmp_path))
    assert before["macro_f1"].nunique() > 1
    pd.testing.assert_frame_equal(before, after)
    assert (tmp_path / "results.csv").read_text() != (searched / "results.csv").read_text()


def test_the_best_config_never_tests_on_searched_groups(photos, searched, tmp_path):
    assert run("ablate", searched / "best.yaml", photos, "--out", tmp_path, "--set", "seed=5") == 0
    assert set(pd.read_csv(tmp_path / "splits.csv").query("role == 'test'")["file"]) == held_out(searched)


def test_a_second_objective_gives_a_front_and_a_small_space_is_not_repeated(photos, tmp_path):
    experiment = tmp_path / "mine.yaml"
    experiment.write_text(
        "variants: {full: {}}\nprofiles: {quick: {}}\ntasks: {species: {}}\n"
        "search: {also_minimise: size, space: {head_width: {choices: [4, 16, 64]}}}"
    )
    assert search(photos, tmp_path / "out", 2, experiment, max_epochs=1) == 0
    assert search(photos, tmp_path / "out", 5, experiment, max_epochs=1) == 0
    trials = pd.read_csv(tmp_path / "out/trials.csv").sort_values("size")
    assert trials["params_head_width"].tolist() == [4, 16, 64]
    assert trials["best"].iloc[0]
    assert (tmp_path / "out/pareto.png").exists()


def test_passwords_stay_out_of_messages(photos, tmp_path, capsys):
    assert run("tune", "vectorbrain", photos, "--out", tmp_path, "--storage", "nosuch://me:s3cr@t@127.0.0.1/x") == 2
    assert "s3cr" not in capsys.readouterr().err
    assert without_passwords("postgresql://h/db?password=abc&x=1") == "postgresql://h/db?password=***&x=1"


def test_a_search_of_another_space_goes_on_from_its_own_config(photos, tmp_path, capsys):
    (tmp_path / "own.yaml").write_text(
        "{extends: vectorbrain, search: {space: {learning_rate: {low: 0.01, high: 0.02}}}}"
    )
    out = tmp_path / "out"
    assert search(photos, out, 1, tmp_path / "own.yaml", max_folds=1) == 0
    assert search(photos, out, 2, max_folds=1) == 2
    assert "another search space" in capsys.readouterr().err
    assert run("tune", out / "config.yaml", photos, "--out", out, "--trials", 2) == 0
    assert pd.read_csv(out / "trials.csv")["params_learning_rate"].between(0.01, 0.02).tolist() == [True, True]
