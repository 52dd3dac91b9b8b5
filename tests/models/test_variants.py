from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import timm
import torch

from emberwatch import EmberwatchError
from emberwatch.export.metadata import write_model
from emberwatch.export.onnx_export import export_onnx
from emberwatch.models import complexity_cache
from emberwatch.models.backbones import ATTENTION
from emberwatch.models.complexity import compute_complexity
from emberwatch.models.layers.dynamic_conv import DynamicConv
from emberwatch.models.layers.mpca import MPCA
from emberwatch.models.layers.repvgg import RepVGG
from emberwatch.models.network import DetectionNetwork
from emberwatch.models.variants import OTHER_ATTENTION, VARIANTS, resolve_variant
from emberwatch.runtime.engines import ENGINES, list_available_engines
from emberwatch.training.distributed import DistributedContext
from emberwatch.training.torch_engine import TorchEngine
from emberwatch.training.trainer import Trainer
from tests.support.blobs import make_anchors, make_batch, make_train_settings

MINIMAL = replace(resolve_variant("ember-quarter"), depth=0.1, heads=(32,), block="conv", scene=False)
EXPORTED_VARIANTS = [
    replace(MINIMAL, name="dynamic-with-all-attention", block="dynamic", loss="yolov5"),
    replace(MINIMAL, name="dinov2-3-blocks", backbone="dinov2", heads=(8,)),
]
"""Capturing a graph takes seconds, so each layer that tests/export lacks is exported in a minimal network."""


def chain_other_attention(channels):
    return torch.nn.Sequential(*(ATTENTION[name](channels) for name in OTHER_ATTENTION))


def train_one_step(variant, blobs):
    """Return a network after one step, an image of another shape than the export's example, and the outputs on it."""
    torch.manual_seed(0)
    network = DetectionNetwork(variant, make_anchors(variant), 128)
    batch = make_batch(blobs[:4], make_train_settings(size=128, batch=2), variant.multiple)
    before = [parameter.clone() for parameter in network.parameters() if parameter.ndim == 4]
    losses, _ = Trainer(network, None, 1e-3, DistributedContext(torch.device("cpu"))).train_step(batch, 0, 0)
    after = [parameter for parameter in network.parameters() if parameter.ndim == 4]
    assert all(loss.isfinite() for loss in losses.values())
    assert np.mean([not torch.equal(*pair) for pair in zip(before, after, strict=True)]) > 0.9
    image = np.hstack([*batch.images.numpy()])
    set_batch_statistics(network, torch.from_numpy(np.stack([image, image[::-1] // 2])))
    outputs = TorchEngine(network).run(image)
    assert outputs[0].shape[1] == len(network.make_priors(*image.shape[:2]))
    assert outputs[1].std() > 0.005
    return network, image, outputs


def assert_same_outputs(engine, image, expected_outputs):
    for expected, actual in zip(expected_outputs, engine.run(image), strict=True):
        np.testing.assert_allclose(actual, expected, atol=0.01 * np.abs(expected).max())


@pytest.mark.slow
@pytest.mark.parametrize("name", VARIANTS)
def test_variant_survives_training_and_fusion(name, blobs):
    network, image, outputs = train_one_step(resolve_variant(f"{name}-quarter"), blobs)
    assert_same_outputs(TorchEngine(network.fuse()), image, outputs)


@pytest.mark.slow
@pytest.mark.parametrize("variant", EXPORTED_VARIANTS, ids=lambda variant: variant.name)
def test_layer_survives_export(variant, blobs, tmp_path, monkeypatch):
    monkeypatch.setitem(ATTENTION, "cbam", chain_other_attention)
    monkeypatch.setattr("emberwatch.models.dinov2.PYRAMID_BLOCKS", (0, 1, 2))
    monkeypatch.setattr("timm.create_model", partial(timm.create_model, depth=3))
    network, image, outputs = train_one_step(variant, blobs)
    write_model(export_onnx(network.fuse()), network.get_model_info(), tmp_path / "model.onnx")
    for engine in list_available_engines():
        assert_same_outputs(ENGINES[engine]((tmp_path / "model.onnx").read_bytes(), 1), image, outputs)


@torch.no_grad()
def set_batch_statistics(network, images):
    """Give the batch norms the statistics of `images`. With their initial ones, activations vanish."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    network.train()(images)


def test_repvgg_backbone_has_the_parameters_of_table_2():
    variant = VARIANTS["yolov5s-repvgg"]
    layers = [
        layer for stage in DetectionNetwork(variant, make_anchors(variant), 640).backbone.stages for layer in stage
    ]
    counts = [sum(parameter.numel() for parameter in layer.parameters()) for layer in layers]
    assert counts == [3520, 20736, 18816, 82432, 156928, 328704, 625152, 1312768, 656896, 1182720]


@pytest.mark.slow
def test_complexity_matches_the_paper():
    plain, repvgg, pruned = (
        compute_complexity(VARIANTS[name]) for name in ("yolov5s", "yolov5s-repvgg", "yolov5s-pruned")
    )
    assert plain["params"] == pytest.approx(7.06e6, rel=0.002)
    assert plain["gflops"] == pytest.approx(16.3, abs=0.1)
    assert repvgg == plain
    assert pruned["gflops"] < plain["gflops"]


def test_strided_repvgg_gradient_equals_fused_gradient():
    block, images = RepVGG(8, 16, 3, 2).eval(), torch.rand(4, 8, 144, 144, requires_grad=True)

    def compute_gradient():
        outputs = block.to(memory_format=torch.channels_last)(images.to(memory_format=torch.channels_last))
        outputs.square().sum().backward()
        gradient, images.grad = images.grad, None
        return gradient

    branched = compute_gradient()
    block.fuse()
    torch.testing.assert_close(compute_gradient(), branched, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("arguments", [(8, 8, 3, 1), (8, 16, 3, 2)])
def test_repvgg_with_frozen_norms_has_the_gradients_of_its_branches(arguments):
    block, images = RepVGG(*arguments), torch.randn(2, 8, 10, 10) + 1
    block(images)  # moves the statistics

    def compute_gradients():
        return torch.autograd.grad(block(images).square().mean(), list(block.parameters()))

    block.eval()
    expected = compute_gradients()
    for module in block.modules():
        module.training = not isinstance(module, torch.nn.BatchNorm2d)
    assert block.dense.has_frozen_norm
    torch.testing.assert_close(compute_gradients(), expected)


@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (1, 1)])
def test_dynamic_convolution_treats_each_image_alone(kernel, stride):
    layer, images = DynamicConv(4, 6, kernel, stride).eval(), torch.randn(3, 4, 8, 8) + torch.randn(3, 4, 1, 1)
    torch.testing.assert_close(layer(images), torch.cat([layer(image[None]) for image in images]))


def test_custom_variant_overrides_its_base():
    variant = resolve_variant("mine", {"mine": {"base": "yolov5s-rbc-half", "heads": [16, 8]}})
    assert (variant.name, variant.block, variant.width, variant.strides) == ("mine", "repvgg", 0.25, (8, 16))
    assert DetectionNetwork(variant, make_anchors(variant), 64)(torch.zeros(1, 64, 64, 3))[0].shape == (
        1,
        3 * (64 + 16),
        2,
    )


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("embre", {}, "Did you mean ember"),
        ("mine", {"widht": 1}, "Did you mean width"),
        ("mine", {"neck": "fpn"}, "one of pan"),
        ("mine", {"heads": [4]}, "heads"),
        ("mine", {"heads": 16}, "heads"),
        ("mine", {"base": "ember", "anchors": "stock", "anchors_per_head": 4}, "3 with stock anchors"),
    ],
)
def test_invalid_variant_names_the_key(name, changes, message):
    with pytest.raises(EmberwatchError, match=message):
        resolve_variant(name, {"mine": changes})


def test_variant_costs_are_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(complexity_cache, "VARIANTS", {"ember": VARIANTS["ember"]})
    first = complexity_cache.list_variant_costs()
    monkeypatch.setattr("emberwatch.models.complexity.compute_complexity", None)
    assert (
        complexity_cache.list_variant_costs() == first == [{"name": "ember", **compute_complexity(VARIANTS["ember"])}]
    )


def test_mpca_with_zero_weights_applies_three_half_gates():
    layer, images = MPCA(4).eval(), torch.randn(2, 4, 5, 7)
    for parameter in layer.parameters():
        parameter.data.zero_()
    torch.testing.assert_close(layer(images), images / 8)
