from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import SHARED
from torch.utils.data import DataLoader

from mozzie.config.loading import load_experiment
from mozzie.config.settings import Settings
from mozzie.config.training import Augmentation
from mozzie.datamodules.augmentation import Augmenter
from mozzie.datamodules.encoding import encode_views
from mozzie.datamodules.grouped import GroupedDataModule
from mozzie.datamodules.sampling import draw_epoch, sample_weights, site_weights
from mozzie.datamodules.splits import LeakError, make_folds, make_site_folds
from mozzie.errors import InputError
from mozzie.experiments.datasets import open_dataset
from mozzie.preparation import photo_inputs

SETTINGS = load_experiment("vectorbrain", "paper", SHARED | {"batch_size": 8}).base


@pytest.fixture(scope="module")
def dataset(photos):
    return open_dataset(photos, SETTINGS)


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


def test_a_group_on_both_sides_of_a_split_raises(dataset):
    roles = dataset.folds[0].copy()
    roles[np.flatnonzero(roles == "test")[0]] = "train"
    with pytest.raises(LeakError):
        GroupedDataModule(dataset.inputs(SETTINGS), roles, SETTINGS)


@pytest.mark.parametrize(
    ("sampling", "shares"), [("weighted", [1 / 3] * 3), ("balanced", [1 / 3] * 3), ("uniform", [0.9, 0.08, 0.02])]
)
def test_the_sampler_balances_classes(sampling, shares):
    classes = np.repeat([0, 1, 2], [900, 80, 20])
    drawn = classes[
        draw_epoch(
            classes,
            sample_weights(classes, sampling != "uniform"),
            Settings(sampling=sampling, batch_size=10),
            np.random.default_rng(0),
        )
    ]
    assert np.bincount(drawn.ravel()) / drawn.size == pytest.approx(shares, abs=0.02)
    assert all(len(set(batch)) == 3 for batch in drawn) == (sampling == "balanced")


def test_training_batches_hold_training_rows_only(dataset):
    inputs, roles = dataset.inputs(SETTINGS), dataset.folds[1]
    plan = [draw.sequences for draw in GroupedDataModule(inputs, roles, SETTINGS).draws(epoch=0)]
    assert set(roles[inputs.row_of_item[np.ravel(plan)]]) == {"train"}


def test_augmentation_differs_across_workers_and_epochs_and_repeats_with_the_seed(dataset):
    data = GroupedDataModule(dataset.inputs(SETTINGS), dataset.folds[0], SETTINGS)

    def one_photo_in(epoch, workers):
        draws = [draw._replace(sequences=np.zeros((2, 1), int)) for draw in data.draws(epoch)[:4]]
        loader = DataLoader(
            data.train_dataloader().dataset,
            batch_size=None,
            sampler=draws,
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,
        )
        return torch.cat([batch.inputs for batch in loader])

    first, second = one_photo_in(0, workers=2), one_photo_in(1, workers=2)
    assert len(torch.cat([first, second]).unique(dim=0)) == 16
    assert torch.equal(first, one_photo_in(0, workers=0))


def test_shuffled_labels_leave_the_test_rows_true(dataset):
    inputs, roles = dataset.inputs(SETTINGS), dataset.folds[0]
    shuffled = GroupedDataModule(inputs, roles, SETTINGS.model_copy(update={"shuffle_labels": True})).labels
    same = (shuffled == inputs.labels()).all(axis=1)
    assert same[roles == "test"].all()
    assert same[roles == "train"].mean() < 0.5


def test_the_cache_follows_content_and_settings(dataset):
    changes = {}, {"crop": False}, {"image_size": 48}, {"learning_rate": 1}
    keys = [dataset.inputs(SETTINGS.model_copy(update=each)).keys[0] for each in changes]
    assert (len(set(keys)), keys[3]) == (3, keys[0])


def test_one_more_photo_is_all_that_is_cropped_and_encoded_and_a_damaged_entry_is_rebuilt(dataset, monkeypatch):
    cropped, encoded, crop = [], [], photo_inputs.crop_photo
    monkeypatch.setattr(photo_inputs, "crop_photo", lambda *given, **more: cropped.append(1) or crop(*given, **more))

    def views(rows):
        inputs = photo_inputs.prepare_photos(replace(dataset.samples, rows=rows.reset_index(drop=True)), 20, None)
        return encode_views(inputs, SETTINGS, lambda batch: encoded.append(len(batch)) or batch[:, 5], "row 5", 2)

    before = [view[range(9)] for view in views(dataset.rows[1:10])]
    after = views(dataset.rows[:10])
    assert (len(cropped), sum(encoded)) == (10, 20)
    np.testing.assert_array_equal([view[range(1, 10)] for view in after], before)
    assert not np.array_equal(*before)

    for shard in after[1].shards:
        (shard / "array.bin").write_bytes((shard / "array.bin").read_bytes()[::-1])
    np.testing.assert_array_equal(views(dataset.rows[:10])[1][range(1, 10)], before[1])


def test_a_set_too_large_to_cache_gets_the_same_crops(dataset, monkeypatch):
    cached = photo_inputs.prepare_photos(dataset.samples, 24, None)
    monkeypatch.setattr(photo_inputs, "_MOST_CACHED_BYTES", 0)
    np.testing.assert_array_equal(
        photo_inputs.prepare_photos(dataset.samples, 24, None).items[[7, 2]], cached.items[[7, 2]]
    )


def augmented(picture, count=400, **settings):
    return Augmenter(Augmentation(**settings))(np.repeat(picture[None], count, axis=0), [0]).astype(float)


def test_the_four_flips_are_equally_likely():
    corner = np.zeros((2, 2, 3), np.uint8)
    corner[0, 0] = 1
    assert augmented(corner, flip=True)[..., 0].mean(axis=0) == pytest.approx(np.full((2, 2), 0.25), abs=0.06)


def test_turns_and_zooms_span_their_ranges_whatever_the_flips_do():
    spot = np.zeros((81, 81, 3), np.uint8)
    spot[38:43, 63:68] = 255
    weights = augmented(spot, rotate=60, zoom=0.2, flip=True)[..., 0]
    y, x = ((weights * (axis - 40)).sum((1, 2)) / weights.sum((1, 2)) for axis in np.indices((81, 81)))
    angle, zoom = np.degrees(np.arctan2(y, np.abs(x))), np.hypot(x, y) / 25
    assert np.quantile(angle, [0, 0.25, 0.75, 1]) == pytest.approx([-60, -30, 30, 60], abs=7)
    assert np.quantile(zoom, [0, 0.5, 1]) == pytest.approx([0.8, 1, 1.2], abs=0.03)
    assert np.abs(np.corrcoef([angle, zoom, x > 0]) - np.eye(3)).max() < 0.15


def test_brightness_and_tint_span_their_ranges():
    grey = np.full((4, 4, 3), 100, np.uint8)
    assert np.quantile(augmented(grey, colour=0.2), [0, 0.5, 1]) == pytest.approx([80, 100, 120], abs=3)
    gains = augmented(grey, tint=0.1)[:, 0, 0]
    assert np.quantile(gains, [0, 0.5, 1]) == pytest.approx([90, 100, 110], abs=1.5)
    assert np.abs(np.corrcoef(gains.T) - np.eye(3)).max() < 0.15


def test_each_of_three_degradations_has_its_chance():
    noise = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    assert (augmented(noise, degrade=0.3) == noise).all(axis=(1, 2, 3)).mean() == pytest.approx(0.7**3, abs=0.07)


@pytest.mark.parametrize(("most", "fits"), [(9, 6), (4, 4), (0, 0)])
def test_each_site_is_tested_once_by_a_fit_with_none_of_its_groups(most, fits):
    rng = np.random.default_rng(0)
    groups = pd.Series(np.arange(120) // 2)
    sites = pd.Series(np.repeat(rng.choice(list("abcdef"), 60), 2))
    sites[0] = "b" if sites[1] == "a" else "a"  # One group lies at two sites.
    folds = make_site_folds(groups, pd.Series(rng.choice(["x", "y"], 120)), sites, most, 0.15, 0, np.zeros(120, bool))
    assert len(folds) == fits
    assert np.all(sum(roles == "test" for roles in folds) == bool(most))
    for roles in folds:
        learnt = np.isin(roles, ["train", "val"])
        assert all(set(column[learnt]).isdisjoint(column[roles == "test"]) for column in (sites, groups))


def test_sites_count_alike_unless_one_is_tiny():
    sites = np.repeat([0, 1, 2], [600, 50, 3])
    assert np.bincount(sites, site_weights(np.arange(653) % 3, sites, 0.5)) == pytest.approx([1, 1, 0.1])


def test_a_few_photos_from_a_new_site_get_more_than_their_share(dataset):
    settings = SETTINGS.model_copy(update={"balance_sites": True, "rebalance": 1})
    inputs = dataset.inputs(settings)
    is_new = ~inputs.rows["species"].duplicated().to_numpy()
    inputs = replace(inputs, rows=inputs.rows.assign(site=np.where(is_new, "new", "old")))
    draws = GroupedDataModule(inputs, np.full(len(is_new), "train"), settings).draws(0)
    assert is_new[np.ravel([draw.sequences for draw in draws])].mean() == pytest.approx(7 / 37, abs=0.04)
    assert is_new.mean() < 0.1


@pytest.mark.parametrize(("depth", "wanted", "afresh"), [(1, 1, False), (1, 0, True), (0.5, 1, True)])
def test_a_frozen_encoder_is_not_run_again_where_only_the_plain_view_fitted(dataset, depth, wanted, afresh):
    settings = SETTINGS.model_copy(update={"frozen_depth": depth, "cached_views": wanted})
    inputs = dataset.inputs(settings)
    data = GroupedDataModule(inputs, dataset.folds[0], settings, encoded=[np.zeros((len(inputs.rows), 3))])
    assert next(iter(data.train_dataloader())).is_encoded != afresh
