"""`emberwatch events`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from emberwatch.cli import options
from emberwatch.errors import EmberwatchError
from emberwatch.paths import get_default_state_directory

if TYPE_CHECKING:
    from emberwatch.events.store import EventStore
    from emberwatch.events.types import Event

app = typer.Typer()

COLORS = {
    "alarm_start": "red",
    **dict.fromkeys(("camera_offline", "drift", "fault", "overload", "watch_stopped"), "yellow"),
}


@app.command("events")
def show_events(
    camera: Annotated[str | None, typer.Option(help="Show only this camera's events.")] = None,
    last: Annotated[int, typer.Option(min=1, max=10**9, help="How many of the newest events to show.")] = 50,
    state: options.StateDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Show the event log of `watch` and `serve`, oldest first."""
    with open_store(state) as store:
        events = store.list_events(last, camera)
    if not events:
        return
    if as_json:
        import json

        print("\n".join(map(json.dumps, reversed(events))))
    else:
        typer.echo("\n".join(map(format_event, reversed(events))))


def open_store(state_directory: Path | None) -> "EventStore":
    """Open the state directory that `watch` or `serve` has written."""
    from emberwatch.events.store import EventStore

    directory = state_directory or get_default_state_directory()
    if not directory.is_dir():
        raise EmberwatchError(
            f"The state directory {directory} does not exist. Run `emberwatch watch` first, or name it with --state."
        )
    return EventStore(directory)


def print_event(event: "Event", as_json: bool) -> None:
    if as_json:
        options.print_json(event)
    else:
        typer.echo(format_event(event))


def format_event(event: "Event") -> str:
    event_type = typer.style(f"{event['event']:<14}", fg=COLORS.get(event["event"]), bold=True)
    subject = f"{event['camera']} at {event['time_s']:.1f} s" if event["camera"] else "site"
    details = _format_details(event)
    return f"{event['at'][:19]}Z  {event_type}  {subject}{': ' if details else ''}{details}"


def _format_details(event: "Event") -> str:
    if event["event"] == "alarm_start":
        zone = f" in {event['zone']}" if event["zone"] else ""
        return f"{event['label']} {event['score']:.2f}{zone}, {event['snapshot'] or 'no snapshot'}"
    if event["event"] in ("camera_online", "camera_offline"):
        return event.get("reason", "")
    from emberwatch.events.messages import describe_event, get_event_reason

    return get_event_reason(event) if event["event"] in ("alarm_end", "drift") else describe_event(event)
