"""The HTTP API, behind a function URL. Lambda has checked the caller's signature by now.

Powertools routes. Its validation stays off: `tasks` has the one validation, and parsing the
body here is what keeps a payload's digits.
"""

import re
from base64 import b64decode
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, unquote

from aws_lambda_powertools.event_handler import LambdaFunctionUrlResolver, Response

from duetime.api import problems, wire
from duetime.api.operation import Fields, Operation
from duetime.api.operations import OPERATIONS
from duetime.api.problems import MethodNotAllowed, NoSuchRoute, Problem
from duetime.engine.services import current
from duetime.errors import DuetimeError, InvalidInput
from duetime.platform.aws import describe

app = LambdaFunctionUrlResolver()


def _route(operation: Operation) -> None:
    @app.route(operation.path_with("<key>"), operation.method, operation_id=operation.name)
    def serve(key: str | None = None) -> Response[str]:
        fields = _fields(operation)
        if key is not None and (field := operation.path_field):
            if field in fields:
                raise InvalidInput(f"The {field} is in the path already. Give it only there.")
            fields[field] = unquote(key, errors="surrogateescape")
        result = operation.perform(fields)
        status = HTTPStatus.CREATED if getattr(result, "created", False) is True else HTTPStatus.OK
        return Response(status.value, "application/json", wire.write(result), {"Cache-Control": "no-store"})


def _fields(operation: Operation) -> Fields:
    event = app.current_event
    query = parse_qsl(event.raw_query_string, keep_blank_values=True, errors="surrogateescape")
    if operation.method == "GET":
        if len(dict(query)) < len(query):
            raise InvalidInput("The query gives a name twice. Give each at most once.")
        return dict(query)
    if query:
        raise InvalidInput(f"{query[0][0]!r:.80} is in the query, which only a GET reads. Put options in the body.")
    if not event.body:
        return {}
    return wire.read(b64decode(event.body) if event.is_base64_encoded else event.body.encode())


def _problem(error: DuetimeError, **headers: Any) -> Response[str]:
    problem = Problem.of(error)
    return Response(problem.status, problems.MEDIA_TYPE, problem.model_dump_json(), headers)


def _failed(error: Exception) -> Response[str]:
    if isinstance(error, DuetimeError):
        return _problem(error)
    current().log.error("An API request failed", error=describe(error))
    return _problem(DuetimeError("The request failed inside duetime. See task_scheduler's log."))


def _unrouted(_: Exception) -> Response[str]:
    method, path = app.current_event.http_method, app.current_event.path
    allowed = ", ".join(o.method for o in OPERATIONS if re.fullmatch(o.path_with("[^/]+"), path))
    if allowed and method not in allowed:
        return _problem(MethodNotAllowed(f"{path!r:.120} does not take {method}. Use {allowed}."), Allow=allowed)
    return _problem(
        NoSuchRoute(f"There is no {path!r:.120}. Use a path of openapi.json, such as /tasks, and percent-encode an id.")
    )


for _operation in OPERATIONS:
    _route(_operation)
app.exception_handler(Exception)(_failed)
app.not_found(_unrouted)
