"""A model folder, run by onnxruntime."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from mozzie.detection.detector import Detector
from mozzie.errors import InputError
from mozzie.graphs import open_graph
from mozzie.parallel import in_threads
from mozzie.preparation.cropping import crop_photo
from mozzie.scoring.novelty import Novelty
from mozzie.serving.answers import Answers
from mozzie.serving.card import DETECTOR, GRAPH, NOVELTY, find_model, read_card
from mozzie.serving.items import Given, Item, gather_items, readable
from mozzie.serving.observation import Observation
from mozzie.terminal import warn

if TYPE_CHECKING:
    import pandas as pd

_BATCH = 8


class Model:
    """Threads may share it."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = find_model(Path(folder))
        self.card = read_card(self.folder)
        # A thread per file is faster than several threads on one, and decoding overlaps for free.
        self._session = open_graph(self.folder / GRAPH, threads=1)
        self.detector = Detector(self.folder / DETECTOR, threads=1) if self.card.has_detector else None
        novelty = self.folder / NOVELTY
        self.novelty = Novelty.from_arrays(load_file(novelty)) if novelty.exists() else None
        # [classes, width]. If set, a CLIP model answers by these embeddings of other prompts.
        self.prompt_vectors: NDArray[np.float32] | None = None

    def predict(self, inputs: Given | Iterable[Given], *, per: str = "file", detect: bool = False) -> pd.DataFrame:
        """The answers for files, folders, tables, bytes, PIL images or RGB arrays: a row `per` file, specimen or frame.

        A table's boxes are used where it has them, unless `detect` is set.
        """
        import pandas as pd

        answers = self.answer(gather_items(inputs, self.card, use_boxes=not detect), per)
        for note in answers.notes:
            warn(note)
        return pd.DataFrame(iter(answers), columns=answers.columns)

    def answer(self, items: Iterable[Item], per: str = "file") -> Answers:
        return Answers(self.observe_all(items), self.card, per)

    def observe_all(self, items: Iterable[Item]) -> Iterator[Observation]:
        """In order, in flat memory."""
        return in_threads(self.observe, items)

    def observe(self, item: Item) -> Observation:
        """A file that cannot be read gets that status, and stops nothing."""
        try:
            seen, inputs = self.prepare(item)
        except InputError as error:
            return Observation(item, "unreadable", detail=str(error))
        if inputs is None:
            return seen
        logits, embeddings = self.run(inputs)
        chances = [task.probabilities(values) for task, values in zip(self.card.tasks, logits, strict=True)]
        unfamiliar = (
            self.novelty.score(embeddings) / self.novelty.threshold
            if self.novelty
            else np.zeros(len(inputs), np.float32)
        )
        return seen._replace(chances=chances, unfamiliar=unfamiliar, embeddings=embeddings)

    def prepare(self, item: Item) -> tuple[Observation, NDArray[Any] | None]:
        """The network's inputs, by the code that prepared the training data."""
        with readable(item) as media:
            if self.card.view is None:
                crop = crop_photo(media, self.card.image_size, item.box if self.detector else None, self.detector)
                return Observation(item, crop.status, crop.box), None if crop.picture is None else crop.picture[None]
            from mozzie.tracking.views import video_inputs

            assert isinstance(media, Path)
            inputs, frames = video_inputs(media, self.card.view, self.card.image_size, self.detector)
        if self.card.view.mask != "none" and not inputs.any():
            return Observation(item, "no_mosquito"), None
        return Observation(item, "ok", frames=frames), inputs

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
