"""The `emberwatch` command."""

import importlib
import sys
from typing import Annotated

import typer

from emberwatch.errors import EmberwatchError

app = typer.Typer(
    help="Train, ship and run a fast fire and smoke detector.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# Each module of this package that defines commands, in the order of the help text.
_COMMAND_MODULES = (
    "detect",
    "watch",
    "benchmark",
    "serve",
    "deploy",
    "events",
    "alarms",
    "notify",
    "report",
    "pipeline",
    "data",
    "variants",
    "evaluate",
    "heatmap",
    "export",
    "registry",
    "drift",
    "label",
)
for _module_name in _COMMAND_MODULES:
    app.add_typer(importlib.import_module(f"emberwatch.cli.{_module_name}").app)

_MODULES_BY_EXTRA = {
    "serve": {
        "bentoml",
        "httptools",
        "prometheus_client",
        "pydantic_settings",
        "python_multipart",
        "starlette",
        "uvicorn",
        "uvloop",
    },
    "all": {
        "dvc",
        "great_expectations",
        "jinja2",
        "label_studio_sdk",
        "matplotlib",
        "mlflow",
        "onnx",
        "onnxscript",
        "pandas",
    }
    | {"prefect", "safetensors", "sqlalchemy", "timm", "torch", "tqdm", "tzlocal", "uv"},
}


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"emberwatch {version('emberwatch')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app()
    except (EmberwatchError, OSError) as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        extra = next((extra for extra, modules in _MODULES_BY_EXTRA.items() if package in modules), None)
        if extra is None:  # a fault in Emberwatch or in a user's script, which the traceback locates
            raise
        sys.exit(
            f"Error: this command needs the extra [{extra}], for {package}. In the clone: pip install '.[{extra}]'"
        )
