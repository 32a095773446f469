"""A webhook receiver on 127.0.0.1, with a certificate of its own."""

import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

import trustme


class Received(NamedTuple):
    method: str
    path: str
    headers: Any
    body: bytes
    port: int


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.received.append(Received(self.command, self.path, self.headers, body, self.client_address[1]))
        with suppress(OSError):
            self.server.answer(self)

    do_GET = do_DELETE = do_PUT = do_POST

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def drip(self, start):
        """Send the start of a reply, and then a byte at a time until the client leaves."""
        self.wfile.write(start)
        while not self.server.closing.wait(0.02):
            self.wfile.write(b"x")

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.received, self.closing = [], threading.Event()
        self.answer = lambda handler: handler.reply(200)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
            self.url = f"https://127.0.0.1:{self.server_port}/hook"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients here hang up on purpose."""


def write_certificate(path, host):
    """One file with a key and certificate for the host, and the authority to trust them by."""
    authority = trustme.CA()
    authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(path)
    authority.cert_pem.write_to_path(path, append=True)
    return path
