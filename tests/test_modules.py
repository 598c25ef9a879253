import copy
import math
from unittest import mock

import lightning
import numpy as np
import pytest
import timm
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from tiny import SHARED, video_settings
from torch.nn.functional import normalize
from transformers import CLIPModel, CLIPTokenizer
from transformers.utils.constants import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from mozzie.config.loading import load_experiment
from mozzie.datamodules.batches import Batch
from mozzie.errors import InputError
from mozzie.lightning_modules import fast_backward
from mozzie.lightning_modules.classifier import build_module
from mozzie.lightning_modules.losses import bidirectional_contrastive_loss, multi_task_loss
from mozzie.lightning_modules.parts import Parts, shown_patches
from mozzie.lightning_modules.probing import set_to_discriminant
from mozzie.lightning_modules.weights import input_size

TASKS = {"species": ["a", "b", "c"], "sex": ["Female", "Male"]}
LABEL = {"label": ["control", "infected"]}


def photo_module(**settings):
    return build_module(load_experiment("vectorbrain", "paper", SHARED | settings).base, TASKS).train()


def clip_module(clip, variant="full", profile="paper", **settings):
    experiment = load_experiment(
        "dengue", profile, video_settings(clip) | {"pretrained": True, "lstm_frames": 3} | settings
    )
    return build_module(experiment.settings[variant], LABEL).train()


def pictures(count):
    return torch.randint(256, (count, 32, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(count))


def loss_of(module, inputs, labels):
    return module.step(Batch(inputs, labels, torch.arange(len(labels)))).loss


def changed_by_a_step(module, labels):
    module.trainer = lightning.Trainer(logger=False)
    before, optimiser = copy.deepcopy(module.network.state_dict()), module.configure_optimizers()
    loss = loss_of(module, pictures(len(labels)), torch.tensor(labels))
    loss.backward()
    optimiser.step()
    assert loss.isfinite()
    return {name for name, tensor in module.network.state_dict().items() if not torch.equal(tensor, before[name])}


def test_the_multi_task_loss_is_the_weighted_sum_of_mean_cross_entropies():
    species = torch.tensor([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]]).log()
    sex = torch.tensor([[0.75, 0.25]]).log()
    loss = multi_task_loss([(species, torch.tensor([0, 2])), (sex, torch.tensor([1]))], [1.0, 3.0])
    assert loss.item() == pytest.approx(-(math.log(0.5) + math.log(0.8)) / 2 - 3 * math.log(0.25))


def test_the_contrastive_loss_spreads_each_target_over_its_class_in_both_directions():
    odds = torch.tensor([[4.0, 2, 2], [1, 2, 1], [1, 4, 5]])
    rows = math.log(4 / 8 * 2 / 8) / 2 + math.log(1 / 4 * 2 / 4) / 2 + math.log(5 / 10)
    columns = math.log(4 / 6 * 1 / 6) / 2 + math.log(2 / 8 * 2 / 8) / 2 + math.log(5 / 8)
    loss = bidirectional_contrastive_loss(odds.log(), torch.tensor([0, 0, 1]))
    assert loss.item() == pytest.approx(-(rows + columns) / 6)


def test_a_branch_without_labels_stays_bit_identical():
    changed = changed_by_a_step(photo_module(weight_decay=0.5), [[0, -1], [1, -1], [2, -1]])
    assert not any(name.startswith("branches.1.") for name in changed)
    assert {"branches.0.classify.1.weight", "branches.0.embed.1.running_mean", "backbone.conv_stem.weight"} <= changed


def test_one_labelled_row_trains_its_branch():
    assert "branches.1.classify.1.weight" in changed_by_a_step(photo_module(), [[0, -1], [1, 1], [-1, -1]])


def test_unlabelled_rows_do_not_reach_a_branch():
    module, seen = photo_module(), []
    module.network.branches[1].register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    loss_of(module, pictures(5), torch.tensor([[0, 1], [1, -1], [2, 0], [0, -1], [0, -1]]))
    assert seen == [2]


@pytest.mark.parametrize(("depth", "stem", "last"), [(0, True, True), (0.5, False, True), (1, False, False)])
def test_frozen_stages_keep_their_weights_and_statistics(depth, stem, last):
    changed = changed_by_a_step(photo_module(frozen_depth=depth), [[0, 1], [1, 0]])
    assert ("backbone.bn1.running_mean" in changed, "backbone.conv_stem.weight" in changed) == (stem, stem)
    assert any(name.startswith("backbone.blocks.4") for name in changed) == last


def test_kept_statistics_stay_while_the_backbone_learns():
    changed = changed_by_a_step(photo_module(keep_statistics=True, warm_start=True), [[0, 1], [1, 0]])
    assert "backbone.bn1.weight" in changed
    assert not any(name.startswith("backbone.") and "running" in name for name in changed)
    for_another = photo_module(keep_statistics=["resnet18"], warm_start=True)
    assert "backbone.bn1.running_mean" in changed_by_a_step(for_another, [[0, 1], [1, 0]])


def test_gradients_are_held_to_their_limit():
    module = photo_module(gradient_limit=0.01)
    loss_of(module, pictures(2), torch.tensor([[0, 1], [1, 0]])).backward()
    module.on_before_optimizer_step(None)
    assert torch.nn.utils.get_total_norm([each.grad for each in module.parameters()]) == pytest.approx(0.01, rel=1e-3)


def test_the_backbone_gets_its_own_normalisation():
    config, seen = timm.get_pretrained_cfg("resnet18.a1_in1k"), []
    network = photo_module(backbone="resnet18.a1_in1k", normalisation="backbone").network
    network.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    network(pictures(2))
    expected = (pictures(2) / 255 - torch.tensor(config.mean)) / torch.tensor(config.std)
    torch.testing.assert_close(seen[0], expected.permute(0, 3, 1, 2))


def test_the_papers_network_keeps_the_head_convolution_and_imagenets_normalisation():
    module = photo_module(backbone="efficientnet_b1.ra4_e3600_r240_in1k")
    assert module.network.fused_channels == 24 + 112 + 1280
    assert (module.network.normalise.mean / 255).tolist() == pytest.approx([0.485, 0.456, 0.406])
    assert "backbone.head_convolution.0.weight" in changed_by_a_step(module, [[0, 1], [1, 0]])


def foundation(**settings):
    torch.manual_seed(0)
    module = photo_module(network="foundation", backbone="test_vit", head_width=0, **settings)
    torch.nn.init.normal_(module.network.branches[0].classify[1].weight)
    return module


def test_the_foundation_network_has_timms_features_however_much_is_frozen():
    network = foundation().network.eval()
    tokens = network.backbone.forward_features(network.normalise(pictures(3)))
    for depth in 0, 0.5, 1:
        embeddings = foundation(frozen_depth=depth).network.eval()(pictures(3)).embeddings[0]
        torch.testing.assert_close(embeddings, torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))


def test_the_heads_also_read_the_patches_mean_and_deviation_under_the_last_blocks_attention():
    network, seen = foundation(frozen_depth=1, parts=0).network.eval(), []
    attention = network.backbone.blocks[-1].attn
    attention.fused_attn = False
    attention.attn_drop.register_forward_hook(lambda *given: seen.append(given[-1]))
    patches = network.backbone.forward_features(network.normalise(pictures(1)))[0, 1:].numpy()
    weights = seen[0][0, :, 0, 1:].mean(0).numpy()
    mean, deviation = network.encode(pictures(1))[0].chunk(4)[2:]
    assert mean.numpy() == pytest.approx(np.average(patches, 0, weights), abs=1e-4)
    assert deviation.square().numpy() == pytest.approx(np.cov(patches.T, aweights=weights, ddof=0).diagonal(), abs=1e-3)


def test_a_head_starts_at_the_shrunken_discriminant():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 200, p=[0.6, 0.3, 0.1])
    features = rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6)) + np.eye(6)[labels]
    head = torch.nn.Linear(6, 4)
    set_to_discriminant(head, torch.tensor(features).float(), torch.tensor(labels), torch.ones(200).double(), 0.1, 6)
    expected = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.5).fit(features, labels).predict(features)
    assert head(torch.tensor(features).float()).argmax(1).tolist() == expected.tolist()


def test_parts_are_found_without_labels_and_each_keeps_its_own_mark():
    """Either the thorax or the leg is banded, so the mean of the patches is the same in both classes."""
    thorax, leg, band, background = torch.eye(4)
    patches = torch.stack([thorax, leg, background]).repeat(2, 1, 1)
    patches[[0, 1], [0, 1]] += 0.3 * band
    shown, parts = shown_patches(patches, torch.tensor([[0.4, 0.4, 0.2]] * 2)), Parts(2, 4)
    parts.fit([shown])
    pooled = parts(shown).view(2, 2, 4)[:, parts.prototypes.argmax(1).argsort()] / 2
    torch.testing.assert_close(pooled, normalize(patches[:, :2], dim=2), atol=1e-4, rtol=0)


def test_parts_are_the_same_however_much_is_frozen_and_the_learning_curve_does_not_read_them():
    networks = [foundation(frozen_depth=depth, parts=3).network.eval() for depth in (0, 0.5, 1)]
    for network in networks[1:]:
        torch.testing.assert_close(network(pictures(3)).logits, networks[0](pictures(3)).logits)
    plain = foundation(frozen_depth=1, parts=0).network.eval().encode(pictures(3))
    torch.testing.assert_close(networks[2].summary(networks[2].encode(pictures(3))), plain)


@pytest.mark.parametrize(
    ("depth", "training", "patches"), [(0.5, True, 2), (0, True, 2), (0.5, False, 4), (1, True, 4)]
)
def test_patches_are_dropped_only_for_blocks_that_are_learning(depth, training, patches):
    network, seen = foundation(frozen_depth=depth, patch_dropout=0.5).network.train(training), []
    network.backbone.blocks[-1].register_forward_pre_hook(lambda _, given: seen.append(given[0].shape[1]))
    network(pictures(2))
    assert seen == [1 + patches]


def test_only_a_foundation_encoders_last_blocks_learn():
    changed = changed_by_a_step(foundation(frozen_depth=0.5), [[0, 1], [1, 0]])
    assert {name.split(".")[2] for name in changed if name.startswith("backbone.blocks")} == set("345")
    assert not any(name.startswith(("backbone.patch_embed", "backbone.pos", "backbone.cls")) for name in changed)


def test_the_kept_patches_are_those_that_the_class_token_looks_at():
    whole, thinned = (foundation(frozen_depth=0.5, kept_patches=share).network.eval() for share in (1, 0.5))
    attention, seen = whole.backbone.blocks[2].attn, []
    attention.fused_attn = False
    attention.attn_drop.register_forward_hook(lambda *given: seen.append(given[-1]))
    tokens = whole.encode(pictures(1))[0]
    kept = 1 + seen[0][0, :, 0, 1:].mean(0).topk(2).indices
    torch.testing.assert_close(thinned.encode(pictures(1))[0], tokens[[0, *kept.tolist()]])


def test_clip_gets_its_own_normalisation_under_best(tiny_clip):
    network, seen = clip_module(tiny_clip, profile="best").network, []
    network.image.model.embeddings.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    network(pictures(2))
    expected = (pictures(2) / 255 - torch.tensor(OPENAI_CLIP_MEAN)) / torch.tensor(OPENAI_CLIP_STD)
    torch.testing.assert_close(seen[0], expected.permute(0, 3, 1, 2))


def test_the_shipped_backbones_exist_and_a_mistyped_one_gets_a_hint():
    sizes = {name: input_size(settings) for name, settings in load_experiment("vectorbrain", "paper").settings.items()}
    assert (sizes["full"], sizes["vit_large"], sizes["efficientnet_b4"]) == (240, 224, 320)
    with pytest.raises(InputError, match="Did you mean 'resnet18'"):
        photo_module(backbone="resent18")


def test_weights_that_cannot_be_downloaded_are_an_error(tiny_clip):
    with pytest.raises(InputError, match="could not be loaded"):
        photo_module(backbone="test_resnet", pretrained=True)
    with pytest.raises(InputError, match="could not be loaded"):
        clip_module(tiny_clip / "nowhere")


def test_the_fast_clip_has_the_loss_and_gradients_of_transformers_own(tiny_clip):
    module, labels = clip_module(tiny_clip), torch.tensor([0, 1, 1, 0, 1])
    fast = loss_of(module, pictures(5), labels[:, None])
    fast.backward()

    plain, tokenizer = CLIPModel.from_pretrained(tiny_clip), CLIPTokenizer.from_pretrained(tiny_clip)
    prompts = [module.settings.clip.prompts[LABEL["label"][label]].train[0] for label in labels]
    tokens = tokenizer(prompts, padding=True, truncation=True, max_length=20, return_tensors="pt")
    output = plain(**tokens, pixel_values=pictures(5).permute(0, 3, 1, 2) / 255)
    slow = bidirectional_contrastive_loss(output.logits_per_image, labels)
    slow.backward()

    torch.testing.assert_close(fast, slow)
    network, table = module.network, plain.text_model.embeddings.token_embedding.weight
    pairs = [(network.text.token_shift.grad, table.grad[network.text.trained_tokens])]
    for ours, theirs in (
        (network.image.model, plain.vision_model),
        (network.text.model.encoder, plain.text_model.encoder),
    ):
        pairs += [(a.grad, b.grad) for a, b in zip(ours.parameters(), theirs.parameters(), strict=True)]
    for ours, theirs in pairs:
        torch.testing.assert_close(torch.zeros_like(theirs) if ours is None else ours, theirs, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("variant", "learning"),
    [
        ("full", {"image", "text", "image_projection", "text_projection", "logit_scale"}),
        ("projection_only", {"image_projection", "text_projection", "logit_scale"}),
        ("frozen_text", {"image", "image_projection", "text_projection", "logit_scale"}),
        ("lstm", {"image", "text", "image_projection", "text_projection", "logit_scale", "lstm"}),
        ("vision_only", {"image", "branches"}),
    ],
)
def test_each_strategy_trains_its_own_parts(tiny_clip, variant, learning):
    changed = changed_by_a_step(clip_module(tiny_clip, variant), [[0]] * 3 + [[1]] * 3)
    assert {name.split(".")[0] for name in changed} == learning


@pytest.mark.parametrize("depth", [0.5, 1])
def test_freezing_does_not_change_clips_answers(tiny_clip, depth):
    answers = [clip_module(tiny_clip, frozen_depth=each).network(pictures(3)).logits[0] for each in (0, depth)]
    torch.testing.assert_close(*answers)


def test_padding_does_not_reach_a_short_videos_frames(tiny_clip):
    network, clip = clip_module(tiny_clip, "lstm").network.eval(), pictures(3)
    padded_otherwise = torch.cat([clip[:2], 255 - clip[2:]])
    first, second = (normalize(network(each).embeddings[0]) for each in (clip, padded_otherwise))
    torch.testing.assert_close(first[:2], second[:2])
    assert not torch.allclose(first[2], second[2])


def test_prompts_that_are_cut_to_the_same_tokens_are_refused(tiny_clip):
    with pytest.raises(InputError, match="same inference prompt"):
        clip_module(tiny_clip, **{"clip.max_tokens": 3})


@pytest.mark.parametrize("backbone", ["efficientnet_b0", "tf_efficientnet_b0"])
@pytest.mark.parametrize("size", [32, 45])
def test_the_fast_backward_pass_has_the_plain_loss_and_gradients(backbone, size, monkeypatch):
    monkeypatch.setattr(fast_backward, "_IS_X86", True)
    module = photo_module(backbone=backbone, dropout=0).double()
    module.network.normalise.register_forward_hook(lambda *given: given[-1].double())
    inputs, labels = torch.rand(4, size, size, 3) * 255, torch.tensor([[0, 1], [1, -1], [2, 0], [0, 0]])

    def step():
        loss = loss_of(module, inputs, labels)
        return loss, torch.autograd.grad(loss, list(module.parameters()))

    with mock.patch.object(fast_backward, "_of_weight", wraps=fast_backward._of_weight) as used:
        fast = step()
    assert used.called
    monkeypatch.setattr(fast_backward, "_STAND_INS", {})
    torch.testing.assert_close(fast, step(), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(("side", "stride"), [(3, 2), (5, 1), (5, 2), (7, 1)])
def test_the_fast_backward_pass_holds_in_bfloat16(side, stride, monkeypatch):
    monkeypatch.setattr(fast_backward, "_IS_X86", True)
    layer = torch.nn.Conv2d(16, 16, side, stride, side // 2, groups=16, bias=False)
    maps = torch.randn(2, 16, 12, 9, requires_grad=True)
    plain = torch.autograd.grad(layer(maps).square().sum(), [maps, layer.weight])
    with torch.autocast("cpu", torch.bfloat16), fast_backward.fast_backward(maps.device):
        output = layer(maps)
    for ours, theirs in zip(torch.autograd.grad(output.square().sum(), [maps, layer.weight]), plain, strict=True):
        assert (ours - theirs).norm() < 0.02 * theirs.norm()
