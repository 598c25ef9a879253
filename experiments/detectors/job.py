"""What the worker process is asked to do, and how it is run."""

from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel

from mozzie.config.detection import DetectorSettings
from mozzie.detection.detector_card import INFO
from mozzie.detection.examples import Annotated
from mozzie.environment import cache_dir
from mozzie.errors import InputError
from mozzie.experiments.subprocesses import run_in_subprocess
from mozzie.files import atomic, digest, file_digest

RECIPE = 1  # Raise it when training changes, so that cached detectors are made again.


class DetectorJob(BaseModel):
    # photos and frames have boxes, videos have none; the two imports convert a .pt file without training.
    source: Literal["photos", "frames", "videos", "import_photos", "import_videos"]
    settings: DetectorSettings
    seed: int = 0
    classes: list[str] = ["mosquito"]
    train: list[Annotated] = []
    val: list[Annotated] = []
    # With these, the result is a row of the comparison table, scored and timed in torch, and has no ONNX graph.
    compare_on: list[Annotated] = []

    @property
    def key(self) -> str:
        """Depends on the files' content, not on where they are."""
        pathless = {part: {"__all__": {"path"}} for part in ("train", "val", "compare_on")}
        start = self.settings.model
        return digest(RECIPE, self.model_dump(exclude=pathless), start.endswith(".pt") and file_digest(Path(start)))


def run_job(job: DetectorJob) -> Path:
    """The job's detector folder, from the cache or else from a new worker."""
    if job.settings.model.endswith(".pt") and not Path(job.settings.model).is_file():
        raise InputError(f"There is no weights file {job.settings.model}. mozzie downloads no YOLO weights.")
    folder = cache_dir("detectors") / job.key
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / INFO).is_file():
            with atomic(folder) as draft:
                draft.mkdir()
                activity = f"Training the detector {Path(job.settings.model).name}"
                run_in_subprocess("mozzie.experiments.detectors.worker", job, draft, activity, job.settings.epochs)
    return folder
