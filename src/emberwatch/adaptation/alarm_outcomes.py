"""The stored outcome of each reviewed alarm under the latest retrained model, for the console."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from emberwatch.utils.files import read_json, write_json
from emberwatch.utils.format_version import check_format_version

FORMAT_VERSION = 1
FILE_NAME = "retraining-outcomes.json"


class AlarmOutcome(TypedDict):
    camera: str
    verdict: str
    """`false`, `real` or `missed`."""
    raised_before: bool
    still_raised: bool
    firelike: bool
    """True for a false-alarm mark on a box that looks like a real fire."""


class AlarmOutcomes(TypedDict):
    format_version: int
    model: str
    at: str
    promoted: bool
    alarms: dict[str, AlarmOutcome]


def write_alarm_outcomes(
    state_directory: Path, model: str, at: str, promoted: bool, alarms: Mapping[str, AlarmOutcome]
) -> None:
    record = AlarmOutcomes(format_version=FORMAT_VERSION, model=model, at=at, promoted=promoted, alarms=dict(alarms))
    write_json(state_directory / FILE_NAME, record)


def read_alarm_outcomes(state_directory: Path) -> AlarmOutcomes | None:
    """Return None before the first retraining."""
    path = state_directory / FILE_NAME
    if not path.exists():
        return None
    record: AlarmOutcomes = read_json(path)
    check_format_version(path, record["format_version"], FORMAT_VERSION)
    return record


def describe_alarm_outcome(alarm_id: str, outcome: AlarmOutcome) -> str:
    subject = {"false": "False alarm", "real": "Confirmed fire", "missed": "Missed fire"}[outcome["verdict"]]
    if outcome["still_raised"]:
        result = "is still raised" if outcome["raised_before"] else "is now raised"
    else:
        result = "is no longer raised" if outcome["raised_before"] else "is raised by neither model"
    warning = "; it looks like a real fire, so check the mark" if outcome["firelike"] else ""
    return f"{subject} {alarm_id} ({outcome['camera']}) {result}{warning}."
