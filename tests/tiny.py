"""Settings that make every model tiny, and ways to run the real command."""

import json
import sys

import pytest
from mlflow import MlflowClient

from mozzie.cli import main

TIMM = {"backbone": "test_efficientnet", "head_width": 8}
COMMON = {"pretrained": False, "image_size": 32, "folds": 3, "site_folds": 0, "max_epochs": 1, "explain": False}
COMMON |= {"precision": "float32"}
SHARED = COMMON | TIMM
PHOTO = SHARED | {"detector": {"image_size": 64, "epochs": 1, "batch_size": 4, "tiles": 8}}
# With no detector to train and one task to report, a study takes seconds.
PLAIN = SHARED | {"crop": False, "max_tasks": 1, "augmentation": None}


def video_settings(clip):
    detector = {"epochs": 6, "tiles": 128, "batch_size": 8}
    return COMMON | {"clip.model": str(clip), "view.frames": 4, "detector": detector}


def options(settings, **more):
    pairs = (settings | more).items()
    return ["--profile", "quick", *(part for key, value in pairs for part in ("--set", f"{key}={json.dumps(value)}"))]


def run(*arguments):
    """The command's exit status, from this process."""
    with pytest.raises(SystemExit) as ending:
        main([str(argument) for argument in arguments])
    return ending.value.code


def command(*arguments):
    return [sys.executable, "-P", "-m", "mozzie", *map(str, arguments)]


def runs_of(folder, uri=None):
    client, study = MlflowClient(uri), json.loads((folder / "study.json").read_text())["id"]
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    return client.search_runs(experiments, f"tags.`mozzie.study` = '{study}'")
