"""Editions other than Community import in the background. They are not installable, so a stub stands in."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from emberwatch import EmberwatchError
from emberwatch.labelling.client import connect_project


class BackgroundImportHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_json({"import": 7})

    def do_GET(self):
        if "/imports/7" in self.path:
            self.send_json({"status": self.server.statuses.pop(0), "error": "quota"})
        else:
            self.send_json({"count": 1, "results": [] if "page=2" in self.path else [{"id": 1, "title": "Site"}]})

    def send_json(self, document):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), BackgroundImportHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_import_waits_for_completion_and_reports_failure(server, tmp_path):
    project = connect_project(tmp_path, f"http://127.0.0.1:{server.server_port}", "token", "Site")
    server.statuses = ["in_progress", "completed", "failed"]
    project.import_tasks([{"data": {}}])
    assert server.statuses == ["failed"]
    with pytest.raises(EmberwatchError, match="failed to import the frames: quota"):
        project.import_tasks([{"data": {}}])
