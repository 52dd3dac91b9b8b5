"""Read every source in data/ into one manifest."""

from emberwatch.data.ingest import ingest_sources
from emberwatch.data.sources.image_metadata import METADATA_CACHE_FILE
from emberwatch.pipeline.stage_entrypoint import stage_entrypoint
from emberwatch.utils.files import write_json
from emberwatch.workspace.config import Config
from emberwatch.workspace.layout import DATA, DATA_REPORTS, MANIFEST


@stage_entrypoint
def main(_: Config) -> str:
    counts = ingest_sources(DATA, MANIFEST, METADATA_CACHE_FILE)
    write_json(DATA_REPORTS / "ingest.json", counts)
    return f"{counts['images']} images"
