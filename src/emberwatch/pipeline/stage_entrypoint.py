"""What all stages share: their settings, and how they report a summary or an error."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path

from emberwatch.errors import EmberwatchError
from emberwatch.paths import STATE_DIRECTORY
from emberwatch.utils.files import write_atomically
from emberwatch.utils.processes import PARENT_PID_ENV, exit_with_parent
from emberwatch.workspace.config import Config, load_config
from emberwatch.workspace.layout import is_demo

WORKSPACE = Path()  # DVC runs a stage in the workspace's root
STAGE_MESSAGE_FILE = STATE_DIRECTORY / "last-stage.txt"
INTERRUPTED_EXIT_STATUS = 130
DEMO_CALIBRATION_IMAGES = 32
DEMO_VERIFIER_CROPS = 16
DEMO_MIN_NEGATIVES = 10  # the test split of the demo scenes has 12


def stage_entrypoint(function: Callable[..., str]) -> Callable[[], None]:
    """Decorate a function of the config and the script's arguments that returns a summary."""

    @wraps(function)
    def run_stage() -> None:
        exit_with_parent()
        try:
            summary = function(load_stage_config(WORKSPACE), *sys.argv[1:])
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED_EXIT_STATUS)
        except (EmberwatchError, OSError) as error:
            _report_message(str(error), is_error=True)
            sys.exit(1)
        if summary:  # under torchrun, only rank zero has one
            _report_message(summary)

    return run_stage


def load_stage_config(workspace: Path) -> Config:
    """Return the effective settings: on the demo scenes, the costly ones are reduced."""
    config = load_config(workspace)
    if not is_demo(workspace):
        return config
    train = {"size": config.demo.size, "minutes": config.train.minutes or config.demo.minutes}
    export = {"calibration_images": min(config.export.calibration_images, DEMO_CALIBRATION_IMAGES)}
    verifier = {"max_crops": min(config.verifier.max_crops, DEMO_VERIFIER_CROPS)}
    gate = {"min_negatives": min(config.gate.min_negatives, DEMO_MIN_NEGATIVES)}
    return replace(
        config,
        train=config.train.model_copy(update=train),
        export=config.export.model_copy(update=export),
        verifier=config.verifier.model_copy(update=verifier),
        gate=config.gate.model_copy(update=gate),
    )


def _report_message(message: str, is_error: bool = False) -> None:
    """Write `message` to `STAGE_MESSAGE_FILE` under a flow, which passes it to Prefect; else print it."""
    if PARENT_PID_ENV in os.environ:
        write_atomically(STAGE_MESSAGE_FILE, message)
    elif is_error:
        print(f"Error: {message}", file=sys.stderr)
    else:
        print(message)
