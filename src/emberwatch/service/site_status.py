"""One reading of the site's state, from which both the console and the metrics are rendered.

It comes from the state directory, so it includes the cameras of an `emberwatch watch` that shares it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypedDict

from emberwatch.adaptation.alarm_outcomes import read_alarm_outcomes
from emberwatch.cameras.site import Site
from emberwatch.drift.store import read_camera_statuses
from emberwatch.errors import EmberwatchError
from emberwatch.events.messages import describe_event
from emberwatch.events.store import EventStore
from emberwatch.events.types import ReceiverStatus
from emberwatch.runtime.model_reloader import ModelReloader

MAX_ENDED_ALARMS = 30
RECENT_EVENT_COUNT = 10
PROBLEM_KINDS = ("stall", "overload", "configuration", "storage", "model", "verifier", "receiver")


class Problem(TypedDict):
    kind: str
    message: str


class SiteStatus(TypedDict):
    cameras: list[dict[str, Any]]
    alarms: list[dict[str, Any]]
    """Every open alarm, and the newest of those that ended unacknowledged."""
    omitted_alarms: int
    events: list[dict[str, Any]]
    receivers: list[ReceiverStatus]
    problems: list[Problem]
    model: dict[str, Any]
    load: dict[str, Any]
    frames_to_label: int


def read_site_status(site: Site, model: ModelReloader) -> SiteStatus:
    store = site.store
    unresolved_alarms = store.alarms.list_unresolved_alarms()
    open_alarms = [alarm for alarm in unresolved_alarms if not alarm["ended_at"]]
    ended_alarms = [alarm for alarm in unresolved_alarms if alarm["ended_at"]]
    receivers = store.list_receivers()
    return SiteStatus(
        cameras=list_camera_rows(store),
        alarms=add_retraining_outcomes(store, open_alarms + ended_alarms[:MAX_ENDED_ALARMS]),
        omitted_alarms=len(ended_alarms[MAX_ENDED_ALARMS:]),
        events=[{**event, "description": describe_event(event)} for event in store.list_events(RECENT_EVENT_COUNT)],
        receivers=receivers,
        problems=[Problem(kind=kind, message=message) for kind, message in _find_problems(site, model, receivers)],
        model=model.to_dict(),
        load=vars(site.get_load()),
        frames_to_label=len(site.manager.labelling_queue),
    )


def list_camera_rows(store: EventStore) -> list[dict[str, Any]]:
    drift_statuses = {name: status.to_dict() for name, status in read_camera_statuses(store.directory).items()}
    return [{**camera, "drift": drift_statuses.get(camera["camera"])} for camera in store.cameras.list_cameras()]


def add_retraining_outcomes(
    store: EventStore, rows: Sequence[Mapping[str, Any]], id_key: str = "alarm"
) -> list[dict[str, Any]]:
    """Add to each row whether the last retrained model would raise its alarm, or None if it was not replayed."""
    outcomes = {}
    with suppress(OSError, ValueError, KeyError, EmberwatchError):  # an unreadable file must not hide the alarms
        if record := read_alarm_outcomes(store.directory):
            model = {"model": record["model"], "promoted": record["promoted"]}
            outcomes = {alarm_id: {**outcome, **model} for alarm_id, outcome in record["alarms"].items()}
    return [{**row, "retraining": outcomes.get(row[id_key])} for row in rows]


def _find_problems(site: Site, model: ModelReloader, receivers: list[ReceiverStatus]) -> Iterator[tuple[str, str]]:
    """Yield the kind and the operator's message of each condition that can cost an alarm."""
    if site.is_analysis_stalled():
        yield "stall", "Analysis has stalled, so the cameras are not being watched. Restart the service."
    load = site.get_load()
    if load.is_overloaded:
        delay = f"cameras wait up to {load.max_wait_s:.0f} s between analyses"
        yield (
            "overload",
            f"This machine is overloaded: {delay}, so alarms can be late. Use substreams or fewer cameras.",
        )
    if site.config_error:
        yield "configuration", f"The cameras file has an error, so the previous settings apply. {site.config_error}"
    if site.store.storage_error:
        yield "storage", f"Alarms are still raised and sent, but cannot be saved. {site.store.storage_error}"
    if model.error:
        yield "model", f"The new model cannot be loaded, so {model.detector.version} stays in use. {model.error}"
    if verifier_error := site.reporter.faults.get("verifier"):
        yield "verifier", verifier_error
    for receiver in receivers:
        if not receiver["ok"]:
            yield "receiver", f"Messages do not reach {receiver['name']}: {receiver['error']}"
