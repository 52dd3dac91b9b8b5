"""Serving the workspace's scheduled flows."""

import os
from contextlib import chdir
from pathlib import Path

from emberwatch.errors import EmberwatchError
from emberwatch.pipeline.prefect_server import run_prefect_server
from emberwatch.pipeline.runner import import_from_flow_file
from emberwatch.utils.processes import PARENT_PID_ENV
from emberwatch.workspace.config import load_config
from emberwatch.workspace.layout import PARAMS
from emberwatch.workspace.scaffold import link_installation


def run_scheduler(workspace: Path, port: int | None) -> None:
    """Run until interrupted. Schedules need a real Prefect server, so one is started if none is configured."""
    schedules = load_config(workspace).schedule.model_dump()
    link_installation(workspace)
    with run_prefect_server(workspace, port, ui=True) as url, chdir(workspace):
        os.environ[PARENT_PID_ENV] = str(os.getpid())
        serve_schedules = import_from_flow_file(workspace, "schedules", "serve_schedules")
        for flow_name, cron in schedules.items():
            _validate_cron(flow_name, cron)
            print(f"{flow_name}: {cron}")
        print(f"Prefect UI: {url}\nPress Ctrl-C to stop.", flush=True)
        serve_schedules()


def _validate_cron(flow_name: str, cron: str) -> None:
    from prefect.schedules import Cron

    try:
        Cron(cron)
    except ValueError:
        hint = 'Use a cron expression, such as "0 2 * * *" for 02:00 every day.'
        raise EmberwatchError(f"{PARAMS}: schedule.{flow_name} is {cron!r}. {hint}") from None
