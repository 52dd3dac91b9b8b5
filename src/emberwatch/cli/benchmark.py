"""`emberwatch benchmark`."""

import logging
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from emberwatch.cli import options
from emberwatch.cli.watch import split_source_arguments
from emberwatch.errors import EmberwatchError

if TYPE_CHECKING:
    from emberwatch.cameras.scheduling.capacity import CameraCost

app = typer.Typer()


@app.command("benchmark")
def benchmark_cameras(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE...",
            help="Camera URLs, videos that they recorded, or a cameras file. Default: cameras.yaml.",
        ),
    ] = None,
    cameras_file: Annotated[Path | None, typer.Option("--cameras", help="A YAML file of cameras.")] = None,
    duration_s: Annotated[float, typer.Option("--seconds", min=1, max=60, help="How long to sample each camera.")] = 6,
    model: options.Model = None,
    size: options.Size = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Estimate how many of your cameras this machine can watch. No receiver is notified."""
    from emberwatch.cameras.location import locate_site
    from emberwatch.cameras.scheduling.capacity import estimate_camera_count, measure_cameras
    from emberwatch.cameras.settings import CamerasConfig
    from emberwatch.cameras.settings_loader import load_cameras_config
    from emberwatch.cameras.source_resolution import add_sources, expand_sources
    from emberwatch.media.live_sources import is_live
    from emberwatch.runtime.detector import Detector
    from emberwatch.utils.processes import get_worker_count

    logging.getLogger("emberwatch.events").setLevel(logging.ERROR)  # the temporary site has no receiver by design
    cameras_file, sources = split_source_arguments(sources or [], cameras_file)
    location = locate_site(cameras_file, None)
    uses_file = cameras_file or (not sources and location.cameras_file.exists())
    config = load_cameras_config(location.cameras_file) if uses_file else CamerasConfig()
    config = add_sources(config, expand_sources(sources))
    cameras = {name: config.get_camera_settings(name) for name, camera in config.cameras.items() if camera.source}
    if not cameras:
        raise EmberwatchError(
            "There is nothing to measure. Specify a source, or give cameras a source in cameras.yaml."
        )
    core_count = get_worker_count(threads)
    detector = Detector(options.resolve_model_path(model) or location.get_model_path(), size, threads=1)
    costs, errors = measure_cameras(cameras, detector, duration_s)
    for name, reason in errors.items():
        print(f"Error: camera {name}: {reason}.", file=sys.stderr)
    if costs:
        full_rate_count = estimate_camera_count([cost.full_rate_cores for cost in costs], core_count)
        max_count = max(full_rate_count, estimate_camera_count([cost.reduced_rate_cores for cost in costs], core_count))
        if as_json:
            counts = {"cores": core_count, "full_rate_cameras": full_rate_count, "max_cameras": max_count}
            options.print_json({**counts, "cameras": [asdict(cost) for cost in costs]})
        else:
            _print_costs(costs)
            typer.echo(
                f"\n{core_count} cores can watch about {max_count} such cameras, "
                f"or {full_rate_count} with every one at the full analysis rate."
            )
        if not all(is_live(camera.source or "") for camera in cameras.values()):
            print(
                "A video file omits the cost of receiving, up to a third of the total. Prefer the camera's URL.",
                file=sys.stderr,
            )
    raise typer.Exit(1 if errors else 0)


def _print_costs(costs: "list[CameraCost]") -> None:
    for cost in costs:
        typer.echo(
            f"{cost.camera} ({cost.codec}, {cost.width}x{cost.height}): {cost.full_rate_cores:.1%} of a core "
            f"at the full rate, {cost.reduced_rate_cores:.1%} at the reduced rate"
        )
