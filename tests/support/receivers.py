"""A simulated clock, a recording notifier, and real receivers on loopback."""

import email
import email.policy
import json
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from emberwatch.events.notifier import Notifier
from emberwatch.utils.clock import Clock
from tests.support.waiting import find_free_port, wait_until


class SimulatedClock(Clock):
    def __init__(self, unix_s=1_800_000_000.0):
        self._monotonic_s, self._offset_s = 1000.0, unix_s - 1000.0

    def time(self):
        return self._monotonic_s + self._offset_s

    def monotonic(self):
        return self._monotonic_s

    def advance(self, duration_s):
        self._monotonic_s += duration_s

    def step_wall_clock(self, offset_s):
        self._offset_s += offset_s


class RecordingNotifier(Notifier):
    """Raises `error`, if set: an exception, or a function from the event to an exception or None."""

    kind = "webhook"

    def __init__(self, name="recorder"):
        self.name, self.key = name, f"webhook-{name}"
        self.events, self.attempts, self.error = [], [], None

    def send_event(self, event):
        self.attempts.append(event)
        if error := self.error(event) if callable(self.error) else self.error:
            raise error.with_traceback(None)
        self.events.append(event)


class _Closing:
    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class WebhookServer(_Closing):
    """`respond` maps an event to a status or (status, headers). `events` has those that got 2xx."""

    def __init__(self, port=0):
        self.events, self.requests = [], []
        self.respond = lambda event: 200
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                event = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
                owner.requests.append(
                    {"method": self.command, "path": self.path, "headers": self.headers, "event": event}
                )
                response = owner.respond(event)
                status, headers = response if isinstance(response, tuple) else (response, {})
                if status < 300:
                    owner.events.append(event)
                self.send_response(status)
                for name, value in (headers | {"Content-Length": "0"}).items():
                    self.send_header(name, value)
                self.end_headers()

            do_GET = do_POST

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, *_):
                """Ignore clients that disconnect early."""

        self._server = Server(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class MailServer(_Closing):
    """A real SMTP server. `url` is an Apprise URL that sends to it, and `messages` are `EmailMessage`s."""

    def __init__(self, **smtp_options):
        from aiosmtpd.controller import Controller

        self.messages, self.port = [], find_free_port()
        self.url = f"mailto://127.0.0.1:{self.port}?from=site@example.com&to=guard@example.com"
        self._controller = Controller(
            self, "127.0.0.1", self.port, server_hostname="localhost", ready_timeout=30, **smtp_options
        )
        self._controller.start()

    async def handle_DATA(self, _server, _session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def close(self):
        self._controller.stop()


class MqttBroker(_Closing):
    """A real mosquitto with a subscriber to all topics. `acl` is the content of its ACL file."""

    def __init__(self, directory, acl=None):
        self.port, self.messages = find_free_port(), []
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config_path = directory / "mosquitto.conf"
        lines = [f"listener {self.port} 127.0.0.1", "allow_anonymous true", "user root", "set_tcp_nodelay true"]
        if acl:
            (directory / "mosquitto.acl").write_text(acl)
            lines.append(f"acl_file {directory / 'mosquitto.acl'}")
        self._config_path.write_text("\n".join(lines) + "\n")
        self.start()

    def start(self):
        command = [shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-c", self._config_path]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_until(self._is_listening)
        subscribed = threading.Event()
        self._subscriber = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        self._subscriber.on_message = lambda _, __, message: self.messages.append((message.topic, message.payload))
        self._subscriber.on_subscribe = lambda *_: subscribed.set()
        self._subscriber.connect("127.0.0.1", self.port)
        self._subscriber.subscribe("#", qos=1)
        self._subscriber.loop_start()
        wait_until(subscribed.is_set)

    def list_payloads(self, topic):
        return [payload for name, payload in self.messages if name == topic]

    def close(self):
        self.process.kill()
        self.process.wait()
        self._subscriber.loop_stop()

    def _is_listening(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False
