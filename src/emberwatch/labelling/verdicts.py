"""Operators' verdicts as labels: false alarms become negatives, and frames that need a person go to Label Studio."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from emberwatch.data.settings import SOURCE_METADATA_FILE, VERDICTS_FILE, VERDICTS_SOURCE, SourceOptions
from emberwatch.data.sources.file_index import index_directory
from emberwatch.data.store import SourceMetadata, get_next_order, write_source_metadata
from emberwatch.data.verdicts import Verdict, read_verdicts, write_verdicts
from emberwatch.drift.store import make_file_stem
from emberwatch.events.store import EventStore
from emberwatch.labelling.verdict_review import review_stored_verdicts
from emberwatch.runtime.detector import Detector
from emberwatch.utils.files import write_atomically

_DATABASE_FILE = "cameras.db"


@dataclass(frozen=True)
class VerdictSyncResult:
    changed: int = 0
    """The number of verdicts that are new, different or withdrawn."""
    negatives: int = 0
    """The number of frames that are trained on."""
    false_alarms: int = 0
    confirmed_fires: int = 0
    queued: int = 0
    """The number of frames that this call queued for Label Studio."""


def review_verdicts(state_directory: Path, load_detector: Callable[[], Detector]) -> int:
    """Queue the frames of new verdicts that a person must label, and return their number."""
    if not (state_directory / _DATABASE_FILE).exists():
        return 0
    with EventStore(state_directory) as store:
        return review_stored_verdicts(store, cache(load_detector)).queued_count


def sync_verdicts(
    state_directory: Path, data_directory: Path, load_detector: Callable[[], Detector]
) -> VerdictSyncResult:
    """Review new verdicts, and update the source `VERDICTS_SOURCE` in `data_directory` to match the event store.

    A stored verdict is removed only if it was undone. It stays when its alarm or its images leave the event store.
    """
    directory = data_directory / VERDICTS_SOURCE
    stored = {verdict.id: verdict for verdict in read_verdicts(data_directory)}
    verdicts, queued_count = dict(stored), 0
    if (state_directory / _DATABASE_FILE).exists():
        with EventStore(state_directory) as store:
            review = review_stored_verdicts(store, cache(load_detector))
            verdicts = {
                key: verdict for key, verdict in stored.items() if not _is_undone(verdict, store, review.withdrawn)
            }
        queued_count = review.queued_count
        for verdict in review.verdicts:
            with suppress(FileNotFoundError):  # the disk quota has just removed its frames
                verdicts[verdict.id] = _store_frames(verdict, directory)
    ordered = sorted(verdicts.values(), key=lambda verdict: (verdict.at, verdict.id))
    if verdicts != stored:
        write_verdicts(directory / VERDICTS_FILE, ordered, directory)
    if (directory / VERDICTS_FILE).exists():
        _reconcile_files(ordered, directory)
    return VerdictSyncResult(
        changed=sum(stored.get(key) != verdicts.get(key) for key in stored | verdicts),
        negatives=sum(frame.is_negative for verdict in ordered for frame in verdict.frames),
        false_alarms=sum(verdict.kind == "false" for verdict in ordered),
        confirmed_fires=sum(verdict.kind == "real" for verdict in ordered),
        queued=queued_count,
    )


def _is_undone(verdict: Verdict, store: EventStore, withdrawn_reports: set[str]) -> bool:
    if verdict.kind == "missed":
        return verdict.id in withdrawn_reports
    alarm = store.alarms.get_alarm(verdict.id)
    return alarm is not None and alarm.get("verdict") != verdict.kind


def _store_frames(verdict: Verdict, directory: Path) -> Verdict:
    """Copy the frames of `verdict` into the source `directory`, and return it with their new paths."""
    if not (directory / SOURCE_METADATA_FILE).exists():
        write_source_metadata(directory, SourceMetadata(get_next_order(directory), SourceOptions(split="train")))
    frames = []
    for frame in verdict.frames:
        path = directory / make_file_stem(verdict.camera) / make_file_stem(verdict.id) / frame.path.name
        if not path.exists():
            write_atomically(path, frame.path.read_bytes())
        frames.append(replace(frame, path=path))
    return replace(verdict, frames=frames)


def _reconcile_files(verdicts: list[Verdict], directory: Path) -> None:
    """Make the files match `verdicts`: a negative has an empty label file. This also completes an interrupted sync."""
    expected = {*_list_files(verdicts), directory / SOURCE_METADATA_FILE, directory / VERDICTS_FILE}
    existing = set(map(Path, index_directory(directory).values()))
    for path in sorted(existing - expected, key=lambda path: path.suffix != ".txt"):
        path.unlink()
        with suppress(OSError):  # the directory is not empty yet
            path.parent.rmdir()
    for path in expected - existing:
        if path.suffix == ".txt":
            write_atomically(path, "")


def _list_files(verdicts: list[Verdict]) -> Iterator[Path]:
    for frame in (frame for verdict in verdicts for frame in verdict.frames):
        yield frame.path
        if frame.is_negative:
            yield frame.path.with_suffix(".txt")
