"""Everything that users call, on small and large inputs: `python -m benchmarks.interfaces DATA [PART...]`.

Commands are timed from a cold start, outside any workspace. See docs/benchmarks.md.
"""

import argparse
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import av
import numpy as np
from PIL import Image

from emberwatch import Detector
from emberwatch.pipeline.prefect_server import PREFECT_HOME
from emberwatch.utils.files import read_json
from emberwatch.workspace.layout import REGISTERED
from tests.service.harness import SERVE_COMMAND, run_service

SHAPES = {"320 px": (320, 180), "720p": (1280, 720), "4K": (3840, 2160)}
CLIPS = {"empty": "videos/no-fire", "crowded": "videos/fire"}
LINKS_PER_FILE = 10_000
STAGE_TIMES = "SELECT name, (julianday(end_time) - julianday(start_time)) * 86400 FROM task_run ORDER BY start_time"


def measure_seconds(call: Callable[[], object], repeat_count: int) -> float:
    durations = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def time_command(
    directory: Path,
    *arguments: str | Path,
    repeat_count: int = 1,
    program: str = "emberwatch",
    env: dict[str, str] | None = None,
) -> float:
    line = [Path(sys.executable).with_name(program), *arguments]
    return measure_seconds(
        partial(subprocess.run, line, cwd=directory, env=os.environ | (env or {}), check=True, capture_output=True),
        repeat_count,
    )


def read_stage_times(workspace: Path) -> dict[str, float]:
    with closing(sqlite3.connect(workspace / PREFECT_HOME / "prefect.db")) as connection:
        return {stage.partition("@")[0]: seconds for stage, seconds in connection.execute(STAGE_TIMES)}


def write_scenes(data: Path, scratch: Path) -> dict[tuple[str, str], Path]:
    """Write a clip's frame as a JPEG of each shape. The crowded frame has 16 copies of a fire."""
    scenes = {}
    for kind, directory in CLIPS.items():
        with av.open(str(min((data / directory).glob("*.mp4")))) as video:
            frame = next(frame for frame in video.decode(video=0) if frame.time >= 2).to_ndarray(format="rgb24")
        image = Image.fromarray(np.tile(frame, (4, 4, 1)) if kind == "crowded" else frame)
        for name, shape in SHAPES.items():
            scenes[name, kind] = scratch / f"{name} {kind}.jpg"
            image.resize(shape).save(scenes[name, kind], quality=90)
    return scenes


def measure_images(data: Path, scratch: Path) -> None:
    print("| Image | Boxes | Python, array | Python, JPEG | HTTP | `detect`, cold |\n" + "|---" * 6 + "|")
    detector = Detector()
    with run_service(SERVE_COMMAND, scratch) as service:
        for (name, kind), path in write_scenes(data, scratch).items():
            array, content = np.asarray(Image.open(path)), path.read_bytes()
            calls = [partial(detector.detect, array, "rgb"), partial(detector.detect, content)]
            calls.append(partial(service.post, "/v1/detect", content=content))
            cells = [f"{1000 * measure_seconds(call, 31):.1f} ms" for call in calls]
            cells.append(f"{time_command(scratch, 'detect', path, repeat_count=3):.2f} s")
            print(f"| {name}, {kind} | {len(detector.detect(content))} | {' | '.join(cells)} |", flush=True)


def measure_commands(data: Path, scratch: Path) -> None:
    clip, quiet = data / "videos/fire/clip-b.mp4", min((data / "videos/no-fire").glob("*.mp4"))
    photo = min((data / "dfs/test/images").iterdir())
    lines: dict[str, tuple[str | Path, ...]] = {
        "`--help`": ("--help",),
        "`detect`, 589 images": ("detect", data / "dfs/test/images", "--json"),
        "`detect`, a clip of 414 frames": ("detect", clip),
        "`detect --out`, the same": ("detect", clip, "--out", "boxes"),
        "`watch`, the same": ("watch", clip, "--state", "state"),
        "`events`": ("events", "--state", "state"),
        "`drift`, two clips": ("drift", "--baseline", quiet, "--current", clip),
        "`data show`, 491 images": ("data", "show", data / "cctv"),
        "`evaluate`, 589 of 5,889 images": ("evaluate", data / "dfs"),
        "`heatmap`, an image": ("heatmap", photo, "--out", "heat.jpg"),
        "`variants`, the first time": ("variants",),
        "`variants`, again": ("variants",),
        "`init`": ("init", "new"),
    }
    print("| Command | Time |\n|---|---|")
    for name, arguments in lines.items():
        print(f"| {name} | {time_command(scratch, *arguments, repeat_count=9 if '--help' in arguments else 1):.2f} s |")
    start = time.perf_counter()
    with run_service(SERVE_COMMAND, scratch):
        print(f"| `serve`, until ready | {time.perf_counter() - start:.2f} s |")


def measure_many_images(data: Path, scratch: Path) -> None:
    content = write_scenes(data, scratch)["320 px", "empty"].read_bytes()
    for count in (1_000, 100_000):
        (directory := scratch / str(count)).mkdir()
        for index in range(count):
            if index % LINKS_PER_FILE:
                (directory / f"{index}.jpg").hardlink_to(directory / f"{index - index % LINKS_PER_FILE}.jpg")
            else:
                (directory / f"{index}.jpg").write_bytes(content)
        duration_s = time_command(scratch, "detect", directory, "--size=128")
        print(f"| `detect --size 128`, {count:,} images | {duration_s:.1f} s |")


def measure_stages(data: Path, scratch: Path) -> None:
    """Time a first run on each set, with 6 s of training, and then the commands that need a workspace."""
    columns = {}
    for name, options in (("cctv", ()), ("dfs", ("--keep-split",))):
        time_command(scratch, "init", name)
        timed = partial(time_command, scratch / name)
        durations = {"`data add`": timed("data", "add", data / name, *options)}
        run_s = timed("run", "--minutes=0.1")
        durations |= {f"Stage `{stage}`": seconds for stage, seconds in read_stage_times(scratch / name).items()}
        durations |= {"`run`, in all": run_s, "`run`, nothing to do": timed("run")}
        durations["`dvc repro`, nothing to do"] = timed("repro", program="dvc")
        for arguments in (("compare",), ("promote", "--force"), ("trace",), ("rollback",)):
            durations[f"`{arguments[0]}`"] = timed(*arguments)
        columns[name] = durations
    print("| Step | `cctv`, 491 images | `dfs`, 5,889 |\n|---|---|---|")
    for step in columns["dfs"]:
        print(f"| {step} | {' | '.join(f'{column[step]:.1f} s' for column in columns.values())} |")


def measure_first_run(_data: Path, scratch: Path) -> None:
    """Time `init` and `run` on generated scenes; `BASELINE_SOURCE` names the `src/` of another release to compare."""
    print("| Release | `init` and `run` | Of which the stage `train` | Test mAP50 |\n|---|---|---|---|")
    releases = {"this": {}}
    if baseline_source := os.environ.get("BASELINE_SOURCE"):
        releases["baseline"] = {"PYTHONPATH": baseline_source}
    for name, env in releases.items():
        total_s = time_command(scratch, "init", name, env=env) + time_command(scratch / name, "run", env=env)
        map50 = read_json(scratch / name / REGISTERED / "ember.json")["map50"]
        stage_times = read_stage_times(scratch / name)
        print(f"| {name} | {total_s:.0f} s | {stage_times['train']:.0f} s | {map50:.3f} |", flush=True)
        print({stage: round(seconds, 1) for stage, seconds in stage_times.items()}, file=sys.stderr)


def main() -> None:
    parts = {
        "first-run": measure_first_run,
        "images": measure_images,
        "commands": measure_commands,
        "many": measure_many_images,
        "stages": measure_stages,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory that holds dfs/, cctv/ and videos/")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; default: all")
    options = parser.parse_args()
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as directory:
            os.environ["XDG_CACHE_HOME"] = directory
            parts[name](options.data.resolve(), Path(directory))
        print()


if __name__ == "__main__":
    main()
