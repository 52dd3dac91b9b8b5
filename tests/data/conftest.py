import pytest

from emberwatch.data.importer import add_source
from emberwatch.data.ingest import ingest_sources
from emberwatch.data.manifest import read_entries
from emberwatch.data.settings import SPLITS, SourceOptions, SplitSettings, ValidateSettings
from emberwatch.data.splitting.splitter import split_dataset


class DataStages:
    """Runs the data stages in the directory `root`."""

    def __init__(self, root):
        self.root, self.data, self.manifest, self.splits = root, root / "data", root / "manifest", root / "splits"
        self.cache, self.record = root / "state" / "images.sqlite", root / "record.json"

    def add_source(self, path, limit=0.05, **options):
        return add_source(path, self.data, SourceOptions(**options), ValidateSettings(max_set_aside=limit), self.cache)

    def run_ingest(self):
        return ingest_sources(self.data, self.manifest, self.cache)

    def run_split(self, seed=0):
        """Return the split of each image, by its path in data/."""
        self.run_ingest()
        self.summary = split_dataset(
            self.manifest, SplitSettings(val=0.1, test=0.1, seed=seed), self.record, self.splits
        )
        return {entry.image: name for name in SPLITS for entry in read_entries(self.splits / f"{name}.jsonl")}


@pytest.fixture
def stages(tmp_path):
    return DataStages(tmp_path / "workspace")
