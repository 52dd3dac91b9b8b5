"""Necks: the backbone's maps in, one map per head out. Layers that only a dropped head needs are not built.

Levels 0, 1 and 2 are strides 8, 16 and 32. Layers are keyed by level, so a pruned variant keeps its parent's names.
"""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from emberwatch.models.backbones import ReluConv, get_csp_block, get_plain_block
from emberwatch.models.layers.conv import ConvNormAct
from emberwatch.models.layers.csp import C3
from emberwatch.models.layers.weighted_concat import WeightedConcat
from emberwatch.models.variants import LEVELS, Variant

LIGHT_CHANNELS = (32, 64, 96)
TOP = len(LEVELS) - 1


def _upsample(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0)


class Neck(nn.Module):
    """A path from the coarsest level down to the finest head, then one back up to the coarsest head."""

    def __init__(self, variant: Variant, full_channels: tuple[int, ...]) -> None:
        super().__init__()
        self.heads = [LEVELS.index(head) for head in variant.heads]
        self.top_down_levels = range(TOP - 1, self.heads[0] - 1, -1)
        self.bottom_up_levels = range(self.heads[0] + 1, self.heads[-1] + 1)
        self.widths = [variant.scale_channels(full) for full in full_channels]
        self.channels = [self.widths[level] for level in self.heads]
        self.layers = nn.ModuleDict()


class PANet(Neck):
    """YOLOv5's PANet. As `bifpn`, its joins have learned weights, and the way up links back to the backbone."""

    def __init__(self, variant: Variant, inputs: list[int]) -> None:
        super().__init__(variant, (256, 512, 1024))
        self.bifpn = variant.neck == "bifpn"
        block, repeats, widths = get_csp_block(variant), variant.scale_depth(3), self.widths
        current = list(inputs)
        for level in self.top_down_levels:
            self.layers[f"reduce{level}"] = block(current[level + 1], widths[level])
            self.layers[f"join_down{level}"] = WeightedConcat(2, self.bifpn)
            self.layers[f"down{level}"] = C3(widths[level] + inputs[level], widths[level], repeats, block)
            current[level] = widths[level]
        for level in self.bottom_up_levels:
            linked = self._get_links(level, inputs, current) if self.bifpn else [widths[level - 1]]
            self.layers[f"halve{level}"] = block(widths[level - 1], widths[level - 1], 3, 2)
            self.layers[f"join_up{level}"] = WeightedConcat(1 + len(linked), self.bifpn)
            self.layers[f"up{level}"] = C3(widths[level - 1] + sum(linked), widths[level], repeats, block)
            current[level] = widths[level]
        self.channels = [current[level] for level in self.heads]

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        current, reduced = list(inputs), {}
        for level in self.top_down_levels:
            reduced[level + 1] = self.layers[f"reduce{level}"](current[level + 1])
            joined = self.layers[f"join_down{level}"]([_upsample(reduced[level + 1]), inputs[level]])
            current[level] = self.layers[f"down{level}"](joined)
        for level in self.bottom_up_levels:
            linked = self._get_links(level, inputs, current) if self.bifpn else [reduced[level]]
            joined = self.layers[f"join_up{level}"]([self.layers[f"halve{level}"](current[level - 1]), *linked])
            current[level] = self.layers[f"up{level}"](joined)
        return [current[level] for level in self.heads]

    @staticmethod
    def _get_links(level: int, inputs: list[Any], current: list[Any]) -> list[Any]:
        """Return the backbone's entry of `level` and the top-down path's, which the top level lacks."""
        return [inputs[level]] if level == TOP else [inputs[level], current[level]]


class LightBiFPN(Neck):
    """A BiFPN that adds, with one 3×3 block per node. The batch norm before each sum serves as its learned weight."""

    def __init__(self, variant: Variant, inputs: list[int]) -> None:
        super().__init__(variant, LIGHT_CHANNELS)
        block, widths = get_plain_block(variant), self.widths
        for level in (TOP, *self.top_down_levels):
            is_same_width = inputs[level] == widths[level]
            self.layers[f"enter{level}"] = nn.Identity() if is_same_width else ReluConv(inputs[level], widths[level])
        for level in self.top_down_levels:
            self.layers[f"reduce{level}"] = ReluConv(widths[level + 1], widths[level])
            self.layers[f"down{level}"] = block(widths[level], widths[level], 3)
        for level in self.bottom_up_levels:
            self.layers[f"halve{level}"] = ConvNormAct(widths[level - 1], widths[level], 2, 2, nn.ReLU)
            self.layers[f"up{level}"] = block(widths[level], widths[level], 3)

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        current = {level: self.layers[f"enter{level}"](inputs[level]) for level in (TOP, *self.top_down_levels)}
        for level in self.top_down_levels:
            above = _upsample(self.layers[f"reduce{level}"](current[level + 1]))
            current[level] = self.layers[f"down{level}"](current[level] + above)
        for level in self.bottom_up_levels:
            current[level] = self.layers[f"up{level}"](
                current[level] + self.layers[f"halve{level}"](current[level - 1])
            )
        return [current[level] for level in self.heads]


def make_neck(variant: Variant, inputs: list[int]) -> Neck:
    return LightBiFPN(variant, inputs) if variant.neck == "light" else PANet(variant, inputs)
