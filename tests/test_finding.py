"""The search for every insect, and the finder that is learnt without boxes. The networks are stand-ins."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from mozzie.config.detection import DetectorSettings
from mozzie.config.settings import Settings
from mozzie.detection.boxes import overlaps
from mozzie.detection.detector import Finder
from mozzie.detection.detector_card import GRAPH, GUESSED, DetectorInfo
from mozzie.detection.scores import counting_threshold
from mozzie.experiments import one_step
from mozzie.experiments.detectors import guessing, unboxed
from mozzie.preparation.cropping import WHOLE, crop_insects, crop_photo
from mozzie.preparation.inputs import NO_FRAME, Inputs

INFO = DetectorInfo("stand-in", ["mosquito"], 128, close_ups=True, share=0.6)


def blobs(images):
    """A candidate around each bright blob of 8 pixels or more, as sure as the blob is bright."""
    candidates = np.zeros((len(images), 100, 5), np.float32)
    for own, image in zip(candidates, images, strict=True):
        _, labels, rectangles, _ = cv2.connectedComponentsWithStats((image[0] > 0.25).view(np.uint8))
        for index, (left, top, width, height, _) in list(enumerate(rectangles))[1:]:
            sureness = image[0][labels == index].max() * (max(width, height) >= 8)
            own[index] = left + width / 2, top + height / 2, width, height, sureness
    return candidates.transpose(0, 2, 1)


def sheet(lengths, width=2000, height=1500):
    """Bright insects in a jittered grid of 6 by 5, and their boxes."""
    rng, photo, boxes = np.random.default_rng(0), np.zeros((height, width, 3), np.uint8), []
    for place, length in enumerate(lengths):
        left = place % 6 * (width // 6) + rng.integers(8, width // 6 - length - 8)
        top = place // 6 * (height // 5) + rng.integers(8, height // 5 - length - 8)
        photo[top : top + length, left : left + length] = 230
        boxes.append(np.array([left + length / 2, top + length / 2, length, length]) / (width, height, width, height))
    return photo, np.array(boxes)


@pytest.mark.parametrize("lengths", [[200] * 30, [70] * 30, [30] * 30, [200, 70, 70] * 10])
def test_each_insect_of_a_sheet_is_found_once_whatever_its_size(lengths, tmp_path):
    photo, true = sheet(lengths)
    Image.fromarray(photo).save(tmp_path / "sheet.jpg")
    found = Finder(INFO, blobs).detect_all(tmp_path / "sheet.jpg")
    assert len(found) == 30
    assert overlaps(true, found).max(1).min() > 0.8
    assert crop_photo(photo, 32, detector=Finder(INFO, blobs)).status == "several"
    assert all(crop[8:24, 8:24].min() > 200 for crop in crop_insects(tmp_path / "sheet.jpg", 32, found))


def test_a_speck_beside_a_specimen_is_no_insect_and_one_usual_insect_takes_one_look():
    photo, looks = np.zeros((600, 800, 3), np.uint8), []
    photo[50:550, 50:550] = photo[300:360, 700:760] = 230
    assert len(Finder(INFO, blobs).detect_all(photo)) == 1
    photo[:, 700:] = 0
    assert len(Finder(INFO, lambda images: looks.append(len(images)) or blobs(images)).detect(photo)) == 1
    assert looks == [1]


@pytest.mark.parametrize("enlarged", [1, 3])
def test_a_cards_insects_are_counted_once_at_seams_and_at_any_resolution(enlarged):
    photo, true = sheet([14, 24, 60] * 10, 1000, 750)
    found = Finder(replace(INFO, span=1000), blobs).detect_all(photo.repeat(enlarged, 0).repeat(enlarged, 1))
    assert len(found) == 30
    assert overlaps(true, found).max(1).min() > 0.5


def test_a_counting_threshold_is_not_swayed_by_a_half_labelled_card():
    found = np.column_stack([np.zeros((100, 4)), np.linspace(0.005, 0.995, 100), np.zeros(100)])
    assert counting_threshold([found] * 4, [np.zeros((count, 4)) for count in (70, 70, 70, 10)]) == 0.3


def test_a_finder_learnt_without_boxes_loses_no_photo():
    finder, photo = Finder(replace(INFO, trained_on=GUESSED), blobs), np.zeros((300, 400, 3), np.uint8)
    assert crop_photo(photo, 32, detector=finder)[:2] == ("ok", WHOLE)
    photo[100:200, :100], photo[100:200, 300:] = 230, 210
    assert crop_photo(photo, 32, detector=finder).status == "several"
    assert crop_photo(photo, 32, detector=finder, labelled=True).box[0] == pytest.approx(0.125, abs=0.02)
    photo[100:200, 300:] = 100
    assert crop_photo(photo, 32, detector=finder).status == "ok"


def test_the_one_step_variant_is_validated_on_labelled_photos_only(tmp_path, monkeypatch):
    finder = Finder(INFO, blobs)
    finder.folder = tmp_path
    (tmp_path / GRAPH).touch()
    monkeypatch.setattr(one_step, "fit_detector", lambda *_: tmp_path)
    monkeypatch.setattr(one_step, "Detector", lambda _: finder)
    Image.new("RGB", (32, 32)).save(tmp_path / "a.png")
    rows = pd.DataFrame({column: list("abcd") for column in ("file", "unit", "group")})
    rows = rows.assign(path=str(tmp_path / "a.png"), cx=0.5, kind=["mosquito", "mosquito", "", "mosquito"])
    inputs = Inputs(
        rows, {"kind": ["mosquito", "fly"]}, None, [{"status": "ok", "frames": [NO_FRAME]}] * 4, [], "image"
    )
    job = one_step.Job("one step", 0, Settings(), inputs, np.array(["train", "val", "val", "test"]), tmp_path)
    assert one_step.run_one_step(job)[1]["validation_accuracy"] == 1


class Colours(torch.nn.Module):
    """An encoder whose patches are their mean colour."""

    pretrained_cfg = {"mean": (0.5,) * 3, "std": (0.5,) * 3}

    def forward_features(self, pixels):
        return torch.nn.functional.avg_pool2d(pixels, 14).flatten(2).mT


@pytest.fixture
def learn(tmp_path, monkeypatch):
    """Learns from 16 photos of a red striped cross. Gives the finding, the true boxes and the worker's jobs."""
    jobs = []
    monkeypatch.setattr(guessing.timm, "create_model", lambda *_, **__: Colours())
    monkeypatch.setattr(unboxed, "run_job", lambda job: jobs.append(job) or tmp_path)

    def learning(length, recall=1.0, solid=False, **options):
        monkeypatch.setattr(unboxed, "read_info", lambda _: SimpleNamespace(scores={"val_recall": recall}))
        rng, true = np.random.default_rng(0), {}
        for number in range(16):
            photo, (left, top) = (
                np.full((448, 448, 3), (60, 160, 200), np.uint8),
                rng.integers(29, 420 - length, size=2),
            )
            insect, arm = photo[top : top + length, left : left + length], slice(length // 3, 2 * length // 3)
            insect[slice(None) if solid else arm] = insect[:, arm] = 220, 30, 30
            insect[::6][insect[::6, :, 0] == 220] = 120, 0, 0
            Image.fromarray(photo).save(path := tmp_path / f"{number}.png")
            true[path] = np.array([[left + length / 2, top + length / 2, length, length]]) / 448
        rows = pd.DataFrame({"path": list(map(str, true)), "digest": list(map(str, true))})
        return unboxed.learn_finder(rows, DetectorSettings(), **options), true, jobs

    return learning


def test_a_finder_is_trained_on_guesses_that_fit_the_insects(learn):
    finding, true, (job,) = learn(100)
    assert finding.folder
    assert (len(job.train), len(job.val), job.trained_on) == (13, 3, GUESSED)
    assert min(overlaps(item.truth, true[item.path])[0, 0] for item in job.train) > 0.75


@pytest.mark.parametrize(
    ("case", "reason", "trained"),
    [
        ({"length": 385}, "fill the photos", 0),
        ({"length": 385, "from_crops": True, "recall": 0.3}, "missed too many", 1),
        ({"length": 280, "solid": True}, "no single insect", 0),
        ({"length": 100, "pretrained": False}, "pretrained=false", 0),
        ({"length": 100, "recall": 0.3}, "missed too many", 1),
    ],
)
def test_photos_stay_whole_where_a_finder_would_not_help(learn, case, reason, trained):
    finding, _, jobs = learn(**case)
    assert (finding.folder, len(jobs)) == (None, trained)
    assert reason in finding.reason
