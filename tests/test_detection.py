import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from tiny import run

from mozzie.config.data import DataSettings
from mozzie.detection.annotations import read_annotations
from mozzie.detection.detector import Detector, Finder
from mozzie.detection.detector_card import DetectorInfo
from mozzie.detection.examples import Example, draw_photo
from mozzie.detection.scores import score_boxes
from mozzie.errors import InputError
from mozzie.preparation.cropping import crop_photo


def bright_spots(images):
    """A stand-in network: one candidate around each picture's bright pixels."""
    candidates = np.zeros((len(images), 5, 1), np.float32)
    for candidate, image in zip(candidates, images, strict=True):
        rows, columns = np.nonzero(image[0] > 0.5)
        if len(rows):
            candidate[:, 0] = columns.mean() + 0.5, rows.mean() + 0.5, np.ptp(columns) + 1, np.ptp(rows) + 1, 0.9
    return candidates


def yolo_folder(folder, count):
    rng = np.random.default_rng(0)
    for name in "images", "labels":
        (folder / name).mkdir(parents=True)
    for number in range(count):
        picture, (left, top) = rng.integers(150, 200, (64, 64, 3), np.uint8), (number * 7 % 36, number * 11 % 36)
        picture[top : top + 24, left : left + 24] = rng.integers(0, 120, (3, 3, 3)).repeat(8, 0).repeat(8, 1)
        Image.fromarray(picture).save(folder / f"images/{number}.png")
        (folder / f"labels/{number}.txt").write_text(f"0 {(left + 12) / 64} {(top + 12) / 64} 0.375 0.375\r\n")
    return folder


def test_a_box_comes_back_in_fractions_of_the_photo_and_is_what_gets_cropped():
    photo = np.zeros((200, 400, 3), np.uint8)
    photo[50:150, 300:350] = 255
    finder = Finder(DetectorInfo("stand-in", ["mosquito"], 64), bright_spots)
    crop = crop_photo(photo, 32, detector=finder)
    assert crop.box == pytest.approx((0.8125, 0.5, 0.125, 0.5), abs=0.02)
    assert (crop.picture[:, 9:23].min(), crop.picture[:, :7].max()) == (255, 0)
    assert crop_photo(photo * 0, 32, detector=finder).status == "no_mosquito"


def test_tiles_find_each_five_pixel_animal_of_a_full_hd_frame_once():
    frame, places = np.zeros((1080, 1920, 3), np.uint8), [(2, 2), (478, 478), (960, 100), (1913, 1073)]
    for x, y in places:
        frame[y : y + 5, x : x + 5] = 255
    found = Finder(DetectorInfo("stand-in", ["mosquito"], 64, tiled=True), bright_spots).detect(frame)
    np.testing.assert_allclose(sorted((found[:, :2] * (1920, 1080)).tolist()), np.array(places) + 2.5, atol=0.01)


def test_scores_follow_cocos_rule():
    box = [0.5, 0.5, 0.4, 0.4]
    found = [np.array([[*box, 0.9, 0], [*box, 0.8, 0]]), np.array([[0.5, 0.5, 0.4, 0.4 * 0.62, 0.7, 0]])]
    scores = score_boxes(found, [np.array([box])] * 2, threshold=0.75)
    both, one = (51 + 50 * 2 / 3) / 101, 51 / 101
    assert scores == pytest.approx({"precision": 0.5, "recall": 0.5, "mAP50": both, "mAP50-95": 0.3 * both + 0.7 * one})


@pytest.mark.parametrize("seed", range(20))
def test_augmented_boxes_stay_on_their_insect(seed):
    picture = np.zeros((60, 80, 3), np.uint8)
    picture[10:30, 40:70] = 255
    drawn = draw_photo([Example(picture, np.array([[55.0, 20, 30, 20, 0]]))], 0, 64, np.random.default_rng(seed))
    inside = np.zeros((64, 64), bool)
    for cx, cy, w, h, _ in drawn.boxes:
        inside[round(cy - h / 2) : round(cy + h / 2), round(cx - w / 2) : round(cx + w / 2)] = True
    assert not inside.any() or ((drawn.picture[..., 0] > 90) != inside).sum() < 0.2 * inside.sum()


def test_a_bad_yolo_label_is_named(tmp_path):
    (yolo_folder(tmp_path, 3) / "labels/1.txt").write_text("0 32 32 24 24")
    with pytest.raises(InputError, match=r"1\.txt, line 1: .* fractions"):
        read_annotations(tmp_path, DataSettings())


def test_a_detector_learns_from_a_yolo_folder_and_beats_a_constant_box(tmp_path):
    settings = ["--set", "detector={image_size: 64, epochs: 25, batch_size: 8}"]
    assert run("detector", yolo_folder(tmp_path / "data", 48), "--out", tmp_path / "out", *settings) == 0
    scores = Detector(tmp_path / "out").info.scores
    assert scores["mAP50"] > 0.6 > scores["constant_mAP50"]
    assert (tmp_path / "out/samples.png").exists()


def test_a_users_checkpoint_is_converted_and_another_file_is_refused(tmp_path, capsys):
    script = "from ultralytics import YOLO; y = YOLO('yolov5n.yaml'); y.overrides['imgsz'] = 96; y.save('mine.pt')"
    environment = os.environ | {"YOLO_CONFIG_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    call = "detector", yolo_folder(tmp_path / "data", 4), "--out", tmp_path / "out", "--set"
    assert run(*call, f"detector.weights={tmp_path}/mine.pt") == 0
    assert Detector(tmp_path / "out").info.trained_on == "given weights"
    (tmp_path / "notes.pt").write_text("no weights")
    assert run(*call, f"detector.weights={tmp_path}/notes.pt") == 2
    assert "not an ultralytics checkpoint" in capsys.readouterr().err
