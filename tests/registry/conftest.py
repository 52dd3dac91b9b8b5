import shutil

import pytest
from mlflow.tracking._tracking_service import utils as mlflow_internals

from emberwatch.paths import TEMPLATE_DIRECTORY
from emberwatch.registry import artifacts, champion, comparison, promotion, refit
from emberwatch.registry.client import URI_VARIABLE, Registry
from emberwatch.registry.run_logging import Candidate, register_candidate
from emberwatch.workspace.config import load_config
from emberwatch.workspace.layout import PARAMS
from tests.support.color_model import write_color_model
from tests.support.scored import write_yolo_dataset

CONFIG = load_config(TEMPLATE_DIRECTORY)
VERSIONS = {
    "1": {"variant": "good"},
    "2": {"variant": "twin"},
    "3": {"variant": "loose", "anchors": [[[64, 64]]]},  # its boxes are too wide to match
}


def make_workspace(directory):
    for name in ("stages", "flows"):
        (directory / name).mkdir(parents=True)
    (directory / "dvc.yaml").touch()
    shutil.copy(TEMPLATE_DIRECTORY / PARAMS, directory)
    return directory


@pytest.fixture(scope="session")
def gate():
    return CONFIG.gate


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """42 positives and 21 negatives."""
    return write_yolo_dataset(tmp_path_factory.mktemp("scenes"), 63)


@pytest.fixture(scope="session")
def make_candidate(tmp_path_factory):
    """Return a factory of color models as training candidates. The weights file holds the variant's name."""

    def write_candidate(started_from=None, commit="c0ffee", **info):
        directory = tmp_path_factory.mktemp("candidate")
        (directory / "weights.safetensors").write_text(info["variant"])
        return Candidate(
            model=write_color_model(directory / "model.onnx", **info),
            weights=directory / "weights.safetensors",
            started_from=started_from,
            params={"train": {"epochs": 2}},
            metrics={"val_map50": 0.1 if "anchors" in info else 0.9, "precision": "int8", "params": 8},
            history=[{"epoch": 1, "loss": 2.0}, {"epoch": 2, "loss": 1.0}],
            data_version="da7a",
            commit=commit,
        )

    return write_candidate


@pytest.fixture(scope="session")
def populated_workspace(tmp_path_factory, make_candidate, scenes):
    """A workspace with `VERSIONS` registered and none promoted. Creating its database takes seconds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(URI_VARIABLE, raising=False)
        registry = Registry(CONFIG.registry, make_workspace(tmp_path_factory.mktemp("populated")))
    train = write_yolo_dataset(tmp_path_factory.mktemp("train"), 3, seed=1)
    for info in VERSIONS.values():
        register_candidate(registry, make_candidate(**info), train, scenes)
    return registry.workspace


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    """A stand-in for the shipped model that reports no fire, so that the good versions are a gain."""
    path = write_color_model(tmp_path / "shipped.onnx", variant="shipped", thresholds={"fire": 0.999, "smoke": 0.5})
    path.with_suffix(".safetensors").write_text("shipped")
    for module in (artifacts, champion, comparison, promotion, refit):
        monkeypatch.setattr(module, "SHIPPED_MODEL", path)
    return path


@pytest.fixture
def registry(populated_workspace, tmp_path, monkeypatch, shipped):
    """The registry of a copy of `populated_workspace`, which is the working directory."""
    workspace = shutil.copytree(populated_workspace, tmp_path / "site é #1")
    monkeypatch.delenv(URI_VARIABLE, raising=False)
    monkeypatch.chdir(workspace)
    mlflow_internals._artifact_repos_cache.clear()  # it would send this copy's artifacts to the previous copy
    return Registry(CONFIG.registry, workspace)


@pytest.fixture
def promote_version(registry, scenes, gate):
    def run_promotion(*versions, force=False):
        test = [] if force else scenes
        return promotion.apply_promotion(registry, promotion.decide_promotion(registry, versions, test, gate, force))

    return run_promotion
