"""One `emberwatch serve` on a small live site, and the console's requests on a large one.

    python -m benchmarks.service_site FIRE_VIDEO QUIET_VIDEO [--python PATH]

Three RTSP streams and one posting camera are watched. Two streams loop FIRE_VIDEO, and the posting camera sends its
frames. The time from each `alarm_start` to its e-mail, with the snapshot attached, is measured at a real SMTP server.
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import httpx
import yaml

from benchmarks.service import read_jpegs
from emberwatch.events.event_log import MAX_EVENTS, append_event
from emberwatch.events.store import EventStore
from emberwatch.events.types import create_event
from tests.service.harness import post_frame, run_service
from tests.support.camera_servers import run_rtsp_server
from tests.support.receivers import MailServer
from tests.support.waiting import wait_until

POSTING_INTERVAL_S = 0.3
LARGE_CAMERA_COUNT = 100
EVENTS_PER_ALARM = 5
CONSOLE_PATHS = ("/v1/status", "/v1/alarms?limit=12", "/v1/alarms?verdict=false", "/v1/report", "/metrics")


class TimedMailServer(MailServer):
    async def handle_DATA(self, *arguments: object) -> str:
        reply = await super().handle_DATA(*arguments)
        self.messages[-1].received_s = time.time()
        return reply


def measure_mail_delays(command: list[str], fire_video: Path, quiet_video: Path, directory: Path) -> None:
    with ExitStack() as stack:
        cameras: dict[str, str | None] = {"posting": None}
        for name, video in {"gate": fire_video, "store": fire_video, "office": quiet_video}.items():
            (directory / name).mkdir()
            address = stack.enter_context(run_rtsp_server(directory / name, video.absolute()))
            cameras[name] = f"rtsp://admin:secret@{address}/camera"
        mail = stack.enter_context(TimedMailServer())
        (directory / "cameras.yaml").write_text(yaml.safe_dump({"cameras": cameras, "notify": [mail.url]}))
        service = stack.enter_context(run_service(command, directory, EMBERWATCH_TOKEN=""))
        for jpeg in read_jpegs(fire_video)[::4]:
            post_frame(service, "posting", jpeg)
            time.sleep(POSTING_INTERVAL_S)
        wait_until(lambda: len(mail.messages) >= 3, 60)
        print("Cameras:", {row["camera"]: row["state"] for row in service.get("/v1/cameras").json()["cameras"]})
        for alarm in service.get("/v1/alarms").json()["alarms"]:
            message = next(item for item in mail.messages if alarm["alarm"] in item.get_body().get_content())
            delay_s = message.received_s - datetime.fromisoformat(alarm["at"]).timestamp()
            attachments = [part.get_content_type() for part in message.iter_attachments()]
            print(f"{alarm['camera']}: e-mail {delay_s:.2f} s after alarm_start, with {attachments}")


def fill_event_log(store: EventStore) -> None:
    events = []
    for index in range(MAX_EVENTS // EVENTS_PER_ALARM):
        camera, alarm_id = f"camera {index % LARGE_CAMERA_COUNT}", str(index)
        events.append(create_event("alarm_start", camera, alarm=alarm_id, label="fire", score=0.9, box=[0, 0, 9, 9]))
        events.append(create_event("alarm_end", camera, alarm=alarm_id, reason="clear", duration_s=1.0))
        events += [create_event("camera_online", camera) for _ in range(EVENTS_PER_ALARM - 2)]
    store.database.write(lambda connection: [append_event(connection, event) for event in events])


def measure_request_ms(service: httpx.Client, path: str) -> float:
    return statistics.median(service.get(path).raise_for_status().elapsed.total_seconds() * 1000 for _ in range(9))


def measure_console_requests(command: list[str], video: Path, directory: Path) -> None:
    with EventStore(directory / "state") as store:
        fill_event_log(store)
    with run_service([*command, "--state", "state"], directory, EMBERWATCH_TOKEN="") as service:
        jpeg = read_jpegs(video)[0]
        for index in range(LARGE_CAMERA_COUNT):
            post_frame(service, f"camera {index}", jpeg)
        print(f"With {LARGE_CAMERA_COUNT} cameras and {MAX_EVENTS} events:")
        for path in CONSOLE_PATHS:
            print(f"  {path}: {measure_request_ms(service, path):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fire_video", type=Path)
    parser.add_argument("quiet_video", type=Path)
    parser.add_argument("--python", default=sys.executable, help="the interpreter of the installation to run")
    args = parser.parse_args()
    command = [args.python, "-I", "-m", "emberwatch", "serve"]
    with tempfile.TemporaryDirectory() as directory:
        measure_mail_delays(command, args.fire_video, args.quiet_video, Path(directory))
    with tempfile.TemporaryDirectory() as directory:
        measure_console_requests(command, args.quiet_video, Path(directory))


if __name__ == "__main__":
    main()
