"""The exports for phones, read back as the app would read them."""

import json

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tiny import PHOTO, options, run

import mozzie

pytestmark = pytest.mark.litert

APP_ORDER = {
    "species": [
        "Anopheles funestus",
        "Anopheles gambiae",
        "Anopheles other",
        "Culex",
        "Aedes",
        "Mansonia",
        "Non-Mosquito",
    ],
    "sex": ["Female", "Male"],
    "abdomen": ["Unfed", "Fully Fed", "Gravid"],
}


@pytest.fixture(scope="module")
def trained(photos, tmp_path_factory):
    """Its classes are in another order than the app's."""
    folder = tmp_path_factory.mktemp("trained")
    tasks = {task: {"classes": {name: [] for name in reversed(names)}} for task, names in APP_ORDER.items()}
    (folder / "mine.yaml").write_text(json.dumps({"tasks": tasks, "profiles": {"quick": {}}}))
    settings = options(PHOTO, max_epochs=30, max_folds=1, batch_size=8, learning_rate=0.01)
    assert run("train", folder / "mine.yaml", photos, "--out", folder, *settings) == 0
    return folder


def invoke(path, inputs):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    (given,), (answer,) = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.set_tensor(given["index"], inputs(given["shape"]).astype(np.float32))
    interpreter.invoke()
    return interpreter.get_tensor(answer["index"])


def test_litert_has_a_float_and_a_smaller_classifier(trained, tmp_path):
    checks = mozzie.export(trained, tmp_path, format="litert").set_index("file")
    assert checks.loc[["classifier.tflite", "detector.tflite"], "same_answers"].tolist() == [1, 1]
    assert (tmp_path / "classifier_small.tflite").stat().st_size < (tmp_path / "classifier.tflite").stat().st_size


def test_the_apps_files_answer_as_the_model_does(photos, trained, tmp_path):
    mozzie.export(trained, tmp_path, format="vectorcam")
    model, answers = mozzie.load(trained), set()
    for name in pd.read_csv(photos)["image"][::6]:
        rgb = np.array(Image.open(photos.parent / name).resize((32, 32)))

        def as_the_app_does(shape, rgb=rgb):
            resized = cv2.resize(rgb, shape[2:], interpolation=cv2.INTER_NEAREST)
            return ((resized / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)[None]

        files = "species", "sex", "abdomen_status"
        for task, file, logits in zip(model.card.tasks, files, model.run(rgb[None])[0], strict=True):
            expected = logits[0, [task.classes.index(name) for name in APP_ORDER[task.name]]] / task.temperature
            np.testing.assert_allclose(invoke(tmp_path / f"{file}.tflite", as_the_app_does)[0], expected, atol=2e-3)
            answers.add((task.name, expected.argmax()))
    assert len(answers) > 3
    found = invoke(tmp_path / "detect.tflite", lambda _: np.zeros((1, 640, 640, 3)))
    assert (found.shape[0], found.shape[2]) == (1, 6)
