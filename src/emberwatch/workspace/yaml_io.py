"""Reading and writing `params.yaml` as YAML 1.2, which is how DVC reads it, with its comments preserved."""

from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, RoundTripRepresenter, YAMLError

from emberwatch.errors import EmberwatchError

Params = MutableMapping[str, Any]


class _ExplicitNullRepresenter(RoundTripRepresenter):
    """Writes None as `null`. It is a subclass because `add_representer` changes a class for the whole process."""


_ExplicitNullRepresenter.add_representer(
    type(None), lambda representer, _: representer.represent_scalar("tag:yaml.org,2002:null", "null")
)


def read_yaml(path: Path) -> Params:
    try:
        params = create_yaml_parser().load(path.read_bytes())
    except YAMLError as error:
        raise EmberwatchError(f"{path} is not valid YAML:\n{error}") from error
    if not isinstance(params, MutableMapping | None):
        raise EmberwatchError(f"{path} must be a mapping of `key: value` lines.")
    return params or {}


def create_yaml_parser() -> YAML:
    parser = YAML()
    parser.preserve_quotes = True
    parser.width = 200
    parser.Representer = _ExplicitNullRepresenter
    return parser
