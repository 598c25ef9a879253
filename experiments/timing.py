"""Short measurements of a network's speed on this machine."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from mozzie.datamodules.encoding import count_views
from mozzie.experiments.hardware import autocast, device, reused_memory
from mozzie.experiments.job import Job
from mozzie.lightning_modules.building import build_module
from mozzie.lightning_modules.classifier import Classifier
from mozzie.preparation.inputs import Inputs


def inference_milliseconds(module: Classifier[Any], inputs: Inputs) -> float:
    """For one photo or frame, in float32."""
    frames = module.settings.clip_frames
    clip = torch.from_numpy(inputs.stack.array[[0] * frames]).to(module.device)
    with torch.no_grad():
        return 1000 * _seconds(lambda: module.network(clip).logits[0].cpu(), repeats=25) / frames


@reused_memory()
def estimate_seconds(job: Job) -> tuple[float, float]:
    """The cost of the cached views, paid once, and of one fold that runs all its epochs."""
    settings, inputs = job.settings, job.inputs
    module = build_module(settings, inputs.classes).to(device())
    size = settings.batch_size * settings.clip_frames
    pictures = torch.from_numpy(inputs.stack.array[[0] * size]).to(module.device)
    labels = torch.zeros(size, len(inputs.classes), dtype=torch.long, device=module.device)
    learning = [parameter for parameter in module.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(learning, fused=True)

    def learn() -> None:
        with autocast(settings.precision):
            loss = module.loss(encoded, labels)
        loss.backward()
        loss.item()

    with torch.no_grad(), autocast(settings.precision):
        encoded = module.network.encode(pictures).float()
        encoding = _seconds(lambda: module.network.encode(pictures).cpu()) / size
    per_item = (_seconds(learn) + _seconds(optimiser.step)) / size
    views = count_views(inputs, settings)
    if not module.network.frozen_key or (settings.augmentation and not views):
        per_item += encoding
    once = encoding * len(inputs.row_of_item) * (1 + views) if module.network.frozen_key else 0
    roles = job.roles[inputs.row_of_item]
    # A forward pass costs about a third of a training step.
    items = np.sum(roles == "train") + np.sum(roles == "val") / 3
    return once, float(per_item * items * (0 if settings.zero_shot else settings.max_epochs))


def _seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The shortest time, as other work on the machine only ever adds to it."""
    times = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)
