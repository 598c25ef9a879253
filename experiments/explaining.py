"""What the report shows of a fitted network: heat-maps, and embeddings for UMAP."""

import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mozzie.datamodules.grouped import GroupedDataModule
from mozzie.experiments.predictions import Outputs
from mozzie.lightning_modules.classifier import Classifier

_MOST_PICTURES = 8
_MOST_EMBEDDINGS = 2000


def save_explanations(module: Classifier[Any], data: GroupedDataModule, test: Outputs, out: Path) -> None:
    """Writes `explained.npz`, from test samples: the first of each class, so that none is picked for its looks."""
    labels = data.labels[test.items]
    some = np.random.default_rng(0).permutation(len(labels))[:_MOST_EMBEDDINGS]
    arrays: dict[str, Any] = {"labels": labels[some]}
    arrays |= {f"embeddings_{task}": rows[some].astype(np.float16) for task, rows in enumerate(test.embeddings)}
    kinds, firsts = np.unique(labels[:, 0], return_index=True)
    shown = firsts[kinds >= 0][:_MOST_PICTURES]
    layers = module.network.explained_layers()
    if layers and len(shown):
        pictures = data.inputs.items[test.items[shown]]
        columns = [pictures]
        for heat in _heat_maps(module, pictures, list(layers.values())):
            columns.append(np.stack([_overlaid(*pair) for pair in zip(pictures, heat, strict=False)]))
        arrays |= {"cams": np.stack(columns, axis=1), "cam_layers": list(layers), "cam_labels": labels[shown, 0]}
    np.savez_compressed(out / "explained.npz", **arrays)


def _heat_maps(module: Classifier[Any], pictures: NDArray[np.uint8], layers: list[nn.Module]) -> list[NDArray[Any]]:
    """For each layer, what spoke for the first task's answer."""
    length = module.settings.sequence_length
    padded = np.resize(pictures, (math.ceil(len(pictures) / length) * length, *pictures.shape[1:]))
    # With frozen layers, a gradient flows only if the input asks for one.
    batch = torch.from_numpy(padded).to(module.device, torch.float32).requires_grad_()
    outputs: dict[nn.Module, Tensor] = {}

    def keep(layer: nn.Module, _: object, output: Tensor) -> None:
        outputs.setdefault(layer, output)

    hooks = [layer.register_forward_hook(keep) for layer in layers]
    with torch.backends.cudnn.flags(enabled=False):  # cuDNN differentiates an LSTM only in training mode.
        answers = module.network(batch).logits[0].amax(1).sum()
        gradients = torch.autograd.grad(answers, [outputs[layer] for layer in layers])
    for hook in hooks:
        hook.remove()
    return [_heat(outputs[layer].detach(), each).cpu().numpy() for layer, each in zip(layers, gradients, strict=True)]


def _heat(activations: Tensor, gradients: Tensor) -> Tensor:
    if activations.ndim == 4:  # Grad-CAM
        return (activations * gradients.mean((2, 3), keepdim=True)).sum(1).relu()
    # HiResCAM, without the class token. Averaged over a transformer's tokens, gradients give an even map.
    side = math.isqrt(activations.shape[1])
    return (activations * gradients).sum(2)[:, -side * side :].reshape(-1, side, side).relu()


def _overlaid(picture: NDArray[np.uint8], heat: NDArray[Any]) -> NDArray[Any]:
    scaled = cv2.resize(heat / max(heat.max(), 1e-12), picture.shape[1::-1])
    colours = cv2.applyColorMap((255 * scaled).astype(np.uint8), cv2.COLORMAP_JET)[..., ::-1]
    return np.asarray(picture // 2 + colours // 2)
