"""The `drift` section of the cameras file."""

from pydantic import Field

from emberwatch.utils.settings import Settings


class DriftSettings(Settings):
    sample_every_s: float = Field(default=1.0, ge=0, description="The minimum interval between two sampled frames.")
    window: int = Field(
        default=7, ge=1, le=25, description="The number of samples whose median is compared as one image."
    )
    persistence: int = Field(
        default=3, ge=1, description="The number of consecutive windows that start drift, end it, or form a baseline."
    )
