"""Who may ask the console what. Any web page, and any user of this machine, can reach a loopback port.

The token travels in a header, and never in a cookie, which a browser would send to every other port too.
"""

import secrets
from collections.abc import Callable
from typing import TypeVar

from flask import Flask, Response, current_app, jsonify, request

View = TypeVar("View", bound=Callable[..., object])

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_READS = ("GET", "HEAD")
_harmless_views: set[Callable[..., object]] = set()


def harmless(view: View) -> View:
    """Marks a POST that changes nothing and shows no secret. A read-only console refuses every other."""
    _harmless_views.add(view)
    return view


class Guard:
    def __init__(self, port: int, *, read_only: bool) -> None:
        self.read_only = read_only
        self.token = secrets.token_urlsafe(24)
        self._hosts = {f"{name}{'' if port == 80 else f':{port}'}" for name in ("127.0.0.1", "localhost")}
        self._single_use: set[str] = set()

    def single_use_token(self) -> str:
        """This is for a browser's command line, which other users of the machine can read."""
        self._single_use.add(token := secrets.token_urlsafe(24))
        return token

    def protect(self, app: Flask) -> None:
        app.before_request(self._check)
        app.after_request(_with_headers)

    def _check(self) -> Response | None:
        host = request.headers.get("Host", "")
        if host not in self._hosts:  # A site can point its own name at 127.0.0.1.
            return _refusal(403, "The console answers only at the address that it printed.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            return _refusal(403, "The console answers only its own pages.")
        if request.endpoint == "static":
            return None
        given = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not given and request.method in _READS and "text/html" in request.headers.get("Accept", ""):
            return current_app.send_static_file("index.html")  # It holds no data. Its script asks again.
        if (request.method, request.path) == ("POST", "/session"):
            return jsonify(token=self.token if self._is_token(given) or self._spend(given) else None)
        if not self._is_token(given):
            return _refusal(401, "Open the address that the console printed. It holds the token.")
        is_harmless = current_app.view_functions.get(request.endpoint or "") in _harmless_views
        if self.read_only and request.method not in _READS and not is_harmless:
            return _refusal(403, "This console is read-only. Start it without --read-only to make changes.")
        return None

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self.token.encode())

    def _spend(self, given: str) -> bool:
        try:
            self._single_use.remove(given)
        except KeyError:
            return False
        return True


def _refusal(status: int, problem: str) -> Response:
    response = jsonify(problem=problem)
    response.status_code = status
    return response


def _with_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    return response
