"""The locations of the package's files, the workspace and its champion."""

from pathlib import Path

from platformdirs import user_cache_path

LIBRARY_DIRECTORY = Path(__file__).resolve().parent
_PACKAGED_TEMPLATE = LIBRARY_DIRECTORY / "template"
TEMPLATE_DIRECTORY = _PACKAGED_TEMPLATE if _PACKAGED_TEMPLATE.is_dir() else LIBRARY_DIRECTORY.parents[1]
"""The files that a workspace is made from: a directory inside an installed wheel, else the checkout itself."""

SHIPPED_MODEL = LIBRARY_DIRECTORY / "shipped" / "ember.onnx"
SHIPPED_WEIGHTS = SHIPPED_MODEL.with_suffix(".safetensors")
VERIFIER_BACKBONE = SHIPPED_MODEL.with_name("verifier.onnx")
VERIFIER_REPLAY = SHIPPED_MODEL.with_name("verifier_replay.npz")

CAMERAS_FILE = Path("cameras.yaml")
CHAMPION_MODEL = Path("models/champion.onnx")  # the registry's champion, copied out so that using it needs no MLflow
STATE_DIRECTORY = Path(".emberwatch")  # events, baselines and frames to label
WORKSPACE_MARKERS = ("dvc.yaml", "params.yaml", "stages", "flows")


def find_workspace(start: Path | None = None) -> Path | None:
    """Return the nearest workspace at or above `start`, by default the working directory."""
    start = (start or Path.cwd()).resolve()
    for directory in (start, *start.parents):
        if all((directory / marker).exists() for marker in WORKSPACE_MARKERS):
            return directory
    return None


def get_default_model_path(start: Path | None = None) -> Path:
    """Return the champion of the workspace at or above `start`, else the shipped model."""
    workspace = find_workspace(start)
    return workspace / CHAMPION_MODEL if workspace and (workspace / CHAMPION_MODEL).exists() else SHIPPED_MODEL


def get_default_state_directory(start: Path | None = None) -> Path:
    """Return the state directory of the workspace at or above `start`, else that of the user."""
    return (find_workspace(start) or Path.home()) / STATE_DIRECTORY


def get_cache_directory() -> Path:
    return user_cache_path("emberwatch")
