"""Runs a detector on photos and on video frames."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie import parallel
from mozzie.detection.boxes import (
    Boxes,
    Picture,
    clipped,
    corners,
    letterbox,
    one_box_each,
    overlaps,
    resized,
    suppress,
    transformed,
    zoomed,
)
from mozzie.detection.detector_card import GRAPH, INFO, DetectorInfo, read_info
from mozzie.detection.searching import search
from mozzie.files import digest, file_digest
from mozzie.graphs import open_graph
from mozzie.media.photos import read_photo

# float32 RGB [batch, 3, side, side] in [0, 1] -> [batch, 4 + classes, candidates], boxes in pixels
type Network = Callable[[NDArray[np.float32]], NDArray[np.float32]]

TILE_OVERLAP_LIMIT = 0.4  # Animals in a crowd overlap by less than this; two boxes on one animal, by more.
CORE_SLACK = 2  # Pixels by which a tile answers beyond its core, so that no animal falls between two.
_PIXELS_PER_BATCH = 2**18


class Finder:
    """What goes on around the network. Validation in torch and prediction in ONNX share it."""

    def __init__(self, info: DetectorInfo, network: Network) -> None:
        self.info, self.network = info, network
        self.image_size, self.classes = info.image_size, info.classes
        # A tile answers for its core. The margin lets it see all of an animal that is centred there.
        self.margin = info.image_size // 8
        self.core = info.image_size - 2 * self.margin
        # The shorter side down to which a photo may be reduced as it is decoded, for `detect` and for `detect_all`.
        self.decoding_side = info.span or info.image_size * (4 if info.close_ups else 1)
        self.counting_side = info.span or info.image_size * (9 if info.close_ups else 2)

    def detect(self, rgb: Picture, threshold: float | None = None) -> NDArray[np.float32]:
        """[n, 6]: cx, cy, w, h as fractions, confidence and class, best first.

        In a photo, it may stop looking once it has found several. `detect_all` does not.
        """
        return self._detect(rgb, threshold, thorough=False)

    def detect_all(self, photo: Path | Picture, threshold: float | None = None) -> NDArray[np.float32]:
        """Every insect in a photo of any size, in the form of `detect`."""
        rgb = read_photo(photo, self.counting_side) if isinstance(photo, Path) else photo
        return self._detect(rgb, threshold, thorough=True)

    def _detect(self, rgb: Picture, threshold: float | None, thorough: bool) -> NDArray[np.float32]:
        threshold = self.info.threshold if threshold is None else threshold
        if self.info.tiled:
            rgb = self.prepare(rgb)
            found = self.detect_cores(rgb, self.grid(*rgb.shape[1::-1]), threshold)
        elif self.info.span:
            found = self.detect_tiles(rgb, self.info.span, threshold)
        else:
            found = search(self, rgb, thorough) if self.info.close_ups else self.detect_whole(rgb, threshold)
        height, width = rgb.shape[:2]
        found = clipped(found[found[:, 4] >= threshold], width, height)
        return transformed(found, (1 / width, 1 / height)).astype(np.float32)

    def detect_whole(self, rgb: Picture, threshold: float) -> Boxes:
        """Detections, in pixels, from one look at the whole picture."""
        found = _with_best_class(self._photo_candidates(rgb))
        return transformed(one_box_each(found[found[:, 4] >= threshold], averaged=True), rgb.shape[1::-1])

    def detect_tiles(self, rgb: Picture, span: float, threshold: float) -> Boxes:
        """Detections, in pixels, from overlapping tiles of the picture with its longer side brought to `span`."""
        picture = zoomed(rgb, span / max(rgb.shape[:2]))
        height, width = picture.shape[:2]
        found = self.detect_cores(picture, self.grid(width, height), threshold)
        # Two tiles may each see a part of an insect that is longer than their margins. It gets a tile of its own.
        own_core = np.tile(found[:, :2] // self.core * self.core + self.core / 2, 2)
        cut = (np.abs(corners(found) - own_core) > self.image_size / 2 - 2 * CORE_SLACK).any(1)
        centred = (found[cut, :2] - self.core / 2).clip(0).astype(int).tolist()
        again = self.detect_cores(picture, centred, threshold)
        found = np.vstack([found[~cut], again[(overlaps(again, found[cut], of_smaller=True) > 0.5).any(1)]])
        found = one_box_each(clipped(found, width, height), 0.7)
        return transformed(found, (rgb.shape[1] / width, rgb.shape[0] / height))

    def class_scores(self, rgb: Picture) -> NDArray[np.float32]:
        """The class probabilities of a photo's best box, however weak that box is."""
        scores = self._photo_candidates(rgb)[:, 4:]
        best = scores[scores.max(1).argmax()] + 1e-9
        return np.asarray(best / best.sum(), np.float32)

    def prepare(self, frame: Picture) -> Picture:
        """A frame in the colours and at the scale that the tiles are cut from."""
        if self.info.grey and frame.ndim == 3:
            frame = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        return zoomed(frame, self.info.zoom)

    def grid(self, width: int, height: int) -> list[tuple[int, int]]:
        return [(left, top) for top in range(0, height, self.core) for left in range(0, width, self.core)]

    def detect_cores(self, picture: Picture, cores: list[tuple[int, int]], threshold: float) -> Boxes:
        """Detections, in pixels of a prepared picture, centred in the cores with these top left corners."""
        side, margin = self.image_size, self.margin
        padded = cv2.copyMakeBorder(picture, margin, side, margin, side, cv2.BORDER_REPLICATE)
        found = [np.zeros((0, 6))]
        step = max(1, _PIXELS_PER_BATCH // side**2)
        for start in range(0, len(cores), step):
            origins = np.array(cores[start : start + step])
            output = self._run(np.stack([padded[top : top + side, left : left + side] for left, top in origins]))
            in_core = (np.abs(output[..., :2] - side / 2) <= self.core / 2 + CORE_SLACK).all(-1)
            tile, candidate = np.nonzero(in_core & (output[..., 4:].max(-1) >= threshold))
            detections = _with_best_class(output[tile, candidate])
            detections[:, :2] += origins[tile] - margin
            found.append(detections)
        detections = np.vstack(found)
        inside = ((detections[:, :2] >= 0) & (detections[:, :2] <= picture.shape[1::-1])).all(1)
        return suppress(detections[inside], TILE_OVERLAP_LIMIT)

    def _photo_candidates(self, rgb: Picture) -> Boxes:
        square, (width, height), (left, top) = letterbox(rgb, self.image_size, resized if self.info.close_ups else None)
        candidates = transformed(self._run(square[None])[0], (1 / width, 1 / height), (-left / width, -top / height))
        return clipped(candidates, 1, 1)

    def _run(self, pictures: Picture) -> NDArray[Any]:
        planes = pictures[:, None].repeat(3, 1) if pictures.ndim == 3 else pictures.transpose(0, 3, 1, 2)
        return self.network(np.ascontiguousarray(planes) * np.float32(1 / 255)).transpose(0, 2, 1)


class Detector(Finder):
    """A detector folder, run by onnxruntime. Threads may share it."""

    def __init__(self, folder: Path | str, threads: int | None = None) -> None:
        self.folder = Path(folder)
        info = read_info(self.folder)
        # One photo is too little work to share out: callers run several at once.
        session = open_graph(
            info.intact(self.folder / GRAPH), threads or (min(8, parallel.cores()) if info.tiled or info.span else 1)
        )
        super().__init__(info, lambda images: session.run(None, {"images": images})[0])

    @cached_property
    def digest(self) -> str:
        """Changes whenever the answers could."""
        return digest(file_digest(self.folder / GRAPH), file_digest(self.folder / INFO))


def _with_best_class(candidates: Boxes) -> Boxes:
    scores = candidates[:, 4:]
    return np.column_stack([candidates[:, :4], scores.max(1), scores.argmax(1)])
