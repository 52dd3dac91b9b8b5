"""The pipeline as a Prefect flow, with a task for each stage of `dvc.yaml`."""

from pathlib import Path

from emberwatch.pipeline import pipeline_flow

# Importing Emberwatch first disables the telemetry of Prefect.
# isort: split
from prefect import flow

WORKSPACE = Path(__file__).resolve().parents[1]


@flow(name="pipeline")
def pipeline() -> None:
    """Run the stale stages, from `data/` to a promoted model and its Bento."""
    pipeline_flow.run_all_stages(WORKSPACE)


@flow(name="variant")
def variant(name: str, commit: str, release: str) -> None:
    """Train and export one variant on a worker."""
    pipeline_flow.run_variant_job(WORKSPACE, name, commit, release)


if __name__ == "__main__":
    pipeline()
