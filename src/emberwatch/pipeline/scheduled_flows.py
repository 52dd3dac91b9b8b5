"""The bodies of the flows in `flows/schedules.py`. Each task is idempotent, and returns a sentence for the log."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from prefect import Flow, serve, task
from prefect.cache_policies import NO_CACHE
from prefect.schedules import Cron
from prefect.states import Completed, State
from tzlocal import get_localzone_name

from emberwatch.paths import STATE_DIRECTORY
from emberwatch.pipeline.champion_sync import replace_rolled_back_start_weights, synchronize_champion
from emberwatch.pipeline.deployment_names import get_deployment_name
from emberwatch.pipeline.retraining import get_champion_uri, has_new_data
from emberwatch.pipeline.runner import prepare_workspace
from emberwatch.pipeline.verdict_refit import is_refit_sufficient, read_last_explanation, run_refit
from emberwatch.utils.processes import exit_with_parent
from emberwatch.workspace.config import load_config
from emberwatch.workspace.data_import import import_verdicts, load_champion
from emberwatch.workspace.data_versioning import data_transaction
from emberwatch.workspace.lock import WorkspaceLockedError, lock_workspace
from emberwatch.workspace.params_file import override_params

NO_LABEL_STUDIO_MESSAGE = "No Label Studio is configured."
MAX_CONCURRENT_RUNS = 3  # a long retraining, a second one that is skipped, and monitoring


def run_monitoring(workspace: Path) -> State:
    exit_with_parent()
    message = f"{check_cameras(workspace / STATE_DIRECTORY)} {push_frames(workspace)}"
    synchronize_champion(workspace)
    return Completed(message=message)


def run_retraining(workspace: Path, pipeline_flow: Callable[[], object]) -> State:
    exit_with_parent()
    try:
        with lock_workspace(workspace):
            pull_summary = pull_labels(workspace)
            import_verdicts(workspace)
            if not (replace_rolled_back_start_weights(workspace) or has_new_data(workspace)):
                return Completed(name="Unchanged", message=f"{pull_summary} The data is unchanged.")
            with prepare_workspace(workspace):
                if is_refit_sufficient(workspace):
                    return Completed(message=refit_verifier(workspace))
            _print_message("retraining", f"{pull_summary} Starting the pipeline.")
            with override_params(workspace, [f"train.start_from={get_champion_uri(workspace)}"]):
                pipeline_flow()
            return Completed(message=read_last_explanation(workspace))
    except WorkspaceLockedError:
        return Completed(name="Skipped", message="Skipped: another run holds the workspace's lock.")


def serve_flows(workspace: Path, *flows: Flow[[], State]) -> None:
    """Serve each flow on the schedule that `params.yaml` gives under its name."""
    schedules = load_config(workspace).schedule.model_dump()
    deployments: list[Any] = []
    for flow in flows:
        schedule = Cron(schedules[flow.name], timezone=get_localzone_name())
        deployments.append(flow.to_deployment(get_deployment_name(workspace), schedule=schedule))
    serve(*deployments, limit=MAX_CONCURRENT_RUNS, print_starting_message=False)


def print_final_state(flow: Any, _flow_run: Any, state: State) -> None:
    """Print how a flow run ended. This is a Prefect state hook."""
    _print_message(flow.name, state.message or state.name or "")


@task(cache_policy=NO_CACHE)
def check_cameras(state_directory: Path) -> str:
    from emberwatch.drift.report import write_monitoring_report

    summary = write_monitoring_report(state_directory)
    findings = [f"{', '.join(summary[kind])} {kind}" for kind in ("drifted", "unfamiliar") if summary[kind]]
    return f"Cameras checked: {len(summary['cameras'])}; {'; '.join(findings) or 'none drifted'} ({summary['report']})."


@task(cache_policy=NO_CACHE, retries=2, retry_delay_seconds=5)
def push_frames(workspace: Path) -> str:
    from emberwatch.labelling import push
    from emberwatch.labelling.client import NotConfiguredError, connect_project
    from emberwatch.labelling.verdicts import review_verdicts

    state_directory = workspace / STATE_DIRECTORY
    review_verdicts(state_directory, partial(load_champion, workspace))
    try:
        return f"Frames sent for labelling: {push.push_frames(connect_project(state_directory), state_directory)}."
    except NotConfiguredError:
        return NO_LABEL_STUDIO_MESSAGE


@task(cache_policy=NO_CACHE, retries=2, retry_delay_seconds=5)
def pull_labels(workspace: Path) -> str:
    from emberwatch.labelling.client import NotConfiguredError, connect_project
    from emberwatch.labelling.pull import pull_annotations

    state_directory = workspace / STATE_DIRECTORY
    try:
        project = connect_project(state_directory)
    except NotConfiguredError:
        return NO_LABEL_STUDIO_MESSAGE
    with data_transaction(workspace) as data_directory:
        result = pull_annotations(project, data_directory, state_directory / "pulling")
    return f"Images with new labels: {result.changed}."


@task(cache_policy=NO_CACHE)
def refit_verifier(workspace: Path) -> str | None:
    return run_refit(workspace)


def _print_message(flow_name: str, message: str) -> None:
    print(f"{datetime.now():%Y-%m-%d %H:%M:%S} {flow_name}: {message}", flush=True)
