"""The bodies of the flows in `flows/pipeline.py`: a Prefect task for each stage of `dvc.yaml`.

DVC decides which stages must run, so Prefect caches nothing.
"""

from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, State

from emberwatch.pipeline.distributed import synchronization
from emberwatch.pipeline.distributed.work_pool import train_on_pool
from emberwatch.pipeline.runner import prepare_workspace
from emberwatch.pipeline.stage_execution import StageCrashedError, is_stage_stale, reproduce_stage, sort_stages
from emberwatch.pipeline.stage_preloading import preload_stage_libraries
from emberwatch.pipeline.verdict_refit import refit_after_refusal
from emberwatch.utils.processes import exit_with_parent
from emberwatch.workspace.config import load_config


def run_all_stages(workspace: Path) -> None:
    """Run the stale stages one at a time, since each can use every core.

    With a work pool, its workers train the variants in parallel, and those stages are pulled from the DVC remote.
    """
    with preload_stage_libraries(), prepare_workspace(workspace):
        config = load_config(workspace)
        pool = config.scale.work_pool
        worker_stages: list[str] = []
        if pool:
            synchronization.require_remote(workspace)
            worker_stages = [name for variant in config.variants for name in synchronization.list_job_stages(variant)]
        states: dict[str, State] = {}
        for name, upstream_names in sort_stages(workspace).items():
            if pool and name == worker_stages[0]:
                train_on_pool(workspace, pool, _find_stale_variants(workspace, config.variants))
            if pool and name == "promote":
                synchronization.push_outputs(workspace)
            upstream_states = [states[upstream_name] for upstream_name in upstream_names]
            states[name] = _run_stage_task(workspace, name, name in worker_stages, upstream_states)
        refit_after_refusal(workspace)


def run_variant_job(workspace: Path, variant: str, commit: str, release: str) -> None:
    """Run a worker's stages for `variant`, in the clone `workspace`."""
    exit_with_parent()
    with preload_stage_libraries(), synchronization.check_out_job(workspace, variant, commit, release):
        upstream_states: list[State] = []
        for name in synchronization.list_job_stages(variant):
            upstream_states = [_run_stage_task(workspace, name, True, upstream_states)]


def _find_stale_variants(workspace: Path, variants: list[str]) -> list[str]:
    return [
        variant
        for variant in variants
        if any(is_stage_stale(workspace, name) for name in synchronization.list_job_stages(variant))
    ]


def _has_crashed(_task: Any, _task_run: Any, state: State) -> bool:
    """Return True if the stage raised `StageCrashedError`: a killed training resumes, but invalid data stays so."""
    return isinstance(state.data, StageCrashedError)


@task(cache_policy=NO_CACHE, retries=1, retry_delay_seconds=3, retry_condition_fn=_has_crashed)
def _run_stage(workspace: Path, name: str, pull: bool) -> State:
    if not is_stage_stale(workspace, name):
        print(f"{name}: unchanged", flush=True)
        return Completed(name="Unchanged")
    print(name, flush=True)
    summary = reproduce_stage(workspace, name, pull)
    print(*(f"  {line}" for line in summary.splitlines()), sep="\n", flush=True)
    return Completed(message=summary)


def _run_stage_task(workspace: Path, name: str, pull: bool, upstream_states: list[Any]) -> State:
    named_task = _run_stage.with_options(name=name, task_run_name=name)
    state = named_task(workspace, name, pull, return_state=True, wait_for=upstream_states)
    state.result()  # raises the stage's error
    return state
