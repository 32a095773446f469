"""What every screen uses: the console that is answering, the request's text, and the two kinds of answer."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from flask import Response, current_app, jsonify, render_template, request

from duetime.console.activity import Activity
from duetime.console.stack import Stack
from duetime.errors import InvalidInput
from duetime.model.times import parse_zone


@dataclass(frozen=True)
class Console:
    stack: Stack
    activity: Activity
    read_only: bool


def console() -> Console:
    return cast(Console, current_app.extensions["duetime"])


def perform(operation: str, /, **fields: Any) -> Any:
    return console().stack.perform(operation, **fields)


def zone(header: str = "Duetime-Zone") -> ZoneInfo:
    """The zone in which the reader has chosen to see times."""
    with suppress(InvalidInput):
        return parse_zone(request.headers.get(header, "UTC"))
    return ZoneInfo("UTC")


def asked(*names: str) -> dict[str, str]:
    """Those of these that the address gives."""
    return {name: request.args[name] for name in names if request.args.get(name)}


def typed() -> dict[str, str]:
    """The form that was posted. Every value is text."""
    form = request.get_json(silent=True)
    if not isinstance(form, dict) or not all(isinstance(value, str) for value in form.values()):
        raise InvalidInput("Send the form as a JSON object whose values are text.")
    return form


def link(path: str, /, **query: object) -> str:
    """Names go in the query, because a browser rewrites a path that holds `..` or a slash."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, errors='backslashreplace')}" if given else path


def page(template: str, /, **values: Any) -> Response:
    # A receiver's error may hold a lone surrogate, which has no UTF-8 form.
    return Response(render_template(f"{template}.html", **values).encode(errors="backslashreplace"))


def done(sentence: str, *, go: str | None = None, secret: str | None = None) -> Response:
    """The answer to a change. The page says the sentence, and then goes to `go` or reads itself again."""
    console().activity.note(sentence)
    return jsonify(say=sentence, go=go, secret=secret)
