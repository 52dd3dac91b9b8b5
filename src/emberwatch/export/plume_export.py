"""From the plume network to an ONNX graph that takes a stack of any size."""

import logging
import warnings

import torch

from emberwatch.plumes.history import CHANNEL_COUNT
from emberwatch.plumes.model import INPUT_NAME, OUTPUT_NAME
from emberwatch.training.plumes.network import PlumeNetwork


def export_plume_network(network: PlumeNetwork) -> bytes:
    """Return the serialized graph, without the exporter's stack traces, which name local paths."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    example = torch.zeros(1, 96, 128, CHANNEL_COUNT, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            (example,),
            input_names=[INPUT_NAME],
            output_names=[OUTPUT_NAME],
            dynamic_shapes=({1: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")
    return model.SerializeToString()
