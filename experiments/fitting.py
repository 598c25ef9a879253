"""Fits one LightningModule on one split."""

import logging
import shutil
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, Logger
from lightning.pytorch.strategies import DDPStrategy
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor

from mozzie.cache import cached_folder
from mozzie.callbacks.checkpoints import AtomicCheckpointIO, EndWithParent, SeedEachEpoch, TimedCheckpoint
from mozzie.callbacks.progress import PassingProgressBar
from mozzie.config.settings import Settings
from mozzie.datamodules.grouped import GroupedDataModule
from mozzie.errors import InputError
from mozzie.experiments.frozen_part import cache_frozen_part
from mozzie.experiments.hardware import autocast, device, full_float32, reused_memory, trainer_hardware
from mozzie.experiments.job import Job
from mozzie.experiments.predictions import Outputs
from mozzie.lightning_modules.classifier import Classifier, build_module
from mozzie.serving.card import WEIGHTS, read_card


@dataclass(frozen=True)
class Fitted:
    module: Classifier[Any]
    data: GroupedDataModule
    history: list[dict[str, float]]
    shared_seconds: float  # spent on filling the cache, which other fits gain from too


@reused_memory()
def fit(job: Job, learned: dict[str, Tensor] | None = None) -> Fitted:
    """With `learned`, the weights that an earlier such fit ended on, nothing is trained."""
    settings, started = job.settings, time.perf_counter()
    taught = _teach(job.teacher) if job.teacher and not learned else None
    torch.manual_seed(job.seed)
    module = build_module(settings, job.inputs.classes)
    if job.warm_start:
        _warm_start(module, settings, job.warm_start)
    encoded = cache_frozen_part(module, job.inputs, settings)
    data = GroupedDataModule(job.inputs, job.roles, settings, job.seed, encoded, taught)
    shared_seconds, history = time.perf_counter() - started, []
    if learned:
        module.load_state_dict(learned, strict=False)
    elif not settings.zero_shot:
        history = _train(job, module.train(), data)
        if settings.refit_heads:
            with autocast(settings.precision):
                module.to(device()).fit_heads(data)
    module.to(device()).eval()
    module.network.settle()
    return Fitted(module, data, history, shared_seconds)


def infer(
    module: Classifier[Any], data: GroupedDataModule, sequences: NDArray[np.intp], exact: bool = False
) -> Outputs:
    """The network's outputs, in float32 if `exact`. One process runs them all, each row once."""
    items = sequences[sequences >= 0]
    logits = [np.empty((len(items), len(names)), np.float32) for names in module.classes.values()]
    embeddings, start = [np.empty((0, 0), np.float32)] * len(logits), 0
    with torch.no_grad(), full_float32() if exact else autocast(module.settings.precision):
        for batch in data.loader(sequences):
            found = module.predict_step(module.transfer_batch_to_device(batch, module.device, 0))
            if not start:
                embeddings = [np.empty((len(items), each.shape[1]), np.float32) for each in found.embeddings.values()]
            for whole, part in zip(
                [*logits, *embeddings], [*found.logits.values(), *found.embeddings.values()], strict=True
            ):
                whole[start : start + len(part)] = part.cpu().numpy()
            start += len(found.items)
    if not all(np.isfinite(each).all() for each in logits):
        raise FloatingPointError("The network's outputs are not finite. Lower learning_rate.")
    return Outputs(items, logits, embeddings)


def remember_as_teacher(job: Job, module: Classifier[Any] | None = None) -> Path:
    """The learned weights of this fit, in the cache, where its student finds them. Without `module`, it may be run."""

    def save(folder: Path) -> None:
        state = (module or fit(job).module).learned_state()
        save_file({name: tensor.cpu().contiguous() for name, tensor in state.items()}, folder / WEIGHTS)

    # Rows that it cannot learn from, such as a student's unlabelled photos, make no other teacher.
    used = np.flatnonzero((job.inputs.labels() >= 0).any(axis=1) & np.isin(job.roles, ["train", "val"]))
    rows = [
        [job.inputs.keys[row] for row in used],
        job.inputs.rows.filter([*job.inputs.classes, "site"]).iloc[used].to_csv(),
    ]
    code = [each.code_digest() for each in job.settings.components]
    key = [job.settings.decisive(), code, job.seed, rows, job.roles[used].tolist()]
    return cached_folder("teachers", key, save) / WEIGHTS


def _teach(teacher: Job) -> NDArray[np.float32]:
    """The teacher's logits for each item that its student trains or validates on. It sees no test group."""
    fitted = fit(teacher, load_file(remember_as_teacher(teacher)))
    data = fitted.data
    outputs = infer(fitted.module, data, np.concatenate([data.sequences_of("train"), data.sequences_of("val")]))
    logits = np.zeros((len(data.labels), sum(map(len, data.classes.values()))), np.float32)
    logits[outputs.items] = np.hstack(outputs.logits)
    return logits


def _train(job: Job, module: Classifier[Any], data: GroupedDataModule) -> list[dict[str, float]]:
    """Returns the scores of each epoch."""
    settings, work, resume = job.settings, job.out.with_suffix(".work"), job.out.with_suffix(".ckpt")
    module.saves_frozen_weights = False
    callbacks: list[Callback] = [SeedEachEpoch(job.seed), *(each.build() for each in settings.callbacks)]
    best = work / "best.ckpt"
    # Without validation labels there is nothing to choose by, and the last epoch stands.
    if settings.monitor == "train_loss" or (settings.monitor and (data.labels[data.sequences_of("val")] >= 0).any()):
        watch: dict[str, Any] = {
            "monitor": settings.monitor,
            "mode": "max" if "accuracy" in settings.monitor else "min",
        }
        callbacks += [
            EarlyStopping(patience=settings.patience, check_on_train_epoch_end=True, **watch),
            ModelCheckpoint(work, best.stem, save_weights_only=True, enable_version_counter=False, **watch),
        ]
    callbacks.append(TimedCheckpoint(resume, settings.checkpoint_seconds))
    callbacks += [EndWithParent()] if settings.devices > 1 else [PassingProgressBar()] * job.shows_progress
    if not zipfile.is_zipfile(resume):  # There is none, or it is damaged.
        resume.unlink(missing_ok=True)
        shutil.rmtree(work, ignore_errors=True)
    arguments = {
        **trainer_hardware(settings.precision),
        "devices": settings.devices,
        # A branch whose task has no label in a batch goes unused.
        "strategy": DDPStrategy(start_method="spawn", find_unused_parameters=True) if settings.devices > 1 else "auto",
        # A fit is one task among many, so Lightning must not take SLURM's job for its own.
        "plugins": [LightningEnvironment(), AtomicCheckpointIO()],
        "max_epochs": settings.max_epochs,
        "accumulate_grad_batches": settings.accumulate,
        "callbacks": callbacks,
        "logger": _loggers(job, work),
        "num_sanity_val_steps": 0,
        "inference_mode": False,
        "enable_progress_bar": any(isinstance(each, PassingProgressBar) for each in callbacks),
        "enable_model_summary": False,
        "default_root_dir": work,
    }
    try:
        trainer = Trainer(**arguments | settings.trainer)
    except TypeError as error:
        raise InputError(f"The arguments under `trainer` do not fit Lightning's Trainer: {error}.") from error
    trainer.fit(module, data, ckpt_path=resume if resume.exists() else None, weights_only=True)
    if best.exists():
        module.load_state_dict(torch.load(best, "cpu")["state_dict"], strict=False)
    return _history(work)


def _loggers(job: Job, work: Path) -> list[Logger]:
    loggers: list[Logger] = [CSVLogger(work, "", flush_logs_every_n_steps=1)]
    if job.mlflow_run:
        from mozzie.callbacks.fold_logger import FoldLogger

        loggers.append(FoldLogger(*job.mlflow_run))
    return loggers + ([job.settings.logger.build()] if job.settings.logger else [])


def _history(work: Path) -> list[dict[str, float]]:
    """Each start of a fit has a file of its own, and the last to log an epoch counts."""
    files = sorted(work.glob("version_*/metrics.csv"), key=lambda path: int(path.parent.name.partition("_")[2]))
    tables = [pd.read_csv(file, on_bad_lines="skip") for file in files if file.stat().st_size]
    if not tables:
        logging.getLogger(__name__).warning("The fit in %s logged no epoch.", work.stem)
        return []
    epochs = pd.concat(tables).groupby("epoch", as_index=False).last().drop(columns="step")
    return [{str(name): value for name, value in epoch.items()} for epoch in epochs.to_dict("records")]


def _warm_start(module: Classifier[Any], settings: Settings, folder: Path) -> None:
    """Take all but the heads, whose classes may differ."""
    # Two backbones can share all shapes, and still pad and normalise differently.
    stored = read_card(folder).settings
    for key in "network", "backbone":
        if key in settings.applicable and (theirs := stored.get(key)) != settings.model_dump(mode="json")[key]:
            variant = " --variant full" * (theirs == "vectorbrain") or f" --set {key}={theirs}"
            raise InputError(f"The model in {folder} has another {key}. To start from it, pass{variant}.")
    weights, ours = load_file(folder / WEIGHTS), module.network.state_dict()
    shared = [name for name in ours if not name.startswith(module.network.heads)]
    if any(name not in weights or weights[name].shape != ours[name].shape for name in shared):
        raise InputError(f"The model in {folder} has another network or head, so it cannot start this one.")
    module.network.load_state_dict({name: weights[name] for name in shared}, strict=False)
