"""The source `data/verdicts/`: the frames of alarms that operators reviewed, and of fires that they reported."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from emberwatch.data.formats.annotation import Box
from emberwatch.data.manifest import read_document, write_document
from emberwatch.data.settings import VERDICTS_FILE, VERDICTS_SOURCE

VerdictKind = Literal["false", "real", "missed"]


@dataclass(frozen=True)
class VerdictFrame:
    path: Path
    offset_s: float
    """The time before the alarm."""
    is_negative: bool
    """True if the frame is trained on as a negative. Other frames are stored without a label."""


@dataclass(frozen=True)
class Verdict:
    """The field names are the keys of `VERDICTS_FILE`."""

    id: str
    camera: str
    at: str
    kind: VerdictKind
    label: str | None
    box: Box | None
    """The alarm's xyxy box in pixels of an image of `width` by `height`. The frames may be smaller."""
    width: int
    height: int
    frames: list[VerdictFrame]
    """Oldest first. The last is the frame that raised the alarm."""


def read_verdicts(data_directory: Path) -> list[Verdict]:
    """Return the stored verdicts, oldest first."""
    directory = data_directory / VERDICTS_SOURCE
    if not (directory / VERDICTS_FILE).exists():
        return []
    return [_parse_verdict(row, directory) for row in read_document(directory / VERDICTS_FILE)["verdicts"]]


def write_verdicts(path: Path, verdicts: Sequence[Verdict], source_directory: Path) -> None:
    """Write `verdicts` to `path`, with frame paths relative to `source_directory`."""
    rows = [asdict(verdict) for verdict in verdicts]
    for frame in (frame for row in rows for frame in row["frames"]):
        frame["path"] = frame["path"].relative_to(source_directory).as_posix()
    write_document(path, {"verdicts": rows})


def _parse_verdict(row: dict[str, Any], directory: Path) -> Verdict:
    frames = [VerdictFrame(directory / item["path"], item["offset_s"], item["is_negative"]) for item in row["frames"]]
    return replace(Verdict(**row), box=row["box"] and tuple(row["box"]), frames=frames)
