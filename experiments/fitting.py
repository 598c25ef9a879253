"""Fits one LightningModule on one split."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.strategies import DDPStrategy
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor

from mozzie.callbacks.curves import Curves
from mozzie.callbacks.handover import Handover
from mozzie.callbacks.history import History
from mozzie.callbacks.resuming import Resumable
from mozzie.datamodules.encoding import encode_views
from mozzie.datamodules.grouped import GroupedDataModule
from mozzie.errors import InputError
from mozzie.experiments.hardware import arithmetic, autocast, device, reused_memory
from mozzie.experiments.job import Job
from mozzie.experiments.predictions import Outputs
from mozzie.lightning_modules.building import build_module
from mozzie.lightning_modules.classifier import Classifier
from mozzie.serving.card import WEIGHTS, read_card


@dataclass(frozen=True)
class Fitted:
    module: Classifier[Any]
    data: GroupedDataModule
    history: list[dict[str, float]]


@reused_memory()
def fit(job: Job) -> Fitted:
    settings = job.settings
    torch.manual_seed(job.seed % 2**32)
    module = build_module(settings, job.inputs.classes)
    if job.warm_start:
        _warm_start(module, job.warm_start)
    network = module.network
    encoded = []
    if network.frozen_key:
        network.to(device()).eval()
        key = network.frozen_key, arithmetic(settings.precision)
        encoded = encode_views(job.inputs, settings, lambda inputs: _encode(module, inputs), key)
    data = GroupedDataModule(job.inputs, job.roles, settings, job.seed, encoded)
    if not len(data.training_clips):
        raise InputError(f"Fold {job.fold} of {job.variant} has no labelled sample to train on.")
    history = History(settings.monitor, settings.patience)
    if not settings.zero_shot:
        _train(job, module.train(), data, history)
    module.to(device()).eval()
    network.settle()
    return Fitted(module, data, history.epochs)


def infer(module: Classifier[Any], data: GroupedDataModule, clips: NDArray[np.intp], exact: bool = False) -> Outputs:
    """The network's outputs for these clips, in float32 if `exact`. One process runs them all, each row once."""
    with torch.no_grad(), autocast("float32" if exact else module.settings.precision):
        batches = (batch._replace(inputs=batch.inputs.to(module.device)) for batch in data.loader(clips))
        answers = [module.predict_step(batch) for batch in batches]
    real = clips.ravel() >= 0

    def joined(parts: list[Tensor], width: int) -> NDArray[np.float32]:
        return torch.cat(parts).cpu().numpy()[real] if parts else np.empty((0, width), np.float32)

    tasks = list(enumerate(data.inputs.classes.values()))
    logits = [joined([answer.logits[task] for answer in answers], len(names)) for task, names in tasks]
    embeddings = [joined([answer.embeddings[task] for answer in answers], 0) for task, _ in tasks]
    return Outputs(clips.ravel()[real], logits, embeddings)


def _encode(module: Classifier[Any], inputs: Tensor) -> Tensor:
    with autocast(module.settings.precision):
        encoded: Tensor = module.network.encode(inputs.to(device()))
    return encoded


def _train(job: Job, module: Classifier[Any], data: GroupedDataModule, history: History) -> None:
    settings = job.settings
    checkpoint = job.out.with_suffix(".ckpt")
    callbacks: list[Callback] = [history]
    if job.tracking:
        callbacks.append(Curves(history, *job.tracking))
    callbacks.append(Resumable(checkpoint, settings.checkpoint_seconds, job.seed))
    handover = Handover(history, job.out.with_suffix(".json")) if settings.devices > 1 else None
    trainer = Trainer(
        accelerator=device().type,
        devices=settings.devices,
        # A branch whose task has no label in a batch goes unused.
        strategy=DDPStrategy(start_method="spawn", find_unused_parameters=True) if handover else "auto",
        # A fit is one task among many, so Lightning must not take SLURM's job for its own.
        plugins=[LightningEnvironment()],
        precision="bf16-mixed" if arithmetic(settings.precision) == torch.bfloat16 else "32-true",
        max_epochs=settings.max_epochs,
        accumulate_grad_batches=settings.accumulate,
        callbacks=[*callbacks, handover] if handover else callbacks,
        use_distributed_sampler=False,
        num_sanity_val_steps=0,
        inference_mode=False,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        default_root_dir=job.out.parent,
    )
    trainer.fit(module, data, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True)
    if handover:
        handover.collect()


def _warm_start(module: Classifier[Any], folder: Path) -> None:
    """Take all but the branches, whose classes may differ."""
    # Two backbones can share all shapes, and still pad and normalise differently.
    if (backbone := read_card(folder).settings["backbone"]) != module.settings.backbone:
        raise InputError(f"The model in {folder} has another backbone. To start from it, --set backbone={backbone}.")
    theirs, ours = load_file(folder / WEIGHTS), module.network.state_dict()
    shared = [name for name in ours if not name.startswith("branches.")]
    if any(name not in theirs or theirs[name].shape != ours[name].shape for name in shared):
        raise InputError(f"The model in {folder} has another network or head, so it cannot start this one.")
    module.network.load_state_dict({name: theirs[name] for name in shared}, strict=False)
