import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mozzie.audit.check import check_data
from mozzie.config.data import BOX_COLUMNS, DataSettings
from mozzie.detection.annotations import read_annotations
from mozzie.errors import InputError
from mozzie.tables.samples import read_samples

NAMES = ["Aedes", "Culex"]
# Photos of 200 by 100 pixels: a class, left, top, width and height for each box.
DRAWN = {"a": [(0, 20, 10, 40, 30), (1, 100, 50, 60, 20)], "b": [(1, 120, 20, 20, 60)]}
EXPECTED = [[0.2, 0.25, 0.2, 0.3], [0.65, 0.6, 0.3, 0.2], [0.65, 0.5, 0.1, 0.6]]
BOXES = [(name, *box) for name, boxes in DRAWN.items() for box in boxes]


def write(folder, files):
    for shade, (name, content) in enumerate(files.items()):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("L", (200, 100), 3 * shade).save(path)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return folder


def photos(pattern):
    return {pattern.format(name): None for name in DRAWN}


def yolo(pattern, line="{k} {cx} {cy} {w} {h}"):
    def written(k, x, y, w, h):
        x, y, w, h = x / 200, y / 100, w / 200, h / 100
        return line.format(k=k, x=x, y=y, w=w, h=h, cx=x + w / 2, cy=y + h / 2, right=x + w, bottom=y + h)

    return {pattern.format(name): "\r\n".join(written(*box) for box in boxes) for name, boxes in DRAWN.items()}


def coco(*names):
    return {
        "images": [{"id": name, "file_name": f"{name}.jpg", "width": 200, "height": 100} for name in names],
        "categories": [{"id": 7, "name": "Culex"}, {"id": 6, "name": "Aedes"}],
        "annotations": [{"image_id": n, "category_id": k + 6, "bbox": box} for n, k, *box in BOXES if n in names],
    }


def voc(name):
    objects = (
        f"<object><name>{NAMES[k]}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax>"
        f"<ymax>{y + h}</ymax></bndbox></object>"
        for k, x, y, w, h in DRAWN[name]
    )
    return f"<annotation><filename>a.jpg</filename><size><width>0</width></size>{''.join(objects)}</annotation>"


def cvat(name):
    boxes = (
        f'<box label="mosquito" xtl="{2 * x}" ytl="{2 * y}" xbr="{2 * (x + w)}" ybr="{2 * (y + h)}">'
        f'<attribute name="Species">{NAMES[k]}</attribute></box>'
        for k, x, y, w, h in DRAWN[name]
    )
    return f'<image name="{name}.jpg" width="400" height="200">{"".join(boxes)}</image>'


def regions(name):
    size = {"original_width": 200, "original_height": 100}
    # Drawn the other way round, and turned about its corner into place.
    return [
        {"x": (x + w) / 2, "y": y, "width": h / 2, "height": w, "rotation": 90, "rectanglelabels": [NAMES[k]], **size}
        for k, x, y, w, h in DRAWN[name]
    ]


def studio_task(name):
    results = [{"original_width": 200, "original_height": 100, "value": each} for each in regions(name)]
    annotations = [{"result": results[:0]}, {"result": results}, {"result": [], "was_cancelled": True}]
    return {"data": {"image": f"/data/upload/1/0a1b2c3d-{name}.jpg"}, "annotations": annotations}


def tensorflow(*names):
    lines = (
        f"{n}.jpg,400,200,{NAMES[k]},{2 * x},{2 * y},{2 * (x + w)},{2 * (y + h)}"
        for n, k, x, y, w, h in BOXES
        if n in names
    )
    return "\n".join(["filename,width,height,class,xmin,ymin,xmax,ymax", *lines])


SHORT_TASKS = [{"image": f"/data/local-files/?d=my%20photos/{name}.jpg", "label": regions(name)} for name in DRAWN]
SPLIT = {"train/a.jpg": None, "valid/b.jpg": None}
OUTLINE = "{k} {x} {cy} {cx} {y} {right} {cy} {cx} {bottom}"
EXPORTS = {
    "coco": photos("images/{}.jpg") | {"annotations/instances.json": coco("a", "b")},
    "roboflow coco": SPLIT | {"train/_annotations.coco.json": coco("a"), "valid/_annotations.coco.json": coco("b")},
    "voc": photos("JPEGImages/{}.jpg") | {f"Annotations/{name}.xml": voc(name) for name in DRAWN},
    "cvat xml": photos("images/{}.jpg") | {"annotations.xml": f"<annotations>{cvat('a')}{cvat('b')}</annotations>"},
    "cvat yolo": photos("obj_train_data/{}.jpg")
    | yolo("obj_train_data/{}.txt")
    | {"obj.names": "Aedes\nCulex\n", "train.txt": "obj_train_data/a.jpg"},
    "studio json": photos("{}.jpg") | {"project.json": [studio_task("a"), studio_task("b")]},
    "studio short json": photos("{}.jpg") | {"project.json": SHORT_TASKS},
    "studio csv": photos("{}.jpg")
    | {"export.csv": pd.DataFrame([task | {"label": json.dumps(task["label"])} for task in SHORT_TASKS]).to_csv()},
    "makesense": photos("{}.jpg")
    | {
        "export.csv": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
        + "\n".join(f"{NAMES[k]},{x},{y},{w},{h},{n}.jpg,200,100" for n, k, x, y, w, h in BOXES)
    },
    "tensorflow": SPLIT | {"train/_annotations.csv": tensorflow("a"), "valid/_annotations.csv": tensorflow("b")},
    "yolo": photos("Images/train/{}.JPG")
    | yolo("Labels/train/{}.txt")
    | {"labels.cache": "x", "data.yaml": "names: {1: Culex, 0: Aedes}"},
    "yolo outlines": photos("images/{}.jpg") | yolo("labels/{}.txt", OUTLINE) | {"labels/classes.txt": "Aedes\nCulex"},
    "yolo poses": photos("train/images/{}.jpg")
    | yolo("train/labels/{}.txt", "{k} {cx} {cy} {w} {h} 0.1 0.1 0.9 0.9")
    | {"data.yaml": "kpt_shape: [2, 2]\nnames: [Aedes, Culex]", "README.roboflow.txt": "3 images"},
    "yolo in class folders": {"Aedes/a.jpg": None, "Culex/b.jpg": None, "classes.txt": "Aedes\nCulex"}
    | {"Aedes/a.txt": yolo("{}")["a"], "Culex/b.txt": yolo("{}")["b"]},
}


@pytest.mark.parametrize("kind", EXPORTS)
def test_every_command_reads_the_same_boxes_and_classes(tmp_path, kind):
    write(tmp_path, EXPORTS[kind])
    for samples in read_samples(tmp_path, DataSettings()), read_annotations(tmp_path, DataSettings()):
        np.testing.assert_allclose(samples.rows[BOX_COLUMNS], EXPECTED, atol=1e-9)
        assert samples.rows["species"].tolist() == ["Aedes", "Culex", "Culex"]
        assert samples.rows["unit"].is_unique
        assert samples.rows["group"].factorize()[0].tolist() == [0, 0, 1]
    audit = check_data(tmp_path, DataSettings(), folds=2)
    assert "2 photos in 2 groups, with 3 boxes" in audit.summary
    assert not any("named again" in problem or "Copies" in problem for problem in audit.problems + audit.notes)


@pytest.mark.parametrize(
    ("kind", "file"), [("coco", "annotations/instances.json"), ("yolo", "data.yaml"), ("studio csv", "export.csv")]
)
def test_the_annotation_file_may_be_named(tmp_path, kind, file):
    rows = read_samples(write(tmp_path, EXPORTS[kind]) / file, DataSettings()).rows
    np.testing.assert_allclose(rows[BOX_COLUMNS], EXPECTED, atol=1e-9)


def test_yolo_boxes_may_be_on_the_stored_pixels(tmp_path):
    write(tmp_path, {"images/a.jpg": None, "labels/a.txt": "0 0.2 0.3 0.2 0.4"})
    (exif := Image.Exif())[0x0112] = 6
    Image.new("L", (200, 100)).save(tmp_path / "images/a.jpg", exif=exif)
    rows = read_annotations(tmp_path, DataSettings(boxes_on="stored")).rows
    np.testing.assert_allclose(rows[BOX_COLUMNS], [[0.7, 0.2, 0.4, 0.2]])
    with pytest.raises(InputError, match="Set boxes_on=stored"):
        read_samples(write(tmp_path, {"coco.json": coco("a")}) / "coco.json", DataSettings())


def test_one_splits_names_serve_all_and_predictions_are_passed_over(tmp_path):
    files = {"images/train/a.jpg": None, "images/val/b.jpg": None, "labels/train/classes.txt": "Aedes\nCulex"}
    files |= {"labels/train/a.txt": yolo("{}")["a"], "labels/valid/b.txt": yolo("{}")["b"]}
    files |= {"runs/detect/predict/c.jpg": None, "runs/detect/predict/labels/c.txt": "0 .5 .5 .2 .2"}
    assert read_samples(write(tmp_path, files), DataSettings()).rows["species"].tolist() == ["Aedes", "Culex", "Culex"]


def test_photos_that_are_not_yet_annotated_are_not_taken_for_empty(tmp_path):
    write(tmp_path, {f"images/{name}.jpg": None for name in "bcde"} | {"labels/b.txt": yolo("{}")["b"]})
    assert read_annotations(tmp_path, DataSettings()).rows["file"].tolist() == ["images/b.jpg"]


def test_a_published_folder_is_read_in_spite_of_a_few_faults(tmp_path):
    files = {}
    for split, cx in ("train", 0.3), ("valid", 0.6):
        for number in range(12):
            files |= {f"{split}/images/{number}.jpg": None, f"{split}/labels/{number}.txt": f"0 {cx} 0.5 0.2 0.2\n"}
    files["train/labels/0.txt"] += "0 0.5 0.5"
    files["train/labels/1.txt"] = ""
    files["train/labels/2.txt"] += "0 0.9 0.9 0 0\n0 0.3 0.5 0.2 0.2"
    del files["train/labels/3.txt"], files["valid/images/3.jpg"]
    samples = read_annotations(write(tmp_path, files | {"test/images/9.jpg": None}), DataSettings())
    assert samples.rows.set_index("file")["cx"].round(6).to_dict() == {
        **{f"train/images/{number}.jpg": 0 if number in (1, 3) else 0.3 for number in range(1, 12)},
        **{f"valid/images/{number}.jpg": 0.6 for number in range(12) if number != 3},
    }
    assert len(samples.rows) == 22
    for named in "0.txt, line 2", "2.txt, line 2", "'3' (3.txt)", "test/images/9.jpg", "given split (train, valid)":
        assert named in " ".join(samples.notes)


@pytest.mark.parametrize(
    ("kind", "spoilt", "cause"),
    [
        ("yolo", {"Labels/train/a.txt": "0 .5 .5 .2 .2 .93"}, r"a.txt, line 1: .*guesses"),
        ("yolo", {"Labels/train/a.txt": "0 50 50 20 20"}, r"a.txt, line 1: .*fractions"),
        ("yolo", {"Labels/train/a.txt": "\n0 nan .5 .2 .2"}, r"a.txt, line 2: expected"),
        ("yolo", {"Images/train/a.png": None}, r"a.txt: 'a' could be"),
        ("voc", {"Annotations/a.xml": voc("a")[:90]}, r"a.xml: the XML is damaged"),
        ("voc", {"Annotations/a.xml": voc("a").replace(">20<", "><")}, r"a.xml, object 1: a number"),
        ("coco", {"annotations/instances.json": json.dumps(coco("a"))[:90]}, r"instances.json is damaged"),
        ("coco", {"annotations/instances.json": coco("a") | {"categories": []}}, "no category has the id 6"),
        ("coco", {"annotations/old.json": coco("a") | {"annotations": []}}, "other boxes"),
        ("tensorflow", {"valid/_annotations.csv": tensorflow("b") + "x"}, r"valid/_annotations.csv, row 2: '160x'"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, kind, spoilt, cause):
    with pytest.raises(InputError, match=cause):
        read_samples(write(tmp_path, EXPORTS[kind] | spoilt), DataSettings())


def test_class_folders_keep_their_classes_beside_annotations(tmp_path):
    write(tmp_path, {f"{name}/{number}.jpg": None for name in NAMES for number in "ab"} | {"Aedes/a.xml": voc("a")})
    assert read_samples(tmp_path, DataSettings()).rows["species"].tolist() == ["Aedes", "Aedes", "Culex", "Culex"]
    write(tmp_path, {f"{name}/{number}.txt": "0 .5 .5 .2 .2" for name in NAMES for number in "ab"})
    rows = read_samples(tmp_path, DataSettings()).rows
    assert rows[["species", "cx"]].to_numpy().tolist() == [["Aedes", 0.5]] * 2 + [["Culex", 0.5]] * 2
