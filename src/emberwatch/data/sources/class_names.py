"""The class names for YOLO ids, from `data.yaml`, `classes.txt` and similar files."""

import re
from functools import cached_property
from pathlib import Path

import yaml

from emberwatch.data.formats.parsing import normalize_identifier, read_text
from emberwatch.data.formats.yolo import NAMES_HINT, YoloSchema
from emberwatch.data.sources.file_index import FileIndex, get_directory, get_suffix, list_ancestors, list_images
from emberwatch.data.sources.path_conventions import is_layout_directory
from emberwatch.errors import EmberwatchError

_NAME_LIST = re.compile(r"(^|/)(_?(predefined_)?class(es|_?names)|labels|names)\.txt$|\.(names|labels|ya?ml)$", re.I)


def is_name_list(file: str) -> bool:
    return bool(_NAME_LIST.search(file))


class ClassNameResolver:
    """Finds the names for a label file: the nearest list above it, else the lists of the export that contains it."""

    def __init__(self, files: FileIndex, given_names: tuple[str, ...], split_directory: Path | None) -> None:
        """`split_directory` is the source's directory if that is one split of an export, such as `export/test`."""
        self._files, self._split_directory = files, split_directory
        self._given_names = {str(index): name for index, name in enumerate(given_names)}
        self._schemas: dict[str, YoloSchema] = {}
        self.external_lists: list[str] = []
        """The paths of the lists in use that are outside the source."""

    def get_schema(self, file: str) -> YoloSchema:
        directory = get_directory(file)
        if directory not in self._schemas:
            if self._given_names:
                self._schemas[directory] = YoloSchema(self._given_names, self._declares_keypoints)
            else:
                self._schemas[directory] = _merge_schemas(self._find_nearest_lists(directory))
        return self._schemas[directory]

    @cached_property
    def _declares_keypoints(self) -> bool:
        paths = [Path(path) for file, path in self._files.items() if is_name_list(file)]
        return any(path.is_file() and b"kpt_shape" in path.read_bytes() for path in paths)

    @cached_property
    def _lists(self) -> dict[str, YoloSchema]:
        schemas = {file: _read_schema(Path(path)) for file, path in self._files.items() if is_name_list(file)}
        return {file: schema for file, schema in schemas.items() if schema.names}

    @cached_property
    def _export_roots(self) -> dict[str, str]:
        """Map each list to the directory that it applies to: `a/labels/train` and `a/config` apply to `a`, not `b`."""
        image_directories = set(map(get_directory, list_images(self._files)))
        ancestors = {ancestor for directory in image_directories for ancestor in list_ancestors(directory)}
        roots = {directory for directory in ancestors if not is_layout_directory(directory.rpartition("/")[2])}
        return {
            file: next((ancestor for ancestor in list_ancestors(get_directory(file)) if ancestor in roots), "")
            for file in self._lists
        }

    def _find_nearest_lists(self, directory: str) -> dict[str, YoloSchema]:
        for ancestor in list_ancestors(directory):
            files = [file for file in self._lists if get_directory(file) == ancestor]
            files = files or [file for file, root in self._export_roots.items() if root == ancestor]
            if files:
                return {file: self._lists[file] for file in files}
        paths = sorted(self._split_directory.resolve().parent.iterdir()) if self._split_directory else []
        schemas = {str(path): _read_schema(path) for path in paths if is_name_list(path.name)}
        self.external_lists = [path for path, schema in schemas.items() if schema.names]
        return {path: schemas[path] for path in self.external_lists}


def _merge_schemas(schemas: dict[str, YoloSchema]) -> YoloSchema:
    names: dict[str, str] = {}
    for schema in schemas.values():
        for class_id, name in schema.names.items():
            if names.setdefault(class_id, name).casefold() != name.casefold():
                raise EmberwatchError(f"{' and '.join(schemas)} name class {class_id} differently. {NAMES_HINT}")
    return YoloSchema(names, any(schema.has_keypoints for schema in schemas.values()))


def _read_schema(path: Path) -> YoloSchema:
    try:
        text = read_text(path)
        if get_suffix(path.name) in (".yaml", ".yml"):
            return YoloSchema(_parse_yaml_names(text), "kpt_shape" in text)
        return YoloSchema(_parse_name_list(text))
    except (ValueError, OSError, yaml.YAMLError) as error:
        raise EmberwatchError(f"{path} cannot be read: {' '.join(str(error).split())}. {NAMES_HINT}") from None


def _parse_yaml_names(text: str) -> dict[str, str]:
    """Parse only `names`: the paths beside it are not always valid YAML, as in "C:\\Users"."""
    if "names" not in text:
        return {}
    text = text.expandtabs(2)
    entry = re.search(r"^( *)[\"']?names[\"']?\s*:.*(\n(\1[ \-\]]| *#|$).*)*", text, re.MULTILINE)
    document = yaml.load(entry[0].rstrip(", \n") if entry else text, yaml.BaseLoader)
    names = document.get("names") if isinstance(document, dict) else None
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict):
        return {}
    return {normalize_identifier(class_id): str(name).strip() for class_id, name in names.items()}


def _parse_name_list(text: str) -> dict[str, str]:
    """Parse one name per line, each optionally preceded by its id."""
    rows = [row.strip() for row in text.splitlines() if row.strip() and not row.startswith("#")]
    numbered_rows = [match for row in rows if (match := re.fullmatch(r"(\d+)[\s:,=]+(\S.*)", row))]
    if len(numbered_rows) == len(rows):
        return {normalize_identifier(match[1]): match[2] for match in numbered_rows}
    return {str(index): name for index, name in enumerate(rows)}
