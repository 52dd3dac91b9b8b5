"""The schema of `cameras.yaml`."""

from pathlib import Path

from pydantic import Field

from emberwatch.alarms.settings import Mask, Polygon, RuleSettings
from emberwatch.drift.settings import DriftSettings
from emberwatch.errors import EmberwatchError
from emberwatch.events.settings import ReceiverSettings
from emberwatch.runtime.model_info import INPUT_SIZES
from emberwatch.utils.settings import Settings

FORMAT_VERSION = 1
MAX_NAME_LENGTH = 100


def validate_camera_name(name: str) -> str:
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise EmberwatchError(f"A camera name must be 1 to {MAX_NAME_LENGTH} printable characters.")
    return name


class CameraSettings(Settings):
    source: str | None = Field(
        default=None,
        repr=False,
        description="A URL, a USB number, a video or a directory. Omit it for a camera that posts frames to `serve`.",
    )
    substream: str | None = Field(
        default=None,
        repr=False,
        description="The URL of a low-resolution stream to analyse. `source` then gives snapshots.",
    )
    certificate: Path | None = Field(
        default=None,
        description="A PEM file with the camera's own certificate, the only one accepted for HTTPS and RTSPS.",
    )
    interval: float | None = Field(
        default=None, gt=0, description="Seconds between frames, if the source does not say."
    )
    size: int | None = Field(
        default=None,
        ge=INPUT_SIZES[0],
        le=INPUT_SIZES[-1],
        description="The longer side that the network sees. Default: `--size`.",
    )
    tiles: bool = Field(
        default=True, description="Also analyse tiles of large frames at native scale, for small flames."
    )
    distant_smoke: bool | None = Field(
        default=None,
        description="Compare frames with their past, for distant plumes. Default: on for slow, fixed cameras.",
    )
    masks: list[Mask] = Field(
        default=[], description="Areas to ignore. Each is an area, or a mapping with `area` and `label`."
    )
    zones: dict[str, Polygon] = Field(default={}, description="Named areas. If there are any, only they are watched.")
    rule: RuleSettings = Field(default=RuleSettings(), description="Keys of `rule` that differ for this camera.")


class CamerasConfig(ReceiverSettings):
    version: int = Field(default=FORMAT_VERSION, description="The format of this file.")
    cameras: dict[str, CameraSettings] = Field(
        default={}, description="Cameras by name. A plain string is the `source`."
    )
    rule: RuleSettings = Field(default=RuleSettings(), description="The alarm rule of all cameras.")
    drift: DriftSettings = Field(default=DriftSettings(), description="The drift checks of all cameras.")

    def get_camera_settings(self, name: str) -> CameraSettings:
        """Return the settings of camera `name`, with the site's rule where it sets none of its own."""
        camera = self.cameras.get(name, CameraSettings())
        overrides = camera.rule.model_dump(exclude_unset=True)
        overrides["thresholds"] = self.rule.thresholds | camera.rule.thresholds
        return camera.model_copy(update={"rule": self.rule.model_copy(update=overrides)})
