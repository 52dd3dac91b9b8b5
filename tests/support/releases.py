"""Access to the files that earlier releases wrote."""

import json
import tarfile
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "compatibility" / "fixtures"
RELEASES = ("0.1.0", "0.2.0")


def read_fixture_json(release, name):
    return json.loads((FIXTURES / release / name).read_text())


def extract_archive(release, name, directory):
    with tarfile.open(FIXTURES / release / name) as archive:
        archive.extractall(directory, filter="data")
    return directory


def list_key_paths(value, prefix=""):
    """Return the key paths of a JSON value, in the notation of `json_keys.json`."""
    paths = set()
    if isinstance(value, list):
        for item in value:
            paths |= list_key_paths(item, f"{prefix}[]" if prefix else "")
    elif isinstance(value, dict):
        for key, item in value.items():
            path = f"{prefix}.{key}" if prefix else key
            paths |= {path} | list_key_paths(item, path)
    return paths


def find_missing_keys(command, output):
    """Return the JSON keys that `command` printed in 0.2.0, and that are not in the JSON lines of `output`."""
    records = [json.loads(line) for line in output.splitlines() if line.startswith(("{", "["))]
    return set(read_fixture_json("0.2.0", "json_keys.json")[command]) - list_key_paths(records)
