"""Registered models as local files. Each ONNX file has its float weights and its training digests beside it."""

import re
import tempfile
from pathlib import Path

from emberwatch.errors import EmberwatchError
from emberwatch.evaluation import training_digests
from emberwatch.paths import CHAMPION_MODEL, SHIPPED_MODEL
from emberwatch.registry.client import Registry, translate_errors
from emberwatch.utils.files import write_atomically

MODEL_ARTIFACT_DIRECTORY, MODEL_FILE_NAME = "model", "model.onnx"
START_ARTIFACT_DIRECTORY = "start"
REPORT_ARTIFACT_DIRECTORY = "test"
WEIGHTS_SUFFIX = ".safetensors"
MODEL_URI = re.compile(r"models:/(?P<name>[\w.-]+)(?:@(?P<alias>[\w-]+)|/(?P<number>\d+|latest))/?")
RUN_URI = re.compile(rf"runs:/(?P<run>\w+)(?:/{MODEL_ARTIFACT_DIRECTORY}(?:/{MODEL_FILE_NAME})?)?/?")


def download_model_uri(registry: Registry, uri: str) -> Path:
    """Download the model that the MLflow `uri` names, and return the path of its ONNX file."""
    return download_artifacts(registry, resolve_run_id(registry, uri))


@translate_errors()
def resolve_run_id(registry: Registry, uri: str) -> str:
    """Return the id of the run that made the model that `uri` names, under any registered name."""
    if match := RUN_URI.fullmatch(uri):
        return match["run"]
    if not (match := MODEL_URI.fullmatch(uri)):
        raise EmberwatchError(f"{uri} names no model. Write models:/NAME@champion, models:/NAME/3 or runs:/ID.")
    registry = registry.with_name(match["name"])
    model = registry.get_model()
    if not model:
        names = ", ".join(item.name for item in registry.client.search_registered_models()) or "none yet"
        raise EmberwatchError(f"No model is registered as {registry.name}. Registered: {names}.")
    number = model.aliases.get(match["alias"]) if match["alias"] else match["number"]
    if number is None:
        raise MissingAliasError(f"{registry.name} has no {match['alias']}. Name a version: models:/{registry.name}/1.")
    if number == "latest":
        number = max((int(version.version) for version in registry.list_versions()), default=1)
    return registry.get_version(str(number)).run_id


class MissingAliasError(EmberwatchError):
    """The registered model exists, but no version has the requested alias."""


@translate_errors()
def download_artifacts(registry: Registry, run_id: str, directory: str = MODEL_ARTIFACT_DIRECTORY) -> Path:
    """Return the ONNX file in an artifact `directory` of a run. Artifacts never change, so they are cached."""
    cached = registry.state_directory / "models" / f"{run_id}-{directory}"
    with registry.lock:
        if not cached.exists():
            cached.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cached.parent) as staging_directory:
                Path(registry.client.download_artifacts(run_id, directory, staging_directory)).rename(cached)
    return cached / MODEL_FILE_NAME


def get_champion_file(registry: Registry) -> Path | None:
    """Return the registry's champion, else the workspace's model file, else the shipped model."""
    if champion := registry.get_champion():
        return download_artifacts(registry, champion.run_id)
    return get_installed_file(registry)


def get_installed_file(registry: Registry) -> Path | None:
    """Return the file that the workspace's commands use by default. The demo registry has none."""
    paths = () if registry.demo else (registry.workspace / CHAMPION_MODEL, SHIPPED_MODEL)
    return next((path for path in paths if path.exists()), None)


def copy_model(source: Path, target: Path) -> None:
    """Copy a model with its weights and digests. The ONNX file is last and atomic, since a service may follow it."""
    copy_weights(source.with_suffix(WEIGHTS_SUFFIX), target)
    copy_if_different(source, target)


def copy_weights(weights: Path, model: Path) -> None:
    """Copy `weights` and their training digests beside `model`. Where either is absent, remove the old file."""
    sources = {training_digests.SUFFIX: weights.with_suffix(training_digests.SUFFIX), WEIGHTS_SUFFIX: weights}
    for suffix, source in sources.items():
        if source.exists():
            copy_if_different(source, model.with_suffix(suffix))
        else:
            model.with_suffix(suffix).unlink(missing_ok=True)


def copy_if_different(source: Path, target: Path) -> None:
    content = source.read_bytes()
    if not target.exists() or target.read_bytes() != content:
        write_atomically(target, content)
