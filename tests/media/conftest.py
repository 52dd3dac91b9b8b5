import json
import sys

import pytest

from emberwatch.cli.main import main


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Return a function that runs the CLI in `tmp_path`, and returns (exit status, JSON lines or text, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run_main(*arguments):
        monkeypatch.setattr(sys, "argv", ["emberwatch", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        stdout, stderr = capsys.readouterr()
        status = exit_info.value.code
        if isinstance(status, str):
            status, stderr = 1, stderr + status
        return status, [json.loads(line) for line in stdout.splitlines()] if "--json" in arguments else stdout, stderr

    return run_main
