"""`predict`, on a model that needs no training."""

import io
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from colours import SPECIES, colour_model, picture
from PIL import Image, ImageFilter
from tiny import run

import mozzie
from mozzie.detection.detector import Detector
from mozzie.errors import InputError


@pytest.fixture(autouse=True)
def field(tmp_path, monkeypatch):
    """A model, and six photos from two sites that number their specimens alike."""
    monkeypatch.chdir(tmp_path)
    colour_model(Path("model"))
    Path("field").mkdir()
    for number in range(6):
        picture(number % 3, number).save(f"field/{number}.png")
    table = {"image": [f"{number}.png" for number in range(6)], "species": SPECIES * 2, "specimen": [1, 2, 3, 3, 1, 2]}
    table |= {"site": list("aaabbb"), "date": ["2027-01-31", "2027-02-01"] * 3}
    pd.DataFrame(table).to_csv("field/labels.csv", index=False)


@pytest.fixture(scope="module")
def format_1(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(Path(__file__).parent / "stored/format-1.tar.xz") as archive:
        archive.extractall(folder, [each for each in archive if "photo_run/model/" in each.name], filter="data")
    return folder / "photo_run/model"


def test_bytes_and_pil_images_get_the_files_answer():
    file, turned = Path("field/2.png"), io.BytesIO()
    (exif := Image.Exif())[0x0112] = 6
    Image.open(file).rotate(90).save(turned, "PNG", exif=exif)
    given = [file, file.read_bytes(), ("mine.png", file.read_bytes()), Image.open(turned), ("bad.jpg", b"no photo")]
    answers = mozzie.load("model").predict(given)
    assert answers["species_confidence"][:4].nunique() == 1
    assert answers["status"].tolist() == ["ok"] * 4 + ["unreadable"]
    assert "photo bad.jpg:" in answers["detail"][4]
    assert mozzie.load("model").predict(given[2])["file"].tolist() == ["mine.png"]


def test_blurred_dark_and_tiny_photos_are_told_apart():
    sharp = picture(0, size=(64, 64))
    photos = [sharp, sharp.filter(ImageFilter.GaussianBlur(5)), sharp.point(lambda v: v // 4), sharp.resize((6, 6))]
    assert mozzie.load("model").predict(photos)["reason"].tolist() == ["", "blurred", "dark", "tiny"]


@pytest.mark.parametrize("option", ["out", "counts", "annotate"])
def test_a_users_file_is_never_replaced(option):
    mine = Path("drawn/000001-0.jpg" if option == "annotate" else "field/labels.csv")
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    with pytest.raises(InputError, match="would be lost"):
        mozzie.predict("model", ["field"], **{"out": "a.csv"} | {option: "drawn" if option == "annotate" else mine})
    assert mine.read_text() == "mine"


def test_annotating_under_the_input_does_not_double_the_counts():
    for _ in range(2):
        assert mozzie.predict("model", ["field"], "field/a.csv", annotate="field/drawn") == {"ok": 6}
    assert len(list(Path("field/drawn").glob("*.jpg"))) == 6


def test_annotated_photos_carry_the_models_marks_in_text_of_a_legible_size():
    colour_model(Path("real"), marks=[])
    for model in "model", "real":
        mozzie.predict(model, ["field/0.png"], "a.csv", annotate=f"{model}_drawn")
    marked, plain = (Image.open(f"{model}_drawn/000001-0.jpg") for model in ("model", "real"))
    assert marked.height - plain.height > 20
    assert np.array(marked)[plain.height - 5 :].max() > 200


@pytest.mark.parametrize("given", ["field", "field/labels.csv"])
def test_the_output_reads_back_from_wherever_it_is_written(given, monkeypatch):
    mozzie.predict("model", [given], "far/away/a.csv")
    monkeypatch.chdir("far")
    assert mozzie.load("../model").predict("away/a.csv")["species"].tolist() == list(SPECIES * 2)


def test_equal_ids_of_two_sites_are_two_specimens_and_the_readers_notes_are_shown(capsys):
    with Path("field/labels.csv").open("a") as table:
        table.write(",Culex pipiens,9,a,2027-01-01\n")
    mozzie.predict("model", ["field/labels.csv"], "a.csv", per="specimen")
    assert pd.read_csv("a.csv")["species"].tolist() == list(SPECIES * 2)
    assert "Left out 1 row with no file" in capsys.readouterr().err


def test_counts_by_site_and_month_have_rows_of_zero():
    mozzie.predict("model", ["field/labels.csv"], "a.csv", count_by=["site", "date:month"])
    counts = pd.read_csv("a_counts.csv").set_index(["site", "month", "species"])
    assert len(counts) == 12
    assert counts.loc["a", "2027-01"]["count"].tolist() == [1, 0, 1]
    assert counts["estimate"].tolist() == pytest.approx(counts["count"].tolist(), abs=0.2)


def test_verified_labels_correct_the_counts_unless_they_were_picked():
    labels = pd.read_csv("field/labels.csv").assign(species="Cx. pipiens", image=lambda t: "field/" + t["image"])
    labels.to_csv("expert.csv", index=False)
    mozzie.predict("model", ["field"], "a.csv", verified="expert.csv")
    assert pd.read_csv("a_counts.csv")[["count", "estimate"]].to_numpy().tolist() == [[2, 0], [2, 0], [2, 6]]
    labels.assign(selection="picked").to_csv("expert.csv", index=False)
    with pytest.raises(InputError, match="random sample"):
        mozzie.predict("model", ["field"], "a.csv", verified="expert.csv")
    with pytest.raises(InputError, match="is in the input"):
        mozzie.predict("model", [shutil.copy("field/0.png", "new.png")], "a.csv", verified="field/labels.csv")


@pytest.fixture
def sheet(monkeypatch, format_1):
    """Three insects in a row, which the detector finds in any photo that is called `sheet`."""
    Image.fromarray(np.hstack([picture(kind) for kind in range(3)])).save("sheet.png")
    boxes = np.array([[cx, 0.5, 1 / 3, 1, 0.9, 0] for cx in (5 / 6, 1 / 6, 1 / 2)])
    monkeypatch.setattr(Detector, "detect_all", lambda _, photo: boxes[: 3 * (photo.stem == "sheet")])
    shutil.copytree(format_1 / "detector", colour_model(Path("finding"), has_detector=True) / "detector")


@pytest.mark.usefixtures("sheet")
def test_each_insect_of_a_sheet_is_answered_counted_and_drawn():
    mozzie.predict("finding", ["sheet.png", "field/0.png"], "a.csv", per="insect", counts="c.csv", annotate="drawn")
    answers = pd.read_csv("a.csv")
    assert answers["species"][:3].tolist() == list(SPECIES)
    assert answers["cx"][:3].tolist() == pytest.approx([1 / 6, 1 / 2, 5 / 6], abs=1e-4)
    assert answers["status"][3] == "no_mosquito"
    assert pd.read_csv("c.csv")["count"].tolist() == [1, 1, 1]
    foot = np.array(Image.open("drawn/000001-sheet.jpg"))[798, [400, 1200, 2000]]
    assert (foot[:, 1] > 200).all()


@pytest.mark.usefixtures("sheet")
def test_a_tables_boxes_are_used_and_with_detect_its_photo_is_searched_once():
    boxes = pd.DataFrame({"image": "sheet.png", "cx": [5 / 6, 1 / 6], "cy": 0.5, "w": 1 / 3, "h": 1.0})
    boxes.to_csv("boxes.csv", index=False)
    assert mozzie.load("model").predict("boxes.csv", per="insect")["species"].tolist() == [SPECIES[2], SPECIES[0]]
    assert len(mozzie.load("finding").predict("boxes.csv", per="insect", detect=True)) == 3
    with pytest.raises(InputError, match="no detector"):
        mozzie.load("model").predict("sheet.png", per="insect")

    boxes.assign(species=SPECIES[1]).to_csv("expert.csv", index=False)
    mozzie.predict("finding", ["sheet.png"], "a.csv", per="insect", verified="expert.csv")
    assert pd.read_csv("a_counts.csv")["low"][1] >= 2


@pytest.mark.usefixtures("sheet")
def test_a_photos_insects_are_numbered_on_where_its_rows_lie_apart():
    images = ["sheet.png", "field/0.png", "sheet.png"]
    boxes = pd.DataFrame({"image": images, "cx": [1 / 6, 1 / 2, 5 / 6], "cy": 0.5, "w": 1 / 3, "h": 1.0})
    boxes.to_csv("boxes.csv", index=False)
    model = mozzie.load("finding")
    assert model.predict("boxes.csv", per="insect")["insect"].tolist() == [1, 1, 2]
    assert model.predict("boxes.csv", per="insect", detect=True)["file"].tolist() == [*["sheet.png"] * 3, "field/0.png"]


@pytest.mark.usefixtures("sheet")
@pytest.mark.parametrize("per", ["file", "insect"])
def test_a_verified_label_goes_to_its_own_box(per):
    boxes = pd.DataFrame({"image": "sheet.png", "cx": [1 / 6, 1 / 2, 5 / 6], "cy": 0.5, "w": 1 / 3, "h": 1.0})
    boxes.to_csv("boxes.csv", index=False)
    boxes.assign(species=SPECIES)[2:].to_csv("expert.csv", index=False)
    mozzie.predict("finding", ["boxes.csv"], "a.csv", per=per, verified="expert.csv")
    assert pd.read_csv("a_counts.csv")["estimate"].round().tolist() == [1, 1, 1]


@pytest.mark.usefixtures("sheet")
def test_a_model_without_a_detector_says_what_it_counts_and_reads_a_sheet_with_a_given_one(capsys):
    call = "predict", "model", "sheet.png", "--out", "a.csv", "--counts", "c.csv"
    assert run(*call) == 0
    assert "each photo counts as one insect" in capsys.readouterr().err
    assert run(*call, "--per", "insect", "--detector", "finding/detector") == 0
    assert pd.read_csv("a.csv")["species"].tolist() == list(SPECIES)
    with pytest.raises(InputError, match="a detector itself"):
        mozzie.load("finding/detector", detector="finding/detector")


@pytest.mark.usefixtures("sheet")
def test_a_detectors_folder_counts_insects():
    assert mozzie.predict("finding/detector", ["sheet.png"], "a.csv", counts="c.csv", annotate="drawn") == {"ok": 3}
    assert {"cx", "cy", "w", "h"} <= set(pd.read_csv("a.csv"))
    assert pd.read_csv("c.csv")["count"].tolist() == [3]


@pytest.mark.parametrize("name", ["model.json", "classifier.onnx", "novelty.safetensors", "detector/detector.onnx"])
@pytest.mark.parametrize("damage", ["halved", "missing"])
def test_a_damaged_model_is_refused_by_the_files_name(format_1, name, damage):
    file = shutil.copytree(format_1, Path("old")) / name
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]) if damage == "halved" else file.unlink()
    with pytest.raises(InputError, match=file.name):
        mozzie.load("old")


def test_an_installed_gpu_provider_goes_first(monkeypatch):
    asked = []
    available = ["TensorrtExecutionProvider", "CPUExecutionProvider", "CUDAExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: available)
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *_, providers: asked.extend(providers))
    mozzie.load("model")
    assert [name for name, _ in asked] == ["CUDAExecutionProvider", "CPUExecutionProvider"]


def test_a_name_that_is_not_utf8_is_answered_or_refused_by_name(capsys):
    odd = Path("classes/Culex", os.fsdecode(b"caf\xe9.png"))
    odd.parent.mkdir(parents=True)
    shutil.copy("field/2.png", odd)
    shown = r"classes/Culex/caf\udce9.png"
    assert mozzie.load("model").predict("classes")["file"].tolist() == [shown]
    for out in "a.csv", "a.xlsx":
        assert mozzie.predict("model", ["classes"], out) == {"ok": 1}
    for call in lambda: mozzie.check("classes"), lambda: mozzie.review("model", "classes"):
        with pytest.raises(InputError, match=r"udce9\.png is not UTF-8"):
            call()
    assert run("check", shutil.copytree("field", os.fsdecode(b"f\xe9"))) == 2
    assert r"f\udce9/0.png is not UTF-8" in capsys.readouterr().err
