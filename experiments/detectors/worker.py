"""The process that trains a detector, chooses its threshold and writes its folder."""

import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from mozzie.detection.boxes import Boxes
from mozzie.detection.detector import Detector, Finder
from mozzie.detection.detector_card import GRAPH, WEIGHTS, DetectorInfo
from mozzie.detection.examples import Example
from mozzie.detection.scores import LOWEST_CONFIDENCE, best_threshold, counting_threshold, score_boxes
from mozzie.environment import cache_dir
from mozzie.experiments.detectors.detection_module import DetectionModule, fit
from mozzie.experiments.detectors.job import DetectorJob
from mozzie.experiments.detectors.networks import FasterRcnn, Yolo, build_network, read_checkpoint
from mozzie.experiments.detectors.training_sets import TrainingSet, training_set_for
from mozzie.experiments.subprocesses import serve
from mozzie.files import file_digest
from mozzie.parallel import cores, in_threads


def work(job: DetectorJob, folder: Path) -> None:
    torch.manual_seed(job.seed)
    # A tile takes about as long to draw as to learn from, and small networks gain little from many threads.
    torch.set_num_threads(max(1, min(8, torch.get_num_threads(), cores() // (1 if job.source == "photos" else 2))))
    checkpoint = cache_dir("detectors") / f"{job.key}.ckpt"
    network: Yolo | FasterRcnn
    pictures = None
    if job.source.startswith("import"):
        network, classes, side = read_checkpoint(Path(job.model))
        info = DetectorInfo(Path(job.model).name, classes, side, job.source == "import_videos")
        info = replace(info, trained_on="given weights")
    else:
        pictures = training_set_for(job)
        info = pictures.info
        network = build_network(
            job.model, len(job.classes), info.image_size, pictures.length, info.tiled, job.pretrained
        )
        fit(DetectionModule(network, pictures, job), checkpoint)
    info = replace(info, parameters=sum(parameter.numel() for parameter in network.parameters()))
    if isinstance(network, Yolo) and not job.compare_on:
        network.save(folder, info.image_size)
        digests = {name: file_digest(folder / name) for name in (GRAPH, WEIGHTS)}
        replace(info, architecture=network.architecture, edges=network.edges, digests=digests).write(folder)
        info = _validated(Detector(folder, threads=1), pictures)
    else:
        info = _compared(network, _validated(_in_torch(network, info), pictures), job)
    info.write(folder)
    checkpoint.unlink(missing_ok=True)


def _in_torch(network: nn.Module, info: DetectorInfo) -> Finder:
    return Finder(info, torch.no_grad()(lambda images: network(torch.from_numpy(images)).numpy()))


def _validated(finder: Finder, pictures: TrainingSet | None) -> DetectorInfo:
    """The detector's description, with a threshold chosen on the validation pictures, and its scores there."""
    if not pictures:
        return finder.info
    found, true = _detections(finder, pictures.val)
    if not sum(map(len, true)):
        return finder.info
    more_found, more_true = _detections(finder, pictures.counted)
    threshold = counting_threshold(found + more_found, true + more_true) if more_true else best_threshold(found, true)
    scores = {f"val_{name}": value for name, value in score_boxes(found, true, threshold).items()}
    return replace(finder.info, threshold=threshold, scores=scores)


def _detections(finder: Finder, examples: Iterable[Example]) -> tuple[list[Boxes], list[Boxes]]:
    pairs = list(
        in_threads(lambda each: (finder.detect_all(each.picture, LOWEST_CONFIDENCE), each.fractions), examples)
    )
    return [found for found, _ in pairs], [true for _, true in pairs]


def _compared(network: nn.Module, info: DetectorInfo, job: DetectorJob) -> DetectorInfo:
    finder, found, seconds = _in_torch(network, info), [], 0.0
    finder.detect(job.compare_on[0].read(finder.decoding_side))
    for item in job.compare_on:
        picture, started = item.read(finder.decoding_side), time.perf_counter()
        found.append(finder.detect(picture, LOWEST_CONFIDENCE))
        seconds += time.perf_counter() - started
    scores = {
        **score_boxes(found, [item.truth for item in job.compare_on], info.threshold),
        "megabytes": sum(value.nbytes for value in network.state_dict().values()) / 1e6,
        "seconds_per_100": 100 * seconds / len(found),
    }
    return replace(info, scores=scores)


if __name__ == "__main__":
    serve(DetectorJob, work)
