"""Editing `params.yaml`, with its comments preserved."""

import io
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ruamel.yaml import YAMLError
from ruamel.yaml.comments import CommentedBase, CommentedMap

from emberwatch.errors import EmberwatchError
from emberwatch.utils.files import write_atomically
from emberwatch.workspace.config import Config, fill_defaults, parse_config
from emberwatch.workspace.layout import PARAMS
from emberwatch.workspace.yaml_io import Params, create_yaml_parser, read_yaml


def update_params(workspace: Path, assignments: Sequence[str] = ()) -> Config:
    """Apply `assignments`, such as `train.epochs=5`, if the result is valid.

    The defaults of missing keys are written too: DVC tracks only what is in the file, and a later release's defaults
    must not change a model silently.
    """
    params = fill_defaults(read_yaml(workspace / PARAMS))
    for assignment in assignments:
        _apply_assignment(params, assignment)
    config = parse_config(fill_defaults(params), f"{PARAMS}, with these options" if assignments else PARAMS)
    if params != read_yaml(workspace / PARAMS):
        stream = io.StringIO()
        create_yaml_parser().dump(params, stream)
        write_atomically(workspace / PARAMS, stream.getvalue())
    return config


@contextmanager
def override_params(workspace: Path, assignments: Sequence[str]) -> Iterator[None]:
    """Apply `assignments`, and revert them if the block fails, unless the user has edited the file meanwhile."""
    path = workspace / PARAMS
    original_content = path.read_bytes()
    update_params(workspace, assignments)
    updated_content = path.read_bytes()
    try:
        yield
    except BaseException:
        if updated_content != original_content and path.read_bytes() == updated_content:
            write_atomically(path, original_content)
        raise


def _apply_assignment(params: Params, assignment: str) -> None:
    key, separator, text = (part.strip() for part in assignment.partition("="))
    if not (key and separator and text):
        raise EmberwatchError(f"--set {key}: expected KEY=VALUE, such as train.epochs=5.")
    *sections, name = key.split(".")
    for section in sections:
        params = params.setdefault(section, {})
        if not isinstance(params, MutableMapping):
            raise EmberwatchError(f"--set {key}: {section} is a value, not a section. Set it as a whole.")
    try:
        value = create_yaml_parser().load(text)
    except YAMLError:
        raise EmberwatchError(f"--set {key}: the value is not valid YAML. Put it in quotes.") from None
    old_value = params.get(name)
    if isinstance(params, CommentedMap) and isinstance(old_value, CommentedBase) and not old_value.fa.flow_style():
        # Left above a value that now fits on its key's line, a comment makes ruamel join the next section's lines.
        params.ca.items.pop(name, None)
    params[name] = value
