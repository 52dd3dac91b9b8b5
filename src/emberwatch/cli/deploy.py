"""`emberwatch deploy`."""

import getpass
import shlex
from pathlib import Path
from typing import Annotated

import typer

from emberwatch.cli import options
from emberwatch.cli.serve import DEFAULT_PORT, CamerasFile, Host, Port, require_serve_extra
from emberwatch.errors import EmberwatchError
from emberwatch.utils.ports import LOOPBACK_HOST

app = typer.Typer()


@app.command("deploy")
def write_deployment(
    port: Port = DEFAULT_PORT,
    host: Host = LOOPBACK_HOST,
    cameras: CamerasFile = None,
    state: options.StateDirectory = None,
    schedule: Annotated[bool, typer.Option("--schedule", help="Also write a unit for `emberwatch schedule`.")] = False,
    user: Annotated[str | None, typer.Option("--user", help="The account that runs the units. Default: yours.")] = None,
    output_directory: Annotated[
        Path | None, typer.Option("--out", help="The directory for the units. Default: systemd in the state directory.")
    ] = None,
) -> None:
    """Write systemd units that keep this site running, with restart and a watchdog."""
    from emberwatch.cameras.location import locate_site
    from emberwatch.deployment.systemd import SERVICE_UNIT, Deployment, write_units

    require_serve_extra()
    location = locate_site(cameras, state)
    if not location.cameras_file.is_file():
        raise EmberwatchError(f"The cameras file {location.cameras_file} does not exist. Write it, or use --cameras.")
    if schedule and location.workspace is None:
        raise EmberwatchError("--schedule needs a workspace. Create one with `emberwatch init`.")
    state_directory = location.state_directory.absolute()
    arguments = {"--cameras": location.cameras_file, "--state": state_directory, "--host": host, "--port": port}
    deployment = Deployment(
        working_directory=location.workspace or location.cameras_file.parent,
        output_directory=(output_directory or state_directory / "systemd").absolute(),
        user=user or getpass.getuser(),
        serve_arguments=[str(word) for argument in arguments.items() for word in argument],
        has_schedule=schedule,
    )
    units = write_units(deployment)
    typer.echo(
        f"The console's token is in {deployment.environment_file}. Add each ${{NAME}} of the cameras file there."
    )
    typer.echo("To start the site now and at each boot:\n")
    typer.echo(f"  sudo cp {shlex.join(map(str, units))} /etc/systemd/system/")
    typer.echo("  sudo systemctl daemon-reload")
    typer.echo(f"  sudo systemctl enable --now {' '.join(unit.name for unit in units)}")
    typer.echo(f"  journalctl --follow --unit {SERVICE_UNIT}")
