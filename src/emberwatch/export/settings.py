"""The `export` section of params.yaml, which also holds the defaults."""

from pydantic import Field

from emberwatch.utils.settings import Settings


class ExportSettings(Settings):
    int8: bool = Field(description="Quantize the model to INT8.")
    max_int8_loss: float = Field(description="The float model ships if INT8 costs more validation mAP50 than this.")
    calibration_images: int = Field(ge=1, description="Training images from which INT8 ranges are measured.")
