"""From a table of videos to an ablation, tracks, a model and its answers, through the real command."""

import shutil

import av
import numpy as np
import pandas as pd
import pytest
import rigs
from scipy.spatial.distance import cdist
from tiny import TIMM, options, run, video_settings

import mozzie
from mozzie.config.detection import DetectorSettings
from mozzie.config.loading import load_experiment
from mozzie.experiments.detectors.training import bootstrap_detector
from mozzie.media.videos import VideoInfo, stream_frames

VARIANTS = list(load_experiment("dengue").variants)


@pytest.fixture(scope="module")
def settings(tiny_clip):
    return video_settings(tiny_clip) | {"max_folds": 1}


def test_every_variant_runs(videos, settings, tmp_path, capsys):
    everything = options(settings | TIMM, explain=True, lstm_frames=3)
    assert run("ablate", "dengue", videos, "--out", tmp_path, "--only", ",".join(VARIANTS), *everything) == 0
    results = pd.read_csv(tmp_path / "results.csv")
    assert set(results.loc[results["level"] == "video", "variant"]) == {*VARIANTS, "background_only", "majority"}
    assert "simulated" in capsys.readouterr().out
    splits, cohorts = pd.read_csv(tmp_path / "splits.csv"), pd.read_csv(videos).set_index("video")["cohort"]
    assert splits.groupby(["fold", splits["file"].map(cohorts)])["role"].nunique().max() == 1
    page = (tmp_path / "report.html").read_text()
    assert all(title in page for title in ("Where the network looks", "What the network sees", "UMAP", "Movement"))


@pytest.mark.parametrize("variant", ["trails", "lstm", "combined"])
def test_a_video_model_answers_as_it_did_in_training(videos, settings, variant, tmp_path):
    own = {
        key: value
        for key, value in settings.items()
        if key.split(".")[0] in load_experiment("dengue").settings[variant].applicable
    }
    assert run("train", "dengue", videos, "--out", tmp_path, "--variant", variant, *options(own)) == 0
    fitted, model = pd.read_parquet(tmp_path / "folds" / variant / "final/predictions.parquet"), mozzie.load(tmp_path)
    file = fitted["file"][0]
    frames = model.predict(videos.parent / file, per="frame")
    np.testing.assert_allclose(frames["label_confidence"], fitted.query("file == @file")["confidence"], atol=1e-3)
    assert run("predict", tmp_path, videos, "--out", tmp_path / "a.csv") == 0
    assert pd.read_csv(tmp_path / "a.csv")["file"].tolist() == pd.read_csv(videos)["video"].tolist()

    swapped = {"control": "a DENV2-infected mosquito", "infected": "a non-infected mosquito"}
    if variant == "trails":
        chances = []
        with pytest.raises(mozzie.InputError, match="Nothing new is left"):
            mozzie.evaluate(tmp_path, videos, tmp_path / "own")
        for name, prompts in ("own", None), ("swapped", swapped):
            mozzie.evaluate(tmp_path, videos, tmp_path / name, prompts=prompts, keep_seen=True)
            chances.append(pd.read_csv(tmp_path / name / "predictions.csv"))
        np.testing.assert_allclose(chances[0]["p_control"], chances[1]["p_infected"], atol=1e-3)
        assert "seen in training" in chances[0]["marks"][0]


def test_a_doubtful_video_gives_no_training_row_and_no_answer_and_the_view_travels(videos, settings, tmp_path, capsys):
    data = shutil.copytree(videos.parent, tmp_path / "data") / videos.name
    spoilt = data.parent / pd.read_csv(data)["video"][0]
    frames = list(stream_frames(spoilt, grey=True))
    rigs.save(spoilt, (frame.pixels * (frame.number % 10 > 1) for frame in frames), rate=15)  # The light fails.
    view = {"view.region": [4, 4, 120, 88], "view.arenas": "4,4,120,88", "view.animals": 15}
    detector = bootstrap_detector(sorted(videos.parent.glob("videos/*.mp4")), DetectorSettings(**settings["detector"]))
    own = {"folds": 3, "max_folds": 1, "site_folds": 0, "explain": False, "detector.weights": str(detector), **view}
    assert run("train", "dengue", data, "--out", tmp_path / "run", "--variant", "kinematics", *options(own)) == 0
    assert f"{spoilt.name}: Tracking is doubtful" in capsys.readouterr().err

    model = mozzie.load(tmp_path / "run")
    assert (model.card.view.region, model.card.view.arenas) == ((4, 4, 120, 88), ((4, 4, 120, 88),))
    answers = model.predict(data)
    assert (answers["status"] == "doubtful").tolist() == [True] + [False] * 11
    assert answers["label_confidence"].isna().tolist() == [True] + [False] * 11


def test_train_leaves_trails_out_where_videos_have_no_frame_rate(videos, settings, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("mozzie.tracking.views.probe", lambda _: VideoInfo(128, 96, None))
    arguments = options(settings, **{"view.frames": 3, "view.trail_seconds": 0.9})[2:]
    assert run("train", "dengue", videos, "--out", tmp_path, "--profile", "best", *arguments) == 0
    assert "trails is left out" in capsys.readouterr().err
    assert mozzie.load(tmp_path).card.provenance["variant"] == "full"


def test_train_reports_any_other_fault_of_an_alternative(videos, settings, tmp_path, monkeypatch, capsys):
    def unreadable(_):
        raise mozzie.InputError("A video is damaged.")

    monkeypatch.setattr("mozzie.tracking.views.probe", unreadable)
    arguments = options(settings, **{"view.frames": 3, "view.trail_seconds": 0.7})[2:]
    assert run("train", "dengue", videos, "--out", tmp_path, "--profile", "best", *arguments) == 2
    assert "trails failed: A video is damaged." in capsys.readouterr().err


def test_a_detector_learnt_without_boxes_tracks_resting_animals_too(videos, settings, tmp_path):
    paths = sorted(videos.parent.glob("videos/*.mp4"))
    detector = bootstrap_detector(paths, DetectorSettings(**settings["detector"]))
    assert run("track", paths[0], "--out", tmp_path, "--detector", detector, "--scale", 2) == 0
    tracks, truth = pd.read_csv(tmp_path / "tracks.csv"), pd.read_csv(videos.parent / "positions.csv.gz")
    assert list(tracks) == ["video", "frame", "time", "track", "x", "y"]
    truth = truth[truth["video"] == f"videos/{paths[0].name}"]
    still = truth.groupby("animal")["x"].transform("std") == 0
    found = cdist(*(table[["x", "y", "frame"]] * [1, 1, 100] for table in (truth, tracks))).min(axis=1) <= 5
    assert min(found.mean(), found[still].mean()) > 0.9
    assert len(tracks) < 1.05 * len(truth)
    assert pd.read_csv(tmp_path / "statistics.csv")["speed_unit"][0] == "mm/s"
    with av.open(tmp_path / "overlays" / paths[0].name) as overlay:
        assert sum(1 for _ in overlay.decode(video=0)) == truth["frame"].nunique()
