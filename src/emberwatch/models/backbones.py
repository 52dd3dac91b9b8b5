"""Backbones: RGB values of 0 to 1 in, feature maps at strides 8, 16 and 32 out."""

from functools import partial

import torch
from torch import Tensor, nn

from emberwatch.models.dinov2 import Dinov2Backbone
from emberwatch.models.layers.cafm import CAFM
from emberwatch.models.layers.cbam import CBAM
from emberwatch.models.layers.conv import Block, ConvNormAct
from emberwatch.models.layers.cpca import CPCA
from emberwatch.models.layers.csp import C3, SPP, Focus
from emberwatch.models.layers.dynamic_conv import DynamicConv
from emberwatch.models.layers.ema_attention import EMA
from emberwatch.models.layers.mlca import MLCA
from emberwatch.models.layers.mpca import MPCA
from emberwatch.models.layers.repvgg import RepVGG
from emberwatch.models.layers.simam import SimAM
from emberwatch.models.variants import LEVELS, TIMM_PREFIX, Variant

ATTENTION = {"cbam": CBAM, "simam": SimAM, "ema": EMA, "cpca": CPCA, "mlca": MLCA, "cafm": CAFM, "mpca": MPCA}
PLAIN_STEM_CHANNELS = 24
PLAIN_STAGES = ((32, 2), (64, 5), (160, 4))
"""Channels and blocks at strides 8, 16 and 32."""
PRETRAINED_LEARNING_RATE_SCALE = 0.08
"""An ImageNet backbone learns at this fraction of the rate, so that it does not forget."""

ReluConv = partial(ConvNormAct, activation=nn.ReLU)


def get_csp_block(variant: Variant) -> Block:
    """Return the block that replaces an ordinary convolution in YOLOv5's backbone and neck."""
    return DynamicConv if variant.block == "dynamic" else ConvNormAct


def get_plain_block(variant: Variant) -> Block:
    """Return the 3×3 block of the plain backbone and the light neck. Unlike SiLU, ReLU is free in INT8."""
    blocks: dict[str, Block] = {"conv": ReluConv, "repvgg": RepVGG, "dynamic": DynamicConv}
    return blocks[variant.block]


class SequentialBackbone(nn.Module):
    def __init__(self, stages: list[nn.Sequential], channels: list[int]) -> None:
        super().__init__()
        self.stages, self.channels = nn.ModuleList(stages), channels

    def forward(self, x: Tensor) -> list[Tensor]:
        feature_maps = []
        for stage in self.stages:
            x = stage(x)
            feature_maps.append(x)
        return feature_maps


def make_csp_backbone(variant: Variant) -> SequentialBackbone:
    """Build YOLOv5 v5.0's backbone. RepVGG replaces the strided convolutions; attention follows the first C3."""
    block = get_csp_block(variant)
    downsample = partial(RepVGG, activation=nn.SiLU) if variant.block == "repvgg" else block
    c2, c4, c8, c16, c32 = (variant.scale_channels(full) for full in (64, 128, 256, 512, 1024))
    shallow_depth, full_depth = variant.scale_depth(3), variant.scale_depth(9)
    stem = [Focus(c2, ConvNormAct), downsample(c2, c4, 3, 2), C3(c4, c4, shallow_depth, block, residual=True)]
    if variant.attention:
        stem += [block(c4, c4, 3, variant.attention_stride), ATTENTION[variant.attention](c4)]
    stages = [
        nn.Sequential(*stem, downsample(c4, c8, 3, 2), C3(c8, c8, full_depth, block, residual=True)),
        nn.Sequential(downsample(c8, c16, 3, 2), C3(c16, c16, full_depth, block, residual=True)),
        nn.Sequential(downsample(c16, c32, 3, 2), SPP(c32, c32, block), C3(c32, c32, shallow_depth, block)),
    ]
    return SequentialBackbone(stages, [c8, c16, c32])


def make_plain_backbone(variant: Variant) -> SequentialBackbone:
    """Build a stack of dense 3×3 convolutions, which a CPU runs fastest, after a stem of stride 4."""
    block = get_plain_block(variant)
    channels = [variant.scale_channels(full) for full in (PLAIN_STEM_CHANNELS, *(full for full, _ in PLAIN_STAGES))]
    stages = []
    for input_channels, output_channels, (_, block_count) in zip(channels, channels[1:], PLAIN_STAGES, strict=False):
        blocks = [block(output_channels, output_channels, 3) for _ in range(variant.scale_depth(block_count) - 1)]
        stages.append(nn.Sequential(block(input_channels, output_channels, 3, 2), *blocks))
    stages[0].insert(0, ReluConv(3, channels[0], 4, 4))
    if variant.attention:
        stages[-1].append(ATTENTION[variant.attention](channels[-1]))
    stages[-1].append(SPP(channels[-1], channels[-1], ReluConv, pools=2))
    return SequentialBackbone(stages, channels[1:])


class TimmBackbone(nn.Module):
    """An ImageNet model from timm. Only `pretrained` downloads anything."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, variant: Variant, pretrained: bool) -> None:
        import timm

        super().__init__()
        name = variant.backbone.removeprefix(TIMM_PREFIX)
        self.body = timm.create_model(name, pretrained, features_only=True, out_indices=(-3, -2, -1))
        info, config = self.body.feature_info, self.body.pretrained_cfg
        self.channels: list[int] = info.channels()  # type: ignore[union-attr, operator]
        assert tuple(info.reduction()) == LEVELS  # type: ignore[union-attr, operator]
        for buffer, key in (("mean", "mean"), ("deviation", "std")):
            self.register_buffer(buffer, torch.tensor(config[key]).view(1, 3, 1, 1))  # type: ignore[index]
        self.attention = ATTENTION[variant.attention](self.channels[-1]) if variant.attention else nn.Identity()

    def forward(self, x: Tensor) -> list[Tensor]:
        *fine, coarse = self.body((x - self.mean) / self.deviation)
        return [*fine, self.attention(coarse)]

    def get_learning_rate_scales(self) -> dict[nn.Parameter, float]:
        return dict.fromkeys(self.parameters(), PRETRAINED_LEARNING_RATE_SCALE)


def make_backbone(variant: Variant, pretrained: bool) -> SequentialBackbone | TimmBackbone | Dinov2Backbone:
    if variant.backbone == "dinov2":
        return Dinov2Backbone(variant.scale_channels(32), variant.scale_channels(64), pretrained)
    if variant.backbone.startswith(TIMM_PREFIX):
        return TimmBackbone(variant, pretrained)
    return {"csp": make_csp_backbone, "plain": make_plain_backbone}[variant.backbone](variant)
