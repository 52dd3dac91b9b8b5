"""Drift as one self-contained HTML page: each camera's status, its reasons, and the frames behind them."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, TypedDict

from emberwatch.drift.image_statistics import HEIGHT, WIDTH
from emberwatch.drift.labelling_queue import LabellingQueue
from emberwatch.drift.status import DriftStatus
from emberwatch.drift.store import DRIFT_DIRECTORY, DriftRecord, list_records
from emberwatch.images import ImageArray, encode_jpeg
from emberwatch.utils.files import write_atomically

_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
section { border-left: 4px solid #888; margin: 2rem 0; padding-left: 1rem; overflow-wrap: anywhere }
.drift { border-color: #d9480f } .steady { border-color: #2b8a3e }
figure { margin: 1rem 0 } figcaption, small { opacity: .7 } img { margin: 0 .25rem 0 0; border-radius: 4px }
"""
_MAX_SHOWN_BASELINES = 6


class MonitoringSummary(TypedDict):
    cameras: dict[str, dict[str, Any]]
    drifted: list[str]
    unfamiliar: list[str]
    waiting: int
    """The number of frames in the labelling queue."""
    report: str


def render_page(sections: Sequence[str]) -> str:
    body = "".join(sections) or "<p>No camera has been watched for long enough yet.</p>"
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>Camera drift</title><style>{_STYLE}</style><h1>Camera drift</h1>{body}</html>"
    )


def render_section(
    title: str, status: DriftStatus, thumbnails: Mapping[str, Sequence[ImageArray]], notes: Sequence[str]
) -> str:
    items = "".join(f"<li>{escape(sentence)}</li>" for sentence in status.format_sentences())
    figures = "".join(_render_figure(caption, row) for caption, row in thumbnails.items() if row)
    footnotes = "".join(f"<p><small>{escape(note)}</small></p>" for note in notes)
    state = escape(status.state)
    return f'<section class="{state}"><h2>{escape(title)}: {state}</h2><ul>{items}</ul>{figures}{footnotes}</section>'


def render_camera_report(state_directory: Path, cameras: Sequence[str] | None = None) -> str:
    """Return the page for `cameras`, by default all."""
    return _render_records(
        [record for record in list_records(state_directory) if cameras is None or record.camera in cameras]
    )


def write_monitoring_report(state_directory: Path) -> MonitoringSummary:
    """Write the page for all cameras into `state_directory`, and return a summary."""
    records, path = list_records(state_directory), state_directory / DRIFT_DIRECTORY / "report.html"
    write_atomically(path, _render_records(records))
    return {
        "cameras": {record.camera: record.status.to_dict() | {"saved": record.saved_at} for record in records},
        "drifted": [record.camera for record in records if record.status.drift],
        "unfamiliar": [record.camera for record in records if record.status.unfamiliar],
        "waiting": len(LabellingQueue(state_directory)),
        "report": str(path),
    }


def _render_records(records: list[DriftRecord]) -> str:
    worst_first = sorted(records, key=lambda record: (not record.status.drift, not record.status.unfamiliar))
    return render_page([_render_record(record) for record in worst_first])


def _render_record(record: DriftRecord) -> str:
    baselines = [baseline.summary.image for baseline in record.baselines[:_MAX_SHOWN_BASELINES]]
    notes = [f"As of {record.saved_at}. Lighting: {record.status.lighting}."]
    return render_section(record.camera, record.status, {"now": [record.last_image], "baselines": baselines}, notes)


def _render_figure(caption: str, thumbnails: Sequence[ImageArray]) -> str:
    sources = (
        f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(thumbnail)).decode()}" for thumbnail in thumbnails
    )
    images = "".join(f'<img src="{source}" width="{WIDTH}" height="{HEIGHT}" alt="{caption}">' for source in sources)
    return f"<figure><figcaption>{caption.capitalize()}</figcaption>{images}</figure>"
