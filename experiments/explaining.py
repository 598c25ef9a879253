"""What the report shows of a fitted network: Grad-CAM pictures, and embeddings for UMAP."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_grad_cam import GradCAM, HiResCAM
from pytorch_grad_cam.utils.image import show_cam_on_image
from torch import Tensor, nn

from mozzie.datamodules.grouped import GroupedDataModule
from mozzie.experiments.predictions import Outputs
from mozzie.lightning_modules.classifier import Classifier

_MOST_PICTURES = 8
_MOST_EMBEDDINGS = 2000


class _FirstTask(nn.Module):
    """The form that grad-cam expects: [N, 3, H, W] in, logits out."""

    def __init__(self, network: nn.Module, clip_frames: int) -> None:
        super().__init__()
        self.network, self.clip_frames = network, clip_frames

    def forward(self, pictures: Tensor) -> Tensor:
        count = len(pictures)
        padded = pictures[torch.arange(math.ceil(count / self.clip_frames) * self.clip_frames) % count]
        logits: Tensor = self.network(padded.permute(0, 2, 3, 1)).logits[0][:count]
        return logits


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
        pictures = data.inputs.stack.array[test.items[shown]]
        batch = torch.from_numpy(pictures).permute(0, 3, 1, 2).float().to(module.device)
        model = _FirstTask(module.network, module.settings.clip_frames)
        columns = [pictures]
        # Grad-CAM averages gradients over positions, which on CLIP's tokens gives a map no better than an even one.
        method = GradCAM if module.settings.network == "vectorbrain" else HiResCAM
        for layer in layers.values():
            # cuDNN differentiates an LSTM only in training mode.
            with torch.backends.cudnn.flags(enabled=False), method(model, [layer], _as_maps(len(batch))) as cam:
                # With frozen layers, a gradient flows only if the input asks for one.
                cam.compute_input_gradient = True
                heat = cam(batch, targets=None)
            pairs = zip(pictures.astype(np.float32) / 255, heat, strict=True)
            columns.append(np.stack([show_cam_on_image(picture, mask, use_rgb=True) for picture, mask in pairs]))
        arrays |= {"cams": np.stack(columns, axis=1), "cam_layers": list(layers), "cam_labels": labels[shown, 0]}
    np.savez_compressed(out / "explained.npz", **arrays)


def _as_maps(count: int) -> Any:
    def reshape(activations: Tensor) -> Tensor:
        """A transformer's tokens, less its class token, laid out as a map."""
        if activations.ndim == 4:
            return activations[:count]
        side = math.isqrt(activations.shape[1])
        return activations[:count, -side * side :].reshape(count, side, side, -1).permute(0, 3, 1, 2)

    return reshape
