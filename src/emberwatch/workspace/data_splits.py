"""Access to the train, validation and test splits of a workspace."""

from pathlib import Path

from emberwatch.data.manifest import load_split
from emberwatch.errors import EmberwatchError
from emberwatch.sample import Sample
from emberwatch.workspace.layout import DATA, SPLITS


def load_samples(workspace: Path, split: str) -> list[Sample]:
    """Return the samples of `split` (`train`, `val` or `test`), as the last run assigned them."""
    if not (workspace / SPLITS).is_dir():
        raise EmberwatchError(f"The data in {workspace} has not been split yet. Run `emberwatch run` first.")
    return load_split(workspace / SPLITS, split, workspace / DATA)
