"""Update, erase, backfill, upcoming, and finding and retrying what has failed, over HTTP."""

import json
from urllib.parse import quote

import pytest

from tests.client.aids import rows


@pytest.fixture
def create(http):
    def create(id, **fields):
        reply = http("POST", "/tasks", {"target": "log:", "id": id} | fields)
        assert reply.status == 201, reply.text
        return reply.json

    return create


def stored(runtime):
    return json.dumps([rows(runtime), runtime.emulator.ask("dynamodb", "Scan", TableName=runtime.settings.runs_table)])


def listed(http, status):
    return http("GET", f"/tasks?status={status}").json["tasks"]


def test_update_changes_only_what_it_is_given(http, create, stack):
    before = create("a/b", after="1h", payload="old", group="g")
    reply = http("POST", "/tasks/a%2Fb/update", b'{"payload":[19.90]}')
    assert (reply.status, reply.json["group"], reply.json["run_id"]) == (200, "g", before["run_id"])
    assert http("POST", "/tasks/a%2Fb/update", {"group": None}).json["group"] is None
    [delivery] = stack.advance("1h")
    assert '"payload":[19.90]' in delivery.body


def test_update_keeps_the_count_of_a_series(http, create, stack):
    create("plan", every="1h", max_runs=3, payload=10)
    stack.advance("1m")
    assert http("POST", "/tasks/plan/update", {"payload": 12}).json["recurrence"]["runs"] == 1
    stack.advance("1d")
    assert [delivery.payload for delivery in stack.deliveries] == [10, 12, 12]


PERIOD = {"start": "2030-01-07T06:00:00Z", "end": "2030-01-07T08:00:00Z"}


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("POST /tasks/absent/update", {"payload": 1}, 404),
        ("POST /tasks/finished/update", {"payload": 1}, 409),
        ("POST /tasks/waiting/update", {"colour": "red"}, 400),
        ("POST /tasks/waiting/update", {"paused": True}, 400),
        ("POST /tasks/waiting/update", {"precision": "soon"}, 400),
        ("POST /tasks/waiting/erase", {"dry_run": True}, 400),
        ("POST /erase", {}, 400),
        ("POST /erase", {"group": ""}, 400),
        ("POST /tasks/absent/backfill", PERIOD, 404),
        ("POST /tasks/series/backfill", {"start": PERIOD["start"]}, 400),
        ("POST /tasks/series/backfill", {"start": PERIOD["end"], "end": PERIOD["start"]}, 400),
        ("GET /upcoming?within=32d", b"", 400),
        ("GET /upcoming?limit=0", b"", 400),
        ("GET /upcoming?status=done", b"", 400),
        ("POST /tasks/series/retry", b"", 409),
        ("POST /retry", {"colour": "red"}, 400),
    ],
)
def test_a_refusal_has_its_status_and_changes_nothing(http, create, stack, runtime, route, body, status):
    create("finished", after=0)
    create("waiting", after="1h")
    create("series", every="1h")
    stack.advance("5s")
    before = rows(runtime)
    reply = http(*route.split(), body)
    assert reply.status == status, reply.text
    assert rows(runtime) == before


def test_erase_by_id_removes_the_payload_and_the_errors(http, create, stack, runtime):
    stack.fail(times=1, lasting=True, error="A private error.")
    create("failed", after=0, payload="private")
    create("waiting", after="1h", payload="private")
    stack.advance("5s")
    assert "A private error." in stored(runtime)
    for id, outcome in (("waiting", "cancelled"), ("failed", "already_ran"), ("absent", "not_found")):
        assert http("POST", f"/tasks/{id}/erase").json == {"id": id, "outcome": outcome}
    assert stack.advance("2h") == []
    assert "private" not in stored(runtime)
    assert http("GET", "/tasks/waiting").json["status"] == "cancelled"


def test_erase_by_group(http, create, stack, runtime):
    for id, payload, group in (("a", "private", "g"), ("b", "private", "g"), ("c", "kept", "other")):
        create(id, after="1h", payload=payload, group=group)
    assert http("POST", "/erase", {"group": "g", "dry_run": True}).json == {"matched": 2, "changed": 0, "in_flight": []}
    assert "private" in stored(runtime)
    assert http("POST", "/erase", {"group": "g"}).json == {"matched": 2, "changed": 2, "in_flight": []}
    assert [delivery.payload for delivery in stack.advance("2h")] == ["kept"]
    assert "private" not in stored(runtime)


def test_backfill_runs_each_past_occurrence_once(http, create, stack):
    create("s", cron="30 * * * *")
    assert http("POST", "/tasks/s/backfill", PERIOD).json == {"id": "s", "added": 2, "left_out": 0}
    in_tokyo = {"start": "2030-01-07T16:00", "end": "2030-01-07T17:30", "timezone": "Asia/Tokyo"}
    assert http("POST", "/tasks/s/backfill", in_tokyo).json == {"id": "s", "added": 1, "left_out": 1}
    stack.advance("10m")
    assert [f"{delivery.due_at:%H:%M}" for delivery in stack.deliveries] == ["06:30", "07:30", "08:30"]


def test_upcoming_lists_what_is_then_sent(http, create, stack):
    create("series", cron="20,40 * * * *")
    create("single", after="30m", group="g")
    create("later", after="90m", group="g")

    def ids(query):
        return [run["id"] for run in http("GET", f"/upcoming?{query}").json["runs"]]

    assert ids("") == ["series", "single", "series"]
    assert ids("group=g&within=2h") == ["single", "later"]
    short = http("GET", "/upcoming?limit=2").json
    assert len(short["runs"]) == 2 and "limit of 2" in short["unseen"][-1]
    promised = [run["run_id"] for run in http("GET", "/upcoming").json["runs"]]
    assert [delivery.run_id for delivery in stack.advance("1h")] == promised


def test_a_retrying_task_is_listed_and_can_be_sent_now(http, create, stack):
    stack.fail()
    create("retrying", after=0, retry={"attempts": 3, "backoff": "1h"})
    create("failed", after=0, retry=1)
    create("waiting", after="1d")
    stack.advance("5s")
    assert [(task["id"], task["attempt"]) for task in listed(http, "retrying")] == [("retrying", 2)]
    stack.heal()
    assert http("POST", "/retry", {"dry_run": True}).json == {"matched": 2, "changed": 0, "in_flight": []}
    assert http("POST", "/retry", {"status": "retrying"}).json == {"matched": 1, "changed": 1, "in_flight": []}
    stack.advance("5s")
    assert [delivery.id for delivery in stack.deliveries] == ["retrying"]
    assert listed(http, "retrying") == []


@pytest.mark.parametrize("rest", ["/tasks/s/retry", "/retry"])
def test_retry_sends_one_failed_run_of_a_series_or_all_of_them(http, create, stack, rest):
    stack.fail()
    create("s", every="1h", retry=1)
    stack.advance("150m")
    runs = listed(http, "failed")
    assert [run["run_of"] for run in runs] == ["s"] * 3
    stack.heal()
    assert http("POST", f"/tasks/{quote(runs[1]['id'], safe='')}/retry").json["id"] == "s"
    stack.advance("1m")
    assert http("POST", rest).status == 200
    stack.advance("5m")
    sent = [(attempt.run_id, attempt.due_at) for attempt in stack.attempts]
    assert sent[3:] == [sent[1], sent[0], sent[2]]
    assert listed(http, "failed") == []
    assert http("GET", "/tasks/s").json["due_at"] == "2030-01-07T12:00:00.000Z"


def test_status_counts_what_is_due_and_what_waits(http, create, stack):
    create("soon", after="10m")
    for name in "abc":
        create(name, after=1, target_options={"max_per_hour": 1})
    stack.advance("1m")
    found = http("GET", "/status").json
    assert (found["due_soon"], [(line["gate"], line["waiting"]) for line in found["lines"]]) == (1, [("limit", 2)])
