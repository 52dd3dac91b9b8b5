"""The `champion` alias, its history, and the workspace's copy of the champion.

The state is in tags of the registered model:

- `former_champions` lists, oldest first, what each promotion replaced: a version number, or `<run id>/<directory>` for
  an unregistered file, which is kept among the artifacts of the run that replaced it.
- `current_champion` is the entry of the last recorded champion. It differs from the alias after a move in MLflow.
- `pending_rollback` names the version that is being rolled back, so that an interrupted rollback can be finished.
"""

import tempfile
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path

from emberwatch.errors import EmberwatchError
from emberwatch.paths import CHAMPION_MODEL, SHIPPED_MODEL
from emberwatch.registry.artifacts import (
    MODEL_ARTIFACT_DIRECTORY,
    MODEL_FILE_NAME,
    copy_model,
    download_artifacts,
    get_champion_file,
    get_installed_file,
    resolve_run_id,
)
from emberwatch.registry.client import CHAMPION_ALIAS, ModelVersion, Registry, translate_errors
from emberwatch.utils.files import hash_file

HISTORY_TAG, CURRENT_TAG, PENDING_ROLLBACK_TAG = "former_champions", "current_champion", "pending_rollback"
ROLLED_BACK_TAG, PARENT_RUN_TAG, FORCED_TAG = "rolled_back", "parent_run", "forced_champion"
MAX_HISTORY_LENGTH = 100


@translate_errors()
def sync_champion(registry: Registry) -> None:
    """Finish an interrupted rollback, record a move of the alias, and update the workspace's copy of the champion."""
    with registry.lock:
        if number := registry.get_model_tag(PENDING_ROLLBACK_TAG):
            _finish_rollback(registry, number)
        if champion := registry.get_champion():
            model = download_artifacts(registry, champion.run_id)
            if registry.get_model_tag(CURRENT_TAG) != champion.version:
                _record_champion(registry, champion)
            _install_model(registry, model)


def set_champion(registry: Registry, version: ModelVersion, forced: bool) -> None:
    with registry.lock:
        download_artifacts(registry, version.run_id)  # a failed download must leave the alias unchanged
        if forced:
            registry.client.set_model_version_tag(registry.name, version.version, FORCED_TAG, format_timestamp())
        registry.client.set_registered_model_alias(registry.name, CHAMPION_ALIAS, version.version)
        sync_champion(registry)


@translate_errors()
def roll_back_champion(registry: Registry) -> str:
    """Restore the model that the champion replaced, or finish an interrupted rollback, and return a message."""
    with registry.lock:
        number = registry.get_model_tag(PENDING_ROLLBACK_TAG)
        if not number:
            sync_champion(registry)
            champion = registry.get_champion()
            if not champion or not next(iterate_former_champions(registry, champion.version), None):
                raise EmberwatchError(f"{registry.name} has no earlier champion to go back to.")
            number = champion.version
            registry.client.set_registered_model_tag(registry.name, PENDING_ROLLBACK_TAG, number)
        sync_champion(registry)
    return f"Version {number} of {registry.name} is rolled back; {describe_champion(registry)} answers again."


def iterate_former_champions(registry: Registry, excluded_version: str) -> Iterator[tuple[str, Path]]:
    """Yield each history entry and its file, newest first, except those that were deleted or rolled back."""
    versions = {version.version: version for version in registry.list_versions()}
    for entry in reversed(_read_history(registry)):
        run_id, _, directory = entry.partition("/")
        if not directory:
            if entry == excluded_version or entry not in versions or ROLLED_BACK_TAG in versions[entry].tags:
                continue
            run_id, directory = versions[entry].run_id, MODEL_ARTIFACT_DIRECTORY
        if registry.has_artifacts(run_id, directory):
            yield entry, download_artifacts(registry, run_id, directory)


def describe_champion(registry: Registry) -> str:
    if champion := registry.get_champion():
        return f"version {champion.version}"
    model = get_champion_file(registry)
    is_shipped = not model or (SHIPPED_MODEL.exists() and hash_file(model) == hash_file(SHIPPED_MODEL))
    return "the shipped model" if is_shipped else str(CHAMPION_MODEL)


def find_rolled_back_ancestor(registry: Registry, run_id: str) -> ModelVersion | None:
    """Return the version of `run_id`, or one that it was trained from, if that was rolled back.

    The search stops at a version that became the champion later, since that promotion overrides the rollback.
    """
    versions = {version.run_id: version for version in registry.list_versions()}
    champion = registry.get_champion()
    accepted_numbers = {*_read_history(registry), champion.version if champion else ""}
    while version := versions.pop(run_id, None):
        if ROLLED_BACK_TAG in version.tags:
            return version
        if version.version in accepted_numbers:
            break
        run_id = version.tags.get(PARENT_RUN_TAG, "")
    return None


@translate_errors()
def replace_rolled_back_start(registry: Registry, start_from: str) -> str:
    """Return the `train.start_from` URI unchanged, or the champion if it names a rolled-back model or a descendant."""
    sync_champion(registry)
    if not find_rolled_back_ancestor(registry, resolve_run_id(registry, start_from)):
        return start_from
    champion = registry.get_champion()
    return f"models:/{registry.name}/{champion.version}" if champion else "shipped"


def log_gate_event(registry: Registry, version: ModelVersion, outcome: str, details: Mapping[str, object]) -> None:
    """Set the `gate` tags to `outcome`, and keep `details` as an artifact."""
    registry.client.set_model_version_tag(registry.name, version.version, "gate", outcome)
    if registry.get_active_run(version.run_id):
        timestamp = format_timestamp()
        registry.client.set_tag(version.run_id, "gate", outcome)
        name = f"gate/{timestamp.replace(':', '')}-{outcome.replace(' ', '-')}.json"
        registry.client.log_dict(version.run_id, {"at": timestamp, "outcome": outcome, **details}, name)


def format_timestamp() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _record_champion(registry: Registry, champion: ModelVersion) -> None:
    """Append the model that `champion` replaces to the history. Safe to repeat."""
    previous, installed = registry.get_model_tag(CURRENT_TAG), get_installed_file(registry)
    history = _read_history(registry)
    if not previous.isdigit() and installed:  # an unregistered model, or a registry of 0.2.0, which has no such tag
        digest = hash_file(installed)
        numbers = [item.version for item in registry.list_versions() if item.tags.get("file_version") == digest]
        if numbers:
            previous = numbers[0]
        elif previous or not history:  # else this is a new workspace on a registry of 0.2.0, and nothing moved
            previous = _archive_model(registry, installed, champion)
    if previous not in ("", champion.version, *history[-1:]):
        _write_history(registry, [*history, previous])
    if ROLLED_BACK_TAG in champion.tags:
        registry.client.delete_model_version_tag(registry.name, champion.version, ROLLED_BACK_TAG)
    registry.client.set_registered_model_tag(registry.name, CURRENT_TAG, champion.version)


def _archive_model(registry: Registry, model: Path, successor: ModelVersion) -> str:
    """Store an unregistered `model` among the artifacts of `successor`, and return its history entry."""
    artifact_directory = f"replaced-{hash_file(model)}"
    with tempfile.TemporaryDirectory() as directory:
        copy_model(model, Path(directory) / MODEL_FILE_NAME)
        registry.client.log_artifacts(successor.run_id, directory, artifact_directory)
    return f"{successor.run_id}/{artifact_directory}"


def _finish_rollback(registry: Registry, number: str) -> None:
    """Roll back the version `number`. Safe to repeat after an interruption at any step."""
    client, name = registry.client, registry.name
    version = next((item for item in registry.list_versions() if item.version == number), None)
    if version:
        client.set_model_version_tag(name, number, ROLLED_BACK_TAG, format_timestamp())
    champion = registry.get_champion()
    former = next(iterate_former_champions(registry, number), None)
    if former and champion and champion.version == number:
        entry, model = former
        _install_model(registry, model)
        client.set_registered_model_tag(name, CURRENT_TAG, entry)
        if "/" in entry:
            client.delete_registered_model_alias(name, CHAMPION_ALIAS)
        else:
            client.set_registered_model_alias(name, CHAMPION_ALIAS, entry)
    history, current = _read_history(registry), registry.get_model_tag(CURRENT_TAG)
    if former and former[0] == current:
        _write_history(registry, history[: len(history) - 1 - history[::-1].index(current)])
    if version:
        log_gate_event(registry, version, "rolled back", {"champion": describe_champion(registry)})
    client.delete_registered_model_tag(name, PENDING_ROLLBACK_TAG)


def _install_model(registry: Registry, model: Path) -> None:
    if not registry.demo:
        copy_model(model, registry.workspace / CHAMPION_MODEL)


def _read_history(registry: Registry) -> list[str]:
    return registry.get_model_tag(HISTORY_TAG).split()


def _write_history(registry: Registry, history: list[str]) -> None:
    registry.client.set_registered_model_tag(registry.name, HISTORY_TAG, " ".join(history[-MAX_HISTORY_LENGTH:]))
