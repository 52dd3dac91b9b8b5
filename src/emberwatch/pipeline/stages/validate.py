"""Check the manifest against the Great Expectations suite. A failure stops the run and names the files."""

from emberwatch.data.validation import validate_dataset
from emberwatch.pipeline.stage_entrypoint import stage_entrypoint
from emberwatch.utils.files import write_json
from emberwatch.workspace.config import Config
from emberwatch.workspace.layout import DATA_REPORTS, MANIFEST


@stage_entrypoint
def main(config: Config) -> str:
    write_json(
        DATA_REPORTS / "validate.json", validate_dataset(MANIFEST, config.validate, DATA_REPORTS / "expectations")
    )
    return f"passed: {DATA_REPORTS / 'expectations' / 'index.html'}"
