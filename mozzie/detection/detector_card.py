"""The detector folder: `detector.json`, `detector.onnx` and `detector.safetensors`."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mozzie.errors import InputError

FORMAT = 1
INFO, GRAPH, WEIGHTS = "detector.json", "detector.onnx", "detector.safetensors"


@dataclass(frozen=True)
class DetectorInfo:
    model: str
    classes: list[str]
    image_size: int  # The side of the network's input: a whole photo, or one tile of a frame.
    tiled: bool = False
    grey: bool = False
    edges: bool = False  # Whether the graph starts by lifting faint lines.
    zoom: float = 1.0  # Under 1 where animals are too long for a tile: frames are shrunk by it.
    change: float = 12.0  # Grey levels by which a spot must change for a video's detector to look at it again.
    threshold: float = 0.25
    parameters: int = 0
    trained_on: str = "boxes"
    scores: dict[str, float] = field(default_factory=dict)
    architecture: dict[str, Any] = field(default_factory=dict)
    format: int = FORMAT

    def write(self, folder: Path) -> None:
        (folder / INFO).write_text(json.dumps(asdict(self), indent=1, ensure_ascii=False), encoding="utf-8")


def read_info(folder: Path) -> DetectorInfo:
    if not (folder / INFO).is_file():
        raise InputError(f"{folder} is not a detector folder: it has no {INFO}. `mozzie detector` makes one.")
    try:
        stored = json.loads((folder / INFO).read_text(encoding="utf-8"))
        if stored["format"] != FORMAT:
            raise InputError(f"The detector in {folder} has format {stored['format']}; this mozzie reads {FORMAT}.")
        return DetectorInfo(**stored)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{folder / INFO} is damaged: {error}.") from error
