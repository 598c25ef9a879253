"""The process that exports a model and checks the files."""

import json
import shutil
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from mozzie.detection import detector_card as detector_files
from mozzie.detection.boxes import Picture, letterbox, shrunk
from mozzie.errors import InputError
from mozzie.experiments.exports import app
from mozzie.experiments.exports.adapters import OVERSAMPLING, AppClassifier, AppDetector, NamedOutputs
from mozzie.experiments.exports.agreement import Check, check_classifier, check_detector
from mozzie.experiments.exports.exporting import MANIFEST, ExportRequest
from mozzie.experiments.exports.litert import Conversion, convert
from mozzie.experiments.shipping import load_network
from mozzie.experiments.subprocesses import serve
from mozzie.media.photos import read_photo
from mozzie.media.videos import sample_frames
from mozzie.preparation.cropping import WHOLE, cut
from mozzie.serving.card import GRAPH, NOVELTY
from mozzie.serving.items import gather_items
from mozzie.serving.model import Model

_MOST_INPUTS, _MOST_APP_CROPS, _MOST_SCENES = 1000, 300, 50


class Export:
    def __init__(self, request: ExportRequest, out: Path) -> None:
        self.model, self.out = Model(request.model), out
        self.card, self.network = self.model.card, load_network(request.model, request.network)
        self.samples, count = [], 0
        for item in gather_items(request.data, self.card):
            seen, inputs = self.model.prepare(item)
            if inputs is not None and len(inputs) >= self.card.sequence_length:
                self.samples.append(
                    (seen, inputs[: len(inputs) // self.card.sequence_length * self.card.sequence_length])
                )
                if (count := count + len(inputs)) >= _MOST_INPUTS:
                    break
        if not self.samples:
            raise InputError("The detector finds no mosquito in the samples, so the export cannot be checked.")
        self.inputs = np.concatenate([inputs for _, inputs in self.samples])

    def onnx(self) -> Iterator[Check]:
        file = Path(shutil.copyfile(self.model.folder / GRAPH, self.out / GRAPH))
        yield check_classifier(file, self._trained(self.inputs), self.model.run(self.inputs)[0])
        if detector := self.model.detector:
            file = Path(shutil.copyfile(detector.folder / detector_files.GRAPH, self.out / detector_files.GRAPH))
            yield self._check_plain_detector(file, np.concatenate([detector.network(each) for each in self._scenes]))

    def litert(self) -> Iterator[Check]:
        classifier = NamedOutputs(self.network, self.card)
        conversions = [Conversion("classifier.tflite", classifier, self.inputs, small="classifier_small.tflite")]
        if self.model.detector:
            conversions.append(Conversion("detector.tflite", self._yolo, np.concatenate(self._scenes)))
        outputs, trained = convert(conversions, self.out), self._trained(self.inputs)
        for name in "classifier.tflite", "classifier_small.tflite":
            exported = [outputs[name][f"logits_{task.name}"] for task in self.card.tasks]
            yield check_classifier(self.out / name, trained, exported, rounded="small" in name)
        if self.model.detector:
            yield self._check_plain_detector(self.out / "detector.tflite", *outputs["detector.tflite"].values())

    def vectorcam(self) -> Iterator[Check]:
        """The files get what the app would give them. The trained model gets the same pictures, as plain RGB."""
        assert self.model.detector
        size, info = self.card.image_size, self.model.detector.info
        crops = [
            app.squared(cut(read_photo(Path(str(seen.item.media))), seen.box or WHOLE), OVERSAMPLING * size)
            for seen, _ in self.samples[:_MOST_APP_CROPS]
        ]
        frames = [app.squared(picture, app.FRAME) for picture in self._pictures()]
        given = np.concatenate([app.classifier_input(crop) for crop in crops])
        conversions = [
            Conversion(name, AppClassifier(self.network, self.card, task, classes), given, xnnpack=False)
            for task, (name, classes) in app.CLASSIFIERS.items()
        ]
        detector, scenes = AppDetector(self._yolo, info.image_size, info.threshold), map(app.detector_input, frames)
        conversions.append(Conversion(app.DETECTOR, detector, np.concatenate(list(scenes)), xnnpack=False))
        outputs = {name: next(iter(own.values())) for name, own in convert(conversions, self.out).items()}

        trained = self._trained(np.stack([shrunk(crop.astype(np.float32), size, size) for crop in crops]))
        for task, logits, own in zip(self.card.tasks, trained, self._trained(self.inputs[: len(crops)]), strict=True):
            if task.name in app.CLASSIFIERS:
                name, classes = app.CLASSIFIERS[task.name]
                expected = np.full_like(outputs[name], -np.inf)
                expected[:, [classes.index(each) for each in task.classes]] = logits / task.temperature
                alike = np.array(classes)[outputs[name].argmax(1)] == np.array(task.classes)[own.argmax(1)]
                check = check_classifier(self.out / name, [expected], [outputs[name]])
                yield check | {"same_as_predict": float(alike.mean())}
        found = self._trained_candidates(_planes(app.shrunk_frame(frame, info.image_size)) for frame in frames)
        yield check_detector(self.out / app.DETECTOR, found, outputs[app.DETECTOR], info.threshold, app.CONFIDENCE)

    def _trained(self, inputs: NDArray[Any]) -> list[NDArray[np.float32]]:
        with torch.no_grad():
            answers = [
                self.network(batch).logits for batch in torch.from_numpy(inputs).split(4 * self.card.sequence_length)
            ]
        return [torch.cat(task).numpy() for task in zip(*answers, strict=True)]

    @cached_property
    def _yolo(self) -> nn.Module:
        from mozzie.experiments.detectors.networks import load_network

        assert self.model.detector
        return load_network(self.model.detector.folder)

    def _pictures(self) -> list[Picture]:
        paths = [Path(str(seen.item.media)) for seen, _ in self.samples[:_MOST_SCENES]]
        return [sample_frames(path, 1)[0].pixels if self.card.view else read_photo(path, app.FRAME) for path in paths]

    @cached_property
    def _scenes(self) -> list[NDArray[np.float32]]:
        assert self.model.detector
        return [_planes(letterbox(picture, self.model.detector.image_size)[0]) for picture in self._pictures()]

    def _trained_candidates(self, scenes: Iterable[NDArray[np.float32]]) -> NDArray[Any]:
        with torch.no_grad():
            return self._as_fractions(np.concatenate([self._yolo(torch.from_numpy(each)).numpy() for each in scenes]))

    def _as_fractions(self, output: NDArray[Any]) -> NDArray[Any]:
        assert self.model.detector
        boxes, confidence = output[:, :4] / self.model.detector.image_size, output[:, 4:].max(1, keepdims=True)
        return np.concatenate([boxes, confidence], axis=1).transpose(0, 2, 1)

    def _check_plain_detector(self, file: Path, output: NDArray[Any]) -> Check:
        assert self.model.detector
        threshold = self.model.detector.info.threshold
        return check_detector(
            file, self._trained_candidates(self._scenes), self._as_fractions(output), threshold, threshold
        )


def _planes(rgb: NDArray[Any]) -> NDArray[np.float32]:
    return np.ascontiguousarray(rgb.transpose(2, 0, 1)[None] / 255, np.float32)


def work(request: ExportRequest, out: Path) -> None:
    export = Export(request, out)
    checks = list(getattr(export, request.format)())
    if request.format != "vectorcam":
        (request.model / NOVELTY).copy_into(out)
    manifest: dict[str, Any] = {"format": request.format, "checked_on": request.checked_on, "checks": checks}
    manifest["model"] = export.card.model_dump(mode="json", exclude={"settings"})
    if detector := export.model.detector:
        manifest["detector"] = {"image_size": detector.image_size, "threshold": detector.info.threshold}
    (out / MANIFEST).write_text(json.dumps(manifest, indent=1, ensure_ascii=False), encoding="utf-8")


if __name__ == "__main__":
    serve(ExportRequest, work)
