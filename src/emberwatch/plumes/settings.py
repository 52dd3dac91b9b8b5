"""The `plumes` section of params.yaml."""

from pydantic import Field

from emberwatch.utils.settings import Settings


class PlumeSettings(Settings):
    steps: int = Field(600, ge=1, description="Training steps of the plume network, if `towers/` has sequences.")
    learning_rate: float = Field(0.001, gt=0, description="Peak learning rate of the plume network.")
