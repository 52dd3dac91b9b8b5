"""Every dependency's usage reporting, switched off. They read these variables when they are imported."""

import os

OPT_OUTS = {
    "DO_NOT_TRACK": "1",
    "BENTOML_DO_NOT_TRACK": "True",  # BentoML does not accept "1"
    "DVC_NO_ANALYTICS": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "NNCF_CI": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}


def disable_telemetry() -> None:
    """Opt out for this process and the processes that it starts."""
    os.environ.update(OPT_OUTS)
