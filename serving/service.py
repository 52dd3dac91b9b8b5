"""The BentoML service. `emberwatch serve` runs it, and the last stage of the pipeline builds it into a Bento."""

from pathlib import Path

import bentoml

from emberwatch.service.bentoml_service import SERVICE_OPTIONS, ApplicationHost


@bentoml.service(**SERVICE_OPTIONS)
class Emberwatch(ApplicationHost):
    """Detects fire and smoke in images, and watches a site's cameras."""

    serving_directory = Path(__file__).resolve().parent
