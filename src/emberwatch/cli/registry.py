"""Commands for the runs and models in MLflow."""

import signal
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from emberwatch.cli.options import Json, print_json
from emberwatch.errors import EmberwatchError

if TYPE_CHECKING:
    from emberwatch.registry.client import Registry
    from emberwatch.sample import Sample

app = typer.Typer()
Demo = Annotated[bool, typer.Option("--demo", help="The models that were trained on the generated scenes.")]
ALIAS_POLL_INTERVAL_S = 2
MAX_VERSION_DIGITS = 6
"""Longer identifiers are digests or run ids, which are unique across the demo models and the real ones."""


@app.command("compare")
def compare_models(
    runs: Annotated[list[str] | None, typer.Argument(help="Variants, versions or `shipped`. Default: all.")] = None,
    plot: Annotated[Path | None, typer.Option(help="A PNG, SVG or PDF file. Default: reports/compare.png.")] = None,
    demo: Demo = False,
    json: Json = False,
) -> None:
    """Compare runs by accuracy and speed on today's test split, and say which cannot be told apart."""
    from emberwatch.cli.tables import print_comparison
    from emberwatch.evaluation.reports.latency_plot import draw_latency_plot
    from emberwatch.registry.comparison import compare_runs
    from emberwatch.workspace.layout import REPORTS, is_demo

    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise EmberwatchError(f"The plot {plot} needs a name that ends in .png, .svg or .pdf.")
    registry = _open_for_reading(demo)
    test = _load_test_split(registry.workspace) if registry.demo == is_demo(registry.workspace) else []
    comparison = compare_runs(registry, runs or (), test)
    plot = plot or registry.workspace / REPORTS / "compare.png"
    draw_latency_plot(comparison.rows, plot)
    if json:
        for row in comparison.rows:
            print_json(row)
    else:
        print_comparison(comparison.rows)
        print(f"Accuracy against latency: {plot}")
    if count := comparison.trained_image_count:
        print(f"{count} more test images were left out, as a compared model trained on them.", file=sys.stderr)
    if names := comparison.excluded_names:
        print(f"Left out, as they were scored on other images or labels: {', '.join(names)}.", file=sys.stderr)


@app.command("promote")
def promote_version(
    version: Annotated[int | None, typer.Argument(help="A registered version. Default: the newest.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Promote it even if the gate refuses.")] = False,
    demo: Demo = False,
    json: Json = False,
) -> None:
    """Put a version through the gate, and make it the champion if it passes. A refusal exits with 1."""
    from emberwatch.data.verdicts import read_verdicts
    from emberwatch.registry.promotion import apply_promotion, decide_promotion
    from emberwatch.workspace.config import load_config
    from emberwatch.workspace.layout import DATA, is_demo
    from emberwatch.workspace.lock import lock_workspace

    registry = _open_for_writing(demo)
    workspace = registry.workspace
    with lock_workspace(workspace):
        number = registry.list_versions()[0].version if version is None else str(version)
        # Generated scenes cannot judge a real model.
        test = [] if is_demo(workspace) and not demo else _load_test_split(workspace)
        alarms, gate = read_verdicts(workspace / DATA), load_config(workspace).gate
        decision = apply_promotion(
            registry, decide_promotion(registry, [number], test, gate, force, alarms, approved=True)
        )
    if json:
        print_json(asdict(decision))
    else:
        print(decision.explain())
    raise typer.Exit(0 if decision.promoted else 1)


@app.command("rollback")
def roll_back_model(demo: Demo = False) -> None:
    """Restore the model that the champion replaced. A running service follows."""
    from emberwatch.registry.champion import roll_back_champion

    print(roll_back_champion(_open_for_writing(demo)))


@app.command("trace")
def trace_model(
    model: Annotated[str, typer.Argument(help="A response's model version or run id, or a version.")] = "champion",
    restore: Annotated[Path | None, typer.Option(help="Make a workspace here in which to rebuild the model.")] = None,
    demo: Demo = False,
    json: Json = False,
) -> None:
    """Show the version, run, commit and data that made a model."""
    import shlex

    from emberwatch.registry.lineage import trace_lineage
    from emberwatch.workspace.registry_access import open_registry

    registry = _open_for_reading(demo)
    lineage = trace_lineage(registry, model)
    if not lineage and model != "champion" and len(model) > MAX_VERSION_DIGITS:
        registry = open_registry(not registry.demo)
        lineage = trace_lineage(registry, model)
    if not lineage:
        raise EmberwatchError(f"{model} is not in this registry. `emberwatch compare` lists what is.")
    if restore:
        from emberwatch.workspace.restore import restore_workspace

        restore_workspace(registry, lineage, restore)
    if json:
        print_json(asdict(lineage))
        return
    for key, value in asdict(lineage).items():
        print(f"{key.replace('_', ' '):<14}{value}")
    if restore:
        print(f"\nTo rebuild it: cd {shlex.quote(str(restore))} && emberwatch run")
    else:
        print(f"\nTo rebuild it: emberwatch trace {lineage.file_version} --restore DIR")


@app.command("ui")
def serve_ui(
    mlflow_port: Annotated[int, typer.Option(min=1, max=65535, help="The port of MLflow's UI.")] = 5000,
    prefect_port: Annotated[int, typer.Option(min=1, max=65535, help="The port of Prefect's UI.")] = 4200,
) -> None:
    """Serve the MLflow and Prefect UIs on this machine only, until Ctrl-C. The served model follows the alias."""
    from emberwatch.pipeline.prefect_server import run_prefect_server
    from emberwatch.registry.settings import CREDENTIALS
    from emberwatch.registry.ui_server import run_mlflow_ui
    from emberwatch.workspace.registry_access import open_registry

    registry = _open_for_reading(demo=False)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), run_mlflow_ui(registry, mlflow_port) as mlflow_url:
        print(f"MLflow:  {mlflow_url}", flush=True)
        with run_prefect_server(registry.workspace, prefect_port, ui=True) as prefect_url:
            print(f"Prefect: {CREDENTIALS.sub('', prefect_url)}\nStop with Ctrl-C.", flush=True)
            _follow_champion_alias(open_registry())


def _follow_champion_alias(registry: "Registry") -> None:
    from emberwatch.registry.champion import sync_champion

    last_error = ""
    while True:
        time.sleep(ALIAS_POLL_INTERVAL_S)
        try:
            sync_champion(registry)
        except (EmberwatchError, OSError) as error:
            if str(error) != last_error:
                print(f"Cannot follow the champion alias. {error}", file=sys.stderr)
            last_error = str(error)


def _load_test_split(workspace: Path) -> "list[Sample]":
    """Return the test split, which is empty in a workspace that has only learned from marked alarms."""
    from emberwatch.workspace.data_splits import load_samples
    from emberwatch.workspace.layout import SPLITS

    return load_samples(workspace, "test") if (workspace / SPLITS).is_dir() else []


def _open_for_reading(demo: bool) -> "Registry":
    """Open the registry, or that of the demo models while there is no real run."""
    from emberwatch.workspace.registry_access import open_registry

    registry = open_registry(demo)
    if not demo and not registry.has_runs() and (demo_registry := open_registry(demo=True)).has_runs():
        return demo_registry
    return registry


def _open_for_writing(demo: bool) -> "Registry":
    from emberwatch.workspace.registry_access import open_registry

    registry = open_registry(demo)
    if not registry.list_versions():
        hint = "Make one with `emberwatch run`." if demo else "Train one with `emberwatch run --data PATH`."
        raise EmberwatchError(f"The model {registry.name} has no version yet. {hint}")
    return registry
