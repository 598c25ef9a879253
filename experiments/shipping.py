"""Writes a fitted network as a model folder, and builds it again from one."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import save as save_arrays
from safetensors.torch import load_file, save
from torch import Tensor, nn

from mozzie.config.components import Component
from mozzie.config.experiment import merge
from mozzie.config.networks import NETWORKS, ClipSettings
from mozzie.config.settings import Settings
from mozzie.errors import InputError
from mozzie.experiments.job import Job, ModelTarget
from mozzie.files import atomic
from mozzie.lightning_modules.classifier import build_module
from mozzie.lightning_modules.network import Network
from mozzie.scoring.guard import Guard
from mozzie.scoring.novelty import Novelty, usual_drift
from mozzie.scoring.quality import least_quality
from mozzie.serving.card import CARD, CLIP, DETECTOR, GRAPH, NOVELTY, WEIGHTS, Card, TaskCard, read_card
from mozzie.serving.model import Model
from mozzie.serving.seen import write_seen

# What rebuilding the network and reading labels take. Paths and column names stay behind.
_KEPT = {
    *("media", "tasks", "max_tasks", "missing", "view", "crop", "image_size", "network", "clip", "lstm_frames"),
    *("backbone", "fusion", "head_width", "head_convolution", "normalisation", "frozen_depth", "kept_patches", "parts"),
}
_QUALITY_ITEMS = 2000
_OURS = CARD, GRAPH, WEIGHTS, NOVELTY, DETECTOR, CLIP, "backbone", "seen_files.npz", "seen_ids.json"


class Graph(nn.Module):
    """A network as it is exported: float32 in; each task's logits, then the first task's embedding, out."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        logits, embeddings = self.network(inputs)
        return *logits, embeddings[0]


def write_model(
    job: Job,
    target: ModelTarget,
    network: Network,
    tasks: Sequence[TaskCard],
    novelty: Novelty,
    held_out_embeddings: np.ndarray,
) -> None:
    settings, network = job.settings, network.cpu()
    kept = settings.model_dump(mode="json", include=_KEPT & settings.applicable)
    if isinstance(settings.network, Component):
        kept["network"] = {"class_path": settings.network.class_path}  # Its arguments may be paths.
    if "clip" in kept:
        kept["clip"]["model"] = CLIP
    if "backbone" in kept and Path(settings.backbone).is_dir():
        kept["backbone"] = Path(settings.backbone).name
    card = Card(
        media=settings.media,
        tasks=tuple(tasks),
        image_size=job.inputs.items[0].shape[0],
        has_detector=target.detector is not None,
        sequence_length=settings.sequence_length,
        vote=settings.vote,
        settings=kept,
        guard=_guard(job, novelty, held_out_embeddings),
        **target.card,
    )
    card = card.ruled(target.ruling) if target.ruling else card
    held_out = np.flatnonzero(job.roles[job.inputs.row_of_item] == "val")
    sample = job.inputs.items[np.resize(held_out, max(4, settings.sequence_length))]
    with atomic(target.folder) as draft:
        draft.mkdir()
        (draft / CARD).write_text(card.model_dump_json(indent=1), encoding="utf-8")
        # safetensors' own save_file would make a file that no other user can read.
        (draft / WEIGHTS).write_bytes(save({name: each.contiguous() for name, each in network.state_dict().items()}))
        (draft / NOVELTY).write_bytes(save_arrays(novelty.to_arrays()))
        if target.detector:
            shutil.copytree(
                target.detector,
                draft / DETECTOR,
                ignore=lambda _, names: [n for n in names if not n.startswith("detector.")],
            )
        network.save_sources(draft)
        write_seen(target.samples, draft, [job.warm_start] if job.warm_start else [])
        _export_onnx(network, card, torch.from_numpy(sample).float(), draft / GRAPH)
        _check_graph(network, Model(draft), sample)
        for users in (path for path in target.folder.glob("*") if path.name not in _OURS):
            users.copy_into(draft, follow_symlinks=False, preserve_metadata=True)


def _guard(job: Job, novelty: Novelty, held_out_embeddings: np.ndarray) -> Guard:
    """Every new cage drifts a little, so a batch of videos is judged by how many of them are unfamiliar alone."""
    if job.settings.media != "photos":
        return Guard()
    some = np.random.default_rng(0).permutation(len(job.inputs.row_of_item))[:_QUALITY_ITEMS]
    return Guard(
        usual_drift=usual_drift(novelty.offsets(held_out_embeddings)),
        least_quality=least_quality(job.inputs.items[int(item)] for item in some),
    )


def load_network(folder: Path, own: Component | None = None) -> Any:
    """The torch network of a model folder, in evaluation mode. Nothing is downloaded, and no code that the folder
    names is imported: a researcher's `own` network must come from their experiment file."""
    card = read_card(folder)
    values = card.settings | {"pretrained": False}
    if values["network"] not in list(NETWORKS):
        assert own is not None
        values["network"] = own
    kind = Settings.model_validate(values).kind
    sources = resolve_name(f"mozzie.lightning_modules.{kind.network}").from_sources(folder)
    classes = {task.name: task.classes for task in card.tasks}
    network = build_module(Settings.model_validate(merge(values, sources)), classes).network
    try:
        network.load_state_dict(load_file(folder / WEIGHTS))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"{folder / WEIGHTS} is missing, damaged, or of another network.") from error
    network.eval().settle()
    return network


def prompt_vectors(folder: Path, prompts: Mapping[str, str]) -> np.ndarray:
    """For `Model.prompt_vectors`. A class that `prompts` does not name keeps its own."""
    card, network = read_card(folder), load_network(folder)
    own = ClipSettings.model_validate(card.settings["clip"])
    network.set_inference_prompts(
        [prompts.get(name, own.prompts_for(name).inference) for name in card.tasks[0].classes]
    )
    with torch.no_grad():
        classes = network.embed_classes()
        return np.asarray(network.similarity(classes, torch.eye(classes.shape[1])))


def _export_onnx(network: Network, card: Card, sample: Tensor, path: Path) -> None:
    # An LSTM's graph takes one sequence; any other takes a batch of any size.
    dynamic = ({0: torch.export.Dim("batch")},) if card.sequence_length == 1 else None
    program = torch.onnx.export(
        Graph(network).eval(),
        (sample if dynamic else sample[: card.sequence_length],),
        input_names=["inputs"],
        output_names=[*(f"logits_{task.name}" for task in card.tasks), "embeddings"],
        dynamic_shapes=dynamic,
        verbose=False,
    )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # It holds this machine's paths.
    program.save(path, external_data=False)


def _check_graph(network: Network, model: Model, sample: np.ndarray) -> None:
    sample = sample[: len(sample) // model.card.sequence_length * model.card.sequence_length]
    with torch.no_grad():
        expected = network(torch.from_numpy(sample)).logits
    for ours, theirs in zip(expected, model.run(sample)[0], strict=True):
        gap = float((ours.softmax(1) - torch.from_numpy(theirs).softmax(1)).abs().max())
        if not gap < 1e-3:
            raise RuntimeError(f"The ONNX graph's probabilities differ from the trained network's by {gap:.2g}.")
