"""Import of submitted annotations into `data/`, as a source in Label Studio's export format."""

import hashlib
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from emberwatch import CLASSES
from emberwatch.data.formats import label_studio
from emberwatch.data.formats.annotation import LabelRegion
from emberwatch.data.settings import LABEL_STUDIO_SOURCE, SOURCE_METADATA_FILE, SourceOptions
from emberwatch.data.sources.class_mapping import ClassMap
from emberwatch.data.store import SourceMetadata, get_next_order, move_staged_files, write_source_metadata
from emberwatch.drift.store import make_file_stem
from emberwatch.errors import EmberwatchError, ImageError
from emberwatch.images import IMAGE_SUFFIXES, decode_image
from emberwatch.labelling.client import ImageUnavailableError, LabelStudioProject, Task
from emberwatch.utils.files import write_atomically

TASKS_FILE = "tasks.json"


@dataclass
class PullResult:
    """The field names are keys of `label pull --json`."""

    images: int = 0
    """The number of images that the source now has."""
    changed: int = 0
    """The number of images that are new, relabelled or withdrawn."""
    skipped: list[str] = field(default_factory=list)


def pull_annotations(project: LabelStudioProject, data_directory: Path, staging_directory: Path) -> PullResult:
    """Update the source `LABEL_STUDIO_SOURCE`. The caller locks the workspace and records the data version.

    Labels are kept if their task, project or server is gone. They are withdrawn only if the task still exists and no
    longer has an annotation.
    """
    directory, result = data_directory / LABEL_STUDIO_SOURCE, PullResult()
    shutil.rmtree(staging_directory, ignore_errors=True)
    stored_tasks = _read_stored_tasks(directory)
    tasks = dict(stored_tasks)
    for name, task in _group_by_image(project.list_tasks(with_annotations=True)).items():
        regions = _read_regions(task)
        if regions is None:
            tasks.pop(name, None)
            continue
        reason = _find_invalid_region(regions)
        if not reason and not (directory / name).exists():
            reason = _download_image(project, task, staging_directory / name)
        if reason:
            result.skipped.append(f"Task {task['id']} was left out: {reason}.")
        elif name not in stored_tasks or regions != _read_regions(stored_tasks[name]):
            tasks[name] = _anonymize_task(task, name)
    if tasks != stored_tasks or staging_directory.exists():
        write_atomically(staging_directory / TASKS_FILE, json.dumps([tasks[name] for name in sorted(tasks)], indent=1))
        move_staged_files(staging_directory, directory)
    _reconcile_files(directory, tasks)
    result.images = len(tasks)
    result.changed = sum(stored_tasks.get(name) != tasks.get(name) for name in stored_tasks | tasks)
    return result


def _read_stored_tasks(directory: Path) -> dict[str, Task]:
    """Return the stored tasks by image name."""
    if not directory.exists():
        return {}
    try:
        return {task["data"]["image"]: task for task in json.loads((directory / TASKS_FILE).read_bytes())}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise EmberwatchError(
            f"{directory} is not as `emberwatch label pull` wrote it. Restore it with `dvc checkout`, or rename it."
        ) from error


def _group_by_image(tasks: list[Task]) -> dict[str, Task]:
    """Merge tasks that were duplicated in Label Studio into one, with all their annotations."""
    merged: dict[str, Task] = {}
    for task in tasks:
        if "annotations" not in task or not all("result" in annotation for annotation in task["annotations"]):
            raise EmberwatchError(f"Label Studio sent task {task['id']} without its annotations. Upgrade it.")
        merged.setdefault(_make_image_name(task), task | {"annotations": []})["annotations"] += task["annotations"]
    return merged


def _make_image_name(task: Task) -> str:
    """Return a path under `train`: the frames of a fixed camera are too similar for some to be held out."""
    data = task["data"]
    url = str(data.get("image", task["id"]))
    suffix = PurePosixPath(unquote(url)).suffix.lower()
    stem = hashlib.sha256(str(data.get("frame") or url).encode(errors="replace")).hexdigest()[:16]
    camera = make_file_stem(str(data.get("camera", "other")))
    return f"train/{camera}/{stem}{suffix if suffix in IMAGE_SUFFIXES else '.jpg'}"


def _read_regions(task: Task) -> list[LabelRegion] | None:
    """Return what the data stages will read from `task`, or None if nobody has submitted it."""
    annotation = next(label_studio.read_annotations(TASKS_FILE, task), None)
    return None if annotation is None else [region._replace(location=None) for region in annotation.regions]


def _find_invalid_region(regions: list[LabelRegion]) -> str | None:
    """Return why a task is skipped as a whole: dropping only an invalid box could turn a fire into a negative."""
    classes, has_boxes = ClassMap(SourceOptions()), any(not region.is_tag for region in regions)
    for region in regions:
        if region.is_tag and (has_boxes or classes.get_tag_label(region.name or "") is None):
            continue
        if isinstance(region.geometry, str):
            return region.geometry
        if classes.get_label(region.name or "") is None:
            return f"its label {region.name!r} is not one of {', '.join(CLASSES)}"
    return None


def _download_image(project: LabelStudioProject, task: Task, path: Path) -> str | None:
    """Save the task's image to `path`, or return the reason why that is impossible."""
    try:
        content = project.download_image(str(task["data"].get("image", "")))
        decode_image(content, at_least=1)
    except ImageUnavailableError as error:
        return str(error)
    except ImageError:
        return "its image cannot be decoded"
    write_atomically(path, content)
    return None


def _anonymize_task(task: Task, image_name: str) -> Task:
    """Return `task` without the annotators' names and email addresses."""
    keys = ("result", "was_cancelled", "ground_truth", "updated_at")
    annotations = [{key: annotation.get(key) for key in keys} for annotation in task["annotations"]]
    origin = {key: task["data"][key] for key in ("camera", "reason", "taken") if key in task["data"]}
    return {"id": task["id"], "data": {"image": image_name, **origin}, "annotations": annotations}


def _reconcile_files(directory: Path, tasks: dict[str, Task]) -> None:
    """Remove withdrawn images, and register the source. This also completes an interrupted pull."""
    if not tasks:
        shutil.rmtree(directory, ignore_errors=True)
        return
    for path in directory.glob("train/*/*"):
        if path.relative_to(directory).as_posix() not in tasks:
            path.unlink()
    if not (directory / SOURCE_METADATA_FILE).exists():
        write_source_metadata(directory, SourceMetadata(get_next_order(directory), SourceOptions(keep_split=True)))
