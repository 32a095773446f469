import os
from pathlib import Path

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance
from werkzeug import Request, Response

from duetime.api.operations import OPERATIONS
from tests import generated

FILE = Path(__file__).parents[2] / "docs" / "openapi.json"
EXAMPLES = int(os.environ.get("API_EXAMPLES", "50"))
TASK = {"target": "log:", "after": "1h"}
USABLE = {
    "preview_update": {"count": 2},
    "preview": {"rrule": "FREQ=WEEKLY;INTERVAL=2", "calendar": "known"},
    "put_calendar": {"days": "MON-FRI", "hours": "09:00-17:30"},
    "close_calendar": {"dates": "2031-05-01"},
    "open_calendar": {"dates": "2031-05-03"},
    "create": TASK,
    "batch": {"tasks": [TASK]},
    "reschedule": {"after": "1h"},
    "update": {"group": "g"},
    "change_matching": {"change": "reschedule", "after": "1h"},
    "put_endpoint": {"url": "https://example.com/hook"},
    "rotate_endpoint": {"overlap": "0s"},
    "disable_endpoint": {"reason": "Unpaid."},
    **{f"{verb}_group": {"group": "g"} for verb in ("cancel", "pause", "resume", "erase")},
    "hold": {"target": "https://held.example/*"},
    "release": {"target": "https://held.example/*"},
    "prepare": TASK,
    "backfill": {"start": "2030-01-07T07:00Z", "end": "2030-01-07T08:00Z"},
}
CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]


@pytest.mark.parametrize("path", generated.files(), ids=lambda path: path.name)
def test_each_generated_file_is_up_to_date(path):
    assert path.read_text(encoding="utf-8") == generated.files()[path], "Run: make generated"


def one_change_from(usable, body, data):
    """Most generated bodies stop at their first fault. These get as far as each option's own check."""
    if not (isinstance(body, dict) and body):
        return usable
    name = data.draw(st.sampled_from(sorted(body)))
    replaced = "after" if name in ("at", "cron", "every") else name
    return {key: value for key, value in usable.items() if key != replaced} | {name: body[name]}


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.name)
def test_schemathesis_finds_no_server_error_and_no_answer_off_the_schema(http, stack, operation):
    @Request.application
    def app(request):
        reply = http(request.method, request.environ["RAW_URI"], request.get_data())
        return Response(reply.text, reply.status, reply.headers)

    stack.scheduler.schedule("log:", {"n": 1}, every="1h", id="known", retry=3)
    stack.advance()
    stack.fail(lasting=True, times=1)
    stack.scheduler.schedule("log:", after=0, id="failed")
    stack.advance()
    stack.scheduler.endpoints.put("known", "https://example.com/hook")
    stack.scheduler.calendars.put("known", days="MON-FRI")
    stack.scheduler.hold("https://held.example/*")
    endpoint = schemathesis.openapi.from_path(FILE)[operation.path][operation.method]
    endpoint.app = endpoint.schema.app = app
    field = operation.path_field or "id"
    usable = endpoint.Case(path_parameters={field: "failed" if operation.name == "retry" else "known"})
    if operation.name in USABLE:
        usable.body, usable.media_type = USABLE[operation.name], "application/json"
    assert usable.call_and_validate(checks=CHECKS).status_code in (200, 201)

    @hypothesis.seed(1)
    @hypothesis.settings(
        max_examples=EXAMPLES, deadline=None, database=None, suppress_health_check=[*hypothesis.HealthCheck]
    )
    @hypothesis.given(st.one_of(endpoint.as_strategy(mode) for mode in schemathesis.GenerationMode), st.data())
    def explore(case, data):
        case.call_and_validate(checks=CHECKS)
        if operation.path_field:
            case.path_parameters = {field: data.draw(st.sampled_from(["known", "failed"]))}
        if operation.name in USABLE:
            case.body = one_change_from(USABLE[operation.name], case.body, data)
        case.call_and_validate(checks=CHECKS)

    explore()
