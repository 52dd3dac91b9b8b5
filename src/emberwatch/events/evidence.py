"""The files of alarms, missed fires and rejected candidates, within a disk quota."""

import json
import logging
import shutil
import threading
import uuid
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from typing import Any, cast

from emberwatch.errors import EmberwatchError
from emberwatch.events.database import Database, parse_bodies
from emberwatch.events.event_log import announce_event
from emberwatch.events.types import ImageRecord, RecordKind, create_event
from emberwatch.utils.clock import Clock
from emberwatch.utils.files import write_atomically

SNAPSHOT_NAME = "snapshot.jpg"
FRAME_NAME = "frame.jpg"
MAIN_STREAM_NAME = "main-stream.jpg"
CLIP_NAME = "clip.mp4"
PRE_ALARM_PREFIX = "lead-up-"

MAX_ALARMS = 20_000
MAX_REJECTED_CANDIDATES = 1000
MAX_UNSAVED_SNAPSHOTS = 32
REJECTED_QUOTA_FRACTION = 0.1
LABELLED_QUOTA_FRACTION = 0.5  # so that alarms with a verdict cannot displace those that await one

log = logging.getLogger(__name__)


class EvidenceStore:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock, self._directory = database, clock, database.path.parent
        self._lock = threading.Lock()
        self._unsaved_snapshots: dict[str, bytes] = {}
        self._pruned_for: object = None

    def save_alarm_images(self, alarm_id: str, images: dict[str, bytes]) -> str | None:
        """Save `images` by file name, unless the alarm already has its own. Return the snapshot's path if it exists."""
        directory = self.get_alarm_directory(alarm_id)
        try:
            if not (directory / SNAPSHOT_NAME).exists():
                for name, jpeg in images.items():
                    write_atomically(directory / name, jpeg)
        except OSError as error:
            log.warning("Cannot save the images of alarm %s: %s.", alarm_id, error.strerror)
            with self._lock:
                self._unsaved_snapshots.setdefault(alarm_id, images[SNAPSHOT_NAME])
                if len(self._unsaved_snapshots) > MAX_UNSAVED_SNAPSHOTS:
                    del self._unsaved_snapshots[next(iter(self._unsaved_snapshots))]
        return str(directory / SNAPSHOT_NAME) if _is_file(directory / SNAPSHOT_NAME) else None

    def save_clip(self, alarm_id: str, mp4: bytes) -> None:
        """Save the clip of a published alarm, unless it already has one."""
        if self._add_alarm_file(alarm_id, CLIP_NAME, mp4):
            self._database.execute("UPDATE alarms SET has_clip = 1 WHERE id = ?", alarm_id)

    def add_alarm_image(self, alarm_id: str, name: str, jpeg: bytes) -> None:
        """Save a further image of a published alarm, unless it already has one called `name`."""
        self._add_alarm_file(alarm_id, name, jpeg)

    def get_alarm_directory(self, alarm_id: str) -> Path:
        return self._directory / "alarms" / alarm_id

    def measure_alarm_bytes(self, alarm_id: str) -> int:
        with suppress(OSError):
            return sum(path.stat().st_size for path in self.get_alarm_directory(alarm_id).iterdir())
        return 0

    def get_clip_path(self, alarm_id: str) -> Path | None:
        return next(iter(self._find_alarm_files(alarm_id, CLIP_NAME)), None)

    def get_main_stream_path(self, alarm_id: str) -> Path | None:
        """Return the main stream's frame, which an alarm has if its camera is analysed on a substream."""
        return next(iter(self._find_alarm_files(alarm_id, MAIN_STREAM_NAME)), None)

    def read_snapshot(self, alarm_id: str) -> bytes | None:
        """Return the frame that opened the alarm, with its boxes."""
        for path in self._find_alarm_files(alarm_id, SNAPSHOT_NAME):
            with suppress(OSError):
                return path.read_bytes()
        return self._unsaved_snapshots.get(alarm_id)

    def list_alarm_frames(self, alarm_id: str) -> list[Path]:
        """List the images without boxes: the pre-alarm frames, oldest first, then the frame that opened the alarm."""
        return self._find_alarm_files(alarm_id, f"{PRE_ALARM_PREFIX}*.jpg", FRAME_NAME)

    def add_rejected_candidate(self, camera: str, jpeg: bytes, **details: Any) -> ImageRecord:
        """Store a candidate that the verifier rejected. On a full disk it has no image."""
        record = self._create_record("rejected", camera, details)
        try:
            write_atomically(self._get_record_path(record["id"]), jpeg)
        except OSError:
            jpeg = b""
        self._database.write(lambda connection: _insert_record(connection, record, len(jpeg)))
        return record

    def add_missed_fire(self, camera: str, jpeg: bytes, **details: Any) -> ImageRecord:
        """Store and announce an operator's report. Raise `EmberwatchError` if its image cannot be saved."""
        record = self._create_record("missed", camera, details)
        event = create_event("missed_fire", camera, clock=self._clock, record=record["id"])
        try:
            write_atomically(self._get_record_path(record["id"]), jpeg)
        except OSError as error:
            raise EmberwatchError(f"Cannot save the frame in {self._directory}: {error.strerror}.") from error

        def write_report(connection: Connection) -> None:
            _insert_record(connection, record, len(jpeg))
            announce_event(connection, event)

        self._database.write(write_report, durable=True)
        return record

    def list_records(
        self, kind: RecordKind, limit: int = 100, camera: str | None = None, before: str | None = None
    ) -> list[ImageRecord]:
        """List records, newest first. `before` is the id of the previous page's last record."""
        query = (
            "SELECT body FROM records WHERE kind = ?1 AND camera = coalesce(?2, camera)"
            " AND (?3 IS NULL OR seq < (SELECT seq FROM records WHERE id = ?3)) ORDER BY seq DESC LIMIT ?4"
        )
        return parse_bodies(self._database.query(query, kind, camera, before, limit))

    def get_record_image_path(self, record_id: str) -> Path | None:
        """Return the record's image. Any text is safe as `record_id`."""
        is_known = self._database.query("SELECT 1 FROM records WHERE id = ?", record_id)
        return self._get_record_path(record_id) if is_known and _is_file(self._get_record_path(record_id)) else None

    def delete_record(self, record_id: str) -> None:
        self._delete_record_image(record_id)
        self._database.execute("DELETE FROM records WHERE id = ?", record_id)

    def prune_files(self, max_bytes: float) -> None:
        """Delete the oldest files until the rest fit in `max_bytes`, and the rows beyond the count limits."""
        usage = self._database.query(
            "SELECT total(bytes), (SELECT max(seq) FROM alarms), (SELECT max(seq) FROM records)"
            " FROM alarms WHERE bytes > 0"
        )
        if self._pruned_for == (usage, max_bytes):
            return
        self._pruned_for = usage, max_bytes
        self._prune_rows(max_bytes * REJECTED_QUOTA_FRACTION)
        excess_bytes = usage[0][0] + self._database.query("SELECT total(bytes) FROM records")[0][0] - max_bytes
        if excess_bytes <= 0:
            return
        for table, row_id, byte_count in self._list_deletion_order(max_bytes * LABELLED_QUOTA_FRACTION):
            if table == "alarms":
                self._delete_alarm_files(row_id)
            else:
                self._delete_record_image(row_id)
            excess_bytes -= byte_count
            if excess_bytes <= 0:
                return

    def _add_alarm_file(self, alarm_id: str, name: str, content: bytes) -> bool:
        path = self.get_alarm_directory(alarm_id) / name
        try:
            if not path.exists():
                write_atomically(path, content)
        except OSError as error:
            log.warning("Cannot save %s of alarm %s: %s.", name, alarm_id, error.strerror)
            return False
        self._database.execute("UPDATE alarms SET bytes = ? WHERE id = ?", self.measure_alarm_bytes(alarm_id), alarm_id)
        return True

    def _prune_rows(self, max_rejected_bytes: float) -> None:
        excess_records = self._database.query(
            "SELECT id FROM (SELECT id, row_number() OVER newest AS rank, sum(bytes) OVER newest AS total"
            " FROM records WHERE kind = 'rejected' WINDOW newest AS (ORDER BY seq DESC))"
            " WHERE rank > ? OR (rank > 1 AND total > ?)",
            MAX_REJECTED_CANDIDATES,
            max_rejected_bytes,
        )
        for (record_id,) in excess_records:
            self.delete_record(record_id)
        excess_alarms = self._database.query(
            "SELECT id FROM alarms WHERE seq <= (SELECT max(seq) FROM alarms) - ? AND ended_at IS NOT NULL", MAX_ALARMS
        )
        for (alarm_id,) in excess_alarms:
            self._delete_alarm_files(alarm_id)
            self._database.execute("DELETE FROM alarms WHERE id = ?", alarm_id)

    def _list_deletion_order(self, max_labelled_bytes: float) -> list[tuple[str, str, int]]:
        """List (table, id, bytes), oldest first, with labelled files and then open alarms last.

        The newest alarm always keeps its files.
        """
        rows = self._database.query(
            "SELECT 'alarms', id, bytes, is_real OR is_false, ended_at IS NULL, started_at AS at FROM alarms"
            " WHERE bytes > 0 AND id != (SELECT id FROM alarms ORDER BY seq DESC LIMIT 1)"
            " UNION ALL SELECT 'records', id, bytes, kind = 'missed', 0, at FROM records WHERE bytes > 0"
            " ORDER BY at DESC"
        )
        ranked, labelled_bytes = [], 0
        for index, (table, row_id, byte_count, is_labelled, is_open, _) in enumerate(rows):
            labelled_bytes += byte_count if is_labelled else 0
            is_protected = bool(is_labelled) and labelled_bytes <= max_labelled_bytes
            ranked.append(((is_open, is_protected, -index), (table, row_id, byte_count)))
        return [entry for _, entry in sorted(ranked)]

    def _delete_alarm_files(self, alarm_id: str) -> None:
        shutil.rmtree(self.get_alarm_directory(alarm_id), ignore_errors=True)
        self._database.execute("UPDATE alarms SET bytes = 0, has_clip = 0 WHERE id = ?", alarm_id)

    def _delete_record_image(self, record_id: str) -> None:
        if path := self.get_record_image_path(record_id):
            with suppress(OSError):
                path.unlink()
        self._database.execute("UPDATE records SET bytes = 0 WHERE id = ?", record_id)

    def _find_alarm_files(self, alarm_id: str, *patterns: str) -> list[Path]:
        """List the files that match each pattern. Any text is safe as `alarm_id`, since it must be a stored id."""
        if not self._database.query("SELECT 1 FROM alarms WHERE id = ?", alarm_id):
            return []
        return [path for pattern in patterns for path in sorted(self.get_alarm_directory(alarm_id).glob(pattern))]

    def _create_record(self, kind: RecordKind, camera: str, details: dict[str, Any]) -> ImageRecord:
        record = {"at": self._clock.get_timestamp(), **details, "id": uuid.uuid4().hex, "kind": kind, "camera": camera}
        return cast(ImageRecord, record)

    def _get_record_path(self, record_id: str) -> Path:
        return self._directory / "records" / f"{record_id}.jpg"


def _insert_record(connection: Connection, record: ImageRecord, byte_count: int) -> None:
    connection.execute(
        "INSERT OR IGNORE INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        (record["id"], record["kind"], record["camera"], record["at"], byte_count, json.dumps(record)),
    )


def _is_file(path: Path) -> bool:
    with suppress(OSError):
        return path.is_file()
    return False
