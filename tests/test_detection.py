import os
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tiny import run

from mozzie.config.data import DataSettings
from mozzie.config.detection import DetectorSettings
from mozzie.config.loading import load_experiment
from mozzie.detection.annotations import read_annotations
from mozzie.detection.boxes import overlaps
from mozzie.detection.detector import Detector, Finder
from mozzie.detection.detector_card import DetectorInfo
from mozzie.detection.examples import Annotated, draw_photo, load_views
from mozzie.detection.scores import score_boxes
from mozzie.errors import InputError
from mozzie.experiments.detectors import job
from mozzie.experiments.detectors.training import given_detector
from mozzie.experiments.detectors.training_sets import training_set_for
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
    assert scores == pytest.approx(
        {"precision": 0.5, "recall": 0.5, "mAP50": both, "mAP50-95": 0.3 * both + 0.7 * one, "count_error": 1}
    )


def test_augmented_boxes_stay_on_their_insect(tmp_path):
    """A red insect on green, so that no change of brightness hides it."""
    picture, rng = np.full((240, 320, 3), (0, 90, 0), np.uint8), np.random.default_rng(0)
    picture[40:90, 180:260] = 255, 0, 0
    Image.fromarray(picture).save(tmp_path / "a.png")
    item = Annotated(path=tmp_path / "a.png", digest="", boxes=[(220 / 320, 65 / 240, 80 / 320, 50 / 240, 0)])
    views, counts, lengths = [load_views(item, 128, 1, rng)], [], []
    for _ in range(200):
        square, boxes = draw_photo(views, 128, rng)
        red = square[..., 0] > square[..., 1:].max(-1) * 1.5 + 25
        blobs = cv2.connectedComponentsWithStats(red.view(np.uint8))[2][1:, :4].astype(float)
        blobs = blobs[blobs[:, 2:].min(1) > 4]
        whole = ((blobs[:, :2] > 0) & (blobs[:, :2] + blobs[:, 2:] < 128)).all(1)
        blobs[:, :2] += blobs[:, 2:] / 2
        matches = overlaps(boxes, blobs) > 0.6
        assert matches.any(1).all(), "a box without an insect"
        assert matches[:, whole].any(0).all(), "an insect without a box"
        counts.append(len(boxes))
        lengths += boxes[:, 2:4].max(1).tolist()
    shares = np.bincount(np.minimum(counts, 2)) / 200
    assert shares == pytest.approx([0.1, 0.78, 0.12], abs=0.06)
    assert min(lengths) < 20 < 80 < max(lengths)


def test_a_detector_hears_nothing_of_tasks(photos, tmp_path):
    table = pd.read_csv(photos).drop(columns="sex").assign(species="Culex", abdomen="N/A")
    table.loc[0, ["cx", "cy", "w", "h"]] = None
    table.assign(image=f"{photos.parent}/" + table["image"]).to_csv(tmp_path / "boxes.csv", index=False)
    notes = read_annotations(tmp_path / "boxes.csv", load_experiment("vectorbrain").base).notes
    assert notes == ("Left out 1 row with no box.",)


def test_a_bad_yolo_label_is_named(tmp_path):
    (yolo_folder(tmp_path, 3) / "labels/1.txt").write_text("0 32 32 24 24")
    with pytest.raises(InputError, match=r"1\.txt, line 1: .* fractions"):
        read_annotations(tmp_path, DataSettings())


SMALL = "--set", "detector={image_size: 64, epochs: 2, batch_size: 8}", "--set", "pretrained=false"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with `data`, and the detector from it in `out`."""
    folder = tmp_path_factory.mktemp("detector")
    assert run("detector", yolo_folder(folder / "data", 48), "--out", folder / "out", *SMALL) == 0
    return folder


def test_a_detector_learns_from_a_yolo_folder_and_beats_a_constant_box(trained):
    scores = Detector(trained / "out").info.scores
    assert scores["mAP50"] > 0.6 > scores["constant_mAP50"]
    assert (trained / "out/samples.png").exists()


def test_only_mozzies_own_files_are_replaced(trained, tmp_path, capsys):
    assert run("detector", trained / "data", "--out", trained / "out", *SMALL) == 0
    (tmp_path / "splits.csv").write_text("mine")
    assert run("detector", trained / "data", "--out", tmp_path, *SMALL) == 2
    assert "splits.csv was not written by mozzie" in capsys.readouterr().err
    assert (tmp_path / "splits.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["detector.onnx", "detector.safetensors", "detector.json"])
def test_a_damaged_detector_folder_is_refused_by_the_files_name(trained, tmp_path, name):
    file = shutil.copytree(trained / "out", tmp_path / "copy") / name
    content = file.read_bytes()
    flipped = content[:-100_000] + bytes(8) + content[-99_992:]
    file.write_bytes(content.replace(b'"image_size": 64', b'"image_size": null') if "json" in name else flipped)
    with pytest.raises(InputError, match=f"{name} is .*damaged"):
        given_detector(DetectorSettings(weights=str(file.parent)), "photos")


def test_a_damaged_cached_detector_is_trained_again(monkeypatch):
    monkeypatch.setattr(job, "run_in_subprocess", lambda _, __, folder, *___: (folder / "graph").write_text("whole"))
    order = job.DetectorJob(source="videos", settings=DetectorSettings())
    (job.run_job(order) / "graph").write_text("wh")
    assert (job.run_job(order) / "graph").read_text() == "whole"


def test_a_huge_set_is_sampled_and_keeps_its_rare_class(tmp_path):
    photo = yolo_folder(tmp_path, 1) / "images/0.png"
    items = [Annotated(path=photo, digest="", boxes=[(0.5, 0.5, 0.4, 0.4, int(n == 7))]) for n in range(20_000)]
    order = job.DetectorJob(source="photos", settings=DetectorSettings(epochs=1, image_size=64), train=items)
    pictures, rng = training_set_for(order), np.random.default_rng(0)
    assert pictures.per_epoch <= 512
    assert 1 in np.concatenate([pictures.draw(rng).boxes[:, 4] for _ in range(100)])


RESUMING = """
import sys
from datetime import timedelta
from pathlib import Path
import numpy as np, torch
from mozzie.detection.detector import Detector
from mozzie.experiments.detectors import detection_module as fitting, job, networks, worker

order, steps = job.DetectorJob.model_validate_json(sys.argv[1]), []
fitting.CHECKPOINT_INTERVAL = timedelta(microseconds=1)
def report_step():
    steps.append(1)
    if len(steps) == 6 + 5:
        raise MemoryError
fitting.report_step = report_step
for name in "unbroken", "broken", "resumed":
    Path(name).mkdir()
    try:
        worker.work(order, Path(name))
    except MemoryError:
        pass
assert len(steps) == 6 + 5 + 2, steps
assert Detector("unbroken").digest == Detector("resumed").digest
images = torch.rand(1, 3, 64, 64)
exported = torch.export.export(networks.load_network(Path("resumed")), (images,)).module()
np.testing.assert_allclose(exported(images).detach(), Detector("resumed").network(images.numpy()), atol=1e-3)
"""


def test_a_broken_fit_resumes_to_the_same_detector_which_torch_can_rebuild_and_export(tmp_path):
    item = Annotated(path=yolo_folder(tmp_path, 1) / "images/0.png", digest="", boxes=[(0.2, 0.2, 0.4, 0.4, 0)])
    settings = DetectorSettings(model="test_resnet", image_size=64, epochs=6, tiles=2, batch_size=2)
    order = job.DetectorJob(source="photos", settings=settings, train=[item]).model_dump_json()
    environment = os.environ | {"YOLO_CONFIG_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", RESUMING, order], cwd=tmp_path, env=environment, check=True)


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
