"""Training variants on a Prefect work pool. Prefect queues the work, and detects a lost worker."""

import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.objects import StateType
from prefect.deployments import run_deployment
from prefect.events import AutomationCore, ChangeFlowRunState, EventTrigger, Posture, ResourceSpecification
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Cancelling

from emberwatch.errors import EmberwatchError
from emberwatch.pipeline.deployment_names import get_deployment_name
from emberwatch.pipeline.distributed.synchronization import publish_job_inputs
from emberwatch.workspace.scaffold import LAUNCHER

JOB_FLOW_NAME = "variant"
HEARTBEAT_S = 30  # the shortest that Prefect allows
HEARTBEAT_TIMEOUT = timedelta(seconds=2.5 * HEARTBEAT_S)
MAX_ATTEMPTS = 3
JOB_VARIABLES = {
    "working_dir": ".",  # `emberwatch worker` runs in its clone
    "command": f"{LAUNCHER} -m prefect.engine",
    "env": {"PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(HEARTBEAT_S)},
}


def train_on_pool(workspace: Path, pool: str, variants: Sequence[str]) -> None:
    """Return when every variant's outputs are in the DVC remote. A failure cancels the remaining jobs."""
    if not variants:
        return
    with get_client(sync_client=True) as client:
        deployment = _create_deployment(client, pool, get_deployment_name(workspace))
        job_inputs = publish_job_inputs(workspace)
        print(f"Waiting for the workers of {pool} to train {', '.join(variants)}.", flush=True)
        run_ids: dict[str, UUID] = {}
        attempt_counts = dict.fromkeys(variants, 0)
        try:
            while attempt_counts:
                for name in [name for name in attempt_counts if name not in run_ids]:
                    attempt_counts[name] += 1
                    job = {"name": name, **job_inputs}
                    run: Any = run_deployment(deployment, parameters=job, flow_run_name=name, timeout=0)
                    run_ids[name] = run.id
                time.sleep(1)
                for name, run_id in list(run_ids.items()):
                    if (state := client.read_flow_run(run_id).state) and state.is_final():
                        del run_ids[name]
                        if _check_job_state(name, state, attempt_counts[name]):
                            del attempt_counts[name]
        finally:
            for run_id in run_ids.values():
                is_queued = client.read_flow_run(run_id).state_type == StateType.SCHEDULED
                client.set_flow_run_state(run_id, Cancelled() if is_queued else Cancelling())


def _check_job_state(name: str, state: Any, attempt: int) -> bool:
    """Return True if the job completed, and False if it crashed and can be retried. Raise for any other state."""
    if state.is_completed():
        print(f"  {name} is trained", flush=True)
        return True
    if not state.is_crashed() or attempt == MAX_ATTEMPTS:
        raise EmberwatchError(f"The job of {name} failed: {state.message or state.name}")
    print(f"  {name} lost its worker, and is queued again", flush=True)
    return False


def _create_deployment(client: SyncPrefectClient, pool: str, name: str) -> UUID:
    try:
        client.read_work_pool(pool)
    except ObjectNotFound:
        hint = "Start a worker for it first, with `emberwatch worker`."
        raise EmberwatchError(f"The Prefect server has no work pool {pool}. {hint}") from None
    deployment = client.create_deployment(
        client.create_flow_from_name(JOB_FLOW_NAME),
        name,
        work_pool_name=pool,
        entrypoint=f"flows/pipeline.py:{JOB_FLOW_NAME}",
        pull_steps=[{"prefect.deployments.steps.set_working_directory": {"directory": "."}}],
        job_variables=JOB_VARIABLES,
    )
    _create_timeout_automation(client, deployment)
    return deployment


def _create_timeout_automation(client: SyncPrefectClient, deployment: UUID) -> None:
    """Mark a flow run without heartbeats as crashed. Otherwise it stays `Running` after a power failure."""
    name = f"emberwatch-lost-worker-{deployment}"
    if client.read_automations_by_name(name):
        return
    trigger = EventTrigger(
        after={f"prefect.flow-run.{event}" for event in ("Pending", "Submitting", "Running", "heartbeat")},
        expect={"prefect.flow-run.*"},
        match=ResourceSpecification({"prefect.resource.id": "prefect.flow-run.*"}),
        match_related=ResourceSpecification({"prefect.resource.id": f"prefect.deployment.{deployment}"}),
        for_each={"prefect.resource.id"},
        posture=Posture.Proactive,
        within=HEARTBEAT_TIMEOUT,
    )
    crash = ChangeFlowRunState(name=None, state=StateType.CRASHED, force=False, message="Heartbeat timeout.")
    client.create_automation(AutomationCore(name=name, trigger=trigger, actions=[crash]))
