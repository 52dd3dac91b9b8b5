"""Upload of the queued frames to Label Studio, with the model's boxes as predictions."""

from pathlib import Path
from typing import Any

from filelock import FileLock

from emberwatch.drift.labelling_queue import LabellingQueue, QueuedFrame
from emberwatch.labelling.client import LabelStudioProject, Task

BATCH_SIZE = 25
PREDICTION_MODEL_VERSION = "emberwatch"
"""Label Studio shows the predictions of one model version only, so those of every champion use this name."""


def push_frames(project: LabelStudioProject, state_directory: Path) -> int:
    """Create the project if necessary, upload the pending frames, and return the number of new tasks.

    A frame leaves the queue only when the server has it, and frames that the server has are not uploaded again.
    An interrupted push can therefore be repeated without losing or duplicating a frame.
    """
    queue, task_count = LabellingQueue(state_directory), 0
    state_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(state_directory / "push.lock"):
        project.create_if_missing()
        pending = queue.list_pending()
        uploaded_ids = {str(task["data"].get("frame")) for task in project.list_tasks()} if pending else set()
        for start in range(0, len(pending), BATCH_SIZE):
            batch = pending[start : start + BATCH_SIZE]
            new_frames = [frame for frame in batch if frame.id not in uploaded_ids]
            tasks = list(filter(None, (_upload_frame(project, queue, frame) for frame in new_frames)))
            if tasks:
                project.import_tasks(tasks)
            queue.mark_sent(batch)
            task_count += len(tasks)
    return task_count


def _upload_frame(project: LabelStudioProject, queue: LabellingQueue, frame: QueuedFrame) -> Task | None:
    """Upload the image of `frame`, and return the task to create for it."""
    try:
        jpeg = queue.get_image_path(frame).read_bytes()
    except FileNotFoundError:  # evicted from the queue meanwhile
        return None
    data = {
        "image": project.upload_image(f"{frame.id}.jpg", jpeg),
        "frame": frame.id,
        "camera": frame.camera,
        "reason": frame.reason,
        "taken": frame.taken,
        "model": frame.model_version,
    }
    prediction = {
        "model_version": PREDICTION_MODEL_VERSION,
        "score": max((item["score"] for item in frame.boxes), default=0.0),
        "result": [
            make_rectangle_region(item["label"], item["box"]) | {"score": item["score"]} for item in frame.boxes
        ],
    }
    return {"data": data, "predictions": [prediction]}


def make_rectangle_region(label: str, box: list[float]) -> dict[str, Any]:
    """Return a Label Studio region for `box`, which is normalized xyxy."""
    left, top, right, bottom = (100 * min(max(edge, 0.0), 1.0) for edge in box)
    value = {"x": left, "y": top, "width": right - left, "height": bottom - top, "rectanglelabels": [label]}
    return {"from_name": "label", "to_name": "image", "type": "rectanglelabels", "value": value}
