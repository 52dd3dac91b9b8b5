"""Measure `emberwatch watch` on many live RTSP streams: time to alarm, cameras reported offline, CPU and memory.

python -m benchmarks.cameras FIRE_VIDEO QUIET_VIDEO... --cameras 100 [--height 720] [--codec hevc] [--substreams]
python -m benchmarks.cameras FIRE_VIDEO QUIET_VIDEO... --cameras 8 --peer
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import psutil

from benchmarks.cameras_source import FRAME_RATE, KEY_FRAME_INTERVAL
from benchmarks.peer import DEFAULT_PEER_DIRECTORY, run_peer

QUIET_DURATION_S, FIRE_DURATION_S = 26, 14  # a shorter loop would be reported as a frozen image
WARM_UP_S, ALARM_TIMEOUT_S = 20, 15
MAX_FIRE_COUNT = 10
ONSET_FRAMES = (1, 11, 21, 31, 41)  # after a key frame; the first is the worst case
BIT_RATES = {360: "500k", 720: "2M", 1080: "4M", 2160: "8M"}
SUBSTREAM_HEIGHT = 360
STARTUP_S = 3


def encode_video(
    directory: Path, quiet: Path, height: int, codec: str, fire: Path | None = None, onset: int = 0
) -> str:
    """Encode `quiet` as a camera does, with noise. Overlay `fire` at a third of the width from frame `onset`."""
    path = directory / f"{quiet.stem}-{height}-{codec}-{fire.stem if fire else ''}{onset}.ts"
    if path.exists():
        return str(path)
    width = height * 16 // 9
    inputs = ["-stream_loop", "-1", "-i", quiet]
    graph = f"[0]fps={FRAME_RATE},scale={width}:{height},setsar=1"
    if fire:
        inputs += ["-stream_loop", "-1", "-i", fire]
        graph += f"[scene];[1]fps={FRAME_RATE},scale={width // 3}:-2[fire];"
        graph += f"[scene][fire]overlay=W/2:H/2:enable='gte(n,{onset})'"
    parameters = f"keyint={KEY_FRAME_INTERVAL}:scenecut=0:bframes=0:open-gop=0"
    encoding = ["-c:v", "libx264", "-preset", "superfast", "-x264-params", parameters]
    if codec == "hevc":
        encoding = ["-c:v", "libx265", "-preset", "ultrafast", "-x265-params", f"{parameters}:log-level=none"]
    command = ["ffmpeg", "-v", "error", "-nostdin", *inputs, "-filter_complex", f"{graph},noise=alls=4:allf=t", "-an"]
    command += ["-frames:v", FRAME_RATE * (FIRE_DURATION_S if fire else QUIET_DURATION_S), "-pix_fmt", "yuv420p"]
    command += [
        *encoding,
        "-b:v",
        BIT_RATES[height],
        "-maxrate",
        BIT_RATES[height],
        "-bufsize",
        BIT_RATES[height],
        path,
    ]
    subprocess.run(list(map(str, command)), check=True)
    return str(path)


def plan_cameras(arguments: argparse.Namespace, directory: Path) -> tuple[dict[str, dict], dict[str, float]]:
    """Return the server's plan, and the onset of each fire, both in seconds from the start."""
    plan, onsets_s = {}, {}
    fire_count = 0 if arguments.peer else min(MAX_FIRE_COUNT, arguments.cameras)
    height = SUBSTREAM_HEIGHT if arguments.substreams else arguments.height
    for index in range(arguments.cameras):
        name = f"camera-{index}"
        has_fire = index < fire_count
        quiet = arguments.quiet[
            index % len(ONSET_FRAMES) % len(arguments.quiet) if has_fire else index % len(arguments.quiet)
        ]
        videos = [encode_video(directory, quiet, height, arguments.codec)]
        start_s = -(index * 0.618 * QUIET_DURATION_S) % QUIET_DURATION_S - QUIET_DURATION_S
        if has_fire:
            onset = ONSET_FRAMES[index % len(ONSET_FRAMES)]
            onsets_s[name] = WARM_UP_S + index * arguments.fire_spacing
            loop_count = int(onsets_s[name] // QUIET_DURATION_S) + 1
            videos = videos * loop_count + [
                encode_video(directory, quiet, height, arguments.codec, arguments.fire, onset)
            ]
            start_s = onsets_s[name] - loop_count * QUIET_DURATION_S - onset / FRAME_RATE
        plan[name] = {"videos": videos, "start_s": start_s}
        if arguments.substreams:
            plan[f"{name}-main"] = {
                "videos": [encode_video(directory, quiet, arguments.height, arguments.codec)],
                "start_s": start_s,
            }
    return plan, onsets_s


def export_peer_model(directory: Path, video: Path) -> Path:
    """Return YOLO26n as OpenVINO INT8, at 320 pixels: no more than the shipped model sees."""
    path = directory / "peer320.xml"
    if not path.exists():
        subprocess.run(
            ["ffmpeg", "-v", "error", "-y", "-i", video, "-frames:v", "1", directory / "frame.png"], check=True
        )
        run_peer("speed", directory.resolve(), DEFAULT_PEER_DIRECTORY)
    return path


@contextmanager
def run_process(*command: object, **options: object) -> Iterator[psutil.Popen]:
    with psutil.Popen([sys.executable, *map(str, command)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def measure_usage(process: psutil.Process, source: psutil.Process, start_s: float, end_s: float) -> dict[str, float]:
    """Return the cores used by `process` and by `source` from `start_s` to `end_s` (Unix time), and the peak memory."""
    time.sleep(max(0.0, start_s - time.time()))
    if process.status() == psutil.STATUS_ZOMBIE:
        sys.exit("The measured process exited.")
    initial_cpu_s, peak_bytes = [sum(member.cpu_times()[:2]) for member in (process, source)], 0
    while time.time() < end_s:
        peak_bytes = max(peak_bytes, process.memory_info().rss)
        time.sleep(0.5)
    duration_s = time.time() - start_s
    return {
        "cores": round((sum(process.cpu_times()[:2]) - initial_cpu_s[0]) / duration_s, 3),
        "source_cores": round((sum(source.cpu_times()[:2]) - initial_cpu_s[1]) / duration_s, 3),
        "peak_mb": round(peak_bytes / 1e6),
    }


def summarize_events(events: list[dict], onsets_s: dict[str, float]) -> dict[str, object]:
    """`onsets_s` are Unix times. A fire without an alarm counts as missed."""
    delays_s, false_alarm_count = {}, 0
    for event in events:
        if event["event"] == "alarm_start":
            delay_s = datetime.fromisoformat(event["at"]).timestamp() - onsets_s.get(event["camera"], float("inf"))
            if delay_s < 0:
                false_alarm_count += 1
            else:
                delays_s.setdefault(event["camera"], round(delay_s, 2))
    return {
        "worst_delay_s": max(delays_s.values(), default=None),
        "median_delay_s": round(statistics.median(delays_s.values()), 2) if delays_s else None,
        "delays_s": [delays_s.get(name) for name in onsets_s],
        "missed_fires": len(onsets_s) - len(delays_s),
        "false_alarms": false_alarm_count,
        "offline_cameras": len({event["camera"] for event in events if event["event"] == "camera_offline"}),
        "offline_reasons": sorted({event["reason"] for event in events if event["event"] == "camera_offline"}),
        "overload_events": sum(event["event"] == "overload" for event in events),
        "faults": sorted({event["reason"] for event in events if event["event"] == "fault"}),
    }


def run_benchmark(arguments: argparse.Namespace, directory: Path) -> None:
    plan, onsets_s = plan_cameras(arguments, arguments.cache or directory)
    peer_model = export_peer_model(arguments.cache or directory, arguments.quiet[0]) if arguments.peer else None
    start_s = time.time() + STARTUP_S
    for camera in plan.values():
        camera["start_s"] += start_s
    (directory / "plan.json").write_text(json.dumps(plan))
    source_script = Path(__file__).with_name("cameras_source.py")
    with run_process(source_script, directory / "plan.json", stdout=subprocess.PIPE) as source:
        base_url = f"rtsp://127.0.0.1:{int(source.stdout.readline())}"
        cameras = {f"camera-{index}": {"source": f"{base_url}/camera-{index}"} for index in range(arguments.cameras)}
        if arguments.substreams:
            cameras = {
                name: {"source": f"{base_url}/{name}-main", "substream": f"{base_url}/{name}"} for name in cameras
            }
        (directory / "cameras.yaml").write_text(json.dumps({"cameras": cameras}))
        end_s = start_s + max(onsets_s.values(), default=10) + ALARM_TIMEOUT_S
        command = ["-m", "emberwatch", "watch", directory / "cameras.yaml", "--json", "--state", directory / "state"]
        with (directory / "events.jsonl").open("w") as output, run_process(*command, stdout=output) as process:
            usage = measure_usage(process, source, start_s + 8, end_s)
        events = [json.loads(line) for line in (directory / "events.jsonl").read_text().splitlines()]
        summary = summarize_events(events, {name: start_s + onset_s for name, onset_s in onsets_s.items()})
        print(json.dumps({"program": "emberwatch", "cameras": arguments.cameras, **usage, **summary}))
        if arguments.peer:
            peer_script, urls = (
                Path(__file__).with_name("cameras_peer.py"),
                [camera["source"] for camera in cameras.values()],
            )
            with run_process(peer_script, peer_model, *urls) as process:
                usage = measure_usage(process, source, time.time() + 8, time.time() + 18)
            print(json.dumps({"program": "OpenCV and YOLO26n", "cameras": arguments.cameras, **usage}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fire", type=Path, help="a video that shows a fire from its first frame")
    parser.add_argument("quiet", type=Path, nargs="+", help="videos without fire")
    parser.add_argument("--cameras", type=int, default=100)
    parser.add_argument("--height", type=int, choices=BIT_RATES, default=720)
    parser.add_argument("--codec", choices=("h264", "hevc"), default="h264")
    parser.add_argument("--substreams", action="store_true", help="analyse a 640x360 substream of each camera")
    parser.add_argument("--fire-spacing", type=float, default=2.0, help="seconds between fires; 0 starts all at once")
    parser.add_argument("--peer", action="store_true", help="compare CPU use with a plain loop of OpenCV and YOLO26n")
    parser.add_argument("--cache", type=Path, help="a directory that keeps the encoded videos between runs")
    with tempfile.TemporaryDirectory() as directory:
        run_benchmark(parser.parse_args(), Path(directory))


if __name__ == "__main__":
    main()
