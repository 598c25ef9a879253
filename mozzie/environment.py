"""The process that mozzie runs in: its cache, its garbage collector, and the libraries' switches."""

import atexit
import gc
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from mozzie.errors import InputError

_SWITCHES = {
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "0",
    "ULTRALYTICS_SAFE_LOAD": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "GIT_PYTHON_REFRESH": "quiet",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def keep_libraries_offline() -> None:
    """Set the switches against calling home and chatter, which the libraries read once, on import."""
    for name, value in _SWITCHES.items():
        os.environ.setdefault(name, value)


def collect_garbage_rarely() -> None:
    """For a process of mozzie's own. The libraries' million objects take seconds to walk, above all at exit."""
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    # torch imports triton, whose bindings print a page about leaks if they are not collected.
    if "triton" not in sys.modules:
        gc.freeze()


def require_training_libraries() -> None:
    if not find_spec("lightning"):
        raise InputError(
            "This install can only predict, review and serve. For the rest, run `make install` in mozzie's folder."
        )


def cache_dir(subject: str) -> Path:
    """The cache folder for one subject. All of the cache can be deleted at any time."""
    root = Path(os.environ.get("MOZZIE_CACHE") or Path.home() / ".cache" / "mozzie")
    folder = root.resolve() / subject
    folder.mkdir(parents=True, exist_ok=True)
    return folder
