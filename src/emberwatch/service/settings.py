"""The service's settings: options of `emberwatch serve`, or `EMBERWATCH_*` variables, which a Bento reads too."""

from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from emberwatch.errors import EmberwatchError
from emberwatch.utils.settings import format_validation_error

ENV_PREFIX = "EMBERWATCH_"
TOKEN_ENV = f"{ENV_PREFIX}TOKEN"
BUNDLED_MODEL = "model.onnx"  # beside service.py in a built Bento


class ServiceSettings(BaseSettings):
    """Field names are public: each is read from the variable `EMBERWATCH_<NAME>`."""

    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_ignore_empty=True, str_strip_whitespace=True, frozen=True, hide_input_in_errors=True
    )

    model: Path | None = Field(
        None, description="An ONNX file. Default: the Bento's, the champion, or the shipped one."
    )
    size: int | None = Field(None, description="The longer side that the network sees. Default: the model's own.")
    threads: int | None = Field(None, ge=1, description="The number of cores to use. Default: all.")
    state: Path | None = Field(None, description="The state directory. Default: .emberwatch in the workspace or home.")
    cameras: Path | None = Field(
        None, description="The cameras file. Default: cameras.yaml, in a Bento in the state directory."
    )
    token: str | None = Field(None, repr=False, description="The access token. Required on any address but loopback.")
    webhook: str | None = Field(None, repr=False, description="Replaces `webhook` of the cameras file.")
    mqtt: str | None = Field(None, repr=False, description="Replaces `mqtt` of the cameras file.")


def load_service_settings(**overrides: Any) -> ServiceSettings:
    """Read the environment. Each of `overrides` that is not None takes precedence."""
    try:
        return ServiceSettings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        first_error = error.errors()[0]
        name = str(first_error["loc"][0])
        source = f"--{name}" if overrides.get(name) is not None else ENV_PREFIX + name.upper()
        raise EmberwatchError(format_validation_error({**first_error, "loc": (source,)})) from None
