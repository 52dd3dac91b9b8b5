"""`emberwatch heatmap`."""

from pathlib import Path
from typing import Annotated

import typer

from emberwatch.cli.options import resolve_model_path
from emberwatch.errors import EmberwatchError
from emberwatch.paths import SHIPPED_WEIGHTS, get_default_model_path

app = typer.Typer()
MAX_IMAGES = 100


@app.command()
def heatmap(
    images: Annotated[list[Path], typer.Argument(help="Images, a row each.")],
    output_path: Annotated[Path, typer.Option("--out", help="The JPEG file to write.")],
    model: Annotated[
        list[str] | None,
        typer.Option(help="A weights file or an MLflow URI, a column each. Default: the champion, else the shipped."),
    ] = None,
) -> None:
    """Draw where models find their evidence, side by side: one with attention and one without, say."""
    from emberwatch.evaluation.reports.heatmaps import render_heatmap_grid
    from emberwatch.images import encode_jpeg
    from emberwatch.models.serialization import load_network
    from emberwatch.utils.files import write_atomically

    if len(images) > MAX_IMAGES:
        raise EmberwatchError(f"A grid holds at most {MAX_IMAGES} images, not {len(images)}. Name fewer.")
    if output_path.suffix.lower() not in (".jpg", ".jpeg") or output_path.resolve() in map(Path.resolve, images):
        raise EmberwatchError(f"--out {output_path} must end in .jpg, and must not be one of the images.")
    files = [resolve_model_path(name) or get_default_model_path() for name in model or [""]]
    weights = [file.with_suffix(SHIPPED_WEIGHTS.suffix) if file.suffix == ".onnx" else file for file in files]
    networks = [load_network(file) for file in weights]
    write_atomically(output_path, encode_jpeg(render_heatmap_grid(networks, images)))
    print(f"The heat maps are in {output_path}.")
