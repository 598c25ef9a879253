import av
import numpy as np
import pandas as pd
import pytest
from tiny import run

from mozzie.config.view import ViewSettings
from mozzie.tracking.kinematics import statistics
from mozzie.tracking.masks import as_input
from mozzie.tracking.rows import MOMENT, ROW
from mozzie.tracking.tracks import Tracks
from mozzie.tracking.trails import draw_trails
from mozzie.tracking.views import background_picture, video_inputs


def walker(tmp_path, rate):
    """For 12 s, one animal walks at 20 px/s for 2 s and rests for 1 s, in turn. Another sits in a corner."""
    time = np.arange(12 * rate + 1) / rate
    rows = np.zeros(2 * len(time), ROW)
    rows["frame"], rows["time"], rows["track"] = np.arange(len(time)).repeat(2), time.repeat(2), [0, 1] * len(time)
    rows["x"][::2], rows["y"][::2] = 100 + 20 * (time // 3 * 2 + np.minimum(time % 3, 2)), 200
    rows.tofile(tmp_path / str(rate))
    moments = np.zeros(len(time), MOMENT)
    moments["time"] = time
    return Tracks(tmp_path / str(rate), moments, 400, 400, True, 5.0, None, [(0, 0, 400, 400)], [], None)


def film(path, bright):
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", 10, width=160, height=120, pix_fmt="gray")
        for frame in range(40):
            picture = np.tile(np.linspace(150, 220, 160).astype(np.uint8), (120, 1))
            picture[30:35, 10 + 3 * frame : 15 + 3 * frame] = picture[90:95, 140 - 2 * frame : 145 - 2 * frame] = 30
            container.mux(stream.encode(av.VideoFrame.from_ndarray(255 - picture if bright else picture, "gray")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("rate", [4, 8, 60])
def test_statistics_are_in_real_units_at_any_frame_rate(tmp_path, rate):
    expected = {"mean_speed": 80 / 24, "moving_speed": 10, "speed_variation": 0, "moving_share": 1 / 3, "turning": 0}
    expected |= {"bouts_per_minute": 10, "bout_seconds": 2, "pause_seconds": 1, "animals": 2}
    expected |= {"centre_share": 0.5, "wall_share": 0, "corner_share": 0.5}
    assert statistics(walker(tmp_path, rate), pixel=0.5)[0] == pytest.approx(expected, abs=1e-3)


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


@pytest.mark.parametrize("bright", [False, True])
def test_motion_tracking_follows_dark_and_bright_animals(tmp_path, bright):
    video = film(tmp_path / "walk.mkv", bright)
    assert run("track", video, "--out", tmp_path / "out", "--method", "motion") == 0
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
