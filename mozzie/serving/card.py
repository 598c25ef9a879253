"""`model.json`, and the names of a model folder's files."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from safetensors import SafetensorError
from safetensors.numpy import load

from mozzie.config.base import Frozen
from mozzie.config.view import ViewSettings
from mozzie.detection.detector_card import DetectorInfo
from mozzie.errors import InputError
from mozzie.scoring.cutoffs import Cutoffs, Ladder
from mozzie.scoring.guard import Guard, Likeness
from mozzie.scoring.novelty import Novelty
from mozzie.scoring.rule import Rule
from mozzie.scoring.taxa import genus_of, members

if TYPE_CHECKING:
    from mozzie.scoring.ruling import Ruling

FORMAT_VERSION = 2

CARD = "model.json"
GRAPH = "classifier.onnx"
WEIGHTS = "classifier.safetensors"
NOVELTY = "novelty.safetensors"
DETECTOR = "detector"
CLIP = "clip"


class TaskCard(Frozen):
    name: str
    classes: tuple[str, ...]
    temperature: float = Field(1.0, gt=0)
    cutoff: float = 0.0  # for every class, where the rule has none
    rule: Rule = Rule()
    not_applicable: dict[str, tuple[str, ...]] = {}

    @property
    def ladder(self) -> Ladder:
        return _ladder(self.classes, *self.rule.taxa.items())

    def cutoffs(self, likeness: Likeness) -> Cutoffs:
        return self.rule.cutoffs.get(likeness, dict.fromkeys(self.classes, self.cutoff))

    def meant_by(self, label: str) -> tuple[str, ...]:
        """The classes that an expert's label allows. It may be coarser or finer than they are."""
        if label in self.classes:
            return (label,)
        kin = tuple(name for name in self.classes if label == genus_of(name) or name == genus_of(label))
        return self.rule.taxa.get(label) or kin or members(self.classes, [label])

    def respelled(self, names: Mapping[str, str]) -> Self:
        def own(name: str) -> str:
            return names.get(name, name)

        if len(set(map(own, self.classes))) < len(self.classes):
            return self  # Classes that it tells apart stay apart.
        rule = {
            "taxa": {taxon: tuple(map(own, members)) for taxon, members in self.rule.taxa.items()},
            "cutoffs": {
                key: {own(name): least for name, least in each.items()} for key, each in self.rule.cutoffs.items()
            },
        }
        return self.model_copy(
            update={"classes": tuple(map(own, self.classes)), "rule": self.rule.model_copy(update=rule)}
        )

    def probabilities(self, logits: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
        scaled = logits.astype(np.float64) / self.temperature
        odds = np.exp(scaled - scaled.max(axis=-1, keepdims=True))
        chances: NDArray[np.float64] = odds / odds.sum(axis=-1, keepdims=True)
        return chances


@cache
def _ladder(classes: tuple[str, ...], *taxa: tuple[str, tuple[str, ...]]) -> Ladder:
    return Ladder(classes, dict(taxa))


class Card(Frozen):
    format_version: int = FORMAT_VERSION
    media: Literal["photos", "videos"]
    tasks: tuple[TaskCard, ...]
    image_size: int
    has_detector: bool
    view: ViewSettings | None = None
    sequence_length: int = 1  # how many consecutive frames the network reads together
    vote: bool = False
    guard: Guard = Guard()
    marks: tuple[str, ...] = ()
    provenance: dict[str, Any] = {}
    # What rebuilding the torch network and reading a label table take.
    settings: dict[str, Any] = {}

    def ruled(self, ruling: Ruling) -> Self:
        tasks = [task.model_copy(update={"rule": ruling.rules.get(task.name, task.rule)}) for task in self.tasks]
        guard = self.guard.model_copy(update=ruling.guard.model_dump(exclude_unset=True))
        return self.model_copy(update={"tasks": tuple(tasks), "guard": guard, "marks": (*self.marks, *ruling.marks)})

    def row_unit(self, per: str) -> str:
        """What a row is of. A detector has nothing to say of a file but its insects."""
        return "insect" if per == "file" and not self.tasks else per

    @classmethod
    def of_detector(cls, info: DetectorInfo) -> Card:
        return cls(media="photos", tasks=(), image_size=info.image_size, has_detector=True)


def find_model(path: Path) -> Path:
    """A model folder, given itself or the run folder that holds it."""
    for folder in path, path / "model":
        if (folder / CARD).is_file():
            return folder
    raise InputError(f"{path} is not a model folder: it has no {CARD}. `mozzie train` writes one to DIR/model.")


def read_card(folder: Path) -> Card:
    try:
        document = json.loads((folder / CARD).read_bytes())
        if document["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} was written by a newer mozzie (model format {document['format_version']}).")
        if document["format_version"] == 1:
            document["sequence_length"] = document.pop("clip_frames")
            document["guard"] = {"limit": 1, "unlike_limit": 1}
            document["tasks"] = [task | {"rule": {"cutoffs": {"unlike": {}}}} for task in document["tasks"]]
        return Card.model_validate(document)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / CARD} is damaged: {str(error).splitlines()[0]}.") from error


def read_novelty(path: Path) -> Novelty:
    try:
        return Novelty.from_arrays(load(path.read_bytes()))
    except (OSError, SafetensorError, TypeError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged, so the model cannot tell what is unfamiliar.") from error
