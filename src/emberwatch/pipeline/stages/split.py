"""Assign the images to training, validation and test. An image keeps its split from run to run."""

from emberwatch.data.settings import SPLITS as SPLIT_NAMES
from emberwatch.data.splitting.splitter import split_dataset
from emberwatch.paths import get_default_model_path
from emberwatch.pipeline.stage_entrypoint import WORKSPACE, stage_entrypoint
from emberwatch.registry.sample_size import describe_test_shortfall
from emberwatch.utils.files import write_json
from emberwatch.workspace.config import Config
from emberwatch.workspace.data_splits import load_samples
from emberwatch.workspace.layout import DATA_REPORTS, MANIFEST, SPLIT_RECORD, SPLITS, is_demo


@stage_entrypoint
def main(config: Config) -> str:
    summary = split_dataset(MANIFEST, config.split, SPLIT_RECORD, SPLITS)
    warnings = summary.pop("warnings")
    if not is_demo(WORKSPACE):
        shortfall = describe_test_shortfall(load_samples(WORKSPACE, "test"), config.gate, get_default_model_path())
        warnings += [shortfall] if shortfall else []
    write_json(DATA_REPORTS / "split.json", summary)
    counts = ", ".join(f"{len(load_samples(WORKSPACE, name))} {name}" for name in SPLIT_NAMES)
    return "\n".join([counts, *(f"Warning: {warning}" for warning in warnings)])
