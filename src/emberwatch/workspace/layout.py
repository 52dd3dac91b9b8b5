"""Paths relative to a workspace's root. `dvc.yaml` names the same paths."""

from pathlib import Path

from emberwatch.errors import EmberwatchError
from emberwatch.paths import find_workspace

PARAMS = "params.yaml"
DATA = Path("data")
DATA_FILE = Path("data.dvc")
DEMO_SOURCE = "demo-scenes"
TOWERS = Path("towers")
SPLIT_RECORD = Path("split-record.json")

BUILD = Path("build")
MANIFEST = BUILD / "manifest"
SPLITS = BUILD / "splits"
ANCHORS = BUILD / "anchors"
MODELS = BUILD / "models"
REGISTERED = BUILD / "registered"
DECISION = BUILD / "decision.json"
BENTO = BUILD / "bento"
RUN_RESULT = BUILD / "outcome.json"
REFIT_RESULT = BUILD / "refit.json"

# Relative to a variant's directory in `MODELS`. Those in `start/` exist only if training uses them.
VERIFIED_MODEL = Path("verified.onnx")
FINAL_MODEL = Path("final.onnx")
START_MODEL = Path("start/weights.onnx")
START_WEIGHTS = Path("start/weights.safetensors")
TEACHER_WEIGHTS = Path("start/teacher.safetensors")

REPORTS = Path("reports")
DATA_REPORTS = REPORTS / "data"
MODEL_REPORTS = REPORTS / "models"


def require_workspace() -> Path:
    """Return the workspace that contains the working directory, or raise `EmberwatchError`."""
    workspace = find_workspace()
    if workspace is None:
        raise EmberwatchError(f"{Path.cwd()} is not in a workspace. Create one with `emberwatch init DIR`.")
    return workspace


def find_model_file(variant_name: str, relative_path: Path) -> Path | None:
    """Return the path of an optional file of a variant, or None if it does not exist in the working directory."""
    path = MODELS / variant_name / relative_path
    return path if path.exists() else None


def list_source_names(workspace: Path) -> list[str]:
    """Return the names in `data/`, except the hidden files that file managers create."""
    return sorted(path.name for path in (workspace / DATA).glob("[!.]*"))


def is_demo(workspace: Path) -> bool:
    return list_source_names(workspace) == [DEMO_SOURCE]
