"""Reads `cameras.yaml`. No error message quotes a value, since values hold passwords."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from emberwatch.cameras.settings import FORMAT_VERSION, CamerasConfig, validate_camera_name
from emberwatch.errors import EmberwatchError
from emberwatch.utils.settings import format_validation_error, suggest_key
from emberwatch.utils.urls import is_url, redact_credentials


def load_cameras_config(path: Path) -> CamerasConfig:
    return parse_cameras_config(read_cameras_file(path), path)


def read_cameras_file(path: Path) -> bytes:
    if re.search(r"\w\w:/", path.as_posix()):  # `Path` has merged the two slashes of a URL
        raise EmberwatchError("The cameras file must be a path, not a URL. Give a camera's URL as a source.")
    try:
        return path.read_bytes()
    except OSError as error:
        raise EmberwatchError(f"{redact_credentials(str(path))}: {error.strerror}.") from None


def parse_cameras_config(content: bytes, path: Path) -> CamerasConfig:
    """Validate `content` as the file at `path`, to whose directory relative paths refer."""
    try:
        document = yaml.load(content, _Loader)
        if not isinstance(document, dict):
            raise EmberwatchError("it must hold settings such as `cameras:`")
        if str(document.get("version", FORMAT_VERSION)) != str(FORMAT_VERSION):
            raise EmberwatchError(f"this release reads `version: {FORMAT_VERSION}`. Upgrade Emberwatch")
        entries = _index_cameras(document.get("cameras") or {})
        settings = _drop_empty_keys(document)
        settings["cameras"] = {name: _resolve_paths(entry, path.absolute().parent) for name, entry in entries.items()}
        return CamerasConfig.model_validate(settings)
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        reason = f"line {line_number} is not valid YAML. Check its indentation and quotes"
    except yaml.YAMLError:
        reason = "save it as UTF-8"
    except ValidationError as error:
        reason = _describe_error(error.errors()[0])
    except EmberwatchError as error:
        reason = str(error)
    raise EmberwatchError(f"{path}: {reason}{'' if reason.endswith(('.', '?')) else '.'}")


def _describe_error(error: Mapping[str, Any]) -> str:
    location = [redact_credentials(str(part)) for part in error["loc"]]
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"{'.'.join(location)} is not a setting. {suggest_key(location[-1], _list_keys(CamerasConfig))}"
    return format_validation_error({**error, "loc": location})


def _list_keys(annotation: Any) -> Iterator[str]:
    """Yield the field names of every settings class inside the type `annotation`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from _list_keys(field.annotation)
    for argument in get_args(annotation):
        yield from _list_keys(argument)


def _drop_empty_keys(value: Any) -> Any:
    """Return `value` without the keys that were left empty, so that they take their defaults."""
    if isinstance(value, dict):
        return {key: _drop_empty_keys(item) for key, item in value.items() if item is not None}
    return [_drop_empty_keys(item) for item in value] if isinstance(value, list) else value


def _index_cameras(cameras: Any) -> dict[str, Any]:
    """Return the entries by name. `cameras` is a mapping from names, or a list whose entries have a `name`."""
    if isinstance(cameras, list) and all(isinstance(entry, dict) and entry.get("name") for entry in cameras):
        entries = {str(entry.pop("name")): entry for entry in cameras}
        if len(entries) < len(cameras):
            raise EmberwatchError("two cameras have the same name. Rename one")
        cameras = entries
    if not isinstance(cameras, dict) or any(is_url(str(name)) for name in cameras):
        raise EmberwatchError("each camera needs a name. Under `cameras:`, write lines such as `gate: rtsp://...`")
    return {validate_camera_name(str(name)): _drop_empty_keys(entry or {}) for name, entry in cameras.items()}


def _resolve_paths(entry: Any, directory: Path) -> Any:
    entry = {"source": entry} if isinstance(entry, str) else entry
    if isinstance(entry, dict):
        for key in ("source", "certificate"):
            value = entry.get(key)
            if isinstance(value, str) and not is_url(value) and not value.isdecimal():
                entry[key] = str(directory / Path(value).expanduser())
    return entry


class _Loader(yaml.SafeLoader):
    """Leaves a camera called `007` or `no` as text, substitutes `${VARIABLES}`, and refuses a repeated key."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_scalar(self, node: Any) -> str:
        try:
            return re.sub(r"\$\{(\w+)\}", lambda match: os.environ[match[1]], str(super().construct_scalar(node)))
        except KeyError as error:
            raise EmberwatchError(f"the environment variable {error.args[0]} is not set") from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise EmberwatchError(f"line {key.start_mark.line + 1} repeats a key. Rename or remove it")
        return super().construct_mapping(node, deep)
