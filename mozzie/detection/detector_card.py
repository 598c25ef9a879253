"""The detector folder: `detector.json`, `detector.onnx` and `detector.safetensors`."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from mozzie.errors import InputError
from mozzie.files import file_digest, write_text

FORMAT = 2  # Format 1 lacks `span`, `close_ups`, `share` and `digests`, whose defaults are what it did.
INFO, GRAPH, WEIGHTS = "detector.json", "detector.onnx", "detector.safetensors"
GUESSED = "guessed boxes"


@dataclass(frozen=True)
class DetectorInfo:
    model: str
    classes: list[str]
    image_size: int  # The side of the network's input: a whole photo, or one tile.
    tiled: bool = False  # Whether it is for videos, whose frames are always cut into tiles.
    span: int = 0  # For photos of tiny insects: the longer side that a photo is given before it is cut into tiles.
    close_ups: bool = False  # Whether it was trained for `searching.search`.
    share: float = 0.0  # The length of its typical insect, as a share of the photo's.
    grey: bool = False
    edges: bool = False  # Whether the graph starts by lifting faint lines.
    zoom: float = 1.0  # Under 1 where animals are too long for a tile: frames are shrunk by it.
    change: float = 12.0  # Grey levels by which a spot must change for a video's detector to look at it again.
    threshold: float = 0.25
    parameters: int = 0
    trained_on: str = "boxes"
    scores: dict[str, float] = field(default_factory=dict)
    architecture: dict[str, Any] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)  # Of the other two files.
    format: int = FORMAT

    def write(self, folder: Path) -> None:
        write_text(folder / INFO, json.dumps(asdict(self) | {"format": FORMAT}, indent=1, ensure_ascii=False))

    def intact(self, path: Path) -> Path:
        """One of the folder's files, unless it has changed since it was written."""
        if not path.is_file() or (path.name in self.digests and file_digest(path) != self.digests[path.name]):
            raise InputError(f"{path} is missing or damaged. Restore it, or train the detector again.")
        return path


def read_info(folder: Path) -> DetectorInfo:
    if not (folder / INFO).is_file():
        raise InputError(f"{folder} is not a detector folder: it has no {INFO}. `mozzie detector` makes one.")
    try:
        stored = json.loads((folder / INFO).read_bytes())
        if (version := stored["format"]) in range(1, FORMAT + 1):
            return TypeAdapter(DetectorInfo).validate_python(stored)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{folder / INFO} is damaged: {' '.join(str(error).splitlines()[:3])}") from error
    raise InputError(f"The detector in {folder} has format {version}; this mozzie reads up to {FORMAT}.")
