"""`emberwatch notify`."""

from pathlib import Path
from typing import Annotated

import typer

from emberwatch.cli import options
from emberwatch.errors import EmberwatchError

app = typer.Typer()


@app.command("notify")
def check_notifications(
    test: Annotated[bool, typer.Option("--test", help="Send a test message to every receiver.")] = False,
    cameras: Annotated[
        Path | None, typer.Option(help="The cameras file to test. Default: cameras.yaml.", envvar="EMBERWATCH_CAMERAS")
    ] = None,
    webhook: Annotated[str | None, typer.Option(envvar="EMBERWATCH_WEBHOOK", help="A webhook to test.")] = None,
    mqtt: Annotated[str | None, typer.Option(envvar="EMBERWATCH_MQTT", help="An MQTT broker to test.")] = None,
    state: options.StateDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Show the delivery state of each receiver, or test them all. The exit status is 1 if one fails."""
    is_ok = _test_receivers(cameras, state, webhook, mqtt, as_json) if test else _show_receivers(state, as_json)
    raise typer.Exit(0 if is_ok else 1)


def _test_receivers(
    cameras_file: Path | None, state_directory: Path | None, webhook: str | None, mqtt: str | None, as_json: bool
) -> bool:
    from emberwatch.cameras.location import locate_site
    from emberwatch.cameras.settings_loader import load_cameras_config
    from emberwatch.events.receivers import check_receivers
    from emberwatch.events.settings import ReceiverSettings

    path = cameras_file or locate_site(None, state_directory).cameras_file
    settings = load_cameras_config(path) if cameras_file or path.exists() else ReceiverSettings()
    overrides = {key: url for key, url in (("webhook", webhook), ("mqtt", mqtt)) if url}
    checks = check_receivers(settings.model_copy(update=overrides))
    if not checks:
        raise EmberwatchError(f"No receiver is configured. Add `notify:` to {path}.")
    for check in checks:
        if as_json:
            options.print_json(check)
        else:
            typer.echo(_format_receiver(check["kind"], check["name"], check["error"]))
    return all(check["ok"] for check in checks)


def _show_receivers(state_directory: Path | None, as_json: bool) -> bool:
    from emberwatch.cli.events import open_store

    with open_store(state_directory) as store:
        statuses = store.list_receivers()
    if not statuses:
        raise EmberwatchError("No running `watch` or `serve` has a receiver. `--test` tests those of cameras.yaml.")
    for status in statuses:
        if as_json:
            options.print_json(status)
        else:
            summary = _format_receiver(status["kind"], status["name"], status["error"])
            typer.echo(f"{summary} ({status['pending']} pending)")
    return all(status["ok"] for status in statuses)


def _format_receiver(kind: str, name: str, error: str | None) -> str:
    outcome = typer.style("FAILED", fg="red", bold=True) if error else typer.style("ok    ", fg="green")
    return f"{outcome}  {kind:<9}  {name}{f': {error}' if error else ''}"
