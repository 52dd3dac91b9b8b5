"""The `registry` and `gate` sections of params.yaml, which also holds their defaults."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from emberwatch.utils.settings import Settings

CREDENTIALS = re.compile(r"(?<=://)[^/\s]*:\S*@|(?<=://)[^/\s@]+@|(?i:\w*(?:password|pwd|token|secret)=)[^&\s]+")
"""The secret parts of any tracking or database URI within a text."""


class RegistrySettings(Settings):
    tracking_uri: str | None = Field(
        description="Null: `mlflow.db` in the workspace. `MLFLOW_TRACKING_URI` overrides it."
    )
    name: str = Field(pattern=r"^[\w.-]+$", description="The registered model. Demo models are under `NAME-demo`.")

    @field_validator("tracking_uri")
    @classmethod
    def _reject_credentials(cls, uri: str | None) -> str | None:
        if CREDENTIALS.search(uri or ""):
            raise ValueError(
                "it holds credentials, and params.yaml is committed and logged. Set MLFLOW_TRACKING_USERNAME and "
                "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_URI, in the environment"
            )
        return uri


class MetricTolerance(Settings):
    """The permitted loss in one metric, as a fraction: 0.01 is one point."""

    tolerated: float = Field(ge=0, le=1, description="A larger loss is refused if it is significant.")
    limit: float = Field(ge=0, le=1, description="A larger loss is refused even if it may be chance.")

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.tolerated > self.limit:
            raise ValueError(f"tolerated ({self.tolerated}) must not exceed limit ({self.limit})")
        return self


class GateSettings(Settings):
    min_images: int = Field(ge=1, description="Held-out images with fire or smoke needed to judge a new detector.")
    min_negatives: int = Field(ge=0, description="Held-out images without either needed to judge a new detector.")
    confidence: float = Field(ge=0.5, lt=1, description="The fraction of resamples that makes a change significant.")
    map50: MetricTolerance = Field(description="The permitted loss of mAP50.")
    recall: MetricTolerance = Field(description="The permitted loss of recall per image.")
    false_alarms: MetricTolerance = Field(description="The permitted rise of the false-alarm rate per image.")
    max_latency_ms: float | None = Field(gt=0, description="The time budget for a frame on this machine. Null: none.")
    approval: bool = Field(description="A model that passes waits for `emberwatch promote`.")
