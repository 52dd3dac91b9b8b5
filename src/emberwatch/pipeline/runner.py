"""One run: apply the options, add the data, run the flow, and revert the first two if it fails."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from emberwatch.data.settings import SourceOptions
from emberwatch.pipeline.champion_sync import replace_rolled_back_start_weights, synchronize_champion
from emberwatch.pipeline.external_inputs import write_external_input_digests
from emberwatch.pipeline.prefect_server import require_shared_server, run_prefect_server
from emberwatch.pipeline.stage_execution import find_stage_changes
from emberwatch.pipeline.stage_preloading import preload_stage_libraries
from emberwatch.pipeline.verdict_refit import is_refit_sufficient, read_last_explanation, run_refit
from emberwatch.workspace.config import load_config
from emberwatch.workspace.data_import import add_data, import_verdicts
from emberwatch.workspace.data_versioning import prepare_data, roll_back_data_on_error
from emberwatch.workspace.lock import lock_workspace
from emberwatch.workspace.params_file import override_params, update_params
from emberwatch.workspace.scaffold import link_installation


def run_pipeline(
    workspace: Path, source_paths: Sequence[Path], options: SourceOptions, assignments: Sequence[str]
) -> str | None:
    """Return the explanation of the result, or None if nothing had to run."""
    with (
        lock_workspace(workspace),
        override_params(workspace, assignments),
        _add_sources(workspace, source_paths, options),
        prepare_workspace(workspace),
    ):
        if is_refit_sufficient(workspace):
            return run_refit(workspace)
        if not find_stage_changes(workspace):
            return None
        if load_config(workspace).scale.work_pool:
            require_shared_server()
        print("Starting the flow.", flush=True)
        with preload_stage_libraries(), run_prefect_server(workspace):
            import_from_flow_file(workspace, "pipeline", "pipeline")()
        return read_last_explanation(workspace)


@contextmanager
def prepare_workspace(workspace: Path) -> Iterator[None]:
    """Lock `workspace`, and bring its scripts, settings and data into the state that DVC needs."""
    with lock_workspace(workspace):
        link_installation(workspace)
        synchronize_champion(workspace)
        replace_rolled_back_start_weights(workspace)
        write_external_input_digests(workspace, update_params(workspace))
        import_verdicts(workspace)
        prepare_data(workspace)
        yield


def import_from_flow_file(workspace: Path, file_stem: str, name: str) -> Any:
    """Return the object `name` of a file in `flows/`. Prefect logs to the terminal only if a level is configured."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", os.environ.get("PREFECT_LOGGING_LEVEL", "CRITICAL"))
    from prefect.utilities.importtools import import_object

    return import_object(f"{workspace / 'flows' / file_stem}.py:{name}")


@contextmanager
def _add_sources(workspace: Path, paths: Sequence[Path], options: SourceOptions) -> Iterator[None]:
    if not paths:
        yield
        return
    with roll_back_data_on_error(workspace) as changed_directories:
        for path in paths:
            (result,) = add_data(workspace, [path], options)
            if result.changed:
                changed_directories.append(result.directory)
            print(f"{path}: {result.new} new images, {result.relabelled} relabelled, {result.known} known", flush=True)
        yield
