"""Access to the MLflow store: a SQLite file in the workspace, or any tracking server."""

import copy
import logging
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import LifecycleStage, Run
from mlflow.entities.model_registry import RegisteredModel
from mlflow.exceptions import MlflowException
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from emberwatch.errors import EmberwatchError
from emberwatch.paths import STATE_DIRECTORY
from emberwatch.registry.settings import CREDENTIALS, RegistrySettings

DATABASE_FILE, ARTIFACT_DIRECTORY = "mlflow.db", "mlruns"
CHAMPION_ALIAS = "champion"
URI_VARIABLE = "MLFLOW_TRACKING_URI"
PAGE_SIZE = 1000
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}  # else the UI opens on tools for LLMs
PATH_COLUMNS = {"experiments": "artifact_location", "runs": "artifact_uri", "model_versions": "storage_location"}

logging.getLogger("mlflow").setLevel(logging.ERROR)
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # the default of 7 waits four minutes for a dead server


@contextmanager
def translate_errors() -> Iterator[None]:
    """Convert MLflow's exceptions to `EmberwatchError`, without credentials. Also usable as a decorator."""
    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        reason = CREDENTIALS.sub("", str(error)).strip().partition("\n")[0]
        hint = f"Check registry.tracking_uri in params.yaml, {URI_VARIABLE} and the server's credentials."
        is_store_error = not isinstance(error, MlflowException) or not _is_not_found(error)
        raise EmberwatchError(f"MLflow failed: {reason}" + (f"\n{hint}" if is_store_error else "")) from None


@dataclass(frozen=True)
class ModelVersion:
    version: str
    run_id: str
    tags: dict[str, str]


class Registry:
    """One registered model and the experiment of the same name. Demo models have a separate name."""

    @translate_errors()
    def __init__(self, settings: RegistrySettings, workspace: Path, demo: bool = False) -> None:
        self.workspace, self.demo = workspace.resolve(), demo
        self.state_directory = self.workspace / STATE_DIRECTORY
        self.name = f"{settings.name}-demo" if demo else settings.name
        remote_uri = os.environ.get(URI_VARIABLE) or settings.tracking_uri
        self.is_local = not remote_uri
        self.uri = remote_uri or str(URL.create("sqlite", database=str(self.workspace / DATABASE_FILE)))
        self.state_directory.mkdir(exist_ok=True)
        self.lock = FileLock(self.state_directory / "registry.lock")
        with self.lock:  # two concurrent first uses would both create the tables
            self.client = MlflowClient(self.uri, self.uri)
            if self.is_local:
                self._relocate_artifacts()

    def with_name(self, name: str) -> "Registry":
        """Return the registry of another registered model in the same store."""
        registry = copy.copy(self)
        registry.name = name
        return registry

    def ensure_experiment(self) -> str:
        """Return the experiment's id. Create it and the registered model if needed, and restore it if deleted."""
        with self.lock:
            if not self.get_model():
                self.client.create_registered_model(self.name)
            if experiment := self.client.get_experiment_by_name(self.name):
                if experiment.lifecycle_stage == LifecycleStage.DELETED:
                    self.client.restore_experiment(experiment.experiment_id)
                return experiment.experiment_id
            location = (self.workspace / ARTIFACT_DIRECTORY / self.name).as_uri() if self.is_local else None
            return self.client.create_experiment(self.name, location, EXPERIMENT_TAGS)

    def get_model(self) -> RegisteredModel | None:
        with _suppress_not_found():
            return self.client.get_registered_model(self.name)
        return None

    def get_model_tag(self, key: str) -> str:
        """Return a tag of the registered model, or an empty string."""
        model = self.get_model()
        return model.tags.get(key, "") if model else ""

    def get_active_run(self, run_id: str) -> Run | None:
        """Return the run, or None if it was deleted. MLflow refuses writes to a deleted run."""
        with _suppress_not_found():
            run = self.client.get_run(run_id)
            return run if run.info.lifecycle_stage == LifecycleStage.ACTIVE else None
        return None

    def has_artifacts(self, run_id: str, directory: str) -> bool:
        """Return False if the run or its artifact `directory` was removed, as by `mlflow gc`."""
        with _suppress_not_found():
            return bool(self.client.list_artifacts(run_id, directory))
        return False

    @translate_errors()
    def has_runs(self) -> bool:
        experiment = self.client.get_experiment_by_name(self.name)
        return bool(experiment and self.client.search_runs([experiment.experiment_id], max_results=1))

    @translate_errors()
    def list_finished_runs(self) -> list[Run]:
        """List the finished runs, last finished first."""
        experiment = self.client.get_experiment_by_name(self.name)
        if not experiment:
            return []
        runs = _read_all_pages(partial(self.client.search_runs, [experiment.experiment_id], "status = 'FINISHED'"))
        return sorted(runs, key=lambda run: -run.info.end_time)

    @translate_errors()
    def list_versions(self) -> list[ModelVersion]:
        """List the versions, newest first."""
        rows = _read_all_pages(partial(self.client.search_model_versions, f"name = '{self.name}'"))
        versions = [ModelVersion(str(row.version), row.run_id or "", row.tags) for row in rows]
        return sorted(versions, key=lambda version: -int(version.version))

    def get_version(self, number: str) -> ModelVersion:
        versions = {version.version: version for version in self.list_versions()}
        if number not in versions:
            hint = f"The newest is {next(iter(versions))}" if versions else "Make one with `emberwatch run`"
            raise EmberwatchError(f"The model {self.name} has no version {number}. {hint}.")
        return versions[number]

    @translate_errors()
    def get_champion(self) -> ModelVersion | None:
        model = self.get_model()
        if not model or CHAMPION_ALIAS not in model.aliases:
            return None
        row = self.client.get_model_version(self.name, str(model.aliases[CHAMPION_ALIAS]))
        return ModelVersion(str(row.version), row.run_id or "", row.tags)

    def _relocate_artifacts(self) -> None:
        """Update MLflow's absolute artifact paths after the workspace was moved or copied."""
        new_root = f"{(self.workspace / ARTIFACT_DIRECTORY).as_uri()}/"
        with closing(sqlite3.connect(self.workspace / DATABASE_FILE, timeout=60)) as database, database:
            for name, location in database.execute("SELECT name, artifact_location FROM experiments").fetchall():
                old_root = location.removesuffix(name)
                if old_root != new_root and old_root.endswith(f"/{ARTIFACT_DIRECTORY}/"):
                    for table, column in PATH_COLUMNS.items():
                        database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old_root, new_root))


@contextmanager
def _suppress_not_found() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if not _is_not_found(error):
            raise


def _is_not_found(error: MlflowException) -> bool:
    return bool(error.error_code == "RESOURCE_DOES_NOT_EXIST")


def _read_all_pages(search: Callable[..., Any]) -> list[Any]:
    page = search(max_results=PAGE_SIZE)
    rows = list(page)
    while page.token:
        page = search(max_results=PAGE_SIZE, page_token=page.token)
        rows += page
    return rows
