"""Static analysis of a script's `emberwatch` imports. No module is executed."""

import ast
import symtable
from collections.abc import Iterator
from pathlib import Path

from emberwatch.paths import LIBRARY_DIRECTORY

PACKAGE = "emberwatch"


def iterate_library_imports(tree: ast.AST) -> Iterator[tuple[str, str]]:
    """Yield the dotted name and the local name of each `emberwatch` import in `tree`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            prefix = ""
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            prefix = f"{node.module}."
        else:
            continue
        for alias in node.names:
            dotted_name = prefix + alias.name
            if dotted_name.partition(".")[0] == PACKAGE:
                yield dotted_name, alias.asname or alias.name


def find_module_file(dotted_name: str) -> Path | None:
    """Return the source file of a library module or package, or None if there is none."""
    stem = LIBRARY_DIRECTORY.joinpath(*dotted_name.split(".")[1:])
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)


def find_missing_imports(script: Path) -> list[str]:
    """Return the dotted `emberwatch` names that `script` uses and the installed release does not define.

    A script with a syntax error has none: Python reports that error when the script runs.
    """
    try:
        tree = ast.parse(script.read_bytes())
    except SyntaxError:
        return []
    imports = {local_name: dotted_name for dotted_name, local_name in iterate_library_imports(tree)}
    dotted_names = [dotted_name for dotted_name, _ in iterate_library_imports(tree)]
    modules = {local_name: name for local_name, name in imports.items() if find_module_file(name)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in modules:
            dotted_names.append(f"{modules[node.value.id]}.{node.attr}")
    return sorted({name for name in dotted_names if not _is_defined(name)})


def _is_defined(dotted_name: str) -> bool:
    if find_module_file(dotted_name):
        return True
    module, _, attribute = dotted_name.rpartition(".")
    module_file = find_module_file(module)
    if module_file is None:
        return False
    symbols = symtable.symtable(module_file.read_text("utf-8"), module_file.name, "exec").get_symbols()
    defined_names = {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}
    return attribute in defined_names or attribute == "*" or attribute.startswith("__")
