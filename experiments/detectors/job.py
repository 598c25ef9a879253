"""What the worker process is asked to do, and how it is run."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel

from mozzie.config.detection import DetectorSettings
from mozzie.detection.examples import Annotated
from mozzie.detection.folder import INFO
from mozzie.environment import cache_dir
from mozzie.errors import InputError
from mozzie.files import atomic, digest, file_digest
from mozzie.terminal import progress_bar

RECIPE = 1  # Raise it when training changes, so that cached detectors are made again.
INPUT_FAULT = 2


class Job(BaseModel):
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


def run_job(job: Job) -> Path:
    """The job's detector folder, from the cache or else from a new worker."""
    if job.settings.model.endswith(".pt") and not Path(job.settings.model).is_file():
        raise InputError(f"There is no weights file {job.settings.model}. mozzie downloads no YOLO weights.")
    folder = cache_dir("detectors") / job.key
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / INFO).is_file():
            with atomic(folder) as draft:
                draft.mkdir()
                _run_worker(job, draft)
    return folder


def worker_environment(scratch: Path) -> dict[str, str]:
    """The environment for a process that imports ultralytics, which then leaves the user's own settings alone."""
    return {**os.environ, "YOLO_CONFIG_DIR": str(scratch), "YOLO_VERBOSE": "false", "PYTHONIOENCODING": "utf-8"}


def _run_worker(job: Job, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as name, progress_bar() as bar:
        scratch = Path(name)
        (scratch / "job.json").write_text(job.model_dump_json(), encoding="utf-8")
        task = bar.add_task(f"Training the detector {Path(job.settings.model).name}", total=job.settings.epochs)
        # -P keeps the working directory, which may hold anything, off the import path.
        command = [sys.executable, "-P", "-m", "mozzie.experiments.detectors.worker", name, str(folder)]
        lines = []
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,  # The worker exits when this closes, however this process ends.
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=worker_environment(scratch),
            encoding="utf-8",
            errors="replace",
        ) as worker:
            for line in worker.stdout or ():
                if line == "epoch\n":
                    bar.advance(task)
                else:
                    lines.append(line)
        if worker.returncode == INPUT_FAULT:
            raise InputError((scratch / "fault.txt").read_text(encoding="utf-8"))
        if worker.returncode:
            raise RuntimeError(f"The detector's process ended with status {worker.returncode}:\n{''.join(lines[-30:])}")
