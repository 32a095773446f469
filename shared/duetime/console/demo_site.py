"""The web site that the demo's tasks call. It is on loopback, and each path behaves in its own way."""

import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


class DemoSite(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.down: set[str] = set()  # These paths answer 503.
        threading.Thread(target=self.serve_forever, name="duetime-demo-site", daemon=True).start()

    def answer(self, path: str, run: dict[str, Any]) -> tuple[int, str]:
        chance = zlib.crc32(str(run.get("run_id")).encode()) % 100
        if path in self.down:
            return 503, "upstream connect error: no healthy hosts"
        if path == "/globex" and chance < 15 and run.get("attempt") == 1:
            return 500, "deadlock detected; try again"
        if path == "/billing" and chance < 12:
            return 422, '{"error": "the card has expired"}'
        return 200, "ok"


class _Handler(BaseHTTPRequestHandler):
    server: DemoSite

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            run = dict(json.loads(body))
        except (ValueError, TypeError):  # A raw task may send anything.
            run = {}
        status, text = self.server.answer(self.path.partition("?")[0], run)
        self.send_response(status)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """The console is where these requests are seen."""
