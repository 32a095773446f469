"""The API does all that the client does."""

import inspect
import json
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from duetime import Scheduler
from duetime.api.operations import OPERATIONS
from duetime.client.calendars import Calendars
from duetime.client.endpoints import Endpoints

DOCS = Path(__file__).parents[2] / "docs"
BY_NAME = {operation.name: operation for operation in OPERATIONS}
RENAMED = {"schedule": "create", "schedule_batch": "batch", "schedule_many": "batch", "page": "list", "run_now": "run"}
OF_NAMED = {"list": "list_{}s", "page": "list_{}s", "secret": "get_{}_secret"}
THINGS = {Endpoints: "endpoint", Calendars: "calendar"}
ACTIONS = {
    method: RENAMED.get(name, name) if kind is Scheduler else OF_NAMED.get(name, name + "_{}").format(THINGS[kind])
    for kind in (Scheduler, *THINGS)
    for name, method in vars(kind).items()
    if not name.startswith("_")
}


def options_of(method):
    names = set()
    for name, parameter in inspect.signature(method).parameters.items():
        keywords = parameter.kind is parameter.VAR_KEYWORD
        names |= get_type_hints(get_args(parameter.annotation)[0]).keys() if keywords else {name}
    return {"tasks" if name == "requests" else name for name in names} - {"self", "on_progress"}


def test_each_method_has_an_action_and_each_action_a_method_and_a_line_in_the_manual():
    assert {*ACTIONS.values()} == BY_NAME.keys()
    assert [name for name in BY_NAME if f"`{name}`" not in (DOCS / "api.md").read_text()] == []


@pytest.mark.parametrize("method", ACTIONS, ids=lambda method: method.__qualname__)
def test_an_action_takes_every_option_of_its_method(method):
    operation = BY_NAME[ACTIONS[method]]
    assert options_of(method) <= {*operation.takes.model_fields, operation.path_field}


def test_no_property_has_a_default_which_generated_types_would_require():
    schemas = json.loads((DOCS / "openapi.json").read_text())["components"]["schemas"]
    assert not [
        name for schema in schemas.values() for name, p in schema.get("properties", {}).items() if "default" in p
    ]
    assert schemas["Request"]["required"] == ["target"]


def test_a_group_is_paused_resumed_and_cancelled(http, stack):
    stack.scheduler.schedule_many({"target": "log:", "every": "1h", "group": "user/7", "id": id} for id in "ab")
    stack.advance()
    group = {"group": "user/7"}
    assert http("POST", "/pause", group | {"dry_run": True}).json == {"matched": 2, "changed": 0, "in_flight": []}
    assert http("POST", "/pause", group).json["changed"] == 2 and stack.advance("90m") == []
    assert http("POST", "/resume", group).json["changed"] == 2 and len(stack.advance("1h")) == 2
    assert http("POST", "/cancel", group).json["changed"] == 2 and stack.advance("2h") == []
    assert http("POST", "/cancel").json["detail"] == "group is required."


def test_a_brake_is_applied_listed_and_lifted(http, stack):
    stack.scheduler.schedule("https://example.com/hook", id="held", after="1m")
    brake, on = {"target": "https://example.com/*"}, {"brakes": {"https://example.com/*": "2030-01-07T09:00:00.000Z"}}
    assert http("POST", "/brakes/hold", brake).json == http("GET", "/brakes").json == on
    assert stack.advance("5m") == []
    assert http("POST", "/brakes/release", brake).json == {"brakes": {}}
    assert [delivery.id for delivery in stack.advance("2m")] == ["held"]
    for path, body in (("release", brake), ("hold", {"target": "example.com"}), ("hold", {})):
        assert http("POST", f"/brakes/{path}", body).status == 400


def test_prepared_writes_take_effect_in_the_callers_own_transaction(http, stack):
    def commit(reply):
        stack.session.client("dynamodb").transact_write_items(TransactItems=reply.json["items"])

    prepared = http("POST", "/prepare", b'{"target": "log:", "id": "a/b", "after": "1h", "payload": 1.10}')
    stack.assert_scheduled(times=0)
    commit(prepared)
    assert http("GET", "/tasks/a%2Fb").text.endswith('"payload":1.10}')
    commit(http("POST", "/tasks/a%2Fb/prepare-cancel"))
    assert stack.scheduler.get("a/b").status == "cancelled"
