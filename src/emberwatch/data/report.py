"""A self-contained HTML report of a data set."""

import base64
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from emberwatch import CLASSES
from emberwatch.data.anchors import YOLOV5_ANCHORS
from emberwatch.data.ingest import SourceSummary, read_source_summaries
from emberwatch.data.manifest import GROUPS_FILE, ManifestEntry, count_splits, read_document, read_entries
from emberwatch.data.settings import SPLITS
from emberwatch.data.splitting.training_set import DROPPED
from emberwatch.drawing import COLORS, draw_boxes
from emberwatch.images import decode_image, downscale_image, encode_jpeg
from emberwatch.models.variants import STOCK_ANCHOR_SIZE
from emberwatch.utils.files import write_atomically
from emberwatch.utils.sampling import sample_evenly

AnchorReports = Mapping[str, Mapping[str, Any]]
"""The result of `compare_anchors`, by variant."""

_TILE_SIZE = 240
_SAMPLES_PER_CLASS, _MAX_GROUPS, _IMAGES_PER_GROUP, _MAX_PLOTTED_BOXES, _MAX_ROWS = 10, 8, 6, 1500, 200
_PLOT_OCTAVES = 8  # the plot of box sizes runs from 1/256 of the image's longer side to all of it


def write_report(
    data_directory: Path, manifest_directory: Path, splits_directory: Path, anchors: AnchorReports, output_path: Path
) -> None:
    """Write the report of a workspace from the outputs of its data stages."""
    entries = [entry for split in (*SPLITS, DROPPED) for entry in read_entries(splits_directory / f"{split}.jsonl")]
    by_digest = {entry.digest: entry for entry in entries}
    digest_groups = read_document(splits_directory / GROUPS_FILE)["groups"]
    groups = [[by_digest[digest] for digest in group] for group in digest_groups]
    sources = read_source_summaries(manifest_directory)
    write_html_report(entries, data_directory.joinpath, groups, sources, anchors, output_path)


def write_html_report(
    entries: Sequence[ManifestEntry],
    get_image_path: Callable[[str], str | Path],
    groups: Sequence[Sequence[ManifestEntry]],
    sources: Sequence[SourceSummary],
    anchors: AnchorReports,
    output_path: Path,
) -> None:
    categories = {name: [entry for entry in entries if label in entry.labels] for label, name in enumerate(CLASSES)}
    categories["negatives"] = [entry for entry in entries if not entry.boxes]
    categories["dropped as copies of held-out images"] = [entry for entry in entries if entry.split == DROPPED]
    largest_groups = sorted((group for group in groups if len(group) > 1), key=len, reverse=True)
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True)
    html = environment.get_template("report.html").render(
        counts=count_splits(entries),
        sources=sources,
        colors={name: f"#{bytes(color).hex()}" for name, color in COLORS.items()},
        box_points=_list_box_points(entries),
        anchors={
            name: {**fit, "points": _to_plot_points(fit["anchors"], fit["size"])} for name, fit in anchors.items()
        },
        stock_points=_to_plot_points(YOLOV5_ANCHORS.tolist(), STOCK_ANCHOR_SIZE),
        samples={name: sample_evenly(members, _SAMPLES_PER_CLASS) for name, members in categories.items() if members},
        groups=[(len(group), sample_evenly(group, _IMAGES_PER_GROUP)) for group in largest_groups[:_MAX_GROUPS]],
        group_count=len(largest_groups),
        issues=[issue for source in sources for issue in source["issues"] + source["skipped"]],
        unlabelled=[image for source in sources for image in source["unlabelled"]],
        max_rows=_MAX_ROWS,
        render_tile=lambda entry: _render_tile(entry, Path(get_image_path(entry.image))),
    )
    write_atomically(output_path, html.encode(errors="replace"))


def _to_plot_points(shapes: Sequence[Sequence[float]], size: float) -> list[tuple[float, float]]:
    """Return the position of each (width, height) on a logarithmic plot of 100 by 100 units."""
    offsets = [[min(100, -100 * math.log2(side / size) / _PLOT_OCTAVES) for side in shape] for shape in shapes]
    return [(round(100 - x, 1), round(y, 1)) for x, y in offsets]


def _list_box_points(entries: Sequence[ManifestEntry]) -> list[tuple[str, float, float]]:
    boxes = [(entry, label, box) for entry in entries for label, box in zip(entry.labels, entry.boxes, strict=True)]
    return [
        (CLASSES[label], *_to_plot_points([(right - left, bottom - top)], max(entry.width, entry.height))[0])
        for entry, label, (left, top, right, bottom) in sample_evenly(boxes, _MAX_PLOTTED_BOXES)
    ]


def _render_tile(entry: ManifestEntry, path: Path) -> str:
    """Return a data URL of the image with its boxes."""
    sample, image = entry.to_sample(path), downscale_image(decode_image(path, _TILE_SIZE).pixels, _TILE_SIZE)
    scale = max(image.shape[:2]) / max(entry.width, entry.height)
    jpeg = encode_jpeg(draw_boxes(image, sample.boxes * scale, sample.labels), 80)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
