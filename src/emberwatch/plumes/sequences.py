"""Recorded tower sequences: directories of timestamped frames, or videos."""

import logging
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from emberwatch.errors import EmberwatchError, ImageError
from emberwatch.images import ImageArray
from emberwatch.media.discovery import is_image, list_entries, list_sequence_images
from emberwatch.media.recordings import sample_frames
from emberwatch.plumes.history import MIN_SAMPLE_INTERVAL_S, WORKING_SIZE, decode_working_image

_IGNITION_OFFSET = re.compile(r"_([+-]\d+)$")
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TowerSequence:
    path: Path
    ignition_s: float = math.inf
    """The time of the first visible smoke, from the first frame. It is infinite for a smoke-free sequence."""

    def read_images(self, end_s: float = math.inf) -> Iterator[tuple[ImageArray, float]]:
        """Yield the working image and the time of about one frame a minute, before `end_s`."""
        for frame in sample_frames(self.path, MIN_SAMPLE_INTERVAL_S, WORKING_SIZE):
            if frame.time_s >= end_s:
                return
            try:
                yield decode_working_image(frame), frame.time_s
            except ImageError as error:
                logger.warning("Skipped frame %d of %s: %s", frame.index, self.path, error)


def open_sequence(path: Path) -> TowerSequence:
    """Read the ignition from the frames' names, which as in FIgLib end in seconds from it: `1532815686_+00060.jpg`."""
    matches = [_IGNITION_OFFSET.search(file.stem) for file in list_sequence_images(path)] if path.is_dir() else []
    offsets_s = [int(match[1]) for match in matches if match]
    return TowerSequence(path, -min(offsets_s) if offsets_s and max(offsets_s) >= 0 else math.inf)


def list_sequences(directory: Path) -> list[TowerSequence]:
    """Return a sequence for each entry of `directory`, which may be absent."""
    paths = list_entries(directory) if directory.is_dir() else []
    if loose_image := next((path for path in paths if path.is_file() and is_image(path)), None):
        raise EmberwatchError(f"{loose_image} is in no sequence. Put each sequence's frames in a subdirectory.")
    return [open_sequence(path) for path in paths]
