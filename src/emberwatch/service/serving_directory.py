"""The choice between a workspace's `serving/` and the packaged one."""

import logging
from pathlib import Path

from emberwatch.paths import TEMPLATE_DIRECTORY
from emberwatch.utils.imports import find_missing_imports

SERVICE_FILE = "service.py"
SERVICE_CLASS = "Emberwatch"
PACKAGED_DIRECTORY = TEMPLATE_DIRECTORY / "serving"

logger = logging.getLogger(__name__)


def select_serving_directory(directory: Path | None) -> Path:
    """Return `directory`, or the packaged one if `directory` is absent or belongs to another release."""
    if directory is None or not (directory / SERVICE_FILE).is_file():
        return PACKAGED_DIRECTORY
    if missing_names := find_missing_imports(directory / SERVICE_FILE):
        reason = f"{SERVICE_FILE} imports {missing_names[0]}, which this release lacks"
    elif unmerged_files := sorted(directory.glob("page/*.new")):  # a page made of two releases would not load
        reason = f"page/{unmerged_files[0].name} is not merged"
    else:
        return directory
    logger.warning("Using the packaged serving/ instead of %s, whose %s.", directory, reason)
    return PACKAGED_DIRECTORY
