"""The cameras, receivers and `watch` process of benchmarks/soak.py, all on loopback."""

import io
import itertools
import json
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from fractions import Fraction

import av
import yaml
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from emberwatch.images import encode_jpeg
from tests.support.camera_servers import run_web_server
from tests.support.color_model import write_color_model
from tests.support.footage import MIDDLE, make_scene_image
from tests.support.receivers import WebhookServer
from tests.support.waiting import find_free_port, wait_until

FRAME_RATE = 5
FRAME_COUNT = 60
CAMERAS = [f"{kind}{index}" for kind, count in (("rtsp", 6), ("mjpeg", 3), ("still", 3)) for index in range(count)]


def make_frames(has_fire):
    """Return a loop with a passing shadow, without which the repeats would count as a frozen image."""
    frames = [make_scene_image(*[MIDDLE] * has_fire, seed=index) for index in range(FRAME_COUNT)]
    for index, frame in enumerate(frames):
        frame[:, index % 11 * 8 :][:, :32] //= 2
    return frames


def encode_video(frames):
    """Return H.264 in MP4 with a key frame every second, so that two videos can alternate on any second."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp4") as container:
        options = {"preset": "ultrafast", "x264-params": f"keyint={FRAME_RATE}:scenecut=0"}
        stream = container.add_stream("libx264", FRAME_RATE, options, width=320, height=192)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode(None))
    return buffer.getvalue()


class SoakSite:
    """Camera `name` shows a fire while it is in `burning`. `arrivals` has (Unix time, event) for each receiver."""

    def __init__(self, directory, exit_stack):
        self.directory, self.processes = directory, {}
        self.burning, self.arrivals = set(), {"webhook": [], "mqtt": []}
        self.webhook_fault, self.is_disk_full = None, False
        self.http_cameras_running = threading.Event()
        self.http_cameras_running.set()
        self._stopping = threading.Event()
        self._rtsp_port, self._mqtt_port = find_free_port(), find_free_port()
        frames = [make_frames(has_fire) for has_fire in (False, True)]
        self._jpegs = [[encode_jpeg(frame) for frame in video] for video in frames]
        self._videos = list(map(encode_video, frames))
        webhook = exit_stack.enter_context(WebhookServer())
        webhook.respond = self._respond_to_event
        self._write_configuration(webhook.url, exit_stack.enter_context(run_web_server(self._serve_camera)))
        exit_stack.callback(self._stop_processes)
        self.start_process("mediamtx")
        self.start_process("mosquitto")
        self._subscribe()
        for camera in CAMERAS:
            if camera.startswith("rtsp"):
                threading.Thread(target=self._feed_stream, args=(camera,), daemon=True).start()
        self.start_process("watch")

    def start_process(self, name):
        command = {
            "mediamtx": ["mediamtx", "mediamtx.yml"],
            "mosquitto": [shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-c", "mosquitto.conf"],
            "watch": [sys.executable, "-m", "emberwatch", "watch", "--json", "--state", "state", "--model", "m.onnx"],
        }[name]
        with (self.directory / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(command, cwd=self.directory, stdout=log, stderr=log)
        self.set_disk_full(self.is_disk_full)

    def set_disk_full(self, is_full):
        """Make every file write of `watch` fail, including its standard output, by a file size limit of 0."""
        self.is_disk_full = is_full
        with suppress(KeyError, ProcessLookupError):
            limits = (0 if is_full else resource.RLIM_INFINITY, resource.RLIM_INFINITY)
            resource.prlimit(self.processes["watch"].pid, resource.RLIMIT_FSIZE, limits)

    def _write_configuration(self, webhook_url, http_location):
        server = dict.fromkeys(["rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"], False)
        server |= {"rtspAddress": f"127.0.0.1:{self._rtsp_port}", "rtspTransports": ["tcp"], "paths": {"all": {}}}
        (self.directory / "mediamtx.yml").write_text(yaml.dump(server))
        broker = f"listener {self._mqtt_port} 127.0.0.1\nallow_anonymous true\npersistence true\nuser root\n"
        (self.directory / "mosquitto.conf").write_text(broker)
        origins = {"rtsp": f"rtsp://127.0.0.1:{self._rtsp_port}"}
        cameras = {name: f"{origins.get(name[:4], f'http://{http_location}')}/{name}" for name in CAMERAS}
        receivers = {"webhook": webhook_url, "mqtt": f"mqtt://127.0.0.1:{self._mqtt_port}"}
        (self.directory / "cameras.yaml").write_text(
            yaml.dump({"cameras": cameras, "rule": {"clear_s": 3}} | receivers)
        )
        write_color_model(self.directory / "m.onnx")

    def _subscribe(self):
        """Subscribe with a session that the broker has saved, so that the subscriber misses nothing on a restart."""
        subscribed = threading.Event()
        client = Client(CallbackAPIVersion.VERSION2, "soak", clean_session=False)
        client.on_connect = lambda *_: client.subscribe("emberwatch/events", qos=1)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _, __, message: self.arrivals["mqtt"].append(
            (time.time(), json.loads(message.payload))
        )
        client.reconnect_delay_set(0.2, 0.2)
        client.connect_async("127.0.0.1", self._mqtt_port)
        client.loop_start()
        wait_until(subscribed.is_set)
        self.processes["mosquitto"].send_signal(signal.SIGUSR1)
        wait_until((self.directory / "mosquitto.db").exists)

    def _respond_to_event(self, event):
        if self.webhook_fault == "error" or event is None:  # a killed `watch` can leave a request without its body
            return 500
        self.arrivals["webhook"].append((time.time(), event))
        if self.webhook_fault == "slow":
            time.sleep(6)
        return 200

    def _serve_camera(self, request):
        camera = request.path.strip("/")
        self.http_cameras_running.wait()
        if camera.startswith("still"):
            return request.reply(200, {"Content-Type": "image/jpeg"}, self._get_jpeg(camera))
        request.reply(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
        while not self._stopping.wait(1 / FRAME_RATE):
            self.http_cameras_running.wait()
            jpeg = self._get_jpeg(camera)
            request.wfile.write(
                b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
            )

    def _get_jpeg(self, camera):
        return self._jpegs[camera in self.burning][int(time.monotonic() * FRAME_RATE) % FRAME_COUNT]

    def _feed_stream(self, camera):
        sources = [av.open(io.BytesIO(video)) for video in self._videos]
        packets = [[bytes(packet) for packet in source.demux() if packet.size] for source in sources]
        url = f"rtsp://127.0.0.1:{self._rtsp_port}/{camera}"
        while not self._stopping.wait(0.5):
            with suppress(av.FFmpegError), av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as output:
                stream = output.add_stream_from_template(sources[0].streams.video[0])
                started_s = time.monotonic()
                for index in itertools.count():
                    if self._stopping.wait(max(0, started_s + index / FRAME_RATE - time.monotonic())):
                        break
                    if index % FRAME_RATE == 0:
                        has_fire = camera in self.burning
                    packet = av.Packet(packets[has_fire][index % FRAME_COUNT])
                    packet.stream, packet.time_base = stream, Fraction(1, FRAME_RATE)
                    packet.pts = packet.dts = index
                    packet.is_keyframe = index % FRAME_RATE == 0
                    output.mux(packet)

    def _stop_processes(self):
        self._stopping.set()
        self.http_cameras_running.set()
        for process in self.processes.values():
            process.kill()
            process.wait()
