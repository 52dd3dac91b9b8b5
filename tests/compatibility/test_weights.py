"""Weights that earlier releases wrote still load: tensor names are derived from Python attribute names."""

import gzip
import json

import numpy as np
import pytest
import torch

from emberwatch.models.network import DetectionNetwork
from emberwatch.models.serialization import load_network, load_tensors
from emberwatch.models.variants import resolve_variant
from tests.support.releases import FIXTURES, RELEASES, read_fixture_json


@pytest.mark.parametrize("release", RELEASES)
def test_released_weights_load_completely(release):
    path = FIXTURES / release / "models/champion.safetensors"
    expected = read_fixture_json(release, "expected.json")["weights"]
    network = load_network(path)
    assert (network.variant.name, network.size) == (expected["variant"]["name"], expected["size"])
    np.testing.assert_allclose(network.anchors, expected["anchors"])
    stored_tensors, _ = load_tensors(path)
    for name, tensor in network.state_dict().items():
        assert torch.equal(tensor, stored_tensors[name].to(tensor.dtype)), name


@pytest.mark.slow
def test_variants_keep_their_tensor_names_and_shapes():
    released_shapes = [
        json.loads(gzip.decompress((FIXTURES / r / "tensor_names.json.gz").read_bytes())) for r in RELEASES
    ]
    for name, shapes in released_shapes[-1].items():
        variant = resolve_variant(name)
        with torch.device("meta"):
            network = DetectionNetwork(variant, np.ones((variant.anchor_count, 2)), 64)
        assert {key: list(tensor.shape) for key, tensor in network.state_dict().items()} == shapes, name
