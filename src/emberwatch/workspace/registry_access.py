"""Access to the registry of the workspace that contains the working directory."""

import os
from pathlib import Path

from emberwatch.paths import find_workspace
from emberwatch.registry.alias_follower import follow_model_uri
from emberwatch.registry.artifacts import download_model_uri
from emberwatch.registry.client import URI_VARIABLE, Registry, translate_errors
from emberwatch.registry.settings import RegistrySettings
from emberwatch.workspace.config import load_config
from emberwatch.workspace.layout import require_workspace


def open_registry(demo: bool = False) -> Registry:
    workspace = require_workspace()
    return Registry(load_config(workspace).registry, workspace, demo)


@translate_errors()
def download_model(uri: str, follow: bool = False) -> Path:
    """Return the ONNX file that the MLflow `uri` names. Outside a workspace, `MLFLOW_TRACKING_URI` is needed.

    With `follow`, the file is replaced whenever an alias in `uri` moves, until this process exits.
    """
    if os.environ.get(URI_VARIABLE) and not find_workspace():
        registry = Registry(RegistrySettings(tracking_uri=None, name="unnamed"), Path.home())
    else:
        registry = open_registry()
    return follow_model_uri(registry, uri) if follow else download_model_uri(registry, uri)
