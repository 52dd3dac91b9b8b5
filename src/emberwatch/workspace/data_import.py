"""Import of labelled images and operators' verdicts into a workspace."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from emberwatch.data.importer import ImportResult, add_source
from emberwatch.data.settings import SourceOptions
from emberwatch.data.sources.image_metadata import METADATA_CACHE_FILE
from emberwatch.labelling.verdicts import sync_verdicts
from emberwatch.paths import STATE_DIRECTORY, get_default_model_path
from emberwatch.runtime.detector import Detector
from emberwatch.workspace.config import load_config
from emberwatch.workspace.data_versioning import data_transaction
from emberwatch.workspace.layout import DEMO_SOURCE


def add_data(
    workspace: Path, paths: Sequence[Path], options: SourceOptions, name: str | None = None
) -> list[ImportResult]:
    """Copy each source into `data/`, and record the new version."""
    limits = load_config(workspace).validate
    cache_file = workspace / METADATA_CACHE_FILE
    results = []
    for path in paths:
        source_name = f"{DEMO_SOURCE}-copy" if (name or path.resolve().stem) == DEMO_SOURCE else name
        with data_transaction(workspace) as data_directory:
            results.append(add_source(path, data_directory, options, limits, cache_file, source_name))
    return results


def import_verdicts(workspace: Path) -> None:
    """Bring `data/verdicts/` up to date with the operators' verdicts, and record the new version."""
    with data_transaction(workspace) as data_directory:
        sync_verdicts(workspace / STATE_DIRECTORY, data_directory, partial(load_champion, workspace))


def load_champion(workspace: Path) -> Detector:
    return Detector(get_default_model_path(workspace))
