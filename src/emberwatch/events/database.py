"""`cameras.db`, with failover to an in-memory replica while the file is locked, full, read-only or damaged."""

import json
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from emberwatch.errors import EmberwatchError
from emberwatch.events.schema import migrate_schema, open_connection, read_version, salvage_rows
from emberwatch.utils.clock import Clock

BUSY_TIMEOUT_S = 0.25  # the longest that another process's lock delays analysis, once per failover
RESTORE_INTERVAL_S = 1.0
MAX_DEFERRED_WRITES = 200_000
STORAGE_ERRORS = (OSError, sqlite3.Error)

Result = TypeVar("Result")
Operation = Callable[[sqlite3.Connection], Result]

log = logging.getLogger(__name__)


class Database:
    """Thread-safe access that storage faults neither block nor fail.

    After a fault, reads and writes go to a replica in memory, and the writes are replayed on the file once it works
    again. An operation may therefore run twice. It must have no effect outside the database, and must find rows by
    their ids, since `seq` differs between the replica and the file.
    """

    def __init__(self, path: Path, clock: Clock) -> None:
        self.path = path
        self.error: str | None = None
        """Why the file is not in use at present."""
        self.damage_report: str | None = None
        """What was done about the last damaged file."""
        self._clock = clock
        self._lock = threading.RLock()
        self._file_lock = FileLock(path.with_suffix(".lock"), thread_local=False)
        self._disk: sqlite3.Connection | None = None
        self._replica: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._is_damaged = False
        self._deferred_writes: dict[Hashable, Operation[Any]] = {}
        self._next_restore_s = 0.0
        self._is_closed = False
        self.query("SELECT 1")

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock:
            return self._run_operation(lambda connection: connection.execute(sql, parameters).fetchall())

    def write(self, operation: Operation[Result], *, key: Hashable = None, durable: bool = False) -> Result:
        """Run `operation` in a transaction, which survives a power cut if it is `durable`.

        Of the deferred operations with one `key`, only the last is replayed.
        """
        with self._lock:
            result = self._run_operation(lambda connection: _run_transaction(connection, [operation], durable)[0])
            if self._replica is not None:
                self._deferred_writes.pop(key, None)
                self._deferred_writes[key or object()] = operation
                if len(self._deferred_writes) > MAX_DEFERRED_WRITES:
                    del self._deferred_writes[next(iter(self._deferred_writes))]
            return result

    def execute(self, sql: str, *parameters: object, key: Hashable = None) -> None:
        """Write with a single statement."""
        self.write(lambda connection: connection.execute(sql, parameters).rowcount, key=key)

    def flush(self, timeout_s: float) -> None:
        """Save the deferred writes, or raise `EmberwatchError` after `timeout_s`."""
        deadline_s = time.monotonic() + timeout_s
        while True:
            with self._lock:
                if not self._deferred_writes or self._restore_file():
                    return
            if time.monotonic() >= deadline_s:
                raise EmberwatchError(f"{self.error} The change was not saved.")
            time.sleep(BUSY_TIMEOUT_S)

    def close(self) -> None:
        with self._lock:
            if self._deferred_writes and not self._is_closed and not self._restore_file():
                log.warning("%s %d change(s) were not saved.", self.error, len(self._deferred_writes))
            self._disconnect()
            self._is_closed = True
            self._replica = salvage_rows(None)  # for a delivery thread that finishes late

    def _run_operation(self, operation: Operation[Result]) -> Result:
        if self._replica is not None and not self._is_closed and self._clock.monotonic() >= self._next_restore_s:
            self._restore_file()
        if self._replica is None:
            try:
                return operation(self._connect(BUSY_TIMEOUT_S))
            except STORAGE_ERRORS as error:
                if _is_programming_error(error):
                    raise
                self._fail_over(error)
        assert self._replica is not None
        try:
            return operation(self._replica)
        except sqlite3.Error as error:
            if not _is_damage(error):
                raise
            self._replica, self._is_damaged = salvage_rows(self._replica), True
            return operation(self._replica)

    def _connect(self, timeout_s: float) -> sqlite3.Connection:
        """Return the connection to the file, reopened if the file has been replaced or deleted."""
        if self._disk is not None and self._inode == self._read_inode():
            return self._disk
        self._disconnect()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._file_lock.acquire(timeout_s), ExitStack() as on_failure:
            connection = on_failure.enter_context(closing(open_connection(self.path.as_uri(), timeout_s)))
            self._inode = self._read_inode()
            migrate_schema(connection, self.path)
            connection.execute("PRAGMA journal_mode = WAL")
            on_failure.pop_all()
        self._disk = connection
        return connection

    def _disconnect(self) -> None:
        if self._disk is not None:
            self._disk.close()
        self._disk = None

    def _read_inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except OSError:
            return None

    def _fail_over(self, error: Exception) -> None:
        self._is_damaged = _is_damage(error)
        self._replica = self._copy_file()
        self._next_restore_s = self._clock.monotonic() + (0 if self._is_damaged else RESTORE_INTERVAL_S)
        self.error = f"{self.path} cannot be used: {getattr(error, 'strerror', None) or error}."
        log.warning("%s Alarms are still raised and delivered; changes are kept in memory meanwhile.", self.error)

    def _copy_file(self) -> sqlite3.Connection:
        """Return as much of the file as can be read. Immutable mode needs neither a lock nor free disk space."""
        if self._is_damaged and self._disk is not None:  # its page cache may hold what the file has lost
            return salvage_rows(self._disk)
        for mode in ("mode=ro", "immutable=1"):
            with suppress(*STORAGE_ERRORS), closing(open_connection(f"{self.path.as_uri()}?{mode}")) as source:
                source.execute("BEGIN")
                read_version(source)  # takes the read lock, for which `backup` would wait without a timeout
                if self._is_damaged:
                    return salvage_rows(source)
                replica = open_connection(":memory:")
                source.backup(replica)
                migrate_schema(replica, self.path)
                return replica
        return salvage_rows(None)

    def _restore_file(self) -> bool:
        """Try once, without waiting, to return to the file. Return True on success."""
        self._next_restore_s = self._clock.monotonic() + RESTORE_INTERVAL_S
        try:
            if self._is_damaged:
                self._replace_damaged_file()
            connection = self._connect(0)
            connection.execute("PRAGMA busy_timeout = 0")
            _run_transaction(connection, self._deferred_writes.values(), durable=True)
            connection.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_S * 1000:.0f}")
        except (*STORAGE_ERRORS, EmberwatchError) as error:
            self._is_damaged |= _is_damage(error)
            return False
        self._replica, self.error = None, None
        self._deferred_writes.clear()
        log.info("%s is in use again.", self.path)
        return True

    def _replace_damaged_file(self) -> None:
        """Rename the damaged file and save the replica in its place, unless another process has already done so."""
        assert self._replica is not None
        with self._file_lock.acquire(0):
            if self._read_inode() == self._inode:
                partial_path = self.path.with_suffix(".partial")
                partial_path.unlink(missing_ok=True)
                with closing(open_connection(partial_path.as_uri())) as target:
                    self._replica.backup(target)
                kept_name = f"{self.path.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{self._inode}"
                for suffix in ("-wal", "-shm", ""):
                    with suppress(FileNotFoundError):
                        Path(f"{self.path}{suffix}").rename(self.path.with_name(kept_name + suffix))
                partial_path.rename(self.path)
                self._deferred_writes.clear()
                self.damage_report = (
                    f"{self.path} was damaged. Its readable rows were kept, and the file is {kept_name}."
                )
                log.warning("%s", self.damage_report)
        self._disconnect()
        self._is_damaged = False


def parse_body(body: str | None) -> Any:
    """Parse a `body` column. Return None if it is damaged, so that one row cannot fail a whole list."""
    try:
        return json.loads(body or "null")
    except ValueError:
        return None


def parse_bodies(rows: Iterable[tuple[str]]) -> list[Any]:
    return [content for (body,) in rows if (content := parse_body(body))]


def _run_transaction(
    connection: sqlite3.Connection, operations: Iterable[Operation[Result]], durable: bool
) -> list[Result]:
    connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        return [operation(connection) for operation in operations]


def _get_error_code(error: Exception) -> int | None:
    extended_code = getattr(error, "sqlite_errorcode", None)
    return None if extended_code is None else extended_code & 0xFF


def _is_damage(error: Exception) -> bool:
    if _get_error_code(error) == sqlite3.SQLITE_ERROR:
        return str(error).startswith(("no such table", "unsupported file format")) or "already exists" in str(error)
    return _get_error_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _is_programming_error(error: Exception) -> bool:
    is_invalid_sql = _get_error_code(error) == sqlite3.SQLITE_ERROR and not _is_damage(error)
    return is_invalid_sql or isinstance(error, sqlite3.ProgrammingError | sqlite3.IntegrityError)
