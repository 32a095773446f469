"""Serves a console on loopback, from threads of its own."""

import logging
import socket
import threading

from waitress.server import create_server

from duetime.console.app import create_app
from duetime.console.guard import Guard
from duetime.console.stack import Stack
from duetime.errors import DuetimeError

THREADS = 8


class ConsoleServer:
    """It holds its port from the start, so that a port in use is reported before any slow work is done."""

    def __init__(self, port: int, *, read_only: bool = False, option: str = "--port") -> None:
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise DuetimeError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another with {option}."
            ) from None
        self._port = self._socket.getsockname()[1]
        self._guard = Guard(self._port, read_only=read_only)

    def start(self, stack: Stack) -> None:
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns whenever a request has to wait.
        app = create_app(stack, self._guard)
        server = create_server(app, sockets=[self._socket], threads=THREADS, ident="duetime", asyncore_use_poll=True)
        threading.Thread(target=server.run, name="duetime-console", daemon=True).start()

    def address(self, *, single_use: bool = False) -> str:
        """The token is in the fragment, which a browser sends to no server."""
        token = self._guard.single_use_token() if single_use else self._guard.token
        return f"http://127.0.0.1:{self._port}/#token={token}"
