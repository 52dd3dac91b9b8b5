"""The `train` section of params.yaml, which also holds the defaults."""

from typing import Self

from pydantic import Field, PositiveFloat, model_validator

from emberwatch.runtime.model_info import INPUT_SIZES
from emberwatch.utils.settings import Settings


class TrainSettings(Settings):
    size: int = Field(ge=INPUT_SIZES[0], le=INPUT_SIZES[-1], description="The longer side that the network sees.")
    scales: tuple[PositiveFloat, PositiveFloat] = Field(description="The range of batch sizes, as multiples of `size`.")
    epochs: int = Field(ge=1, description="The budget in epochs.")
    minutes: float | None = Field(gt=0, description="A time budget. The budget that ends first sets the schedule.")
    batch: int = Field(ge=1, description="Images in each step.")
    learning_rate: float | None = Field(gt=0, description="Null: 0.004 from scratch, else 0.0004.")
    mosaic: float = Field(ge=0, le=1, description="The fraction of training images that are mosaics of four.")
    paste: float = Field(ge=0, le=1, description="The fraction that are small patches on a fire-free image.")
    hard_negatives: float = Field(ge=0, lt=1, description="The fraction drawn from the negatives that score highest.")
    start_from: str = Field(description="`shipped`, `scratch`, a weights file, or a registered version.")
    distill_start: bool = Field(description="Without a `teacher`, distill from the starting weights.")
    frozen_stages: int = Field(ge=0, le=3, description="Backbone stages that fine-tuning leaves unchanged.")
    frozen_norms: bool = Field(default=False, description="Keep the batch norms' statistics: faster, and forgets less.")
    teacher: str | None = Field(description="A weights file to distill from.")
    device: str = Field(description="`auto`, `cpu`, `cuda` or another torch device.")
    seed: int = Field(ge=0, description="The seed of initialization, sampling and augmentation.")

    @model_validator(mode="after")
    def _validate_scales(self) -> Self:
        if self.scales[0] > self.scales[1]:
            raise ValueError(f"scales must be in ascending order, got {list(self.scales)}")
        return self
