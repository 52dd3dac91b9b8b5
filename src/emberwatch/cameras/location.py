"""Finds a site's workspace, model and state directory, from whichever directory the process was started in."""

from dataclasses import dataclass
from pathlib import Path

from emberwatch.paths import CAMERAS_FILE, SHIPPED_MODEL, STATE_DIRECTORY, find_workspace, get_default_model_path


@dataclass(frozen=True)
class SiteLocation:
    cameras_file: Path
    """It need not exist."""
    state_directory: Path
    workspace: Path | None

    def get_model_path(self) -> Path:
        """Return the workspace's champion, else the shipped model."""
        return get_default_model_path(self.workspace) if self.workspace else SHIPPED_MODEL


def locate_site(cameras_file: Path | None, state_directory: Path | None) -> SiteLocation:
    """Use the workspace that contains `cameras_file`, else `state_directory`, else the working directory."""
    starts = [cameras_file and cameras_file.absolute().parent, cameras_file, state_directory, Path.cwd()]
    workspace = next(filter(None, (find_workspace(start) for start in starts if start)), None)
    if cameras_file is None:
        cameras_file = CAMERAS_FILE if workspace is None or CAMERAS_FILE.exists() else workspace / CAMERAS_FILE
    state_directory = state_directory or (workspace or Path.home()) / STATE_DIRECTORY
    return SiteLocation(cameras_file.absolute(), state_directory.absolute(), workspace)
