"""Ultralytics' classifier as its tutorial runs it, on the same crops. It starts from random weights."""

import os
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from mozzie.experiments.job import Job


def yolo_probabilities(job: Job) -> np.ndarray:
    """Of the first task's classes, for the test rows."""
    pictures, labels = job.inputs.items[range(len(job.roles))], job.inputs.labels()[:, 0]
    with tempfile.TemporaryDirectory() as name:
        os.environ |= {"YOLO_CONFIG_DIR": name, "YOLO_VERBOSE": "false"}
        import torch
        from ultralytics import YOLO, settings

        settings.update(sync=False, mlflow=False, tensorboard=False)
        for row in np.flatnonzero((job.roles != "test") & (labels >= 0)):
            folder = Path(name, "data", job.roles[row], f"{labels[row]:04}")
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pictures[row]).save(folder / f"{row}.png", compress_level=1)
        model = YOLO("yolo11n-cls.yaml")
        model.train(
            data=str(Path(name, "data")),
            project=name,
            epochs=job.settings.max_epochs,
            imgsz=224,
            seed=job.seed,
            device=0 if torch.cuda.is_available() else "cpu",
            pretrained=False,
            plots=False,
            amp=False,  # Its check of mixed precision downloads a model.
        )
        results = model.predict([Image.fromarray(picture) for picture in pictures[job.roles == "test"]])
        chances = np.zeros((len(results), labels.max() + 1))
        chances[:, [int(label) for label in model.names.values()]] = [each.probs.data.tolist() for each in results]
    return chances
