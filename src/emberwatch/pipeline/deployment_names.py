"""Naming of a workspace's Prefect deployments."""

import hashlib
import socket
from pathlib import Path


def get_deployment_name(workspace: Path) -> str:
    """Return a name that differs between workspaces, which may share a Prefect server."""
    digest = hashlib.sha256(f"{socket.gethostname()}:{workspace}".encode()).hexdigest()[:6]
    return "".join(character if character.isalnum() else "-" for character in workspace.name) + f"-{digest}"
