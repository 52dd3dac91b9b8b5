"""The stored copy of undelivered events, and the state of each receiver.

A row belongs to the process that is delivering it. Rows without a running owner are adopted by another process, so
one hung process delays no other's events.
"""

import json
from collections.abc import Collection
from functools import cache
from sqlite3 import Connection

from emberwatch.events.database import Database, parse_body
from emberwatch.events.liveness import ProcessRegistry
from emberwatch.events.types import Event, ReceiverStatus


class Outbox:
    def __init__(self, database: Database, processes: ProcessRegistry) -> None:
        self._database, self._processes = database, processes

    def adopt_events(self, receiver_key: str) -> list[tuple[Event, bool]]:
        """Take over a receiver's events that have no running owner, oldest first.

        Each comes with a flag that is True if its owner had already applied the receiver's filter.
        """
        own_id = self._processes.process_id
        owners = self._database.query("SELECT DISTINCT process FROM outbox WHERE receiver = ?", receiver_key)
        dead_ids = [owner or "" for (owner,) in owners if owner != own_id and not self._processes.is_alive(owner)]
        if not dead_ids:
            return []
        condition = "receiver = ? AND coalesce(process, '') IN (SELECT value FROM json_each(?))"
        selected: list[tuple[int, str, str, str | None]] | None = None

        def take_ownership(connection: Connection) -> None:
            nonlocal selected
            if selected is None:  # a replay takes only the rows that the first run returned
                query = f"SELECT seq, event_id, body, process FROM outbox WHERE {condition} ORDER BY seq"
                selected = connection.execute(query, (receiver_key, json.dumps(dead_ids))).fetchall()
            connection.executemany(
                "UPDATE outbox SET process = ? WHERE event_id IS ? AND +receiver = ?",
                [(own_id, event_id, receiver_key) for _, event_id, _, _ in selected],
            )

        self._database.write(take_ownership)
        return [(event, owner is not None) for _, _, body, owner in selected or [] if (event := parse_body(body))]

    def release_events(self, receiver_key: str) -> None:
        """Give up a receiver's events, so that the next worker with that key adopts them."""
        statement = "UPDATE outbox SET process = 'released' WHERE receiver = ? AND process = ?"
        self._database.execute(statement, receiver_key, self._processes.process_id)

    def delete_event(self, receiver_key: str, event_id: str) -> None:
        self._database.execute("DELETE FROM outbox WHERE event_id = ? AND +receiver = ?", event_id, receiver_key)

    def list_pending_events(self, receiver_key: str) -> list[Event]:
        rows = self._database.query("SELECT body FROM outbox WHERE receiver = ? ORDER BY seq", receiver_key)
        return [event for (body,) in rows if (event := parse_body(body))]

    def reassign_events(self, receiver_key: str, cameras: Collection[str], active_keys: Collection[str]) -> None:
        """Move events of `cameras` to `receiver_key` from former receivers of its kind, as when a URL is corrected."""
        running_keys = {status["receiver"] for status in self.list_receivers()} | set(active_keys)
        kind_prefix = receiver_key.partition("-")[0] + "-"
        for (key,) in self._database.query("SELECT DISTINCT receiver FROM outbox"):
            if key.startswith(kind_prefix) and key not in running_keys:
                self._database.execute(
                    "UPDATE outbox SET receiver = ?, process = NULL"
                    " WHERE receiver = ? AND camera IN (SELECT value FROM json_each(?))",
                    receiver_key,
                    key,
                    json.dumps(list(cameras)),
                )

    def register_receivers(self, statuses: list[ReceiverStatus]) -> set[str]:
        """Replace the receivers of this process and of dead ones by `statuses`. Return the keys known before."""
        own_id = self._processes.process_id
        rows = self._database.query("SELECT key, process FROM receivers")
        stale_ids = {(owner,) for _, owner in rows if owner == own_id or not self._processes.is_alive(owner)}
        new_rows = [(status["receiver"], own_id, json.dumps(status)) for status in statuses]

        def write_receivers(connection: Connection) -> None:
            connection.executemany("DELETE FROM receivers WHERE process = ?", stale_ids)
            connection.executemany("REPLACE INTO receivers VALUES (?, ?, ?)", new_rows)

        self._database.write(write_receivers)
        return {key for key, _ in rows}

    def save_status(self, status: ReceiverStatus) -> None:
        row = (status["receiver"], self._processes.process_id, json.dumps(status))
        self._database.execute("REPLACE INTO receivers VALUES (?, ?, ?)", *row, key=("receiver", status["receiver"]))

    def list_receivers(self) -> list[ReceiverStatus]:
        """List the receivers of running processes. One that several share is ok only if it is ok in all."""
        is_alive = cache(self._processes.is_alive)
        merged: dict[str, ReceiverStatus] = {}
        for key, process_id, body in self._database.query("SELECT key, process, body FROM receivers ORDER BY key"):
            if not is_alive(process_id) or not (status := parse_body(body)):
                continue
            if other := merged.get(key):
                totals = {
                    "pending": status["pending"] + other["pending"],
                    "dropped": status["dropped"] + other["dropped"],
                }
                totals["delivered_at"] = max(status["delivered_at"] or "", other["delivered_at"] or "") or None
                status = (other if status["ok"] else status) | totals
            merged[key] = status
        return list(merged.values())
