import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mozzie.errors import InputError
from mozzie.simulate.flight import SCENARIOS, fly
from mozzie.simulate.photos import simulate_photos
from mozzie.simulate.videos import simulate_videos

TINY_VIDEOS = {"cohorts_per_class": 1, "videos_per_cohort": 1, "seconds": 0.4, "size": (64, 48)}


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_photos_have_possible_labels_and_boxes_around_the_insect(tmp_path):
    table = pd.read_csv(simulate_photos(tmp_path, specimens=24, size=96), keep_default_na=False)
    assert " ".join(table) == "image specimen species sex abdomen cx cy w h site source"
    assert set(table["source"]) == {"simulated"}
    specimens = table.groupby("specimen")
    assert set(specimens.size()) == {2, 3}
    assert (specimens[["species", "sex", "abdomen", "site"]].nunique() == 1).all(axis=None)
    assert specimens["species"].first().value_counts().ge(3).sum() == 7
    assert set(table.loc[table["species"] == "Non-Mosquito", "sex"]) == {""}
    assert set(table.loc[table["sex"] == "Male", "abdomen"]) == {""}
    for row in table.itertuples():
        grey = np.asarray(Image.open(tmp_path / row.image).convert("L"))
        y, x = (np.argwhere(grey < 0.7 * np.median(grey)).T + 0.5) / 96
        assert np.mean((abs(x - row.cx) < row.w / 2) & (abs(y - row.cy) < row.h / 2)) > 0.8


def test_videos_show_the_animals_where_the_truth_says(tmp_path):
    table = pd.read_csv(simulate_videos(tmp_path, cohorts_per_class=2, seconds=1))
    assert table.groupby("label")["cohort"].nunique().to_dict() == {"control": 2, "infected": 2}
    truth = pd.read_csv(tmp_path / "positions.csv.gz")
    assert len(truth) == 8 * 15 * 15
    for name, rows in truth.groupby("video"):
        with av.open(tmp_path / name) as video:
            frames = np.array([frame.to_ndarray(format="gray") for frame in video.decode(video=0)])
        assert frames.shape == (15, 240, 320)
        seen = frames[rows["frame"], rows["y"].round().astype(int), rows["x"].round().astype(int)]
        assert (seen < 0.5 * np.median(frames)).all()


@pytest.mark.parametrize(
    ("scenario", "place", "bouts"), [("position", True, False), ("motion", False, True), ("null", False, False)]
)
def test_a_scenario_changes_only_what_it_names(scenario, place, bouts):
    rng, radius, take_offs = np.random.default_rng(0), [], []
    for behaviour in SCENARIOS[scenario].values():
        positions = fly(rng, behaviour, 200, 180, (320, 240))
        moving = np.diff(positions, axis=1).any(axis=-1)
        assert not moving[:, :, :2].any()
        assert moving.mean() < 0.5
        radius.append(np.linalg.norm(positions / [160, 120] - 1, axis=-1).mean())
        take_offs.append((moving[:, 1:] & ~moving[:, :-1]).mean())
    assert radius[1] > 1.2 * radius[0] if place else radius[1] == pytest.approx(radius[0], rel=0.02)
    assert take_offs[0] > 2 * take_offs[1] if bouts else take_offs[0] == pytest.approx(take_offs[1], rel=0.05)


@pytest.mark.parametrize(
    ("simulate", "options"), [(simulate_photos, {"specimens": 7, "size": 32}), (simulate_videos, TINY_VIDEOS)]
)
def test_one_seed_gives_one_set(tmp_path, simulate, options):
    first, again, other = (
        contents(simulate(tmp_path / name, seed, **options).parent) for name, seed in (("a", 0), ("b", 0), ("c", 1))
    )
    assert first == again
    assert all(first[name] != other[name] for name in first.keys() & other.keys() if name.parent.name)


def test_only_an_earlier_simulation_is_replaced(tmp_path):
    (tmp_path / "labels.csv").write_text("mine")
    for out in (tmp_path, tmp_path / "labels.csv"):
        with pytest.raises(InputError, match="neither an empty folder nor an earlier simulation"):
            simulate_photos(out)
    assert (tmp_path / "labels.csv").read_text() == "mine"

    out = simulate_photos(tmp_path / "simulated", specimens=9, size=32).parent
    (out / "photos" / "mine.jpg").write_text("mine")
    table = pd.read_csv(simulate_photos(out, specimens=7, size=32))
    assert {f"photos/{path.name}" for path in (out / "photos").iterdir()} == {*table["image"], "photos/mine.jpg"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenario": "swarm"}, "no scenario"),
        ({"size": (65, 48)}, "even"),
        ({"seconds": 0}, "one frame"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_settings_write_nothing(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        simulate_videos(tmp_path, **options)
    assert not contents(tmp_path)
