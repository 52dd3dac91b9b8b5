"""Edits `cameras.yaml` in place, and keeps its comments, its `${NAME}` references and its permissions."""

import copy
import io
import os
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.resolver import VersionedResolver

from emberwatch.alarms.settings import Polygon
from emberwatch.cameras.settings import CameraSettings, validate_camera_name
from emberwatch.cameras.settings_loader import parse_cameras_config, read_cameras_file
from emberwatch.errors import EmberwatchError
from emberwatch.utils.settings import format_validation_error

COORDINATE_DIGITS = 4
_edit_lock = threading.Lock()


class Regions(TypedDict):
    masks: list[dict[str, Any]]
    zones: dict[str, list[list[float]]]


def get_regions(settings: CameraSettings) -> Regions:
    """Return the masks and zones of `settings` in the JSON form that `save_regions` takes."""
    fields = settings.model_dump(mode="json", include={"masks", "zones"})
    return Regions(masks=fields["masks"], zones=fields["zones"])


def save_regions(path: Path, camera: str, masks: Sequence[Any], zones: Mapping[str, Any]) -> None:
    """Replace the masks and zones of `camera`. The file and the camera's entry are created if they are missing."""
    try:
        settings = CameraSettings.model_validate({"masks": masks, "zones": zones})
    except ValidationError as error:
        raise EmberwatchError(format_validation_error(error.errors()[0])) from None
    if any("${" in name for name in (validate_camera_name(camera), *settings.zones)):
        raise EmberwatchError("A camera or zone name must not contain `${`, which starts an environment variable.")
    mask_nodes = [
        {"area": _format_area(mask.area), "label": mask.label} if mask.label else _format_area(mask.area)
        for mask in settings.masks
    ]
    zone_nodes = {name: _format_area(area) for name, area in settings.zones.items()}
    with _edit_file(path) as (document, config_cameras):
        entry, current = _get_entry(document, camera), config_cameras.get(camera, CameraSettings())
        for key, nodes in (("masks", mask_nodes), ("zones", zone_nodes)):
            if getattr(current, key) != getattr(settings, key):
                _replace_value(entry, key, nodes)


def remove_camera_entry(path: Path, camera: str) -> bool:
    """Delete the entry of `camera`, and return True if there was one."""
    if not path.exists() or camera not in parse_cameras_config(read_cameras_file(path), path).cameras:
        return False
    with _edit_file(path) as (document, _):
        cameras = document["cameras"]
        key = _find_key(cameras, camera)
        if key is None:
            raise EmberwatchError(f"The name of {camera} comes from a variable. Remove it from {path} in an editor.")
        del cameras[key]
        if not cameras:  # `cameras: {}` would make a line that is added below it invalid
            document["cameras"] = None
    return True


class _TextResolver(VersionedResolver):
    """Leaves every key and value as it was typed: a camera called `007` is not the number 7."""

    def add_version_implicit_resolver(self, version: Any, tag: Any, regexp: Any, first: Any) -> None:
        if tag.endswith((":null", ":merge")):
            super().add_version_implicit_resolver(version, tag, regexp, first)


@contextmanager
def _edit_file(path: Path) -> Iterator[tuple[CommentedMap, dict[str, CameraSettings]]]:
    """Yield the round-trip document and the current cameras, then write the document back if it is valid."""
    editor = YAML()
    editor.Resolver, editor.preserve_quotes, editor.width = _TextResolver, True, 4096
    editor.indent(mapping=2, sequence=4, offset=2)
    with _edit_lock:
        content = read_cameras_file(path) if path.exists() else b"cameras:\n"
        cameras = parse_cameras_config(content, path).cameras
        try:
            document = editor.load(content)
        except YAMLError:
            raise EmberwatchError(f"{path} uses YAML that cannot be edited automatically. Use an editor.") from None
        comments = _list_comment_lines(editor, document)
        yield document, cameras
        text = _dump_document(editor, document)
        # ruamel.yaml attaches a comment to the node before it, so replacing that node drops the comment.
        dropped = [line for line in comments if line.strip() not in text]
        new_content = "\n".join([text.rstrip("\n"), *dropped, ""]).encode()
        parse_cameras_config(new_content, path)
        _replace_file(path.resolve(), new_content)


def _dump_document(editor: YAML, document: CommentedMap) -> str:
    stream = io.StringIO()
    editor.dump(document, stream)
    return stream.getvalue()


def _list_comment_lines(editor: YAML, document: CommentedMap) -> list[str]:
    return [line for line in _dump_document(editor, document).splitlines() if line.lstrip().startswith("#")]


def _replace_file(path: Path, content: bytes) -> None:
    """Write atomically. The file may hold passwords, so it is never more readable than before."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".cameras-") as directory:
            partial = Path(directory) / path.name
            with partial.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            partial.chmod(path.stat().st_mode if path.exists() else 0o600)
            partial.replace(path)
    except OSError as error:
        raise EmberwatchError(f"{path} cannot be written: {error.strerror}.") from None


def _find_key(cameras: Any, name: str) -> Any:
    if isinstance(cameras, list):
        return next((index for index, entry in enumerate(cameras) if entry["name"] == name), None)
    return name if name in cameras else None


def _get_entry(document: CommentedMap, name: str) -> CommentedMap:
    """Return the entry of camera `name` as a mapping of its own, and create it if necessary."""
    if not document.get("cameras"):
        document["cameras"] = CommentedMap()
    cameras = document["cameras"]
    key = _find_key(cameras, name)
    if key is None and isinstance(cameras, list):
        cameras.append(CommentedMap(name=name))
        return cameras[-1]
    if key is None:
        key, cameras[name] = name, None
    entry = cameras[key]
    if not isinstance(entry, CommentedMap):
        cameras[key] = CommentedMap(source=entry) if entry else CommentedMap()
    elif entry.anchor.value:  # other cameras share it
        cameras[key] = CommentedMap(copy.deepcopy(dict(entry)))
    return cameras[key]


def _replace_value(entry: CommentedMap, key: str, value: list[Any] | dict[str, Any]) -> None:
    """Set `entry[key]`. Items that stay keep their nodes, and with them their comments."""
    current = entry.get(key)
    is_shared = bool(entry.merge) or not isinstance(current, CommentedMap | CommentedSeq) or current.anchor.value
    if is_shared or not value:
        entry[key] = value
    elif isinstance(value, dict):
        for name in set(current) - set(value):
            del current[name]
        current.update({name: area for name, area in value.items() if not _is_same_node(current.get(name), area)})
    else:
        for index in reversed(range(len(current))):
            if not any(_is_same_node(current[index], mask) for mask in value):
                del current[index]
        current.extend([mask for mask in value if not any(_is_same_node(node, mask) for node in current)])


def _is_same_node(first: Any, second: Any) -> bool:
    """Compare two masks or areas by value, whichever way each is written."""
    if first is None or "${" in str(first):
        return False
    return CameraSettings.model_validate({"masks": [first]}) == CameraSettings.model_validate({"masks": [second]})


def _format_area(corners: Polygon) -> CommentedSeq:
    node = CommentedSeq([[f"{round(value, COORDINATE_DIGITS):g}" for value in corner] for corner in corners])
    node.fa.set_flow_style()
    return node
