"""The library files that each stage depends on, made visible to DVC wherever the library is installed.

`.emberwatch/code/<stage>/` holds a symbolic link to every module that the stage's script imports, directly or not. The
stage depends on that directory, so an edit or an upgrade repeats only the affected stages, under `dvc repro` too.
"""

import ast
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from emberwatch.paths import LIBRARY_DIRECTORY, SHIPPED_MODEL, STATE_DIRECTORY
from emberwatch.utils.imports import find_module_file, iterate_library_imports

LINK_DIRECTORY = STATE_DIRECTORY / "code"
EXCLUDED_MODULES = {
    LIBRARY_DIRECTORY / f"{name}.py"
    for name in (
        "__init__",
        "errors",
        "pipeline/distributed/torchrun",
        "utils/files",
        "utils/processes",
        "workspace/config",
        "workspace/data_versioning",
        "workspace/git",
    )
}
"""Modules that affect no result. The config's values are tracked as DVC params."""
SHIPPED_FILE_PATTERNS = {"start": "ember*", "verifier": "verifier*", "plumes": "plume*"}
"""The files in `shipped/` that a stage reads."""


def link_stage_dependencies(workspace: Path) -> None:
    for script in (workspace / "stages").glob("*.py"):
        scripts = [script, *(workspace / "serving").glob("*.py")] if script.stem == "bento" else [script]
        files = find_library_dependencies(scripts)
        if script.stem in SHIPPED_FILE_PATTERNS:
            files.update(SHIPPED_MODEL.parent.glob(SHIPPED_FILE_PATTERNS[script.stem]))
        _synchronize_links(workspace / LINK_DIRECTORY / script.stem, files)


def find_library_dependencies(scripts: Iterable[Path]) -> set[Path]:
    """Return the library modules that `scripts` import, and the files beside those modules that they name."""
    dependencies: set[Path] = set()
    pending = [path for script in scripts for path in _find_direct_dependencies(script, script.read_bytes())]
    while pending:
        path = pending.pop()
        if path not in dependencies and path not in EXCLUDED_MODULES:
            dependencies.add(path)
            if path.suffix == ".py":
                pending += _find_direct_dependencies(path, path.read_bytes())
    return dependencies


@cache
def _find_direct_dependencies(path: Path, source: bytes) -> frozenset[Path]:
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return frozenset()  # the stage reports it
    files = set()
    for dotted_name, _ in iterate_library_imports(tree):
        if module_file := find_module_file(dotted_name) or find_module_file(dotted_name.rpartition(".")[0]):
            files.add(module_file)
    if path.is_relative_to(LIBRARY_DIRECTORY):
        constants = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
        files.update(file for file in path.parent.glob("*.*") if file.name in constants)
    return frozenset(files)


def _synchronize_links(directory: Path, files: set[Path]) -> None:
    targets = {directory / ".".join(file.relative_to(LIBRARY_DIRECTORY).parts): file for file in files}
    directory.mkdir(parents=True, exist_ok=True)
    for link in directory.iterdir():
        if not link.is_symlink() or link.readlink() != targets.get(link):
            link.unlink()
    for link, target in targets.items():
        if not link.is_symlink():
            link.symlink_to(target)
