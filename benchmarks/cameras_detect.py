"""Time `emberwatch detect` with start-up: one 720p image, a directory of them, and a video.

python benchmarks/cameras_detect.py VIDEO [--baseline SRC]

`--baseline` is the `src` directory of another release, which is timed in alternation.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FRAME_COUNT = 400


def time_detect(source: Path, library: Path | None) -> float:
    environment = os.environ | ({"PYTHONPATH": str(library)} if library else {})
    started_s = time.perf_counter()
    command = [sys.executable, "-m", "emberwatch", "detect", "--json", source]
    subprocess.run(command, env=environment, cwd=source.parent, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("--baseline", type=Path)
    arguments = parser.parse_args()
    libraries = [None, arguments.baseline] if arguments.baseline else [None]
    with tempfile.TemporaryDirectory() as name:
        images, video = Path(name) / "images", Path(name) / "video.mp4"
        images.mkdir()
        command = ["ffmpeg", "-v", "error", "-nostdin", "-stream_loop", "-1", "-i", arguments.video]
        for output in (["-q:v", "3", images / "%d.jpg"], ["-preset", "superfast", "-b:v", "2M", video]):
            subprocess.run([*command, "-an", "-s", "1280x720", "-frames:v", str(FRAME_COUNT), *output], check=True)
        cases = {
            "one image": (images / "1.jpg", 7),
            f"{FRAME_COUNT} images": (images, 1),
            f"{FRAME_COUNT} frames": (video, 1),
        }
        for case, (source, round_count) in cases.items():
            rounds_s = [[time_detect(source, library) for library in libraries] for _ in range(round_count)]
            medians_s = [statistics.median(durations_s) for durations_s in zip(*rounds_s, strict=True)]
            print(f"{case}: " + ", baseline ".join(f"{median_s:.2f} s" for median_s in medians_s))


if __name__ == "__main__":
    main()
