"""What the pipeline would read from some sources and how it would split them, computed without a workspace."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from emberwatch.data.ingest import summarize_source
from emberwatch.data.manifest import ImageRecord, ManifestEntry, stack_thumbnails
from emberwatch.data.settings import SourceOptions, SplitSettings
from emberwatch.data.sources.dataset import SourceDataset
from emberwatch.data.sources.reader import open_source
from emberwatch.data.splitting.splitter import split_entries
from emberwatch.data.store import merge_sources


@dataclass(frozen=True)
class Preview:
    datasets: list[SourceDataset]
    entries: list[ManifestEntry]
    """The distinct images with their splits. Each name starts with the index of its source in `datasets`."""
    groups: list[list[ManifestEntry]]
    warnings: list[str]

    def iterate_records(self) -> Iterator[ImageRecord]:
        """Yield a record for every usable file, copies included."""
        by_digest = {entry.digest: entry for entry in self.entries}
        for dataset in self.datasets:
            for entry in dataset.entries:
                record, merged = entry.to_record(), by_digest[entry.digest]
                record["image"] = dataset.format_path(entry.image)
                record["split"], record["weight"] = merged.split, merged.weight
                yield record

    def write_html_report(self, output_path: Path) -> None:
        from emberwatch.data.report import write_html_report

        summaries = [summarize_source(dataset.source, dataset) for dataset in self.datasets]
        write_html_report(self.entries, self._get_image_path, self.groups, summaries, {}, output_path)

    def _get_image_path(self, image: str) -> str:
        index, _, name = image.partition("/")
        return self.datasets[int(index)].files[name]


@contextmanager
def open_preview(paths: Sequence[Path], options: SourceOptions, settings: SplitSettings) -> Iterator[Preview]:
    with ExitStack() as stack:
        sources = {str(index): stack.enter_context(open_source(path, options)) for index, path in enumerate(paths)}
        entries = list(merge_sources(sources.items()).values())
        result = split_entries(entries, stack_thumbnails(entries), settings, {}, sources if options.split else ())
        yield Preview(list(sources.values()), entries, result.groups, result.warnings)
