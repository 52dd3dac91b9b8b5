"""Emberwatch: fire and smoke detection for cameras, on a CPU."""

from typing import TYPE_CHECKING, Any

from emberwatch import telemetry
from emberwatch.errors import EmberwatchError

if TYPE_CHECKING:
    from emberwatch.runtime.detections import Detections
    from emberwatch.runtime.detector import Detector

__all__ = ["CLASSES", "Detections", "Detector", "EmberwatchError"]

CLASSES = ("fire", "smoke")

telemetry.disable_telemetry()


def __getattr__(name: str) -> Any:
    """Load NumPy and the inference engines on first use, so that the command line starts at once."""
    if name in ("Detections", "Detector"):
        from emberwatch.runtime import detector

        return getattr(detector, name)
    raise AttributeError(f"module 'emberwatch' has no attribute {name!r}")
