"""Runs a network's frozen part by the fastest route, into the cache."""

import io
import warnings
from functools import cache, partial
from typing import Any

import torch
from timm.models import EfficientNetFeatures
from torch import Tensor, nn

from mozzie.config.settings import Settings
from mozzie.datamodules.encoding import Encode, count_views, encode_views
from mozzie.experiments.hardware import arithmetic, autocast, device
from mozzie.graphs import load_graph
from mozzie.lightning_modules.classifier import Classifier
from mozzie.lightning_modules.network import Network
from mozzie.preparation.inputs import Inputs
from mozzie.preparation.stack import Stack


def cache_frozen_part(module: Classifier[Any], inputs: Inputs, settings: Settings) -> list[Stack]:
    if not module.network.frozen_key:
        return []
    module.to(device()).eval()
    views = count_views(inputs, settings, partial(encode_on_device, module))
    return encode_views(inputs, settings, fastest_encoder(module), cache_key(module), views)


def cache_key(module: Classifier[Any]) -> object:
    return [module.network.frozen_key, arithmetic(module.settings.precision)]


def encode_on_device(module: Classifier[Any], inputs: Tensor) -> Tensor:
    with autocast(module.settings.precision):
        encoded: Tensor = module.network.encode(inputs.to(module.device))
    return encoded


def fastest_encoder(module: Classifier[Any]) -> Encode:
    """In float32 on a CPU, onnxruntime runs EfficientNet and its kin over twice as fast as torch does."""
    network = module.network
    is_slow = module.device.type == "cpu" and arithmetic(module.settings.precision) == torch.float32
    if not (is_slow and network.frozen_key and isinstance(getattr(network, "backbone", None), EfficientNetFeatures)):
        return partial(encode_on_device, module)
    graph = cache(partial(_traced, network))  # Most fits find their views cached, and never need it.

    def encode(pictures: Tensor) -> Tensor:
        session = graph(pictures.shape[1:])
        return torch.cat([torch.from_numpy(session.run(None, {"picture": one[None]})[0]) for one in pictures.numpy()])

    return encode


class _FrozenPart(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.training = network, network.training

    def forward(self, picture: Tensor) -> Tensor:
        return self.network.encode(picture)


def _traced(network: Network, shape: torch.Size) -> Any:
    graph: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        picture = torch.zeros(1, *shape, dtype=torch.uint8)
        torch.onnx.export(_FrozenPart(network), (picture,), graph, input_names=["picture"], dynamo=False)
    return load_graph(graph.getvalue(), torch.get_num_threads())
