"""The two scheduled flows, which `emberwatch schedule` serves."""

from pathlib import Path

from emberwatch.pipeline import scheduled_flows

# Importing Emberwatch first disables the telemetry of Prefect.
# isort: split
from pipeline import pipeline
from prefect import flow
from prefect.states import State

WORKSPACE = Path(__file__).resolve().parents[1]
HOOK = scheduled_flows.print_final_state


@flow(name="monitoring", on_completion=[HOOK], on_failure=[HOOK], on_crashed=[HOOK])
def monitoring() -> State:
    """Write the drift report, and send the queued frames to Label Studio."""
    return scheduled_flows.run_monitoring(WORKSPACE)


@flow(name="retraining", on_completion=[HOOK], on_failure=[HOOK], on_crashed=[HOOK])
def retraining() -> State:
    """Collect new labels and, if the data has changed, run the pipeline from the champion's weights."""
    return scheduled_flows.run_retraining(WORKSPACE, pipeline)


def serve_schedules() -> None:
    scheduled_flows.serve_flows(WORKSPACE, monitoring, retraining)


if __name__ == "__main__":
    serve_schedules()
