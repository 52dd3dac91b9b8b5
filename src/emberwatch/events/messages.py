"""Events in plain words."""

from datetime import datetime
from urllib.parse import quote

from emberwatch.events.types import Event

_SENTENCES = {
    "camera_offline": "Camera {camera} is offline",
    "camera_online": "Camera {camera} is online",
    "camera_removed": "Camera {camera} was removed",
    "drift": "The view of camera {camera} has changed",
    "drift_end": "The view of camera {camera} is normal again",
    "missed_fire": "An operator reported a missed fire on camera {camera}",
    "alarm_end": "The alarm on camera {camera} has ended",
    "model_changed": "The detection model has changed",
    "promotion_pending": "A new model awaits approval",
    "overload": "The machine cannot analyse all cameras in time",
    "overload_end": "All cameras are analysed in time again",
    "watch_stopped": "Emberwatch has stopped watching",
    "test": "This is a test of Emberwatch notifications",
}
_ACTIONS = {
    "acknowledge": "acknowledged",
    "confirm": "confirmed as real",
    "false": "marked false",
    "end": "ended by an operator",
}


def summarize_event(event: Event) -> str:
    """Return what happened and where, as a headline."""
    event_type, camera = event["event"], event["camera"]
    if event_type == "alarm_start":
        zone = f" in zone {event['zone']}" if event.get("zone") else ""
        return f"{event['label'].capitalize()} detected{zone} on camera {camera}"
    if event_type == "alarm_update":
        return f"The alarm on camera {camera} is {'no longer ' if event['undo'] else ''}{_ACTIONS[event['action']]}"
    if event_type == "camera_snoozed":
        until = event["until"]
        return f"Camera {camera} is {f'snoozed until {format_local_time(until)}' if until else 'no longer snoozed'}"
    if event_type in ("fault", "fault_end"):
        return f"Emberwatch {'has a' if event_type == 'fault' else 'has recovered from a'} {event['component']} fault"
    return _SENTENCES.get(event_type, event_type).format(camera=camera)


def get_event_reason(event: Event) -> str:
    if event["event"] == "alarm_end":
        return f"{event['reason'].replace('_', ' ')}, after {event['duration_s']:.1f} s"
    if event["event"] == "model_changed":
        return f"from {event.get('previous_model')} to {event['model']}"
    return event.get("reason") or " ".join(event.get("reasons", []))


def describe_event(event: Event) -> str:
    """Return one sentence with the headline and the reason."""
    reason = get_event_reason(event).rstrip(".")
    return f"{summarize_event(event)}{': ' if reason else ''}{reason}."


def compose_message(event: Event, console_url: str | None) -> tuple[str, str]:
    """Return the title and the body of a message. The body is complete, since some services show no title."""
    title = summarize_event(event)
    lines = [describe_event(event), f"Time: {format_local_time(event['at'])}"]
    if "reminder" in event:
        title = f"Not acknowledged: {title}"
        ended_at = event.get("ended_at")
        state = f"It ended at {format_local_time(ended_at)}." if ended_at else "It is still open."
        lines.append(f"Nobody has acknowledged this alarm. {state}")
    elif event.get("resumed"):
        lines.append("This continues an earlier alarm.")
    if "alarm" in event:
        lines.append(f"Alarm: {event['alarm']}")
    if console_url:
        lines.append(console_url.rstrip("/") + (f"/#alarm={quote(event['alarm'])}" if "alarm" in event else "/"))
    return title, "\n".join(lines)


def format_local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
