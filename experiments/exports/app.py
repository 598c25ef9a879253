"""What the VectorCam app expects of its models, and how it prepares a photo for them. No torch."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.detection.boxes import Picture
from mozzie.errors import InputError
from mozzie.serving.card import Card
from mozzie.terminal import warn

# Our task -> the app's file, and its classes in order.
CLASSIFIERS = {
    "species": (
        "species.tflite",
        ("Anopheles funestus", "Anopheles gambiae", "Anopheles other", "Culex", "Aedes", "Mansonia", "Non-Mosquito"),
    ),
    "sex": ("sex.tflite", ("Female", "Male")),
    "abdomen": ("abdomen_status.tflite", ("Unfed", "Fully Fed", "Gravid")),
}
DETECTOR = "detect.tflite"
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FRAME, CONFIDENCE = 640, 0.2


def require_fit(card: Card) -> None:
    ours = {task.name: task.classes for task in card.tasks}
    faults = [] if card.has_detector else ["it has no detector"]
    for task, (_, classes) in CLASSIFIERS.items():
        if task not in ours:
            faults.append(f"it has no task '{task}'")
        elif strange := [name for name in ours[task] if name not in classes]:
            faults.append(f"the app has no {task} called {', '.join(strange)} (it has {', '.join(classes)})")
    if faults:
        raise InputError(f"This model does not fit the VectorCam app: {'; '.join(faults)}.")
    if unknown := [name for task, (_, classes) in CLASSIFIERS.items() for name in classes if name not in ours[task]]:
        warn(f"The model was not trained on {', '.join(unknown)}, so the app will never give that answer.")


def squared(rgb: Picture, side: int) -> Picture:
    """Centred on a black square, then resized without antialiasing."""
    height, width = rgb.shape[:2]
    longer = max(height, width)
    top, left = (longer - height) // 2, (longer - width) // 2
    square = cv2.copyMakeBorder(rgb, top, longer - height - top, left, longer - width - left, cv2.BORDER_CONSTANT)
    return np.asarray(cv2.resize(square, (side, side), interpolation=cv2.INTER_LINEAR), np.uint8)


def classifier_input(square: Picture) -> NDArray[np.float32]:
    return np.asarray(((square / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None], np.float32)


def detector_input(square: Picture) -> NDArray[np.float32]:
    return (square[None, ..., ::-1] / 255).astype(np.float32)


def shrunk_frame(square: Picture, side: int) -> NDArray[np.float32]:
    """The app's frame at our detector's size, as the exported graph should make it."""
    multiple = -(-FRAME // side) * side
    enlarged = cv2.resize(square.astype(np.float32), (multiple, multiple), interpolation=cv2.INTER_LINEAR)
    return np.asarray(cv2.resize(enlarged, (side, side), interpolation=cv2.INTER_AREA), np.float32)
