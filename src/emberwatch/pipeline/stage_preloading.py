"""The libraries that the stages of one run import once, in a fork server."""

import os
from contextlib import AbstractContextManager, nullcontext

from emberwatch.utils.fork_client import FORK_SERVER_ENV
from emberwatch.utils.fork_server import run_fork_server

PRELOADED_MODULES = (  # in the order of their first use
    "numpy",
    "cv2",
    "pydantic",
    "pandas",
    "great_expectations",
    "emberwatch.training",  # sets environment variables that torch reads
    "torch",
    "torch._dynamo",
    "matplotlib.figure",
    "onnx",
    "onnxscript.optimizer",
    "torch.onnx",
    "mlflow",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
)


def preload_stage_libraries() -> AbstractContextManager[None]:
    """Start the fork server for the block, unless an enclosing block has."""
    return nullcontext() if FORK_SERVER_ENV in os.environ else run_fork_server(PRELOADED_MODULES)
