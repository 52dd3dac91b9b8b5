"""The schema of `params.yaml`. The defaults are the values in the packaged `params.yaml`."""

import re
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from emberwatch.adaptation.settings import VerifierSettings
from emberwatch.data.settings import SplitSettings, ValidateSettings
from emberwatch.errors import EmberwatchError
from emberwatch.export.settings import ExportSettings
from emberwatch.models.variants import Variant, resolve_variant
from emberwatch.paths import TEMPLATE_DIRECTORY
from emberwatch.plumes.settings import PlumeSettings
from emberwatch.registry.settings import GateSettings, RegistrySettings
from emberwatch.training.settings import TrainSettings
from emberwatch.utils.settings import Settings, format_validation_error, suggest_key
from emberwatch.workspace.layout import PARAMS
from emberwatch.workspace.yaml_io import Params, read_yaml

VARIANT_NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")  # a variant's name is used in paths and commands


class EmphasisSettings(Settings):
    source: str = Field(description="The directory in `data/` whose training images are oversampled, as are verdicts.")
    share: float = Field(ge=0, lt=1, description="Their target fraction of an epoch; 0 disables oversampling.")
    max_repeats: int = Field(ge=1, description="The largest oversampling factor.")


class DemoSettings(Settings):
    size: int = Field(ge=64, description="Replaces `train.size` on the generated scenes.")
    minutes: float = Field(gt=0, description="Replaces a null `train.minutes` on the generated scenes.")


class ScheduleSettings(Settings):
    monitoring: str = Field(description="The cron expression of the monitoring flow, in local time.")
    retraining: str = Field(description="The cron expression of the retraining flow, in local time.")


class ScaleSettings(Settings):
    processes: int = Field(ge=1, description="Training processes on this machine: one for each GPU.")
    torchrun: str | None = Field(description="Options of `torchrun`, for training on several machines.")
    work_pool: str | None = Field(description="A Prefect work pool whose workers train the variants in parallel.")


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Config:
    """A dataclass, because the key `validate` would shadow a method of a pydantic model."""

    variants: Annotated[list[str], Field(description="The variants to train and register.")]
    custom_variants: Annotated[dict[str, dict[str, Any]], Field(description="Additional variants, by name.")]
    validate: ValidateSettings
    split: SplitSettings
    train: TrainSettings
    emphasis: EmphasisSettings
    demo: DemoSettings
    export: ExportSettings
    verifier: VerifierSettings
    plumes: PlumeSettings
    registry: RegistrySettings
    gate: GateSettings
    schedule: ScheduleSettings
    scale: ScaleSettings

    def __post_init__(self) -> None:
        if not self.variants or len(set(self.variants)) < len(self.variants):
            raise ValueError("variants must list at least one name, and each name once")
        for name in (*self.variants, *self.custom_variants):
            self.get_variant(name)
            if not VARIANT_NAME_PATTERN.fullmatch(name):
                raise ValueError(f"the variant name {name!r} may contain only letters, digits, - and _")

    def get_variant(self, name: str) -> Variant:
        return resolve_variant(name, self.custom_variants)

    def dump_sections(self, *names: str) -> dict[str, Any]:
        """Return the sections `names` as JSON-compatible values."""
        return TypeAdapter(Config).dump_python(self, mode="json", include=set(names))


def load_config(workspace: Path) -> Config:
    """Read the workspace's settings. A missing key has the packaged default."""
    return parse_config(fill_defaults(read_yaml(workspace / PARAMS)))


def fill_defaults(params: Params, defaults: Params | None = None) -> Params:
    """Add to `params` the keys that it lacks, from `defaults` or else from the packaged file."""
    if defaults is None:
        defaults = read_yaml(TEMPLATE_DIRECTORY / PARAMS)
    for key, default in defaults.items():
        if key not in params or (params[key] is None and isinstance(default, Mapping)):
            params[key] = default
        elif isinstance(default, MutableMapping) and isinstance(params[key], MutableMapping):
            fill_defaults(params[key], default)
    return params


def parse_config(params: Params, origin: str = PARAMS) -> Config:
    """Validate `params`. Each line of an error message starts with `origin`."""
    try:
        return TypeAdapter(Config).validate_python(params)
    except ValidationError as error:
        raise EmberwatchError("\n".join(f"{origin}: {_format_error(item)}" for item in error.errors())) from None
    except EmberwatchError as error:
        raise EmberwatchError(f"{origin}: {error}") from None


def _format_error(error: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in error["loc"])
    if error["type"] in ("unexpected_keyword_argument", "extra_forbidden"):
        return f"{key} is not a setting. {suggest_key(key, _iterate_keys(read_yaml(TEMPLATE_DIRECTORY / PARAMS)))}"
    if error["type"] in ("dataclass_type", "model_type"):
        return f"{key} is a section, and needs `key: value` lines, got {error['input']!r}."
    if error["type"] in ("value_error", "missing"):
        return format_validation_error(error)
    return f"{key} is {error['input']!r}. {error['msg']}."


def _iterate_keys(params: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in params.items():
        yield prefix + key
        if isinstance(value, Mapping):
            yield from _iterate_keys(value, f"{prefix}{key}.")
