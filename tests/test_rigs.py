"""`track` on drawn rigs with the faults of real ones."""

import subprocess
import sys

import cv2
import numpy as np
import pandas as pd
import pytest
import rigs
from rigs import FAULTS, SPEED, cage, circling, plate, save, with_animals

import mozzie
from mozzie.config.view import ViewSettings
from mozzie.tracking.tracks import find_tracks
from mozzie.tracking.views import video_inputs


def track(video, **options):
    return mozzie.track([video], video.parent / "out", method="motion", overlay=False, **options).iloc[0]


def table(video, name):
    return pd.read_csv(video.parent / "out" / f"{name}.csv")


def mirrored(picture, frame):
    """Walkers on the left show, faint and foreshortened, beyond a wall at x = 40."""
    places, facing = circling([70 + 62j, 170 + 62j, 70 + 124j], 23, frame)
    return with_animals(picture, 40 - 0.35 * (places[::2].real - 40) + 1j * places[::2].imag, -facing[::2], light=0.55)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_of_the_rig_changes_neither_count_nor_speed(tmp_path, fault):
    row = track(save(tmp_path / "a.mp4", cage(FAULTS[fault])))
    assert (row["animals"], row["mean_speed"]) == pytest.approx((4, SPEED), rel=0.02)
    covers = fault.endswith("hand") or fault in ("lights out", "card")
    assert (row["frames_used"] < 0.9 and "covers" in row["left_out"]) if covers else row["frames_used"] == 1


@pytest.mark.parametrize("fault", ["white clock", "knock"])
@pytest.mark.parametrize("mask", ["background", "motion"])
def test_a_fault_of_the_rig_does_not_reach_a_model(tmp_path, fault, mask):
    films = save(tmp_path / "a.mp4", cage()), save(tmp_path / "b.mp4", cage(FAULTS[fault]))
    clean, faulty = (video_inputs(film, ViewSettings(mask=mask, frames=9), 64, None).inputs > 127 for film in films)
    assert (clean != faulty).sum() < 0.1 * clean.sum()


@pytest.mark.parametrize("bright", [False, True])
def test_a_plate_gives_a_row_for_each_well(tmp_path, bright):
    pictures = plate(resting=[0, 3, 6, 9], empty=[5])
    video = save(tmp_path / "a.mp4", (255 - each if bright else each for each in pictures))
    assert track(video)["animals"] == 11
    assert track(video, arenas="3x4")["animals"] == 11
    wells = table(video, "arenas").set_index("arena")
    assert wells["animals"].tolist() == [1] * 5 + [0] + [1] * 6
    np.testing.assert_allclose(
        wells["mean_speed"], np.array([0, 1, 1, 0, 1, np.nan, 0, 1, 1, 0, 1, 1]) * SPEED, rtol=0.05
    )
    assert (wells["wall_share"].dropna() == 1).all()
    assert cv2.imread(tmp_path / "out/detections/a.png") is not None


def test_a_grid_is_fitted_between_the_paths(tmp_path):
    floor = np.full((200, 160), 200, np.float32)
    lanes = np.arange(4) * 22j + 30j
    video = save(tmp_path / "a.mp4", (with_animals(floor, lanes + 20 + 3 * frame) for frame in range(40)))
    track(video, arenas="4x1")
    assert table(video, "tracks").groupby("arena")["y"].mean().round().tolist() == [30, 52, 74, 96]


def test_no_track_crosses_from_one_arena_to_another(tmp_path):
    video = save(tmp_path / "a.mp4", cage())
    (tmp_path / "halves.csv").write_text("Name;Left;Top;Width;Height\na;0;0;70,5;180\nb;70,5;0;60;180\n")
    track(video, arenas=tmp_path / "halves.csv")
    tracks = table(video, "tracks")
    assert tracks.groupby("track")["arena"].nunique().max() == 1
    assert tracks["x"].max() < 100
    assert ((tracks["x"] > 70) == (tracks["arena"] == 2)).mean() > 0.98


def test_a_reflection_is_named_and_gives_no_statistic_and_no_input(tmp_path, capsys):
    video = save(tmp_path / "a.mp4", cage(mirrored))
    row = track(video)
    assert (row["verdict"], row[["animals", "mean_speed"]].isna().all()) == ("doubtful", True)
    assert "reflection in a wall near x=4" in capsys.readouterr().err
    seen = video_inputs(video, ViewSettings(mask="background"), 32, None)
    assert (seen.status, len(seen.inputs), "region" in seen.detail) == ("doubtful", 0, True)
    for remedy in {"region": "41,0,199,180"}, {"animals": 4}:
        assert track(video, **remedy)[["animals", "mean_speed"]].tolist() == pytest.approx([4, SPEED], rel=0.03)


def test_a_known_number_keeps_tracks_whole_and_is_checked(tmp_path):
    video = save(tmp_path / "a.mp4", cage(FAULTS["dark hand"]))
    assert track(video, animals=4)[["tracks", "mean_speed"]].tolist() == pytest.approx([4, SPEED], rel=0.02)
    assert track(video, animals=8)["doubts"] == "4.0 of 8 animals were found"


def test_an_animal_at_rest_counts_and_spots_of_the_rig_do_not(tmp_path):
    def furnished(picture, frame):
        picture[:, 200:] *= 0.4
        cv2.polylines(picture, [np.array([(110, 6), (115, 17), (120, 6)])], False, 40, 2)
        picture = with_animals(picture, np.array([120 + 60j]), light=0.65)  # An empty pupal case.
        return with_animals(picture, np.array([120 + 120j, 215 + 90j]))

    video = save(tmp_path / "a.mp4", cage(furnished))
    assert track(video)["animals"] == 5
    assert (table(video, "tracks")[["x", "y"]].round() == 120).all(axis=1).sum() == 80


def test_animals_that_touch_keep_their_tracks(tmp_path):
    floor = rigs.cage_floor()
    places = (np.array([40 + 2 * frame + 90j, 200 - 2 * frame + 94j]) for frame in range(80))
    video = save(tmp_path / "a.mp4", (with_animals(floor, each, axes=(7, 3)) for each in places))
    track(video)
    paths = table(video, "tracks").groupby("track")["x"].agg(["size", "first", "last"]).sort_values("first")
    np.testing.assert_allclose(paths, [[80, 40, 198], [80, 200, 42]], atol=1)


def test_joined_recordings_give_one_length_and_one_speed(tmp_path):
    part = save(tmp_path / "part.ts", cage(frames=35)).read_bytes()
    (video := tmp_path / "a.ts").write_bytes(2 * part)
    assert track(video)[["seconds", "animals", "mean_speed"]].tolist() == pytest.approx([7, 4, SPEED], rel=0.02)


@pytest.mark.parametrize("overlay", [lambda picture, frame: picture, FAULTS["dark clock"]])
def test_an_empty_cage_has_no_animals(tmp_path, overlay):
    row = track(save(tmp_path / "a.mp4", (overlay(rigs.cage_floor(), frame) for frame in range(60))))
    assert (row["verdict"], row["animals"], np.isnan(row["mean_speed"])) == ("no_mosquito", 0, True)


def test_a_video_that_is_mostly_covered_is_doubtful(tmp_path):
    video = save(tmp_path / "a.mp4", cage(lambda picture, frame: FAULTS["dark hand"](picture, 20 + frame % 18)))
    assert "covers the scene in most frames" in track(video)["doubts"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": "1,2"}, "2 numbers make no shape"),
        ({"region": "0.1,0.1,0.8,0.8"}, "in pixels"),
        ({"region": "900,900,50,50"}, "outside the video"),
        ({"arenas": "wells"}, "'wells' is no shape"),
        ({"arenas": "999x999"}, "1 to 2,000 arenas"),
        ({"arenas": "50,50,20;900,50,20"}, "Arena 2 has no room"),
        ({"animals": 0}, "animals cannot be 0"),
    ],
)
def test_bad_settings_are_refused(tmp_path, options, message):
    with pytest.raises(mozzie.InputError, match=message):
        track(save(tmp_path / "a.mp4", cage(frames=5)), **options)


def test_track_replaces_only_its_own_files(tmp_path):
    video = save(tmp_path / "a.mp4", cage(frames=20))
    assert track(video)["animals"] == track(video, scale=2)["animals"]
    (mine := tmp_path / "out/statistics.csv").write_text("my notes")
    with pytest.raises(mozzie.InputError, match="would be lost"):
        track(video)
    assert mine.read_text() == "my notes"


def test_a_halved_cache_is_rebuilt(tmp_path):
    video = save(tmp_path / "a.mp4", cage(frames=21))
    file = find_tracks(video, ViewSettings(), None).file
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 2])
    assert find_tracks(video, ViewSettings(), None).file.read_bytes() == whole


def test_the_motion_method_imports_no_training_library(tmp_path):
    video = save(tmp_path / "a.mp4", cage(frames=20))
    code = "import sys; sys.modules |= dict.fromkeys(['torch', 'matplotlib', 'sklearn']); import mozzie.cli"
    code += "; mozzie.cli.main()"
    call = ["track", video, "--out", tmp_path / "out", "--method", "motion", "--arenas", "2x2", "--animals", "1"]
    subprocess.run([sys.executable, "-P", "-c", code, *call], check=True)
    assert table(video, "arenas")["animals"].tolist() == [1] * 4
    assert (tmp_path / "out/overlays/a.mp4").exists()


def test_check_gives_each_video_its_verdict(tmp_path):
    for name, fault in {"plain": FAULTS["dimmed"], "hand": FAULTS["dark hand"], "mirror": mirrored}.items():
        save(tmp_path / f"{name}.mp4", cage(fault))
    (tmp_path / "labels.csv").write_text("video,label\nplain.mp4,control\nhand.mp4,infected\nmirror.mp4,infected\n")
    audit = mozzie.check(tmp_path / "labels.csv")
    assert [problem for problem in audit.problems if "Tracking" in problem and "mirror.mp4" in problem]
    assert [note for note in audit.notes if "hand.mp4" in note and "75% of the frames" in note]
    assert "doubtful" not in mozzie.check(tmp_path / "labels.csv", overrides={"view.region": "41,0,199,180"}).render()


def test_a_crowd_on_a_blank_floor_is_no_cover(tmp_path):
    floor, centres = np.full((400, 500), 200, np.float32), np.random.default_rng(0).uniform(50, 350, (70, 2)) @ (1, 1j)
    row = track(save(tmp_path / "a.mp4", (with_animals(floor, *circling(centres, 40, frame)) for frame in range(100))))
    assert row[["frames_used", "animals", "mean_speed"]].tolist() == pytest.approx([1, 70, SPEED], rel=0.03)
