"""`emberwatch label`: upload frames to Label Studio, and import their labels."""

import os
import signal
import sys
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated

import typer

from emberwatch.cli import options
from emberwatch.cli.options import StateDirectory
from emberwatch.errors import EmberwatchError
from emberwatch.paths import STATE_DIRECTORY, get_default_state_directory

app = typer.Typer()
commands = typer.Typer(help="Send frames to Label Studio, and import their labels.", no_args_is_help=True)
app.add_typer(commands, name="label")

PASSWORD_ENV = "LABEL_STUDIO_PASSWORD"

Url = Annotated[
    str | None,
    typer.Option(
        help="Label Studio's URL. Default: LABEL_STUDIO_URL, else the one that `label studio` runs. "
        "The token is read from LABEL_STUDIO_API_KEY."
    ),
]
ProjectName = Annotated[
    str | None,
    typer.Option("--project", help="The project's title or id. Default: LABEL_STUDIO_PROJECT, else Emberwatch."),
]


@commands.command("push")
def push_queued_frames(
    url: Url = None, title: ProjectName = None, state_directory: StateDirectory = None, as_json: options.Json = False
) -> None:
    """Upload the queued frames, and those of confirmed and missed fires, with the model's boxes as predictions."""
    from emberwatch.labelling.client import connect_project
    from emberwatch.labelling.push import push_frames
    from emberwatch.labelling.verdicts import review_verdicts
    from emberwatch.runtime.detector import Detector

    state_directory = state_directory or get_default_state_directory()
    project = connect_project(state_directory, url, project=title)
    review_verdicts(state_directory, Detector)
    count = push_frames(project, state_directory)
    if as_json:
        options.print_json({"pushed": count, "project": project.id, "url": project.page_url})
    elif count:
        typer.echo(f"Sent {count} frame(s). Label them at {project.page_url}\nThen run: emberwatch label pull")
    else:
        typer.echo(
            f"No new frames are queued for {project.page_url}. They come from live cameras in `emberwatch watch` and "
            "`emberwatch serve`, and from `emberwatch drift --collect`."
        )


@commands.command("pull")
def pull_labels(url: Url = None, title: ProjectName = None, as_json: options.Json = False) -> None:
    """Import submitted annotations into data/, as a new data version."""
    from emberwatch.labelling.client import connect_project
    from emberwatch.labelling.pull import pull_annotations
    from emberwatch.workspace.data_versioning import data_transaction, read_data_version
    from emberwatch.workspace.layout import require_workspace

    workspace = require_workspace()
    project = connect_project(workspace / STATE_DIRECTORY, url, project=title)
    if project.id is None:
        raise EmberwatchError(
            f"{project.url} has no project {project.title!r}. Run `emberwatch label push`, or name it with --project."
        )
    with data_transaction(workspace) as data_directory:
        result = pull_annotations(project, data_directory, workspace / STATE_DIRECTORY / "pulling")
    version = read_data_version(workspace)
    if as_json:
        options.print_json(asdict(result) | {"version": version})
        return
    for line in result.skipped:
        typer.echo(line, err=True)
    if result.changed:
        typer.echo(f"{result.changed} image(s) changed, {result.images} in all. Data version: {version}")
        typer.echo("Next: emberwatch run")
    else:
        typer.echo(f"Nothing new. {result.images} image(s) have come from {project.page_url}")


@commands.command("studio")
def run_local_studio(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1. 0 takes a free one.")] = 8080,
    state_directory: StateDirectory = None,
    install_only: Annotated[bool, typer.Option("--install-only", help="Install it, and exit.")] = False,
) -> None:
    """Run a local Label Studio, which push and pull find automatically."""
    from emberwatch.labelling import installation
    from emberwatch.labelling.server import USER, read_local_token, run_label_studio

    if not installation.is_installed():
        typer.echo(
            f"Installing Label Studio into {installation.get_installation_directory()}: 750 MB, a minute or two."
        )
        installation.install_label_studio()
    if install_only:
        return
    state_directory, password = state_directory or get_default_state_directory(), os.environ.get(PASSWORD_ENV)
    if not password and not read_local_token(state_directory) and sys.stdin.isatty():
        password = typer.prompt(f"Choose a password for {USER}", hide_input=True, confirmation_prompt=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), run_label_studio(state_directory, port, password) as server:
        typer.echo(f"Label Studio runs at {server.url}. Sign in as {USER}. Ctrl+C stops.")
        if not password:
            typer.echo(f"To set its password, start it with {PASSWORD_ENV} in the environment.")
        typer.echo("Next, in another terminal: emberwatch label push")
        if server.process.wait():
            raise EmberwatchError(f"Label Studio has stopped. See its log, {server.log_path}.")
