import json
import sys

import pytest

from emberwatch import Detector
from emberwatch.cli.main import main


@pytest.fixture(scope="session")
def detector(color_model):
    return Detector(color_model, threads=1)


@pytest.fixture
def command(color_model, tmp_path, monkeypatch, capsys):
    """Run the command line in `tmp_path`, and return its exit status, its JSON lines or text, and its errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run_command(name, *arguments):
        options = [] if name == "events" else ["--model", color_model]
        options += [] if name == "detect" else ["--state", tmp_path / "state"]
        monkeypatch.setattr(sys, "argv", ["emberwatch", name, *map(str, [*options, *arguments])])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output, errors = capsys.readouterr()
        status = exit_info.value.code
        if isinstance(status, str):
            status, errors = 1, errors + status
        return status, [json.loads(line) for line in output.splitlines()] if "--json" in arguments else output, errors

    return run_command
