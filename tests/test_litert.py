"""The exports for phones, read back as the app would read them."""

import json
import subprocess
import sys
from importlib.resources import files

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tiny import PHOTO, options, run
from uv import find_uv_bin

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


READER = """
import sys, numpy as np
from ai_edge_litert.interpreter import Interpreter
interpreter, outputs = Interpreter(sys.argv[1]), []
interpreter.allocate_tensors()
(given,), (answer,) = interpreter.get_input_details(), interpreter.get_output_details()
for inputs in np.load("inputs.npy"):
    interpreter.set_tensor(given["index"], inputs[None])
    interpreter.invoke()
    outputs.append(interpreter.get_tensor(answer["index"])[0])
np.save("outputs.npy", outputs)
"""


def invoke(path, inputs):
    """LiteRT's own runtime is in the converter's environment."""
    np.save(path.with_name("inputs.npy"), np.array(inputs, np.float32))
    pins = files("mozzie.experiments.exports") / "litert-requirements.txt"
    environment = "--isolated", "--no-project", "--python", sys.executable, "--with-requirements", pins
    subprocess.run([find_uv_bin(), "run", *environment, "python", "-c", READER, path], cwd=path.parent, check=True)
    return np.load(path.with_name("outputs.npy"))


def test_litert_has_a_float_and_a_smaller_classifier(trained, tmp_path):
    checks = mozzie.export(trained, tmp_path, format="litert").set_index("file")
    assert checks.loc[["classifier.tflite", "detector.tflite"], "same_answers"].tolist() == [1, 1]
    assert (tmp_path / "classifier_small.tflite").stat().st_size < (tmp_path / "classifier.tflite").stat().st_size


def test_the_apps_files_answer_as_the_model_does(photos, trained, tmp_path):
    mozzie.export(trained, tmp_path, format="vectorcam")
    model = mozzie.load(trained)
    photos = [np.array(Image.open(photos.parent / name).resize((32, 32))) for name in pd.read_csv(photos)["image"][::6]]
    resized = np.array([cv2.resize(rgb, (64, 64), interpolation=cv2.INTER_NEAREST) for rgb in photos])
    as_the_app_does = ((resized / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2)
    answers, names = set(), ("species", "sex", "abdomen_status")
    for task, file, logits in zip(model.card.tasks, names, model.run(np.array(photos))[0], strict=True):
        expected = logits[:, [task.classes.index(name) for name in APP_ORDER[task.name]]] / task.temperature
        np.testing.assert_allclose(invoke(tmp_path / f"{file}.tflite", as_the_app_does), expected, atol=2e-3)
        answers |= {(task.name, answer) for answer in expected.argmax(1)}
    assert len(answers) > 3
    assert invoke(tmp_path / "detect.tflite", np.zeros((1, 640, 640, 3))).shape[::2] == (1, 6)
