"""The result of reading one source."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from emberwatch import CLASSES
from emberwatch.data.formats.annotation import DataIssue
from emberwatch.data.manifest import ManifestEntry
from emberwatch.data.settings import LABEL_STUDIO_SOURCE, SourceOptions, ValidateSettings
from emberwatch.data.sources.file_index import FileIndex
from emberwatch.errors import EmberwatchError
from emberwatch.sample import Sample

MAX_LISTED_ITEMS = 20


@dataclass
class SourceDataset:
    """The content of a source. Files are named as in `files`, relative to the source's root."""

    source: str
    files: FileIndex
    options: SourceOptions
    entries: list[ManifestEntry] = field(default_factory=list)
    issues: list[DataIssue] = field(default_factory=list)
    """What was set aside. It counts toward `validate.max_set_aside`."""
    skipped: list[DataIssue] = field(default_factory=list)
    """Media and label files that were not read, and that no image depends on."""
    unlabelled: list[str] = field(default_factory=list)
    dropped_boxes: Counter[str] = field(default_factory=Counter)
    """By class name."""
    partially_valid_count: int = 0
    """The number of entries that have a box among `issues`."""
    external_name_lists: list[str] = field(default_factory=list)
    """The paths of class name lists that are above the source's root."""

    @property
    def valid_count(self) -> int:
        return len(self.entries) - self.partially_valid_count

    def format_path(self, name: str) -> str:
        """Return the path of `name` for a message. A member of an archive or a video is `export.zip/images/a.jpg`."""
        source = Path(self.source)
        is_single_file = name.partition("/")[0] == source.name and source.is_file()
        return str(source.parent / name if is_single_file else source / name)

    def check_limit(self, settings: ValidateSettings) -> None:
        fraction = compute_set_aside_fraction(len(self.issues), self.valid_count)
        if fraction > settings.max_set_aside:
            raise EmberwatchError(format_limit_error(self.source, fraction, settings, self.issues))

    def list_samples(self, split: str | None = None) -> list[Sample]:
        """Return each distinct image once, or only those that the source assigns to `split`."""
        entries = deduplicate_entries(entry for entry in self.entries if split in (None, entry.split))
        return [entry.to_sample(Path(self.files[entry.image])) for entry in entries]

    def list_warnings(self, name: str) -> list[str]:
        """Return a warning for each class that the source, called `name`, is assumed to annotate and has no box of."""
        labels = {label for entry in self.entries for label in entry.labels}
        if not labels or self.options.annotated or name == LABEL_STUDIO_SOURCE:  # annotators are asked for all classes
            return []
        boxed_classes = ",".join(CLASSES[label] for label in sorted(labels))
        return [
            f"{name} has no {class_name} box, so any {class_name} in it is learnt as background. "
            f"If it shows unlabelled {class_name}, add it with --annotated {boxed_classes}."
            for label, class_name in enumerate(CLASSES)
            if label not in labels
        ]


def compute_set_aside_fraction(issue_count: int, valid_count: int) -> float:
    """Count each issue as one item, and each image without issues as one item."""
    return issue_count / max(1, issue_count + valid_count)


def format_limit_error(source: str, fraction: float, settings: ValidateSettings, issues: Sequence[DataIssue]) -> str:
    return (
        f"{fraction:.1%} of {source} was set aside, and the limit is {settings.max_set_aside:.1%}. Fix or remove "
        f"these items, or raise validate.max_set_aside in params.yaml:\n{format_list(issues)}"
    )


def format_list(items: Iterable[object], max_count: int = MAX_LISTED_ITEMS) -> str:
    """Return one indented line for each of the first `max_count` items, with control characters escaped."""
    texts = [str(item) for item in items]
    lines = ["".join(char if char.isprintable() else ascii(char)[1:-1] for char in text) for text in texts[:max_count]]
    if len(texts) > max_count:
        lines.append(f"and {len(texts) - max_count} more")
    return "\n".join(f"  {line}" for line in lines)


def deduplicate_entries(entries: Iterable[ManifestEntry]) -> list[ManifestEntry]:
    """Return one entry for each digest: the one with the most boxes, so that no fire becomes a negative."""
    by_digest: dict[str, ManifestEntry] = {}
    for entry in entries:
        if entry.digest not in by_digest or len(entry.boxes) > len(by_digest[entry.digest].boxes):
            by_digest[entry.digest] = entry
    return list(by_digest.values())
