"""`emberwatch export`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from emberwatch.cli import options
from emberwatch.errors import EmberwatchError
from emberwatch.paths import SHIPPED_WEIGHTS, find_workspace, get_default_model_path

app = typer.Typer()
CALIBRATION_IMAGE_COUNT = 128


@app.command("export")
def export_model(
    output_path: Annotated[Path, typer.Option("--out", help="The ONNX file to write.")],
    model: options.Model = None,
    size: Annotated[
        str | None, typer.Option(help="SIDE or WIDTHxHEIGHT. Default: a square of the model's size.")
    ] = None,
    batch: Annotated[int, typer.Option(min=1, max=256, help="The fixed batch size.")] = 1,
    dynamic_size: Annotated[bool, typer.Option("--dynamic-size", help="Accept any height and width.")] = False,
    dynamic_batch: Annotated[bool, typer.Option("--dynamic-batch", help="Accept any batch size.")] = False,
    int8: Annotated[bool, typer.Option("--int8", help="Quantize, with zero points of 0.")] = False,
    calibration: Annotated[Path | None, typer.Option(help="Images for --int8. Default: the workspace's data.")] = None,
    threshold_at: Annotated[
        float | None, typer.Option(min=0.01, max=0.99, help="Remap scores so that both thresholds become this value.")
    ] = None,
) -> None:
    """Write a model as a plain YOLO-style ONNX file, for Frigate, OpenCV DNN and other runtimes."""
    from emberwatch.export.portable import PortableOptions, export_portable_model
    from emberwatch.models.serialization import load_network
    from emberwatch.runtime.detector import Detector

    model_path = options.resolve_model_path(model) or get_default_model_path()
    if output_path.resolve() == model_path.resolve():
        raise EmberwatchError(f"--out {output_path} is the model itself. Choose another file.")
    info = Detector(model_path, engine="onnxruntime").info
    weights_path = model_path.with_suffix(SHIPPED_WEIGHTS.suffix)
    if not weights_path.exists():
        raise EmberwatchError(f"The float weights {weights_path} are missing. Pass a registered version as --model.")
    network = load_network(weights_path)
    default_side = info.size + -info.size % info.multiple
    width, height = _parse_size(size) if size else (default_side, default_side)
    portable_options = PortableOptions(width, height, batch, dynamic_size, dynamic_batch, threshold_at)
    calibration_paths = _list_calibration_images(calibration) if int8 else []
    export_portable_model(network, info.thresholds, portable_options, output_path, calibration_paths)
    thresholds = ", ".join(f"{name} {threshold_at or threshold}" for name, threshold in info.thresholds.items())
    typer.echo(f"Wrote {output_path}, for {width}x{height} images. Classes and score thresholds: {thresholds}.")
    if not threshold_at:
        typer.echo("Frigate drops scores under 0.5 by default. For it, add --threshold-at 0.5.")


def _parse_size(size: str) -> tuple[int, int]:
    from emberwatch.runtime.model_info import INPUT_SIZES

    match = re.fullmatch(r"(\d+)(?:\s*[xX×]\s*(\d+))?", size.strip())
    width, height = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if width not in INPUT_SIZES or height not in INPUT_SIZES:
        raise EmberwatchError(
            f"--size must be SIDE or WIDTHxHEIGHT, {INPUT_SIZES[0]} to {INPUT_SIZES[-1]}, got {size}."
        )
    return width, height


def _list_calibration_images(directory: Path | None) -> list[Path]:
    from emberwatch.media.discovery import is_image, list_media_files
    from emberwatch.utils.sampling import sample_evenly
    from emberwatch.workspace.layout import DATA

    workspace = find_workspace()
    directory = directory or (workspace / DATA if workspace else None)
    paths = list(filter(is_image, list_media_files(directory))) if directory and directory.is_dir() else []
    if not paths:
        raise EmberwatchError("--int8 needs images, some of which show fire. Name their directory with --calibration.")
    return sample_evenly(paths, CALIBRATION_IMAGE_COUNT)
