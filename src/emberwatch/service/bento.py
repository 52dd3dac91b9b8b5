"""Building a Bento that holds a model, the service and the Emberwatch package."""

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from packaging.requirements import Requirement

from emberwatch import telemetry
from emberwatch.errors import EmberwatchError
from emberwatch.paths import LIBRARY_DIRECTORY, SHIPPED_MODEL, find_workspace
from emberwatch.runtime.model_reloader import describe_model, load_model
from emberwatch.service.serving_directory import SERVICE_CLASS, select_serving_directory
from emberwatch.service.settings import BUNDLED_MODEL

NAME = "emberwatch"
ARCHIVE_FILE = f"{NAME}.tar"  # `bentoml import` reads only archives. A .bento is xz, which takes seconds to write.
EXCLUDED_PATTERNS = ("__pycache__", ".*", "*.new", "template", "*.safetensors", f"{SHIPPED_MODEL.stem}*.onnx")
# A new Docker volume takes its owner from the image's directory. Without one it belongs to root, and is not writable.
SETUP_SCRIPT = '#!/bin/sh\nset -e\nmkdir -p /state\nchown "$BENTO_USER:$BENTO_USER" /state\n'


def build_bento(model: Path, output_directory: Path, serving_directory: Path | None = None) -> str:
    """Build a Bento in `output_directory`, and return its tag. A failed build leaves the previous one.

    `serving_directory` is by default the workspace's `serving/`, else the packaged one.
    """
    model, output_directory = Path(model), Path(output_directory)
    if output_directory.exists() and any(output_directory.iterdir()) and not (output_directory / "bento.yaml").exists():
        raise EmberwatchError(f"{output_directory} holds files that are not a Bento. Name a new directory.")
    labels = describe_model(load_model(model, None))
    if serving_directory is None and (workspace := find_workspace()):
        serving_directory = workspace / "serving"
    with tempfile.TemporaryDirectory() as temporary_directory:
        context_directory = Path(temporary_directory).resolve() / "context"
        bentoml_home = context_directory.with_name("home")
        _write_build_context(context_directory, select_serving_directory(serving_directory), model, labels)
        _run_bentoml_build(context_directory, bentoml_home, labels["version"])
        bento_directory = bentoml_home / "bentos" / NAME / labels["version"]
        shutil.copyfile(context_directory / "openapi.yaml", bento_directory / "apis" / "openapi.yaml")
        _add_archive(bento_directory)
        if output_directory.exists():
            shutil.rmtree(output_directory)
        shutil.copytree(bento_directory, output_directory)
    return f"{NAME}:{labels['version']}"


def list_pinned_requirements() -> list[str]:
    """Return the requirements of the base install and the extra `serve`, pinned to the installed versions."""
    lines = []
    for requirement in map(Requirement, importlib.metadata.requires(NAME) or []):
        marker = requirement.marker
        is_of_extra = "extra" in str(marker)
        if marker and is_of_extra and not marker.evaluate({"extra": "serve"}):
            continue
        distribution = next(iter(importlib.metadata.distributions(name=requirement.name)), None)
        specifier = f"=={distribution.version}" if distribution else requirement.specifier
        lines.append(f"{requirement.name}{specifier}" + (f"; {marker}" if marker and not is_of_extra else ""))
    return lines


def _write_build_context(context_directory: Path, serving_directory: Path, model: Path, labels: dict[str, str]) -> None:
    ignore = shutil.ignore_patterns(*EXCLUDED_PATTERNS)
    shutil.copytree(serving_directory, context_directory, ignore=ignore)
    shutil.copytree(LIBRARY_DIRECTORY, context_directory / NAME, ignore=ignore)
    shutil.copyfile(model, context_directory / BUNDLED_MODEL)
    (context_directory / "setup.sh").write_text(SETUP_SCRIPT)
    bentofile = {
        "service": f"service:{SERVICE_CLASS}",
        "labels": {name: value for name, value in labels.items() if value},
        "envs": [{"name": name, "value": value} for name, value in telemetry.OPT_OUTS.items() if value],
        "python": {"packages": list_pinned_requirements(), "lock_packages": False},
        "docker": {"setup_script": "setup.sh"},
    }
    (context_directory / "bentofile.yaml").write_text(json.dumps(bentofile, indent=2))


def _run_bentoml_build(context_directory: Path, bentoml_home: Path, version: str) -> None:
    """Build in a subprocess, because a build imports the service and changes the working directory."""
    command = [sys.executable, "-B", "-m", "bentoml", "build", "--bentofile", "bentofile.yaml", "--version", version]
    environment = os.environ | {"BENTOML_HOME": str(bentoml_home)}
    result = subprocess.run(
        command, cwd=context_directory, env=environment, capture_output=True, text=True, check=False
    )
    if result.returncode:
        raise EmberwatchError(f"`bentoml build` failed:\n{(result.stdout + result.stderr)[-2000:]}")


def _add_archive(bento_directory: Path) -> None:
    members = sorted(bento_directory.iterdir())
    with tarfile.open(bento_directory / ARCHIVE_FILE, "w") as archive:
        for member in members:
            archive.add(member, member.name)
    (bento_directory / ".dockerignore").write_text(f"{ARCHIVE_FILE}\n")
