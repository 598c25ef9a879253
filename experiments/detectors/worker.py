"""The process that trains a detector.

The networks and the loss are ultralytics'. Its trainer is not used: on a CPU, most of that trainer's time goes on
loading, mosaics and validation, and it reaches for the network.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mozzie.detection.boxes import transformed, zoomed
from mozzie.detection.detector import Finder
from mozzie.detection.detector_card import DetectorInfo
from mozzie.detection.examples import Example, draw_photo, draw_tile, load_examples
from mozzie.detection.pasting import Paster, zoom_for
from mozzie.detection.scores import LOWEST_CONFIDENCE, best_threshold, score_boxes
from mozzie.errors import InputError
from mozzie.experiments import hardware
from mozzie.experiments.detectors.job import DetectorJob
from mozzie.experiments.detectors.networks import FasterRcnn, Yolo, build_network, read_checkpoint
from mozzie.experiments.subprocesses import report_step, serve
from mozzie.parallel import cores


class TrainingSet(NamedTuple):
    """What a detector learns from."""

    info: DetectorInfo
    per_epoch: int
    draw: Callable[[int], Example]
    length: float  # A typical box's side, in the network's pixels.
    val: list[Example]


def work(job: DetectorJob, folder: Path) -> None:
    torch.manual_seed(job.seed)
    # Half the cores: the rest draw the next batch, and small networks gain little from more.
    torch.set_num_threads(max(1, min(8, cores() // 2)))
    network: Yolo | FasterRcnn
    if job.source.startswith("import"):
        network, classes, side = read_checkpoint(Path(job.settings.model))
        name, tiled = Path(job.settings.model).name, job.source == "import_videos"
        info = DetectorInfo(name, classes, side, tiled=tiled, trained_on="given weights")
    else:
        rng = np.random.default_rng(job.seed)
        training_set = {"photos": _photos, "frames": _frames, "videos": _videos}[job.source](job, rng)
        side, tiled = training_set.info.image_size, training_set.info.tiled
        network = build_network(job.settings.model, len(job.classes), side, training_set.length, tiled)
        _fit(network, training_set, job, rng)
        info = _validated(network, training_set)
    info = replace(info, parameters=sum(parameter.numel() for parameter in network.parameters()))
    if job.compare_on:
        info = replace(info, scores=_compared(network, info, load_examples(job.compare_on, 2 * info.image_size)))
    elif isinstance(network, Yolo):
        info = replace(info, architecture=network.architecture, edges=network.edges)
        network.save(folder, info.image_size)
    info.write(folder)


def _photos(job: DetectorJob, rng: np.random.Generator) -> TrainingSet:
    side = job.settings.image_size
    photos = load_examples(job.train, side * 5 // 4)
    info = DetectorInfo(Path(job.settings.model).name, job.classes, side)
    val = load_examples(job.val, 2 * side)
    return TrainingSet(
        info, len(photos), lambda index: draw_photo(photos, index, side, rng), 0.8 * _length(photos), val
    )


def _frames(job: DetectorJob, rng: np.random.Generator) -> TrainingSet:
    side, frames = job.settings.tile_size, load_examples(job.train)
    length = _length(frames)
    zoom = zoom_for(length, side)
    frames = [Example(zoomed(picture, zoom), transformed(boxes, zoom)) for picture, boxes in frames]
    info = DetectorInfo(Path(job.settings.model).name, job.classes, side, tiled=True, zoom=zoom)
    return TrainingSet(
        info, job.settings.tiles, lambda _: draw_tile(frames, side, rng), length * zoom, load_examples(job.val)
    )


def _videos(job: DetectorJob, rng: np.random.Generator) -> TrainingSet:
    side = job.settings.tile_size
    paster = Paster([item.path for item in job.train], side, rng)
    info = DetectorInfo(
        Path(job.settings.model).name,
        job.classes,
        side,
        tiled=True,
        grey=True,
        zoom=paster.zoom,
        change=round(max(8, 0.25 * paster.contrast, 5 * paster.noise), 1),
        trained_on="pasted animals",
    )
    val = [paster.draw_frame(rng) for _ in range(max(1, min(40, job.settings.tiles // 8)))]
    return TrainingSet(info, job.settings.tiles, lambda _: paster.draw(rng), paster.length * paster.zoom, val)


def _length(examples: list[Example]) -> float:
    return float(np.median(np.vstack([example.boxes for example in examples])[:, 2:4].max(1)))


def _fit(network: Yolo | FasterRcnn, training_set: TrainingSet, job: DetectorJob, rng: np.random.Generator) -> None:
    settings = job.settings
    device = hardware.device()
    network.to(device, memory_format=torch.channels_last).train().requires_grad_()  # type: ignore[call-overload]
    for name, module in network.named_modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 0.1  # ultralytics' 0.03 lags behind a short fit.
        elif name.endswith(".dfl"):
            module.requires_grad_(False)
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    groups = [
        {"params": [parameter for parameter in parameters if parameter.ndim > 1], "weight_decay": 0.05},
        {"params": [parameter for parameter in parameters if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, settings.learning_rate, betas=(0.9, 0.99), fused=True)
    per_epoch = -(-training_set.per_epoch // settings.batch_size)
    steps = settings.epochs * per_epoch
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (0.05 * steps), 1, (steps - step) / (0.7 * steps))
    )
    for step, (images, boxes) in enumerate(_batches(training_set, settings.epochs, settings.batch_size, rng), start=1):
        loss = network.loss(images.to(device) / 255, [own.to(device) for own in boxes])
        if not loss.isfinite():
            raise InputError("The detector's training diverged. Lower its learning_rate.")
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 10.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % per_epoch == 0:
            report_step()
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]


def _batches(
    training_set: TrainingSet, epochs: int, size: int, rng: np.random.Generator
) -> Iterator[tuple[Tensor, list[Tensor]]]:
    """Full batches, each drawn while the one before it trains."""

    def draw(indices: list[int]) -> tuple[Tensor, list[Tensor]]:
        examples = [training_set.draw(index) for index in indices]
        images = torch.from_numpy(np.stack([example.picture for example in examples])).permute(0, 3, 1, 2)
        return images, [torch.from_numpy(boxes[(boxes[:, 2:4] > 0).all(1)]).float() for _, boxes in examples]

    shape = -(-training_set.per_epoch // size), size
    order = np.vstack([np.resize(rng.permutation(training_set.per_epoch), shape) for _ in range(epochs)]).tolist()
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(draw, order[0])
        for indices in order[1:]:
            ready, coming = coming, pool.submit(draw, indices)
            yield ready.result()
        yield coming.result()


def _finder(network: nn.Module, info: DetectorInfo) -> Finder:
    return Finder(info, torch.no_grad()(lambda images: network(torch.from_numpy(images)).numpy()))


def _validated(network: nn.Module, training_set: TrainingSet) -> DetectorInfo:
    """The detector's description, with a threshold chosen on the validation pictures, and its scores there."""
    true = [example.fractions for example in training_set.val]
    if not sum(map(len, true)):
        return training_set.info
    finder = _finder(network, training_set.info)
    found = [finder.detect(example.picture, LOWEST_CONFIDENCE) for example in training_set.val]
    threshold = best_threshold(found, true)
    scores = {f"val_{name}": value for name, value in score_boxes(found, true, threshold).items()}
    return replace(training_set.info, threshold=threshold, scores=scores)


def _compared(network: nn.Module, info: DetectorInfo, test: list[Example]) -> dict[str, float]:
    finder = _finder(network, info)
    finder.detect(test[0].picture)
    started = time.perf_counter()
    found = [finder.detect(example.picture, LOWEST_CONFIDENCE) for example in test]
    seconds = time.perf_counter() - started
    return {
        **score_boxes(found, [example.fractions for example in test], info.threshold),
        "megabytes": sum(value.nbytes for value in network.state_dict().values()) / 1e6,
        "seconds_per_100": 100 * seconds / len(test),
    }


if __name__ == "__main__":
    serve(DetectorJob, work)
