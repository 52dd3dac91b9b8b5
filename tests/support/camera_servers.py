"""HTTP and RTSP servers on the loopback address that act as cameras."""

import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.waiting import wait_until


def find_program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    return path or pytest.skip(f"{name} is not installed")


def write_certificate(path):
    """Write a self-signed certificate that names no address to `path`, and its key beside it as `.key`."""
    command = [
        find_program("openssl"),
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
    ]
    command += ["-subj", "/O=Camera", "-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run(command, check=True, capture_output=True)
    return path


@contextmanager
def run_rtsp_server(directory, video, certificate=None):
    """Yield the `host:port` of a MediaMTX server that loops `video` at `/camera` for the user `admin:secret`.

    With a `certificate`, the port is that of RTSPS.
    """
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        address, tls_address = (f"127.0.0.1:{listener.getsockname()[1]}" for listener in (first, second))
    permissions = [{"action": "publish"}, {"action": "read"}]
    config = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
    config |= {"rtspAddress": address, "rtspsAddress": tls_address, "rtspTransports": ["tcp"], "paths": {"camera": {}}}
    config |= {"authInternalUsers": [{"user": "admin", "pass": "secret", "permissions": permissions}]}
    if certificate:
        config |= {"rtspEncryption": "optional", "rtspServerCert": str(certificate)}
        config |= {"rtspServerKey": str(certificate.with_suffix(".key"))}
    config_path, log_path = directory / "mediamtx.yml", directory / "mediamtx.log"
    config_path.write_text(json.dumps(config))
    publish_command = [find_program("ffmpeg"), "-nostdin", "-re", "-stream_loop", "-1", "-i", video, "-c", "copy"]
    publish_command += ["-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://admin:secret@{address}/camera"]
    with ExitStack() as stack:
        log_file = stack.enter_context(log_path.open("w"))
        for command, ready_text in (
            ([find_program("mediamtx"), config_path], address),
            (publish_command, "is publishing"),
        ):
            process = subprocess.Popen(command, cwd=directory, stdout=log_file, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            wait_until(lambda: ready_text in log_path.read_text())  # noqa: B023
        yield tls_address if certificate else address


@contextmanager
def run_web_server(handle_request, certificate=None):
    """Yield the `host:port` of a server that passes each request to `handle_request`, over TLS with a `certificate`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError, ssl.SSLError):
                handle_request(self)

        do_POST = do_GET

        def reply(self, status, headers=None, body=b""):
            self.send_response(status)
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
