"""The tables of `cameras.db`, as migrations, and the recovery of a damaged file."""

import sqlite3
from contextlib import suppress

from emberwatch.utils.format_version import check_format_version

_VERSION_1 = """
CREATE TABLE events (seq INTEGER PRIMARY KEY, camera TEXT, body TEXT);
CREATE TABLE alarms (seq INTEGER PRIMARY KEY, id TEXT UNIQUE, camera TEXT, origin TEXT, body TEXT, ended_at TEXT,
                     is_false INTEGER DEFAULT 0, bytes INTEGER);
CREATE TABLE cameras (name TEXT PRIMARY KEY, renewed REAL, body TEXT);
CREATE TABLE last_frames (name TEXT PRIMARY KEY, jpeg BLOB);
CREATE TABLE outbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, receiver TEXT, camera TEXT, is_alarm INTEGER, body TEXT)
"""

# Version 1 had no acknowledgement. Its ended and false alarms count as acknowledged, so that an upgrade does not
# present the whole history as unseen.
_VERSION_2 = """
ALTER TABLE events ADD COLUMN id TEXT;
ALTER TABLE events ADD COLUMN type TEXT;
UPDATE events SET id = json_extract(body, '$.id'), type = json_extract(body, '$.event') WHERE json_valid(body);
CREATE INDEX events_by_id ON events (id);
CREATE INDEX events_by_camera ON events (camera);
CREATE INDEX events_by_type ON events (type);

ALTER TABLE alarms ADD COLUMN started_at TEXT;
ALTER TABLE alarms ADD COLUMN end_reason TEXT;
ALTER TABLE alarms ADD COLUMN is_real INTEGER DEFAULT 0;
ALTER TABLE alarms ADD COLUMN verdict_at TEXT;
ALTER TABLE alarms ADD COLUMN acknowledged_at TEXT;
ALTER TABLE alarms ADD COLUMN has_clip INTEGER DEFAULT 0;
ALTER TABLE alarms ADD COLUMN process TEXT;
UPDATE alarms SET started_at = json_extract(body, '$.at') WHERE json_valid(body);
UPDATE alarms SET acknowledged_at = coalesce(ended_at, started_at) WHERE ended_at IS NOT NULL OR is_false;
UPDATE alarms SET end_reason = json_extract(events.body, '$.reason') FROM events
    WHERE events.type = 'alarm_end' AND alarms.id = json_extract(events.body, '$.alarm') AND ended_at IS NOT NULL;
CREATE INDEX open_alarms ON alarms (camera, is_false) WHERE ended_at IS NULL;
CREATE INDEX alarms_by_camera ON alarms (camera, started_at, origin, is_real, is_false);
CREATE INDEX unacknowledged_alarms ON alarms (started_at) WHERE acknowledged_at IS NULL;
CREATE INDEX alarms_with_files ON alarms (bytes) WHERE bytes > 0;

ALTER TABLE cameras ADD COLUMN process TEXT;

ALTER TABLE outbox ADD COLUMN event_id TEXT;
ALTER TABLE outbox ADD COLUMN process TEXT;
UPDATE outbox SET event_id = json_extract(body, '$.id') WHERE json_valid(body);
CREATE INDEX outbox_by_event ON outbox (event_id);
CREATE INDEX outbox_by_owner ON outbox (receiver, process, camera);

CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER);
INSERT INTO counters SELECT type, count(*) FROM events WHERE type IS NOT NULL GROUP BY type;
CREATE TABLE records (seq INTEGER PRIMARY KEY, id TEXT UNIQUE, kind TEXT, camera TEXT, at TEXT, bytes INTEGER,
                      body TEXT);
CREATE TABLE configured_cameras (name TEXT, config_path TEXT, PRIMARY KEY (name, config_path));
CREATE TABLE removed_cameras (name TEXT PRIMARY KEY);
CREATE TABLE snoozes (camera TEXT PRIMARY KEY, until TEXT, boot_id TEXT, until_monotonic REAL);
CREATE TABLE outages (camera TEXT PRIMARY KEY, offline_body TEXT, online_body TEXT);
CREATE TABLE coverage (camera TEXT, day TEXT, started REAL, online_s REAL, watched_s REAL, PRIMARY KEY (camera, day));
CREATE TABLE receivers (key TEXT, process TEXT, body TEXT, PRIMARY KEY (key, process));
CREATE TABLE notices (receiver TEXT, subject TEXT, count INTEGER, sent_at TEXT, PRIMARY KEY (receiver, subject))
"""

MIGRATIONS = (_VERSION_1, _VERSION_2)
FORMAT_VERSION = len(MIGRATIONS)


def open_connection(target: str, timeout_s: float = 0.0) -> sqlite3.Connection:
    """Connect to the SQLite URI `target`, with explicit transactions, for use under the caller's lock."""
    connection = sqlite3.connect(target, timeout_s, uri=True, isolation_level=None, check_same_thread=False)
    connection.text_factory = lambda content: content.decode(errors="replace")  # damage must not fail a whole query
    return connection


def read_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def migrate_schema(connection: sqlite3.Connection, source: object, target_version: int = FORMAT_VERSION) -> None:
    """Bring the schema to `target_version` in one transaction. `source` names the file in errors."""
    check_format_version(source, read_version(connection), FORMAT_VERSION)
    if read_version(connection) >= target_version:
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for migration in MIGRATIONS[read_version(connection) : target_version]:
            for statement in migration.split(";"):
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {target_version}")


def salvage_rows(damaged: sqlite3.Connection | None) -> sqlite3.Connection:
    """Return an in-memory database with every row of `damaged` that can still be read."""
    replica = open_connection(":memory:")
    if damaged is not None:
        with suppress(sqlite3.Error):
            migrate_schema(replica, "cameras.db", min(read_version(damaged), FORMAT_VERSION))
        for (table,) in replica.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if not table.startswith("sqlite_") and not _copy_rows(damaged, replica, table, "ASC"):
                _copy_rows(damaged, replica, table, "DESC")  # the rows behind the damaged page
    migrate_schema(replica, "cameras.db")
    return replica


def _copy_rows(source: sqlite3.Connection, target: sqlite3.Connection, table: str, order: str) -> bool:
    """Copy rows until the first error, and return True if there was none."""
    try:
        rows = source.execute(f"SELECT * FROM {table} ORDER BY rowid {order}")
        target.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(rows.description))})", rows)
    except sqlite3.Error:
        return False
    return True
