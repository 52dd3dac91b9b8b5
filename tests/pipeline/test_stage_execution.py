import pytest

from emberwatch.errors import EmberwatchError
from emberwatch.paths import SHIPPED_WEIGHTS
from emberwatch.pipeline.stage_execution import StageCrashedError, reproduce_stage
from emberwatch.pipeline.stages.start import resolve_start_weights
from emberwatch.utils.processes import PARENT_PID_ENV
from emberwatch.workspace.params_file import update_params
from emberwatch.workspace.scaffold import create_workspace


@pytest.mark.slow
def test_stage_error_is_told_from_a_crash(tmp_path, monkeypatch):
    monkeypatch.setenv(PARENT_PID_ENV, "")  # reproduce_stage sets it
    create_workspace(tmp_path)
    (tmp_path / ".emberwatch/inputs").mkdir()
    (tmp_path / ".emberwatch/inputs/weights").touch()
    update_params(tmp_path, ["train.start_from=absent.safetensors"])
    with pytest.raises(EmberwatchError, match=r"start@ember failed: The weights file absent\.safetensors does not"):
        reproduce_stage(tmp_path, "start@ember")
    (tmp_path / "stages/start.py").write_text("raise SystemExit(9)")
    with pytest.raises(StageCrashedError):
        reproduce_stage(tmp_path, "start@ember")


@pytest.mark.parametrize(
    ("start_from", "variant", "expected"),
    [("shipped", "ember", SHIPPED_WEIGHTS), ("shipped", "yolov5s", None), ("scratch", "ember", None)],
)
def test_shipped_weights_start_only_their_own_variant(start_from, variant, expected):
    assert resolve_start_weights(start_from, variant)[1] == expected
