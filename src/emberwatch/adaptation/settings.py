"""The `verifier` section of params.yaml, which also holds the defaults."""

from pydantic import Field

from emberwatch.utils.settings import Settings


class VerifierSettings(Settings):
    enabled: bool = Field(description="False: trained models get no verifier head.")
    max_crops: int = Field(ge=4, description="Crops to take from labelled images, and again from marked alarms.")
    recall: float = Field(gt=0, le=1, description="The minimum fraction of true validation boxes to accept.")
    trust_marks: bool = Field(description="Also learn from false-alarm marks whose crops look like fire.")
    scratch_candidates: int = Field(ge=0, description="Above 0: train a new head on this many crops, on a GPU.")
