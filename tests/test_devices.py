"""Where tensors lie, on a simulated accelerator: it computes on the CPU, but refuses what a GPU would refuse."""

import numpy as np
import pytest
import torch
from tiny import SHARED, video_settings
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from mozzie.config.loading import load_experiment
from mozzie.datamodules import GroupedDataModule
from mozzie.experiments import explaining, fitting, hardware
from mozzie.experiments.datasets import open_dataset
from mozzie.lightning_modules.classifier import build_module

AWAY = torch.device("meta")
aten = torch.ops.aten


class Away(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=AWAY, **layout)
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, function, _, arguments=(), options=None):
        options = dict(options or {})
        tensors = [each for each in tree_leaves((arguments, options)) if isinstance(each, torch.Tensor)]
        # A GPU takes single numbers and indices from the CPU, and copies.
        is_indexing = function in (aten.index.Tensor, aten.index_put.default) and isinstance(arguments[0], cls)
        strays = [each for each in tensors if not isinstance(each, cls) and each.ndim]
        if (
            strays
            and len(strays) < sum(each.ndim > 0 for each in tensors)
            and not is_indexing
            and function != aten.copy_.default
        ):
            raise RuntimeError(f"{function} got tensors on two devices.")
        stays = options.get("device") in (None, AWAY)
        options |= {"device": torch.device("cpu")} if "device" in options else {}
        held, options = tree_map_only(cls, lambda each: each.held, (arguments, options))
        result = function(*held, **options)
        if arguments and isinstance(arguments[0], torch.Tensor) and result is held[0]:
            return arguments[0]
        return tree_map_only(torch.Tensor, cls, result) if stays else result


class Accelerator(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if (options or {}).get("device") == AWAY:
            return Away.__torch_dispatch__(function, types, arguments, options)
        return function(*arguments, **(options or {}))


@pytest.fixture(autouse=True)
def no_autocast(monkeypatch):
    """torch has none for this device."""
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda _, *given, **more: autocast("cpu", *given, **more))


def test_a_tensor_left_on_the_cpu_fails():
    with Accelerator():
        assert (torch.ones(2).to(AWAY) + torch.ones(2, device=AWAY)).cpu().tolist() == [2, 2]
        with pytest.raises(RuntimeError, match="two devices"):
            torch.ones(2).to(AWAY) + torch.ones(2)


@pytest.mark.parametrize(
    ("experiment", "variant"),
    [("vectorbrain", name) for name in ("full", "foundation", "distilled")]
    + [("dengue", name) for name in ("full", "lstm", "vision_only", "plain_clip_loss")],
)
def test_each_network_encodes_learns_answers_and_explains_there(experiment, variant, tiny_clip, request, monkeypatch):
    is_video = experiment == "dengue"
    own = (
        video_settings(tiny_clip) | {"view.mask": "none", "lstm_frames": 3}
        if is_video
        else SHARED | {"backbone": "test_vit"}
    )
    settings = load_experiment(experiment, "best", own | {"frozen_depth": 0.5, "batch_size": 4}).settings[variant]
    dataset = open_dataset(request.getfixturevalue("videos" if is_video else "photos"), settings)
    inputs = dataset.inputs(settings)
    taught = np.ones((len(inputs.row_of_item), sum(map(len, inputs.classes.values()))), np.float32)
    data = GroupedDataModule(inputs, dataset.folds[0], settings, taught=taught if settings.teacher else None)
    module, some = build_module(settings, inputs.classes).eval(), data.sequences_of("test")[:3]
    expected = fitting.infer(module, data, some).logits

    with Accelerator():
        module.to(AWAY)
        np.testing.assert_allclose(fitting.infer(module, data, some).logits[0], expected[0], atol=1e-3)
        explaining._heat_maps(module, inputs.items[[0]], list(module.network.explained_layers().values()))
        batch = module.transfer_batch_to_device(next(iter(data.train_dataloader())), AWAY, 0)
        module.train().step(batch).loss.backward()
        assert all(isinstance(each.grad, Away) for each in module.network.new_parameters() if each.grad is not None)


@pytest.mark.parametrize(
    ("cuda", "bfloat16", "mps", "expected"),
    [
        (True, True, False, ("cuda", "bf16-mixed")),
        (True, False, False, ("cuda", "16-mixed")),
        (False, False, True, ("mps", "32-true")),
    ],
)
def test_the_device_and_its_arithmetic(cuda, bfloat16, mps, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: bfloat16)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert tuple(hardware.trainer_hardware().values()) == expected


def test_a_gpu_that_torch_cannot_use_is_named(monkeypatch):
    monkeypatch.setattr(hardware.shutil, "which", lambda _: "nvidia-smi")
    monkeypatch.setattr(torch.version, "cuda", None)
    assert hardware.describe_hardware("float32") == "Training on the CPU in float32: this torch has no CUDA."
