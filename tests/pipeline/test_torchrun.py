import json
import sys

import psutil
import pytest

from emberwatch.evaluation.metrics.average_precision import compute_map50
from emberwatch.models.serialization import load_network
from emberwatch.training.torch_engine import predict_samples
from tests.support.installation import CHECKOUT

SCRIPT = """
import json, os, sys
from pathlib import Path
sys.path.insert(0, {checkout!r})
from emberwatch.workspace.config import ScaleSettings
from emberwatch.models.variants import resolve_variant
from emberwatch.training import loop
from emberwatch.training.trainer import Trainer
from emberwatch.pipeline.distributed.torchrun import relaunch_with_torchrun
from tests.support.blobs import make_anchors, make_train_settings, write_blobs

relaunch_with_torchrun(ScaleSettings(processes=2, torchrun=None, work_pool=None))
directory, train_step, steps = Path(os.environ["RANK"]), Trainer.train_step, []
directory.mkdir(exist_ok=True)

def record_step(self, batch, step, progress):
    if step == 3 and directory.name == "1" and not Path("killed").exists():
        Path("killed").touch()
        os._exit(9)
    steps.append((step, len(batch.images), sum(p.sum().item() for p in self.network.parameters())))
    return train_step(self, batch, step, progress)

Trainer.train_step, loop.CHECKPOINT_INTERVAL_S = record_step, 1e9 if Path("killed").exists() else 0
variant, settings = resolve_variant("ember-quarter"), make_train_settings(epochs=25, learning_rate=0.02, mosaic=0)
paths = directory / "weights", directory / "checkpoint"
history = loop.train_network(variant, make_anchors(variant), write_blobs(directory, 48), [], settings, *paths)
(directory / "steps.json").write_text(json.dumps([steps, len(history)]))
"""


def run_training(directory):
    """Return the launcher's exit status, and the addresses on which its process tree listened."""
    addresses = set()
    with psutil.Popen([sys.executable, "train.py"], cwd=directory) as launcher:
        while True:
            try:
                return launcher.wait(0.5), addresses
            except psutil.TimeoutExpired:
                pids = {process.pid for process in (launcher, *launcher.children(recursive=True))}
                addresses |= {c.laddr.ip for c in psutil.net_connections() if c.pid in pids and c.status == "LISTEN"}


@pytest.mark.slow
def test_two_processes_train_in_sync_on_loopback_and_resume(blobs, tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT.format(checkout=str(CHECKOUT)))
    assert run_training(tmp_path)[0] == 1
    assert run_training(tmp_path) == (0, {"127.0.0.1"})
    steps, epoch_counts = zip(*(json.loads((tmp_path / rank / "steps.json").read_text()) for rank in "01"), strict=True)
    assert steps[0] == steps[1]
    assert steps[0][0][:2] == [3, 4]
    assert epoch_counts == (25, 0)
    assert not (tmp_path / "1/weights").exists()
    assert compute_map50(blobs, predict_samples(load_network(tmp_path / "0/weights"), blobs)) > 0.7
