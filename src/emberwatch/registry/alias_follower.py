"""A model file that follows an MLflow alias, for `watch` and `serve`.

A child process polls the registry, so that the alarm service neither imports MLflow nor waits for it.
"""

import logging
import os
import subprocess
import sys
import time
from pathlib import Path

from emberwatch.errors import EmberwatchError
from emberwatch.registry.artifacts import (
    MODEL_URI,
    MissingAliasError,
    copy_if_different,
    download_artifacts,
    download_model_uri,
)
from emberwatch.registry.champion import CURRENT_TAG
from emberwatch.registry.client import CHAMPION_ALIAS, URI_VARIABLE, Registry, translate_errors
from emberwatch.registry.settings import RegistrySettings
from emberwatch.utils.files import hash_bytes
from emberwatch.utils.processes import PARENT_PID_ENV, exit_with_parent

POLL_INTERVAL_S = 5

logger = logging.getLogger(__name__)


def follow_model_uri(registry: Registry, uri: str) -> Path:
    """Return a file that holds the model that `uri` names, and that follows an alias until this process ends.

    If the registry is unreachable, the model that was last downloaded for `uri` is used meanwhile.
    """
    match = MODEL_URI.fullmatch(uri)
    if not match or not match["alias"]:
        return download_model_uri(registry, uri)
    key = hash_bytes(f"{registry.uri} {uri}".encode())
    path = registry.state_directory / "models" / f"alias-{key}.onnx"
    try:
        _update_file(registry, uri, path)
    except EmberwatchError as error:
        if not path.exists():
            raise
        logger.warning("Using the model last downloaded for %s. %s", uri, error)
    env = os.environ | {PARENT_PID_ENV: str(os.getpid())} | ({} if registry.is_local else {URI_VARIABLE: registry.uri})
    command = [sys.executable, "-m", __name__, str(registry.workspace), match["name"], uri, str(path)]
    subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True)
    return path


@translate_errors()
def _update_file(registry: Registry, uri: str, path: Path) -> None:
    try:
        model = download_model_uri(registry, uri)
    except MissingAliasError:
        named_registry = registry.with_name(uri.removeprefix("models:/").partition("@")[0])
        run_id, _, directory = named_registry.get_model_tag(CURRENT_TAG).partition("/")
        if not directory or not uri.rstrip("/").endswith(f"@{CHAMPION_ALIAS}"):
            raise
        model = download_artifacts(registry, run_id, directory)  # a rollback to an unregistered model has no alias
    copy_if_different(model, path)


def _poll_registry(workspace: Path, name: str, uri: str, path: Path) -> None:
    registry, last_error = None, ""
    while True:
        try:
            registry = registry or Registry(RegistrySettings(tracking_uri=None, name=name), workspace)
            _update_file(registry, uri, path)
            last_error = ""
        except (EmberwatchError, OSError) as error:
            if str(error) != last_error:
                logger.warning("Cannot follow %s, so the present model stays in use. %s", uri, error)
            last_error = str(error)
        time.sleep(POLL_INTERVAL_S)


if __name__ == "__main__":
    exit_with_parent()
    _poll_registry(Path(sys.argv[1]), sys.argv[2], sys.argv[3], Path(sys.argv[4]))
