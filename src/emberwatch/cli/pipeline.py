"""`init`, `run`, `schedule` and `worker`."""

import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from emberwatch.cli.options import ClassMapping, ClassNames, KeepSplit, Negatives
from emberwatch.errors import EmberwatchError
from emberwatch.workspace.layout import BENTO, REFIT_RESULT, is_demo, require_workspace

app = typer.Typer()


@app.command()
def init(directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or an existing directory.")]) -> None:
    """Create a workspace, with git and DVC set up. An existing workspace is upgraded to this release."""
    from emberwatch.workspace.scaffold import create_workspace

    is_new = create_workspace(directory.resolve())
    print(f"{directory.resolve()} is a workspace{'' if is_new else ' already'}. Next:")
    if not directory.samefile("."):
        print(f"  cd {shlex.quote(str(directory))}")
    if (directory / "dvc.lock").exists():
        from emberwatch.pipeline.external_inputs import write_external_input_digests
        from emberwatch.workspace.params_file import update_params

        write_external_input_digests(
            directory, update_params(directory)
        )  # a clone lacks them, and `dvc repro` needs them
        print("  dvc pull         # fetch its data and models, if it has a remote")
        print("  emberwatch run   # bring them up to date")
    else:
        print("  emberwatch run --data DIR   # train on your labelled images")
        print("  emberwatch run              # or try it on generated scenes")


@app.command()
def run(
    data: Annotated[list[Path] | None, typer.Option(help="A labelled directory or archive to add first.")] = None,
    keep_split: KeepSplit = False,
    names: ClassNames = None,
    mapping: ClassMapping = None,
    negatives: Negatives = False,
    variant: Annotated[list[str] | None, typer.Option(help="A variant to train. May be repeated.")] = None,
    minutes: Annotated[float | None, typer.Option(help="The time budget for training each variant.")] = None,
    epochs: Annotated[int | None, typer.Option(help="The epoch budget for training each variant.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", "-S", metavar="KEY=VALUE", help="Any setting of params.yaml.")
    ] = None,
) -> None:
    """Run the pipeline, from labelled images to a promoted model.

    Only the stages whose inputs have changed are run. If only operators' verdicts have changed, it refits the
    verifier instead. With no data at all, it runs on generated scenes. Settings given here are saved in params.yaml.
    """
    from emberwatch.data.settings import SourceOptions, parse_options
    from emberwatch.pipeline.runner import run_pipeline

    workspace = require_workspace()
    options = parse_options(names, mapping, negatives, keep_split)
    if options != SourceOptions() and not data:
        raise EmberwatchError("--keep-split, --names, --map and --negatives describe a source. Name it with --data.")
    flags = {"variants": variant and f"[{','.join(variant)}]", "train.minutes": minutes, "train.epochs": epochs}
    assignments = [f"{key}={value}" for key, value in flags.items() if value is not None] + (settings or [])
    with _handle_interrupts("Interrupted. The same command resumes the run."):
        explanation = run_pipeline(workspace, data or [], options, assignments)
    _print_run_result(workspace, explanation)


@app.command()
def schedule(
    port: Annotated[int | None, typer.Option(help="The port of the Prefect UI. Default: any free port.")] = None,
) -> None:
    """Monitor the cameras and retrain, at the times in params.yaml, until stopped.

    Starts a Prefect server, unless PREFECT_API_URL names one.
    """
    from emberwatch.pipeline.scheduler import run_scheduler

    with _handle_interrupts("Stopped."):
        run_scheduler(require_workspace(), port)


@app.command()
def worker(
    pool: Annotated[
        str, typer.Argument(help="The work pool: scale.work_pool in params.yaml. It is created if necessary.")
    ],
    origin: Annotated[str, typer.Argument(metavar="GIT_URL", help="The workspace, or the origin that it pushes to.")],
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new directory for the worker's own clone.")],
) -> None:
    """Train variants for runs on other machines, until stopped. PREFECT_API_URL names the server that they share."""
    from emberwatch.pipeline.distributed.worker import run_worker

    with _handle_interrupts("Stopped."):
        run_worker(pool, origin, directory.resolve())


@contextmanager
def _handle_interrupts(message: str) -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that clean-up runs, and print `message` on any of them."""
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # nohup
            signal.signal(signal_number, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        print(f"\n{message}", file=sys.stderr)
        raise typer.Exit(130) from None


def _print_run_result(workspace: Path, explanation: str | None) -> None:
    from emberwatch.pipeline.run_result import read_run_result

    print("Nothing has changed since the last run." if explanation is None else f"\n{explanation}")
    demo_result = read_run_result(workspace) if is_demo(workspace) and not (workspace / REFIT_RESULT).exists() else None
    model_option = f" --model models:/{demo_result['name']}@champion" if demo_result else ""
    print(f"\nThe Bento is in {BENTO}. Next:")
    print(f"  emberwatch serve{model_option}\n  emberwatch compare\n  emberwatch ui")
    if demo_result:
        print("This model is trained on generated scenes only. Train a real one with:\n  emberwatch run --data DIR")
