"""Variants: each network as a few values. This module needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from emberwatch.errors import EmberwatchError
from emberwatch.utils.settings import suggest_key

LEVELS = (8, 16, 32)
TIMM_PREFIX = "timm/"
OTHER_ATTENTION = ("simam", "ema", "cpca", "mlca", "cafm", "mpca")
STOCK_ANCHOR_SIZE = 640
STOCK_ANCHORS = {
    2: (((18, 22), (40, 48)), ((84, 80), (124, 184)), ((292, 200), (400, 432))),
    3: (((10, 13), (16, 30), (33, 23)), ((30, 61), (62, 45), (59, 119)), ((116, 90), (156, 198), (373, 326))),
}
"""By `anchors_per_head`, the widths and heights for each of `LEVELS` at `STOCK_ANCHOR_SIZE`. Three are YOLOv5's."""
CHOICES = {
    "block": ("conv", "repvgg", "dynamic"),
    "attention": (None, "cbam", *OTHER_ATTENTION),
    "attention_stride": (1, 2),
    "neck": ("pan", "bifpn", "light"),
    "anchors_per_head": (1, 2, 3, 4),
    "anchors": ("fitted", "stock"),
    "loss": ("aligned", "yolov5"),
}


@dataclass(frozen=True)
class Variant:
    """The defaults are YOLOv5s v5.0."""

    name: str
    backbone: str = "csp"
    """`csp` (YOLOv5's), `plain` (a stack of 3×3 convolutions), `dinov2`, or `timm/` and a model's name."""
    block: str = "conv"
    attention: str | None = None
    attention_stride: int = 1
    """The stride of the convolution in front of `csp`'s attention. 2 halves every later feature map."""
    neck: str = "pan"
    heads: tuple[int, ...] = LEVELS
    anchors_per_head: int = 3
    width: float = 0.5
    depth: float = 0.33
    scene: bool = False
    """If True, an image-level "is there fire" output scales the scores of the boxes."""
    anchors: str = "fitted"
    """`fitted` to the training boxes by K-means++, or the fixed `stock` ones."""
    loss: str = "aligned"
    """`aligned` (task-aligned assignment), or `yolov5`: YOLOv5's own, which adds objectness to the head."""

    def __post_init__(self) -> None:
        for key, choices in CHOICES.items():
            if getattr(self, key) not in choices:
                raise self._make_error(key, f"one of {', '.join(map(str, choices))}")
        if self.backbone not in ("csp", "plain", "dinov2") and not str(self.backbone).startswith(TIMM_PREFIX):
            raise self._make_error("backbone", f"csp, plain, dinov2 or {TIMM_PREFIX}NAME")
        if not isinstance(self.heads, list | tuple) or not self.heads or any(h not in LEVELS for h in self.heads):
            raise self._make_error("heads", f"a list of one or more of {list(LEVELS)}")
        object.__setattr__(self, "heads", tuple(sorted(set(self.heads))))
        if self.attention_stride != 1 and (self.backbone != "csp" or not self.attention):
            raise self._make_error("attention_stride", "1, except with attention on the csp backbone")
        if self.anchors == "stock" and self.anchors_per_head not in STOCK_ANCHORS:
            raise self._make_error("anchors_per_head", "2 or 3 with stock anchors")
        if self.loss == "yolov5" and self.scene:
            raise self._make_error("scene", "false with YOLOv5's loss, which does not train it")
        for key in ("width", "depth"):
            if not isinstance(getattr(self, key), int | float) or getattr(self, key) <= 0:
                raise self._make_error(key, "a number above 0")

    def _make_error(self, key: str, expected: str) -> EmberwatchError:
        return EmberwatchError(f"The variant {self.name} has {key}: {getattr(self, key)!r}. Use {expected}.")

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(head * self.attention_stride for head in self.heads)

    @property
    def multiple(self) -> int:
        """The number of which both sides of an input are a multiple."""
        return LEVELS[-1] * self.attention_stride

    @property
    def anchor_count(self) -> int:
        return len(self.heads) * self.anchors_per_head

    def get_stock_anchors(self, size: int) -> list[list[float]]:
        """Return the stock [width, height] of each anchor of each head, for an input whose longer side is `size`."""
        anchors = [anchor for head in self.heads for anchor in STOCK_ANCHORS[self.anchors_per_head][LEVELS.index(head)]]
        return [[side * size / STOCK_ANCHOR_SIZE for side in anchor] for anchor in anchors]

    def scale_channels(self, full_channels: int) -> int:
        return max(8, round(full_channels * self.width / 8) * 8)

    def scale_depth(self, full_depth: int) -> int:
        return max(1, round(full_depth * self.depth))


_EMBER = Variant("ember", "plain", "repvgg", "cbam", neck="light", anchors_per_head=2, width=1, depth=1, scene=True)
_EMBER_LARGE = replace(_EMBER, name="ember-large", width=2)
_YOLOV5S = [
    Variant("yolov5s"),
    Variant("yolov5s-repvgg", block="repvgg"),
    Variant("yolov5s-cbam", attention="cbam"),
    Variant("yolov5s-bifpn", neck="bifpn"),
    Variant("yolov5s-repvgg-cbam", block="repvgg", attention="cbam"),
    Variant("yolov5s-bifpn-cbam", attention="cbam", neck="bifpn"),
    Variant("yolov5s-repvgg-bifpn", block="repvgg", neck="bifpn"),
    Variant("yolov5s-rbc", block="repvgg", attention="cbam", neck="bifpn"),
    Variant("yolov5s-rbc-strided", block="repvgg", attention="cbam", attention_stride=2, neck="bifpn"),
    *(Variant(f"yolov5s-{name}", attention=name) for name in OTHER_ATTENTION),
    Variant("yolov5s-stock-anchors", anchors="stock"),
    Variant("yolov5s-own-loss", loss="yolov5"),
    Variant("yolov5s-dynamic", block="dynamic"),
    Variant("yolov5s-pruned", heads=(16, 32)),
    Variant("yolov5s-dynamic-pruned", block="dynamic", heads=(16, 32)),
]
_OTHERS = [
    Variant("yolov5m", width=0.75, depth=0.67),
    Variant("yolov5l", width=1, depth=1),
    Variant("yolov5x", width=1.25, depth=1.33),
    Variant("yolov5s-mobilenetv2", f"{TIMM_PREFIX}mobilenetv2_100.ra_in1k"),
    Variant("yolov5s-mobilenetv3", f"{TIMM_PREFIX}mobilenetv3_small_100.lamb_in1k"),
    Variant("yolov5s-efficientnet", f"{TIMM_PREFIX}efficientnet_b0.ra_in1k"),
    replace(_EMBER, name="ember-teacher", backbone=f"{TIMM_PREFIX}convnext_pico.d1_in1k", attention=None, width=2),
    replace(
        _EMBER, name="ember-teacher-dinov2", backbone="dinov2", block="conv", attention=None, width=2, anchors="stock"
    ),
]
VARIANTS = {variant.name: variant for variant in (_EMBER, _EMBER_LARGE, *_YOLOV5S, *_OTHERS)}
WIDTH_SUFFIXES = {"-half": 0.5, "-quarter": 0.25}
"""Any variant's name takes one of these suffixes, for that fraction of its width."""


def resolve_variant(name: str, custom: Mapping[str, Mapping[str, Any]] | None = None) -> Variant:
    """Return a built-in variant, or one of `custom`: changes to the built-in variant that their `base` names."""
    custom = custom or {}
    if name in custom:
        changes = dict(custom[name])
        base = resolve_variant(str(changes.pop("base", "yolov5s")))
        keys = [field.name for field in fields(Variant) if field.name != "name"]
        unknown_keys = [key for key in changes if key not in keys]
        if unknown_keys:
            raise EmberwatchError(
                f"The variant {name} has the unknown key {unknown_keys[0]}. {suggest_key(unknown_keys[0], keys)}"
            )
        return replace(base, name=name, **changes)
    if name in VARIANTS:
        return VARIANTS[name]
    for suffix, fraction in WIDTH_SUFFIXES.items():
        if name.endswith(suffix):
            base = resolve_variant(name.removesuffix(suffix), custom)
            return replace(base, name=name, width=base.width * fraction)
    raise EmberwatchError(f"There is no variant {name}. {suggest_key(name, [*VARIANTS, *custom])}")
