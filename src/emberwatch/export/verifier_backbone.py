"""Export of the verifier's backbone: `python -m emberwatch.export.verifier_backbone FILE`."""

import sys
from pathlib import Path

import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from emberwatch.models.dinov2 import CropEncoder
from emberwatch.runtime.verifier import CROP_SIZE, GRID_SIZE, INPUT_NAMES, OUTPUT_NAME


class _TokenScaledLinear(nn.Module):
    """A linear layer that scales each token to a maximum of 1 for the matrix product.

    A few tokens have activations far above the rest. With one INT8 scale for all, the others would round to zero.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(linear.weight.T.contiguous()), linear.bias

    def forward(self, x: Tensor) -> Tensor:
        scales = x.abs().amax(-1, keepdim=True)
        return (x * scales.reciprocal()) @ self.weight * scales + self.bias


def export_verifier_backbone(encoder: CropEncoder, path: Path) -> None:
    """Write `encoder`, which is changed in place, as an ONNX file with INT8 matrix products."""
    for name, module in list(encoder.named_modules()):
        if isinstance(module, nn.Linear):
            encoder.set_submodule(name, _TokenScaledLinear(module))
    example = torch.zeros(1, CROP_SIZE, CROP_SIZE, 3, dtype=torch.uint8), torch.ones(1, GRID_SIZE**2)
    program = torch.onnx.export(
        encoder.eval(), example, input_names=INPUT_NAMES, output_names=[OUTPUT_NAME], verbose=False
    )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of the exporting machine
    # 7-bit weights, since 8 bits overflow silently on CPUs without VNNI.
    quantize_dynamic(model, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)


if __name__ == "__main__":
    export_verifier_backbone(CropEncoder(CROP_SIZE), Path(sys.argv[1]))
