"""A model folder, run by onnxruntime."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mozzie.detection.detector import Detector
from mozzie.detection.detector_card import INFO
from mozzie.errors import InputError
from mozzie.graphs import open_graph
from mozzie.media.photos import photo_size
from mozzie.parallel import in_threads
from mozzie.preparation.cropping import crop_insects, crop_photo
from mozzie.scoring.quality import picture_quality
from mozzie.serving.answers import Answers
from mozzie.serving.card import DETECTOR, GRAPH, NOVELTY, Card, find_model, read_card, read_novelty
from mozzie.serving.items import Given, Item, gather_items, readable
from mozzie.serving.observation import Observation
from mozzie.terminal import warn

if TYPE_CHECKING:
    import pandas as pd

_BATCH = 8


class Model:
    """A model folder, or a detector's, which finds insects and has no task. Threads may share it.

    `detector` is the folder of one to use in place of the model's own.
    """

    def __init__(self, folder: str | Path, detector: str | Path | None = None) -> None:
        self.folder = Path(folder)
        # [classes, width]. If set, a CLIP model answers by these embeddings of other prompts.
        self.prompt_vectors: NDArray[np.float32] | None = None
        self.detector: Detector | None
        # A thread per file is faster than several threads on one, and decoding overlaps for free.
        if (self.folder / INFO).is_file():
            if detector:
                raise InputError(f"{folder} is a detector itself. --detector goes with a model that classifies.")
            self.detector = Detector(self.folder, threads=1)
            self.card = Card.of_detector(self.detector.info)
            return
        self.folder = find_model(self.folder)
        self.card = read_card(self.folder)
        self.novelty = read_novelty(self.folder / NOVELTY)
        self._session = open_graph(self.folder / GRAPH, threads=1)
        self.card = self.card.model_copy(update={"has_detector": self.card.has_detector or bool(detector)})
        self.detector = Detector(detector or self.folder / DETECTOR, threads=1) if self.card.has_detector else None
        if detector and self.detector and (self.detector.info.tiled or self.card.media != "photos"):
            raise InputError("--detector takes a detector for photos, and goes with a model for photos.")

    def predict(self, inputs: Given | Iterable[Given], *, per: str = "file", detect: bool = False) -> pd.DataFrame:
        """A row `per` file, specimen, insect or frame of files, folders, tables, bytes, PIL images or RGB arrays.

        A table's boxes are used where it has them, unless `detect` is set.
        """
        import pandas as pd

        notes: list[str] = []
        answers = self.answer(gather_items(inputs, self.card, use_boxes=not detect, notes=notes), per)
        for note in (*notes, *answers.notes):
            warn(note)
        return pd.DataFrame(iter(answers), columns=answers.columns)

    def answer(self, items: Iterable[Item], per: str = "file") -> Answers:
        return Answers(self.observe_all(items, per), self.card, per)

    def observe_all(self, items: Iterable[Item], per: str = "file") -> Iterator[Observation]:
        """In order, in flat memory."""
        if self.card.row_unit(per) != "insect":
            return in_threads(self.observe, items)
        return chain.from_iterable(in_threads(lambda photo: self.observe_insects(*photo), _by_photo(items)))

    def observe(self, item: Item) -> Observation:
        """A file that cannot be read gets that status, and stops nothing."""
        try:
            seen, inputs = self.prepare(item)
        except InputError as error:
            return Observation(item, "unreadable", detail=str(error))
        return seen if inputs is None else self._classified(seen, inputs)

    def observe_insects(self, items: Sequence[Item], first: int = 1) -> list[Observation]:
        """The insects of one photo: the boxes of its `items`, or if they have none, all that the detector finds."""
        boxed = [item for item in items if item.box]
        if not boxed and not self.detector:
            raise InputError(
                f"This model has no detector, so an answer per insect needs boxes for {items[0].name}. Or learn one "
                "from the training photos, with `mozzie detector DATA --out finder`, and pass --detector finder."
            )
        try:
            with readable(items[0]) as photo:
                if not boxed and self.detector:
                    found = self.detector.detect_all(photo)[:, :4].tolist()
                    boxed = [items[0]._replace(box=tuple(box)) for box in sorted(found, key=lambda box: box[1::-1])]
                sides, numbered = _sides(photo), enumerate(boxed, first)
                insects = [Observation(item, "ok", item.box, insect=n, sides=sides) for n, item in numbered]
                if insects and self.card.tasks:
                    crops = crop_insects(photo, self.card.image_size, np.array([item.box for item in boxed]))
                    insects = [self._classified(seen, crop[None]) for seen, crop in zip(insects, crops, strict=True)]
        except InputError as error:
            return [Observation(items[0], "unreadable", detail=str(error))]
        return insects or [Observation(items[0], "no_mosquito")]

    def prepare(self, item: Item) -> tuple[Observation, NDArray[Any] | None]:
        """The network's inputs, by the code that prepared the training data."""
        with readable(item) as media:
            if self.card.view is None:
                crop = crop_photo(media, self.card.image_size, item.box if self.detector else None, self.detector)
                seen = Observation(item, crop.status, crop.box, sides=_sides(media))
                return seen, None if crop.picture is None else crop.picture[None]
            from mozzie.tracking.views import video_inputs

            assert isinstance(media, Path)
            inputs, frames, status, detail = video_inputs(media, self.card.view, self.card.image_size, self.detector)
        return Observation(item, status, frames=frames, detail=detail), inputs if status == "ok" else None

    def run(self, inputs: NDArray[Any]) -> tuple[list[NDArray[np.float32]], NDArray[np.float32]]:
        """Each task's logits, and the embeddings, for prepared inputs."""
        length = self.card.sequence_length
        step = _BATCH if length == 1 else length
        order = np.arange(-(-len(inputs) // length) * length).clip(max=len(inputs) - 1)  # The last one is padded.
        parts = [
            self._session.run(None, {"inputs": inputs[order[start : start + step]].astype(np.float32)})
            for start in range(0, len(order), step)
        ]
        *logits, embeddings = (np.concatenate(outputs)[: len(inputs)] for outputs in zip(*parts, strict=True))
        return logits if self.prompt_vectors is None else [embeddings @ self.prompt_vectors.T], embeddings

    def _classified(self, seen: Observation, inputs: NDArray[Any]) -> Observation:
        logits, embeddings = self.run(inputs)
        offsets = self.novelty.offsets(embeddings)
        return seen._replace(
            chances=[task.probabilities(values) for task, values in zip(self.card.tasks, logits, strict=True)],
            unfamiliar=np.array([offset.length for offset in offsets], np.float32),
            embeddings=embeddings,
            offset=offsets[0] if self.card.view is None else None,
            quality=picture_quality(inputs[0]) if self.card.view is None else None,
        )


def _by_photo(items: Iterable[Item]) -> Iterator[tuple[list[Item], int]]:
    """Each run of rows for one photo, and its first number. A photo whose rows lie apart is still searched once."""
    earlier = Counter[int]()
    for _, same in groupby(items, lambda item: item.media if isinstance(item.media, Path) else object()):
        rows = list(same)
        if not isinstance(photo := rows[0].media, Path):
            yield rows, 1
        elif (boxes := sum(bool(item.box) for item in rows)) or hash(photo) not in earlier:
            yield rows, earlier[hash(photo)] + 1
            earlier[hash(photo)] += boxes


def _sides(photo: Path | NDArray[np.uint8]) -> tuple[int, int]:
    return photo_size(photo) if isinstance(photo, Path) else (photo.shape[1], photo.shape[0])
