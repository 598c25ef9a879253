"""The detector networks. Importing this imports ultralytics, which patches torch and PIL: do so only in a process
of its own, started by `run_in_subprocess`."""

import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d
from torchvision.models.detection import fasterrcnn_resnet50_fpn
from torchvision.ops import box_convert
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel, load_checkpoint

from mozzie.detection.detector_card import GRAPH, WEIGHTS, read_info
from mozzie.errors import InputError
from mozzie.experiments.detectors.architectures import TILE_YOLO, BackboneYolo
from mozzie.experiments.detectors.job import FASTER_RCNN, TILE_MODEL, ULTRALYTICS_NAME


class Edges(nn.Module):
    """Lifts faint lines to the strength of bold ones. An insect's box ends at the tips of its legs, which a network
    that starts from random weights otherwise takes far longer to notice."""

    def forward(self, images: Tensor) -> Tensor:
        return images - 0.5 + torch.tanh(15 * (images - avg_pool2d(images, 5, 1, 2, count_include_pad=False)))


class Yolo(nn.Module):
    """RGB in [0, 1], [batch, 3, side, side] -> [batch, 4 + classes, candidates], boxes as cx, cy, w, h in pixels."""

    def __init__(self, model: Any, edges: bool = False) -> None:
        super().__init__()
        self.model, self.edges = model, edges
        self.prepare = Edges() if edges else nn.Identity()
        self.criterion: Any = None
        if model.end2end:
            model.end2end = False
        if model.end2end:
            raise InputError("These weights were stripped to an NMS-free head. Give the checkpoint as it was trained.")

    def forward(self, inputs: Tensor) -> Tensor:
        candidates: Tensor = self.model(self.prepare(inputs))[0]
        return candidates

    def loss(self, images: Tensor, boxes: list[Tensor]) -> Tensor:
        if self.criterion is None:
            self.model.args = get_cfg()
            self.criterion = self.model.init_criterion()
        output = self.model(self.prepare(images))
        rows = torch.cat(boxes)
        owners = torch.cat([torch.full_like(own[:, 0], index) for index, own in enumerate(boxes)])
        batch = {"batch_idx": owners, "cls": rows[:, 4], "bboxes": rows[:, :4] / images.shape[-1]}
        with torch.autocast(images.device.type, enabled=False):  # Half precision cannot tell overlaps apart.
            total: Tensor = self.criterion(_in_float32(output), batch)[0].sum()
        return total / len(images)

    def expect(self, length: float, side: int) -> None:
        """Start an untrained head at boxes of about this length. The stock start suits large objects at 640 px,
        and a short fit would spend most of its steps on leaving it."""
        head = self.model.model[-1]
        for box, score, stride in zip(head.cv2, head.cv3, head.stride.tolist(), strict=True):
            if head.reg_max > 1:
                box[-1].bias.data = -(torch.arange(head.reg_max) - length / 2 / stride).abs().repeat(4)
            score[-1].bias.data.fill_(-4.0 if side <= 256 else -6.0)

    def save(self, folder: Path, side: int) -> None:
        weights = {name: value.contiguous() for name, value in self.model.state_dict().items()}
        (folder / WEIGHTS).write_bytes(save(weights))
        with warnings.catch_warnings(action="ignore"):
            # The tracing exporter takes a second where the default one takes fifteen.
            torch.onnx.export(
                self,
                (torch.zeros(1, 3, side, side),),
                folder / GRAPH,
                input_names=["images"],
                output_names=["candidates"],
                dynamic_axes={"images": {0: "batch"}, "candidates": {0: "batch"}},
                opset_version=17,
                dynamo=False,
            )
        onnx.checker.check_model(folder / GRAPH)

    @property
    def architecture(self) -> dict[str, Any]:
        return {key: value for key, value in self.model.yaml.items() if key != "yaml_file"}


class FasterRcnn(nn.Module):
    """torchvision's Faster R-CNN on a ResNet-50 FPN, from random weights, with the inputs and outputs of `Yolo`."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.model = fasterrcnn_resnet50_fpn(weights_backbone=None, num_classes=2, min_size=side, max_size=side)
        self.prepare = Edges()

    def forward(self, images: Tensor) -> Tensor:
        candidates = images.new_zeros(len(images), self.model.roi_heads.detections_per_img, 5)
        for own, found in zip(candidates, self.model(list(self.prepare(images))), strict=True):
            boxes = box_convert(found["boxes"], "xyxy", "cxcywh")
            own[: len(boxes)] = torch.column_stack([boxes, found["scores"]])
        return candidates.transpose(1, 2)

    def loss(self, images: Tensor, boxes: list[Tensor]) -> Tensor:
        targets = [
            {"boxes": box_convert(own[:, :4], "cxcywh", "xyxy"), "labels": torch.ones_like(own[:, 4]).long()}
            for own in boxes
        ]
        return torch.stack(list(self.model(list(self.prepare(images)), targets).values())).sum()


def build_network(
    name: str, classes: int, side: int, length: float, tiled: bool, pretrained: bool
) -> Yolo | FasterRcnn:
    """A network to train, for boxes of about `length` pixels."""
    if name == FASTER_RCNN:
        return FasterRcnn(side)
    if name.endswith(".pt"):
        start = read_checkpoint(Path(name))[0].model
        model = DetectionModel(start.yaml, nc=classes, verbose=False)
        model.load(start, verbose=False)
        return Yolo(model)
    if name == TILE_MODEL:
        network = Yolo(DetectionModel(TILE_YOLO | {"reg_max": side // 8}, nc=classes, verbose=False))
    elif ULTRALYTICS_NAME.fullmatch(name):
        network = Yolo(DetectionModel(f"{name}.yaml", nc=classes, verbose=False), edges=not tiled)
    else:
        network = Yolo(BackboneYolo(name, classes, max(8, side // 20), pretrained), edges=not (pretrained or tiled))
    network.expect(length, side)
    return network


def read_checkpoint(path: Path) -> tuple[Yolo, list[str], int]:
    """An ultralytics checkpoint, its classes and its input size. Only known classes are unpickled."""
    try:
        model, _ = load_checkpoint(str(path.absolute()))
    except Exception as error:  # torch and ultralytics raise many kinds.
        raise InputError(f"{path} is not an ultralytics checkpoint that can be loaded safely.") from error
    if type(model) is not DetectionModel:
        raise InputError(f"{path} holds a {type(model).__name__}, not a YOLO detection model.")
    arguments: Any = model.args
    side = int(torch.tensor(arguments["imgsz"]).max())
    return Yolo(model), [str(name) for name in model.names.values()], -(-side // 32) * 32


def load_network(folder: Path) -> Yolo:
    """A detector folder's network in torch, ready to predict."""
    info = read_info(folder)
    try:
        weights = load_file(info.intact(folder / WEIGHTS))
    except SafetensorError as error:
        raise InputError(f"{folder / WEIGHTS} is damaged: {error}.") from error
    model: Any
    if "timm" in info.architecture:
        model = BackboneYolo(info.architecture["timm"], len(info.classes), info.architecture["reg_max"], False)
    else:
        model = DetectionModel(info.architecture, nc=len(info.classes), verbose=False)
    if not any(".bn." in name for name in weights):
        model.fuse(verbose=False)
    model.load_state_dict(weights)
    return Yolo(model, info.edges).eval()


def _in_float32(output: Any) -> Any:
    if isinstance(output, dict):
        return {key: _in_float32(value) for key, value in output.items()}
    return output.float() if isinstance(output, Tensor) else [_in_float32(value) for value in output]
