from dataclasses import replace

import av
import numpy as np
import pandas as pd
import pytest

import mozzie
from mozzie.config.view import ViewSettings
from mozzie.tracking import rows as storage
from mozzie.tracking.kinematics import statistics
from mozzie.tracking.linking import link
from mozzie.tracking.masks import as_input
from mozzie.tracking.rows import MOMENT, ROW, read_rows
from mozzie.tracking.tracks import Tracks
from mozzie.tracking.trails import draw_trails
from mozzie.tracking.views import background_picture, video_inputs


def stored(file, time, x, y):
    """Tracks of positions [frames, animals] in a frame of 400 by 400."""
    rows, moments = np.zeros(x.shape, ROW), np.zeros(len(time), MOMENT)
    rows["frame"], rows["track"] = np.indices(x.shape)
    rows["time"], rows["x"], rows["y"], moments["time"] = time[:, None], x, y, time
    rows.tofile(file)
    return Tracks(file, moments, 400, 400, True, 5.0, None, [(0, 0, 400, 400)], [], None)


def walker(tmp_path, rate, copies=1):
    """For 12 s, one animal walks at 20 px/s for 2 s and rests for 1 s, in turn. Another sits in a corner."""
    time = np.arange(12 * rate + 1) / rate
    x = np.column_stack([100 + 20 * (time // 3 * 2 + np.minimum(time % 3, 2)), 0 * time] * copies)
    return stored(tmp_path / str(rate), time, x, [200, 0] * copies)


def film(path, bright):
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", 10, width=160, height=120, pix_fmt="gray")
        for frame in range(40):
            picture = np.tile(np.linspace(150, 220, 160).astype(np.uint8), (120, 1))
            picture[30:35, 10 + 3 * frame : 15 + 3 * frame] = picture[90:95, 140 - 2 * frame : 145 - 2 * frame] = 30
            container.mux(stream.encode(av.VideoFrame.from_ndarray(255 - picture if bright else picture, "gray")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(("rate", "copies"), [(4, 1), (6, 1), (10, 40), (25, 1), (60, 1)])
def test_statistics_are_the_same_at_any_frame_rate_count_and_chunk_size(tmp_path, monkeypatch, rate, copies):
    monkeypatch.setattr(storage, "CHUNK", 333)
    expected = {"mean_speed": 80 / 24, "moving_speed": 10, "speed_variation": 0, "moving_share": 1 / 3, "turning": 0}
    expected |= {"bouts_per_minute": 10, "bout_seconds": 2, "pause_seconds": 1, "animals": 2 * copies}
    expected |= {"centre_share": 0.5, "wall_share": 0, "corner_share": 0.5}
    assert statistics(walker(tmp_path, rate, copies), pixel=0.5)[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("arena", "zone"),
    [
        ((0, 0, 400, 400), "centre"),
        ((95, 0, 200, 400), "wall"),
        ((95, 95, 100, 100), "corner"),
        ((130, 130, 45), "wall"),
        ((110, 110, 45), "centre"),
        ((97, 97, 300, 120, 120, 300), "corner"),
    ],
)
def test_zones_follow_the_arena(tmp_path, arena, zone):
    sitting = stored(tmp_path / "rows", np.arange(5.0), np.full((5, 1), 100), 100)
    assert statistics(replace(sitting, arenas=[arena]), 1)[1][f"{zone}_share"] == 1


def test_a_crowd_keeps_its_identities(tmp_path):
    rng, time = np.random.default_rng(0), np.arange(20) / 25
    places = rng.uniform(0, 1000, (2, 1, 500)) + rng.normal(0, 75, (2, 1, 500)) * time[:, None]
    crowd = stored(tmp_path / "found", time, *places)
    link(crowd.file, tmp_path / "linked", crowd.moments, length=6, reach=30)
    numbers = read_rows(tmp_path / "linked")["track"].reshape(20, 500)
    assert (numbers[2:] == numbers[2]).all(axis=0).mean() > 0.98


def test_a_dart_past_a_resting_animal_swaps_nothing(tmp_path):
    pair = stored(tmp_path / "found", np.arange(2) / 2, np.array([[0, 50], [100, 51]]), [0, 3])
    link(pair.file, tmp_path / "linked", pair.moments, length=10, reach=200)
    assert read_rows(tmp_path / "linked")["track"].tolist() == [0, 1, 0, 1]


def test_a_trail_spans_seconds_not_frames(tmp_path):
    slow, fast, short = (
        draw_trails(walker(tmp_path, rate), 8 * rate, span, 100) for rate, span in [(4, 6), (60, 6), (4, 1)]
    )
    np.testing.assert_allclose(slow, fast, atol=2)
    assert short.any(axis=2).sum() < 0.7 * slow.any(axis=2).sum()


def test_one_pixel_of_a_full_hd_mask_survives_the_resize():
    mask = np.zeros((1080, 1920), np.uint8)
    mask[500, 1001] = 255
    assert as_input(mask, 224).max() == 255


def test_a_video_without_a_frame_rate_has_no_statistic_in_seconds(tmp_path):
    with av.open(tmp_path / "bare.avi", "w", format="mjpeg") as container:
        stream = container.add_stream("mjpeg", 10, width=160, height=120, pix_fmt="yuvj420p")
        for frame in range(40):
            picture, left = np.full((120, 160), 200, np.uint8), 10 + 3 * (min(frame, 15) + max(0, frame - 20))
            picture[30:35, left : left + 5] = 30
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "gray")))
        container.mux(stream.encode())
    row = mozzie.track([tmp_path / "bare.avi"], tmp_path / "out", method="motion", overlay=False).iloc[0]
    assert (row["moving_speed"], row["speed_unit"]) == (pytest.approx(3, abs=0.1), "px/frame")
    assert row[["seconds", "bouts_per_minute", "bout_seconds", "pause_seconds"]].isna().all()


@pytest.mark.parametrize("bright", [False, True])
def test_motion_tracking_follows_dark_and_bright_animals(tmp_path, bright):
    video = film(tmp_path / "walk.mkv", bright)
    mozzie.track([video], tmp_path / "out", method="motion")
    tracks = pd.read_csv(tmp_path / "out/tracks.csv")
    assert tracks.groupby("track")["y"].agg(["size", "mean"]).sort_values("mean").to_numpy().tolist() == [
        [40, 32],
        [40, 92],
    ]
    upper = tracks[tracks["y"] == 32]
    np.testing.assert_allclose(upper["x"], 12 + 30 * upper["time"])

    masks = video_inputs(video, ViewSettings(mask="background", frames=4), 64, None).inputs
    assert masks[:, [17, 49]].any(axis=(2, 3)).all()
    assert not masks[:, 25:42].any()
    assert background_picture(video).std(axis=0).max() < 3
