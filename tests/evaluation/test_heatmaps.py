import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from emberwatch.cli.main import app
from emberwatch.evaluation.reports.heatmaps import compute_heatmap
from emberwatch.evaluation.reports.image_grids import CAPTION_HEIGHT, TILE_SIZE
from emberwatch.models.serialization import load_network
from emberwatch.paths import SHIPPED_WEIGHTS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("left", [60, 480])
def test_heatmap_peaks_on_flame(left):
    rows, columns = np.mgrid[:300, :640]
    glow = np.exp(-(((columns - left - 40) / 25) ** 2) - ((rows - 180) / 50) ** 2)[..., None]
    pixels = (20 + glow * np.random.default_rng(0).uniform(0.7, 1.3, glow.shape) * [700, 300, 60]).clip(0, 255)
    heat, _ = compute_heatmap(load_network(SHIPPED_WEIGHTS), pixels.astype(np.uint8))
    assert heat.shape == (300, 640) and heat.max() == 1
    assert heat[:, max(0, left - 60) : left + 140].sum() > 0.7 * heat.sum()


def test_command_draws_column_per_model_without_overwriting_input(blobs, tmp_path):
    out, models = tmp_path / "heat.jpg", ["--model", str(SHIPPED_WEIGHTS)] * 2
    assert CliRunner().invoke(app, ["heatmap", str(blobs[0].image), "--out", str(out), *models]).exit_code == 0
    assert Image.open(out).size == (3 * TILE_SIZE, TILE_SIZE + CAPTION_HEIGHT)
    assert "must not be one of" in str(CliRunner().invoke(app, ["heatmap", str(out), "--out", str(out)]).exception)
