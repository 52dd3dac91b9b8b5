"""The options and JSON keys of 0.2.0 still exist. Those of commands that need a run are checked in the flow tests."""

import shutil
import sys

import av
import numpy as np
import pytest
import typer

from emberwatch.cli.main import app, main
from emberwatch.images import encode_jpeg
from emberwatch.workspace.scaffold import create_workspace
from tests.support.color_model import FIRE
from tests.support.releases import FIXTURES, find_missing_keys, read_fixture_json

RELEASED_COMMANDS = read_fixture_json("0.2.0", "cli_options.json")
SCENES = (FIXTURES / "0.2.0/data/scenes", "--names", "fire,smoke")


@pytest.fixture
def run_command(monkeypatch, capsys, tmp_path):
    """Return a function that runs a command with `--json` in this process, and returns its output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["emberwatch", *map(str, arguments), "--json"])
        with pytest.raises(SystemExit) as exit_info:
            main()
        assert not exit_info.value.code
        return capsys.readouterr().out

    return run


def make_frame(index):
    """Return a textured frame. Those from index 5 to 29 have a flickering fire."""
    frame = np.random.default_rng(1).integers(40, 200, (24, 40, 1), np.uint8).repeat(16, 0).repeat(16, 1).repeat(3, 2)
    if 5 <= index < 30:
        frame[64 : 128 + 8 * (index % 2), 128:192] = FIRE
    return frame


@pytest.fixture
def fire_clip(tmp_path):
    path = tmp_path / "clips/fire/yard.mp4"
    path.parent.mkdir(parents=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=5, width=640, height=384, bit_rate=4_000_000)
        for index in range(35):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(make_frame(index), format="rgb24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("name", RELEASED_COMMANDS)
def test_released_options_are_accepted(name):
    command = typer.main.get_command(app)
    for word in name.split():
        command = command.get_command(typer.Context(command), word)
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    options = {flag: option for option in command.params if option not in arguments for flag in option.opts}
    released = RELEASED_COMMANDS[name]

    assert len(arguments) >= len(released["arguments"])
    assert sum(argument.required for argument in arguments) <= sum(item["required"] for item in released["arguments"])
    assert {flag for flag, option in options.items() if option.required} <= {
        flag for item in released["options"].values() if item["required"] for flag in item["flags"]
    }
    for item in released["options"].values():
        for flag in item["flags"]:
            assert flag in options
            assert options[flag].is_flag == item["is_flag"], flag
            assert options[flag].multiple or not item["multiple"], flag
            assert item["envvar"] in (None, options[flag].envvar), flag


def test_detect_keys(run_command, color_model, fire_clip, tmp_path):
    (tmp_path / "fire.jpg").write_bytes(encode_jpeg(make_frame(10)))
    assert not find_missing_keys("detect", run_command("detect", "fire.jpg", "--model", color_model))
    assert not find_missing_keys("detect (video)", run_command("detect", fire_clip, "--model", color_model))


@pytest.mark.slow
def test_watch_keys(run_command, color_model, fire_clip):
    lines = run_command("watch", fire_clip, "--model", color_model, "--state", "state").splitlines()
    for event in ("alarm_start", "alarm_end"):
        assert not find_missing_keys(f"watch ({event})", next(line for line in lines if f'"{event}"' in line))


def test_events_and_drift_keys(run_command, tmp_path):
    shutil.copytree(FIXTURES / "0.2.0/state", tmp_path / "state")
    lines = run_command("events", "--state", "state").splitlines()
    for event in ("alarm_start", "alarm_end", "drift"):
        event_lines = [line for line in lines if f'"event": "{event}"' in line]
        assert not find_missing_keys(f"events ({event})", "\n".join(event_lines))
    assert not find_missing_keys("drift", run_command("drift", "--state", "state"))


@pytest.mark.slow
def test_evaluate_keys(run_command, color_model, fire_clip):
    assert not find_missing_keys("evaluate", run_command("evaluate", *SCENES, "--model", color_model))
    clips_output = run_command("evaluate", fire_clip.parents[1], "--model", color_model)
    assert not find_missing_keys("evaluate (clips)", clips_output)


@pytest.mark.slow
def test_data_keys(run_command, tmp_path):
    create_workspace(tmp_path)
    assert not find_missing_keys("data show", run_command("data", "show", *SCENES))
    assert not find_missing_keys("data add", run_command("data", "add", *SCENES))
