"""Short measurements of a network's speed on this machine."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from mozzie.datamodules.batches import Batch
from mozzie.datamodules.encoding import augments_afresh, count_unencoded, count_views
from mozzie.experiments.frozen_part import cache_key, fastest_encoder
from mozzie.experiments.hardware import autocast, device, reused_memory
from mozzie.experiments.job import Job
from mozzie.lightning_modules.classifier import Classifier, build_module
from mozzie.preparation.inputs import Inputs


def inference_milliseconds(module: Classifier[Any], inputs: Inputs) -> float:
    """For one photo or frame, in float32."""
    frames = module.settings.sequence_length
    sequence = torch.from_numpy(inputs.items[[0] * frames]).to(module.device)
    with torch.no_grad():
        return 1000 * _seconds(lambda: module.network(sequence).logits[0].cpu(), repeats=25) / frames


@reused_memory()
def estimate_seconds(job: Job) -> tuple[float, float]:
    """The cost of the views that are not cached yet, which is paid once, and of a fold that runs all its epochs."""
    settings, inputs = job.settings, job.inputs
    module = build_module(settings, inputs.classes).to(device())
    encode = fastest_encoder(module)
    size = settings.batch_size * settings.sequence_length
    few = min(size, 4 * settings.sequence_length) if module.device.type == "cpu" else size
    pictures = torch.from_numpy(inputs.items[[0] * few])
    with torch.no_grad():
        encoded = encode(pictures).float()
        encoding = _seconds(lambda: encode(pictures).cpu(), repeats=0) / few
    labels = torch.zeros(size, len(inputs.classes), dtype=torch.long, device=module.device)
    batch = Batch(encoded[torch.arange(size) % few], labels, labels[:, 0], is_encoded=True)
    optimiser = torch.optim.AdamW([each for each in module.parameters() if each.requires_grad], fused=True)

    def learn() -> None:
        with autocast(settings.precision):
            loss = module.step(batch).loss
        loss.backward()
        optimiser.step()
        loss.item()

    def answer() -> None:
        with torch.no_grad(), autocast(settings.precision):
            module.eval().step(batch).loss.item()

    learning, answering = _seconds(learn) / size, _seconds(answer, repeats=0) / size
    views = count_views(inputs, settings, encode) if module.network.frozen_key else 0
    learning += encoding * (not views or augments_afresh(settings, views))
    answering += encoding * (not views)
    train, val, test = (np.sum(job.roles[inputs.row_of_item] == role) for role in ("train", "val", "test"))
    epochs = settings.max_epochs * (not settings.zero_shot)
    # Over the training rows: for novelty, and in two views each time that heads are set in closed form.
    passes = 1 + 2 * module.network.fits_heads * (1 + settings.refit_heads)
    once = encoding * count_unencoded(inputs, settings, cache_key(module), views)
    each = float(learning * train * epochs + answering * (train * passes + val * (epochs + 1) + test))
    teachers = estimate_seconds(job.teacher) if job.teacher else (0, 0)
    return once + teachers[0], each + teachers[1]


def _seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The shortest time, as other work on the machine only ever adds to it."""
    times = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)
