"""The settings of the alarm rule, and the polygons of masks and zones."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from emberwatch.utils.settings import Settings

Label = Literal["fire", "smoke"]


def _expand_rectangle(area: Any) -> Any:
    if isinstance(area, list | tuple) and len(area) == 4 and not isinstance(area[0], list | tuple):
        left, top, right, bottom = area
        return [(left, top), (right, top), (right, bottom), (left, bottom)]
    if not isinstance(area, list | tuple) or len(area) < 3:
        raise ValueError("write an area as [left, top, right, bottom], or as three or more [x, y] corners")
    return area


def _validate_corners(corners: list[tuple[float, float]]) -> list[tuple[float, float]]:
    if not all(0 <= value <= 1 for corner in corners for value in corner):
        raise ValueError("areas are fractions of the frame, from 0 to 1: divide pixels by the width and height")
    if any(min(values) == max(values) for values in zip(*corners, strict=True)):
        raise ValueError("this area has no width or no height")
    return corners


Polygon = Annotated[list[tuple[float, float]], BeforeValidator(_expand_rectangle), AfterValidator(_validate_corners)]


class Mask(Settings):
    area: Polygon = Field(description="`[left, top, right, bottom]` or `[x, y]` corners, as fractions of the frame.")
    label: Label | None = Field(
        default=None, description="The only class that the mask hides. By default it hides both."
    )

    @model_validator(mode="before")
    @classmethod
    def _wrap_bare_area(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Mask) else {"area": value}


class RuleSettings(Settings):
    rate: float = Field(default=3.2, gt=0, description="Frames analysed per second while no alarm is pending.")
    hold_s: float = Field(default=0.5, gt=0, description="Seconds for which a detection must persist to open an alarm.")
    clear_s: float = Field(default=10.0, gt=0, description="Seconds without a detection after which an alarm ends.")
    sure_fire: float = Field(default=0.4, ge=0, le=1, description="Score from which a static fire box counts in full.")
    sure_smoke: float = Field(
        default=0.8, ge=0, le=1, description="Score from which a static smoke box counts in full."
    )
    thresholds: dict[Label, Annotated[float, Field(gt=0, le=1)]] = Field(
        default={}, description="Scores, by class, that replace the model's calibrated thresholds."
    )
    verify: bool = Field(default=True, description="Run the model's verifier, if it has one, before an alarm opens.")
