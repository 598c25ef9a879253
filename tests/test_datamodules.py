import numpy as np
import pandas as pd
import pytest
import torch
from tiny import SHARED
from torch.utils.data import DataLoader

from mozzie.config.loading import load_experiment
from mozzie.config.settings import Settings
from mozzie.datamodules.grouped import GroupedDataModule
from mozzie.datamodules.sampling import draw_epoch
from mozzie.datamodules.splits import LeakError, make_folds
from mozzie.errors import InputError
from mozzie.experiments.sources import Stopwatch, open_source

SETTINGS = load_experiment("vectorbrain", "paper", SHARED | {"batch_size": 8}).base


@pytest.fixture(scope="module")
def source(photos):
    return open_source(photos, SETTINGS, Stopwatch())


@pytest.mark.parametrize("seed", range(60))
def test_folds_are_disjoint_and_test_each_group_once(seed):
    rng = np.random.default_rng(seed)
    folds = int(rng.integers(2, 7))
    sizes = rng.geometric(rng.uniform(0.1, 0.9), int(rng.integers(folds + 2, 60)))
    groups = pd.Series(np.repeat(np.arange(len(sizes)), sizes)).sample(frac=1, random_state=seed)
    owner = groups.to_numpy() if seed % 2 else np.arange(len(groups))
    strata = pd.Series(rng.geometric(0.4, len(groups))[owner])
    made = make_folds(groups, strata, folds, 0.15, seed)
    assert len(made) == folds
    assert (sum(roles == "test" for roles in made) == 1).all()
    for roles in made:
        assert set(roles) == {"train", "val", "test"}
        assert pd.Series(roles).groupby(groups.to_numpy()).nunique().max() == 1


def test_folds_are_stratified_and_follow_the_seed():
    groups, strata = pd.Series(range(100)), pd.Series(["rare"] * 10 + ["common"] * 90)
    made = make_folds(groups, strata, 5, 0.15, 0)
    assert [(roles[:10] == "test").sum() for roles in made] == [2] * 5
    assert np.array_equal(made, make_folds(groups, strata, 5, 0.15, 0))
    assert not np.array_equal(made, make_folds(groups, strata, 5, 0.15, 1))


def test_too_few_groups_are_refused():
    with pytest.raises(InputError, match="3 groups, too few for 5 folds"):
        make_folds(pd.Series([1, 2, 3, 3]), pd.Series(list("abab")), 5, 0.15, 0)


def test_a_group_on_both_sides_of_a_split_raises(source):
    roles = source.folds[0].copy()
    roles[np.flatnonzero(roles == "test")[0]] = "train"
    with pytest.raises(LeakError):
        GroupedDataModule(source.inputs(SETTINGS), roles, SETTINGS)


@pytest.mark.parametrize(
    ("sampling", "shares"), [("weighted", [1 / 3] * 3), ("balanced", [1 / 3] * 3), ("uniform", [0.9, 0.08, 0.02])]
)
def test_the_sampler_balances_classes(sampling, shares):
    classes = np.repeat([0, 1, 2], [900, 80, 20])
    drawn = classes[draw_epoch(classes, Settings(sampling=sampling, batch_size=10), np.random.default_rng(0))]
    assert np.bincount(drawn.ravel()) / drawn.size == pytest.approx(shares, abs=0.02)
    assert all(len(set(batch)) == 3 for batch in drawn) == (sampling == "balanced")


def test_training_batches_hold_training_rows_only(source):
    inputs, roles = source.inputs(SETTINGS), source.folds[1]
    plan = [draw.clips for draw in GroupedDataModule(inputs, roles, SETTINGS).draws(epoch=0)]
    assert set(roles[inputs.row_of_item[np.ravel(plan)]]) == {"train"}


def test_augmentation_differs_across_workers_and_epochs_and_repeats_with_the_seed(source):
    data = GroupedDataModule(source.inputs(SETTINGS), source.folds[0], SETTINGS)

    def one_photo_in(epoch, workers):
        draws = [draw._replace(clips=np.zeros((2, 1), int)) for draw in data.draws(epoch)[:4]]
        loader = DataLoader(data.training_batches(), batch_size=None, sampler=draws, num_workers=workers)
        return torch.cat([batch.inputs for batch in loader])

    first, second = one_photo_in(0, workers=2), one_photo_in(1, workers=2)
    assert len(torch.cat([first, second]).unique(dim=0)) == 16
    assert torch.equal(first, one_photo_in(0, workers=0))


def test_shuffled_labels_leave_the_test_rows_true(source):
    inputs, roles = source.inputs(SETTINGS), source.folds[0]
    shuffled = GroupedDataModule(inputs, roles, SETTINGS.model_copy(update={"shuffle_labels": True})).labels
    same = (shuffled == inputs.labels()).all(axis=1)
    assert same[roles == "test"].all()
    assert same[roles == "train"].mean() < 0.5


def test_the_cache_follows_content_and_settings(source):
    keys = {
        source.inputs(SETTINGS.model_copy(update=each)).stack.key for each in ({}, {"crop": False}, {"image_size": 48})
    }
    assert len(keys) == 3
    assert source.inputs(SETTINGS.model_copy(update={"learning_rate": 1})).stack.key in keys
