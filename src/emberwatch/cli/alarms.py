"""`emberwatch alarms`: the console's actions on the command line."""

from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from emberwatch.cli import options
from emberwatch.cli.events import open_store
from emberwatch.errors import EmberwatchError

if TYPE_CHECKING:
    from emberwatch.events.types import AlarmAction, AlarmRecord

app = typer.Typer()
commands = typer.Typer(help="List alarms, act on them, and snooze or remove cameras.", no_args_is_help=True)
app.add_typer(commands, name="alarms")

ACTION_HELP: "dict[AlarmAction, str]" = {
    "acknowledge": "Acknowledge alarms, which stops their reminders.",
    "confirm": "Confirm alarms as real fires.",
    "false": "Mark alarms false. Their frames become negatives for retraining.",
    "end": "End open alarms.",
}

CameraArgument = Annotated[str, typer.Argument(help="The camera's name.")]
CameraFilter = Annotated[str | None, typer.Option(help="Show only this camera.")]
Last = Annotated[int, typer.Option(min=1, max=10**9, help="How many of the newest to show.")]


class VerdictFilter(StrEnum):
    REAL = "real"
    FALSE = "false"
    NONE = "none"


@commands.command("list")
def list_alarms(
    camera: CameraFilter = None,
    verdict: Annotated[VerdictFilter | None, typer.Option(help="Show only alarms with this verdict.")] = None,
    since: Annotated[datetime | None, typer.Option(help="Show alarms from this local date or time on.")] = None,
    until: Annotated[datetime | None, typer.Option(help="Show alarms before this local date or time.")] = None,
    before: Annotated[str | None, typer.Option(help="Show alarms older than the one with this id.")] = None,
    last: Last = 50,
    state: options.StateDirectory = None,
    as_json: options.Json = False,
) -> None:
    """List alarms, oldest first. Without a filter, every open alarm is included."""
    with open_store(state) as store:
        alarms = store.alarms.list_alarms(last, camera, verdict.value if verdict else None, since, until, before)
    for alarm in reversed(alarms):
        _print_alarm(alarm, as_json)


def _add_action_command(action: "AlarmAction") -> None:
    @commands.command(action, help=ACTION_HELP[action])
    def apply_action(
        alarm_ids: Annotated[list[str], typer.Argument(metavar="ALARM...", help="Ids from `alarms list`.")],
        undo: Annotated[bool, typer.Option("--undo", help="Undo the action.")] = False,
        state: options.StateDirectory = None,
        as_json: options.Json = False,
    ) -> None:
        with open_store(state) as store:
            for alarm_id in alarm_ids:
                alarm = store.alarms.apply_action(alarm_id, action, undo)
                store.flush()
                _print_alarm(alarm, as_json)


for _action in ACTION_HELP:
    _add_action_command(_action)


@commands.command("snooze")
def snooze_camera(
    camera: CameraArgument,
    minutes: Annotated[float, typer.Option(min=0, max=24 * 60, help="The duration. 0 ends a snooze.")] = 60,
    state: options.StateDirectory = None,
) -> None:
    """Raise no alarm from a camera for a set time, as during hot work."""
    from emberwatch.events.messages import describe_event

    with open_store(state) as store:
        store.cameras.snooze_camera(camera, minutes * 60)
        store.flush()
        typer.echo(describe_event(store.list_events(1, camera, event_type="camera_snoozed")[0]))


@commands.command("remove-camera")
def remove_camera(camera: CameraArgument, state: options.StateDirectory = None) -> None:
    """Remove a camera that is gone, and end its alarms. Delete it from cameras.yaml too, or it returns."""
    with open_store(state) as store:
        store.cameras.remove_camera(camera)
        store.flush()
    typer.echo(f"Removed camera {camera}.")


@commands.command("missed")
def report_missed_fire(
    camera: CameraArgument,
    seconds_ago: Annotated[float, typer.Option(min=0, help="When the fire was in view.")] = 0,
    state: options.StateDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Report a fire that raised no alarm, with the nearest of the camera's recent frames."""
    from emberwatch.events.messages import format_local_time
    from emberwatch.utils.clock import parse_timestamp

    with open_store(state) as store:
        fire_s = store.clock.time() - seconds_ago
        frames = store.recent_frames.list_frames(camera)
        frame = min(frames, key=lambda candidate: abs(parse_timestamp(candidate["at"]) - fire_s), default=None)
        if not frame or not (jpeg := store.recent_frames.read_frame(camera, frame["frame"])):
            raise EmberwatchError(f"Camera {camera!r} has no recent frame.")
        record = store.evidence.add_missed_fire(camera, jpeg, at=frame["at"])
        store.flush()
        path = store.evidence.get_record_image_path(record["id"])
    if as_json:
        options.print_json({**record, "image": str(path)})
    else:
        typer.echo(f"Reported the frame of {format_local_time(frame['at'])}: {path}")


@commands.command("rejected")
def list_rejected_candidates(
    camera: CameraFilter = None, last: Last = 50, state: options.StateDirectory = None, as_json: options.Json = False
) -> None:
    """List the candidates that the verifier rejected, with their images, oldest first."""
    with open_store(state) as store:
        for record in reversed(store.evidence.list_records("rejected", last, camera)):
            path = store.evidence.get_record_image_path(record["id"])
            if as_json:
                options.print_json({**record, "image": str(path) if path else None})
            else:
                candidate = f"{record.get('label')} {record.get('score', 0):.2f} at {record.get('box')}"
                typer.echo(f"{record['at'][:19]}Z  {record['camera']}: {candidate}, {path or 'no image'}")


def _print_alarm(alarm: "AlarmRecord", as_json: bool) -> None:
    if as_json:
        options.print_json(alarm)
        return
    review = alarm["verdict"] or ("acknowledged" if alarm["acknowledged_at"] else "unacknowledged")
    status = f"{'ended' if alarm['ended_at'] else 'open':<5}  {review:<14}"
    detection = f"{alarm['camera']}: {alarm['label']} {alarm['score']:.2f}"
    typer.echo(f"{alarm['alarm']}  {alarm['at'][:19]}Z  {status}  {detection}")
