"""What the worker process is asked to do, and how it is run."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from mozzie.cache import cached_folder
from mozzie.config.detection import DetectorSettings
from mozzie.detection.examples import Annotated
from mozzie.errors import InputError
from mozzie.experiments.subprocesses import run_in_subprocess
from mozzie.files import digest, file_digest

RECIPE = 2  # Raise it when training changes, so that cached detectors are made again.
BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
TILE_MODEL, FASTER_RCNN = "tile_yolo", "faster_rcnn"
ULTRALYTICS_NAME = re.compile(r"yolo(v5|v8|11)[nsmlx]")


class DetectorJob(BaseModel):
    # photos and frames have boxes, videos have none; the two imports convert a .pt file without training.
    source: Literal["photos", "frames", "videos", "import_photos", "import_videos"]
    settings: DetectorSettings
    seed: int = 0
    pretrained: bool = False
    trained_on: str = "boxes"
    region: tuple[float, ...] | None = None  # Where in the videos to look.
    classes: list[str] = ["mosquito"]
    train: list[Annotated] = []
    val: list[Annotated] = []
    # With these, the result is a row of the comparison table, scored and timed in torch, and has no ONNX graph.
    compare_on: list[Annotated] = []

    @property
    def model(self) -> str:
        if self.settings.model != "auto":
            return self.settings.model
        return BACKBONE if self.source == "photos" else TILE_MODEL

    @property
    def is_stock(self) -> bool:
        """Whether the network is ultralytics' or torchvision's own, and none of `architectures`."""
        return bool(self.model.endswith(".pt") or ULTRALYTICS_NAME.fullmatch(self.model) or self.model == FASTER_RCNN)

    @property
    def start(self) -> str:
        if self.model.endswith(".pt"):
            return "given weights"
        return "random" if self.is_stock or self.model == TILE_MODEL or not self.pretrained else "ImageNet"

    @property
    def key(self) -> str:
        """Depends on the files' content, not on where they are."""
        pathless = {part: {"__all__": {"path"}} for part in ("train", "val", "compare_on")}
        start = self.model.endswith(".pt") and file_digest(Path(self.model))
        return digest(RECIPE, self.model_dump(exclude=pathless), start)


def run_job(job: DetectorJob) -> Path:
    """The job's detector folder, from the cache or else from a new worker."""
    if job.model.endswith(".pt") and not Path(job.model).is_file():
        raise InputError(f"There is no weights file {job.model}. mozzie downloads no YOLO weights.")
    worker, activity = "mozzie.experiments.detectors.worker", f"Training the detector {Path(job.model).name}"
    return cached_folder(
        "detectors", job.key, lambda folder: run_in_subprocess(worker, job, folder, activity, job.settings.epochs)
    )
