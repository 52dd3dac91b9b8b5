"""Convert high bit depth and HDR pixel values to 8-bit values with visible contrast."""

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

PQ_TRANSFER, HLG_TRANSFER = 16, 18  # transfer characteristics of ITU-T H.273
HDR_TRANSFERS = (PQ_TRANSFER, HLG_TRANSFER)

_FULL_SCALES = (1.0, 255.0, 1023.0, 4095.0, 16383.0, 65535.0)
_MIN_GRAY_SPAN, _MIN_COLOR_SPAN = 0.5, 0.25  # fractions of the full scale, below which the contrast is stretched
_MAX_NO_DATA_VALUE = -9999.0  # raster tools mark missing pixels with this value or a lower one
_REFERENCE_WHITE_NITS = 203.0  # ITU-R BT.2408
_HIGHLIGHT_KNEE = 0.75  # relative to reference white
_DISPLAY_GAMMA = 2.4
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def scale_to_uint8(samples: NDArray[Any]) -> NDArray[np.uint8]:
    """Map gray (height, width) or color (height, width, 3) `samples` of any numeric type to 0..255.

    Sensors store 10 to 14 significant bits in 16, so the full scale is inferred from the maximum. Samples that span a
    small part of it, such as thermal counts, are stretched. A median filter keeps defective pixels out of the range.
    """
    values = samples.astype(np.float32)
    is_valid = np.isfinite(values) & (values > _MAX_NO_DATA_VALUE)
    if not is_valid.all():
        values[~is_valid] = values[is_valid].min() if is_valid.any() else 0
    filtered = cv2.medianBlur(values, 3)
    minimum, maximum = float(filtered.min()), float(filtered.max())
    full_scale = next((scale for scale in _FULL_SCALES if maximum <= scale), maximum)
    min_span = full_scale * (_MIN_GRAY_SPAN if values.ndim == 2 else _MIN_COLOR_SPAN)
    needs_stretch = maximum > minimum and (minimum < 0 or maximum - minimum < min_span)
    black, white = (minimum, maximum) if needs_stretch else (0.0, full_scale)
    return np.rint((values.clip(black, white) - black) * (255 / (white - black))).astype(np.uint8)


def convert_hdr_to_sdr(rgb: NDArray[np.uint8], transfer: int) -> NDArray[np.uint8]:
    """Tone-map BT.2020 `rgb`, whose `transfer` is one of `HDR_TRANSFERS`, to BT.709.

    FFmpeg's scaler has this conversion, but needs 3 s of setup for each thread and frame size.
    """
    linear = cv2.transform(cv2.LUT(rgb, _compute_linear_values(transfer)), _BT2020_TO_BT709).clip(min=0)
    headroom = 1 - _HIGHLIGHT_KNEE
    excess = (linear - _HIGHLIGHT_KNEE).clip(min=0)
    compressed = np.minimum(linear, _HIGHLIGHT_KNEE) + headroom * excess / (excess + headroom)
    return np.rint(255 * compressed ** (1 / _DISPLAY_GAMMA)).astype(np.uint8)


@cache
def _compute_linear_values(transfer: int) -> NDArray[np.float32]:
    """Return the light of each 8-bit code relative to reference white, by the formulas of ITU-R BT.2100."""
    signal = np.arange(256) / 255
    if transfer == PQ_TRANSFER:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * ((power - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    return (nits / _REFERENCE_WHITE_NITS).astype(np.float32)
