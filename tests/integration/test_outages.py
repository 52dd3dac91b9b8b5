"""A real RTSP server, broker and watcher, each killed and restarted while fires come and go."""

import json
import socket
import subprocess
import sys
from contextlib import suppress

import pytest
import yaml
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from emberwatch.events.store import EventStore
from tests.support.camera_servers import find_program
from tests.support.footage import write_video
from tests.support.waiting import find_free_port, wait_until

PASSWORD = "s3cr@t"


class OutageTestbed:
    def __init__(self, directory, model):
        self.directory, self.processes, self.messages = directory, {}, []
        self.rtsp_port, self.mqtt_port = find_free_port(), find_free_port()
        self.ffmpeg = find_program("ffmpeg")
        self.commands = {
            "server": [find_program("mediamtx"), "mediamtx.yml"],
            "broker": [find_program("mosquitto"), "-c", "mosquitto.conf"],
            "watcher": [sys.executable, "-m", "emberwatch", "watch", "--json", "--state", ".", "--model", model],
        }
        self._write_configs()

    def _write_configs(self):
        users = [{"user": "admin", "pass": PASSWORD, "permissions": [{"action": "read"}]}]
        users += [{"user": "feed", "pass": "feed", "permissions": [{"action": "publish"}]}]
        server = dict.fromkeys(["rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"], False)
        server |= {"rtspAddress": f"127.0.0.1:{self.rtsp_port}", "rtspTransports": ["tcp"]}
        (self.directory / "mediamtx.yml").write_text(
            yaml.dump(server | {"authInternalUsers": users, "paths": {"gate": {}}})
        )
        (self.directory / "mosquitto.conf").write_text(f"listener {self.mqtt_port} 127.0.0.1\nallow_anonymous true\n")
        sources = {"gate": PASSWORD, "locked": f"not{PASSWORD}"}
        cameras = {
            name: f"rtsp://admin:{password}@127.0.0.1:{self.rtsp_port}/gate" for name, password in sources.items()
        }
        site = {"cameras": cameras, "rule": {"clear_s": 1.5}, "mqtt": f"mqtt://127.0.0.1:{self.mqtt_port}"}
        (self.directory / "cameras.yaml").write_text(yaml.dump(site))

    def start_process(self, name, command=None):
        with (self.directory / f"{name}.out").open("a") as output, (self.directory / f"{name}.err").open("a") as errors:
            self.processes[name] = subprocess.Popen(
                command or self.commands[name], cwd=self.directory, stdout=output, stderr=errors
            )
        if port := {"server": self.rtsp_port, "broker": self.mqtt_port}.get(name):
            wait_until(lambda: is_listening(port))

    def kill_processes(self, *names):
        for name in names:
            self.processes[name].kill()
            self.processes.pop(name).wait()

    def publish_stream(self, fire, size):
        clip = write_video(self.directory / "clip.mp4", 1, (0, fire), size=size)
        url = f"rtsp://feed:feed@127.0.0.1:{self.rtsp_port}/gate"
        options = ["-nostdin", "-re", "-stream_loop", "-1", "-i", clip, "-c", "copy", "-rtsp_transport", "tcp"]
        self.start_process("feed", [self.ffmpeg, *options, "-f", "rtsp", url])

    def subscribe_to_broker(self):
        self.subscriber, ready = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False), []
        self.subscriber.on_message = lambda _, __, message: self.messages.append(
            (message.topic, message.payload.decode(errors="replace"))
        )
        self.subscriber.on_subscribe = lambda *_: ready.append(True)
        self.subscriber.connect("127.0.0.1", self.mqtt_port)
        self.subscriber.subscribe("#", qos=1)
        self.subscriber.loop_start()
        wait_until(lambda: ready)

    def list_payloads(self, topic):
        return [payload for name, payload in self.messages if name == topic]

    def wait_for_printed_event(self, event_type, count, camera="gate"):
        """Wait until the watchers have printed `count` events of `event_type`, and return the last."""

        def list_matches():
            events = map(json.loads, (self.directory / "watcher.out").read_text().split("\n")[:-1])
            return [event for event in events if (event["event"], event["camera"]) == (event_type, camera)][count - 1 :]

        return wait_until(list_matches)[0]


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture
def testbed(tmp_path, color_model):
    testbed = OutageTestbed(tmp_path, color_model)
    yield testbed
    testbed.kill_processes(*testbed.processes)


@pytest.mark.slow
def test_no_alarm_is_lost_when_stream_broker_and_watcher_are_killed(testbed):
    testbed.start_process("server")
    testbed.start_process("broker")
    testbed.subscribe_to_broker()
    testbed.publish_stream(fire=True, size=(320, 192))
    testbed.start_process("watcher")
    first = testbed.wait_for_printed_event("alarm_start", 1)
    wait_until(lambda: "ON" in testbed.list_payloads("emberwatch/gate/alarm"))
    discovered = json.loads(testbed.list_payloads("homeassistant/binary_sensor/emberwatch_gate/alarm/config")[0])
    assert (discovered["state_topic"], testbed.list_payloads(discovered["availability_topic"])) == (
        "emberwatch/gate/alarm",
        ["online"],
    )
    assert "401" in testbed.wait_for_printed_event("camera_offline", 1, "locked")["reason"]

    testbed.kill_processes("watcher")
    wait_until(lambda: testbed.list_payloads("emberwatch/status")[-1] == "offline")
    testbed.start_process("watcher")
    assert testbed.wait_for_printed_event("alarm_start", 2)["alarm"] == first["alarm"]

    message_count = len(testbed.list_payloads("emberwatch/gate/online"))
    testbed.kill_processes("feed", "server")
    wait_until(lambda: "OFF" in testbed.list_payloads("emberwatch/gate/online")[message_count:])

    testbed.kill_processes("broker")
    testbed.start_process("server")
    testbed.publish_stream(fire=False, size=(320, 192))
    assert testbed.wait_for_printed_event("alarm_end", 1)["alarm"] == first["alarm"]
    testbed.kill_processes("feed")
    testbed.publish_stream(fire=True, size=(640, 384))
    second = testbed.wait_for_printed_event("alarm_start", 3)
    assert (second["width"], second["resumed"]) == (640, False)

    testbed.kill_processes("watcher", "feed")
    testbed.start_process("broker")
    testbed.subscribe_to_broker()
    testbed.start_process("watcher")
    wait_until(lambda: any(second["id"] in body for body in testbed.list_payloads("emberwatch/events")))
    testbed.processes["watcher"].terminate()
    assert testbed.processes["watcher"].wait(30) == 0

    with EventStore(testbed.directory) as store:
        logged_ids = {event["id"] for event in store.list_events()}
    wait_until(lambda: {json.loads(body)["id"] for body in testbed.list_payloads("emberwatch/events")} == logged_ids)
    written_paths = [
        path for path in testbed.directory.rglob("*") if path.is_file() and path.suffix not in (".yaml", ".yml")
    ]
    assert [path.name for path in written_paths if b"s3cr" in path.read_bytes()] == []
