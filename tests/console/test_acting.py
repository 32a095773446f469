"""What forms and buttons change, and what they leave alone."""

from datetime import UTC, datetime

import pytest

from duetime import JsonText
from tests.client.aids import HOOK
from tests.support import wait

PAYLOAD = '{"amount": 0.1234567890123456789, "note": "a, {b}: \\"c\\"", "none": [ ]}'
EVERY_OPTION = {
    "precision": "poll",
    "group": " padded ",
    "raw": True,
    "target_options": {"headers": {"Authorization": "Bearer hush", "X-Tenant": "7"}},
    "retry": {"attempts": 4, "backoff": "1500ms"},
    "expires_after": "90m",
    "dead_letter_queue": "arn:aws:sqs:us-east-1:000000000000:dead",
}
TIMINGS = {
    "once": {"at": "2031-10-26T01:30:00.250Z"},
    "cron": {"cron": "0 9 * * MON", "timezone": "Europe/London", "missed": "all", "max_runs": 9, "spread": "5m"},
    "interval": {"every": "7m", "start": "2031-05-02T00:00:00.123Z", "end": "2032-01-01T00:00Z"},
}


def stored(runtime, task_id):
    return runtime.services.store.tasks.read([task_id])[0].state


def edit(visitor, task_id, **typed):
    return visitor.submit(visitor.get("/task/edit", id=task_id), "/task/edit", **typed)


def test_a_task_is_scheduled_as_it_was_typed(visitor, scheduler):
    typed = {"target": "log:", "payload": PAYLOAD, "id": "a/b", "when": "at", "at": "2031-06-01T09:00", "retry": "3"}
    reply = visitor.submit(visitor.get("/new"), "/new", **typed, timezone="Europe/London", paused="true")
    task = scheduler.get("a/b")
    assert task.payload_json == '{"amount":0.1234567890123456789,"note":"a, {b}: \\"c\\"","none":[ ]}'
    assert (task.due_at, task.status, task.retry.attempts) == (datetime(2031, 6, 1, 8, tzinfo=UTC), "paused", 3)
    assert reply["say"] == "Scheduled a/b." and "0.1234567890123456789" in visitor.get(reply["go"]).text


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ({"payload": "1 2"}, "Payload is not valid JSON"),
        ({"payload": "NaN"}, "not valid JSON"),
        ({"after": "1 month"}, "not a fixed length"),
        ({"target": "example.com"}, "is not a target"),
        ({"target": f"{HOOK}?token=[hidden]"}, "Type it over [hidden]"),
        ({"when": "cron", "cron": "61 * * * *"}, "minute"),
    ],
)
def test_a_mistake_is_explained_and_stores_nothing(visitor, scheduler, typed, problem):
    assert (
        problem in visitor.submit(visitor.get("/new"), "/new", **{"target": "log:", "after": "1h"} | typed)["problem"]
    )
    assert [*scheduler.list()] == []


@pytest.mark.parametrize("timing", TIMINGS)
def test_an_edit_changes_only_what_was_touched(visitor, runtime, scheduler, timing):
    scheduler.schedule(f"{HOOK}?key=hush", JsonText(PAYLOAD), id="a", **EVERY_OPTION, **TIMINGS[timing])
    before = stored(runtime, "a")
    assert edit(visitor, "a") == {"problem": "Nothing was changed."}
    assert edit(visitor, "a", expires_after="", raw="")["say"] == "Updated a."
    after = stored(runtime, "a")
    assert after.options.model_dump() == before.options.model_dump() | {"expires_after": None, "raw": False}
    assert (after.spec.target, after.spec.payload) == (f"{HOOK}?key=hush", PAYLOAD)
    assert (after.series, after.ticket) == (before.series, before.ticket)


def test_an_edit_leaves_what_someone_else_changed_while_the_form_was_open(visitor, scheduler):
    scheduler.schedule("log:", 1, id="a", after="1h", group="old")
    form = visitor.get("/task/edit?id=a")
    scheduler.update("a", group="new", after="2h")
    due = scheduler.get("a").due_at
    visitor.submit(form, "/task/edit", payload="2")
    task = scheduler.get("a")
    assert (task.payload, task.group, task.due_at) == (2, "new", due)


def test_hidden_values_survive_an_edit_beside_them_but_do_not_follow_to_another_site(visitor, runtime, scheduler):
    scheduler.schedule(f"{HOOK}?key=hush&v=1", id="a", after="1h", target_options=EVERY_OPTION["target_options"])
    options = visitor.get("/task/edit?id=a").forms["/task/edit"]["target_options"].replace('"7"', '"8"')
    edit(visitor, "a", target=f"{HOOK}?key=[hidden]&v=2", target_options=options)
    task = stored(runtime, "a")
    assert task.spec.target == f"{HOOK}?key=hush&v=2"
    assert task.options.target_options == {"headers": {"Authorization": "Bearer hush", "X-Tenant": "8"}}
    assert "another site" in edit(visitor, "a", target="https://other.example.com/?key=[hidden]")["problem"]


def test_a_one_offs_time_is_read_in_the_zone_that_the_form_shows(visitor, scheduler):
    scheduler.schedule("log:", id="a", at="2031-06-01T09:00Z")
    edit(visitor, "a", timezone="Asia/Tokyo")
    assert scheduler.get("a").due_at == datetime(2031, 6, 1, 0, tzinfo=UTC)
    edit(visitor, "a", at="2031-06-02T16:00")  # The form now shows the task's own zone.
    assert scheduler.get("a").due_at == datetime(2031, 6, 2, 7, tzinfo=UTC)


def test_a_series_changes_its_kind_of_schedule(visitor, scheduler):
    scheduler.schedule("log:", id="a", every="1h", max_runs=5)
    edit(visitor, "a", when="cron", cron="0 9 * * *")
    series = scheduler.get("a").recurrence
    assert (series.cron, series.every, series.max_runs) == ("0 9 * * *", None, 5)


def test_a_finished_task_is_duplicated(visitor, runtime, scheduler):
    scheduler.schedule("log:", {"n": 1}, id="a", after="1s", group="g")
    wait(runtime, "5s")
    assert "cannot be edited" in visitor.get("/task/edit?id=a").text
    visitor.submit(visitor.get("/new?copy=a"), "/new", after="1h")
    assert [(task.status, task.payload) for task in scheduler.list(group="g")] == [
        ("done", {"n": 1}),
        ("scheduled", {"n": 1}),
    ]


def test_each_button_of_a_series_does_its_work(visitor, runtime, scheduler, web):
    scheduler.schedule(HOOK, "private", id="a", cron="0 * * * *")

    def press(operation, **typed):
        said = visitor.submit(visitor.get("/task?id=a"), f"/do/{operation}", **typed)["say"]
        wait(runtime, "5s")
        return said

    assert press("pause") == "Paused a." and scheduler.get("a").status == "paused"
    assert press("resume") == "Resumed a." and scheduler.get("a").status == "scheduled"
    assert press("reschedule", at="2031-05-01T09:45") == "Moved a to Thu 1 May 2031, 09:45:00 UTC."
    web.answer = lambda _: 400
    assert press("run") == "Running a." and len(web.messages) == 1
    web.answer = lambda _: 200
    assert press("retry") == "Retrying a." and len(web.messages) == 2
    assert "/do/retry" not in visitor.get("/task?id=a").forms
    assert press("backfill", start="2031-05-01T07:00", end="2031-05-01T08:00") == "Backfilling 2 occurrences of a."
    assert len(web.messages) == 4
    assert press("cancel").startswith("Cancelled a.") and scheduler.get("a").status == "cancelled"
    assert press("erase") == "Erased a." and "private" not in visitor.get("/task?id=a").markup
    assert "Erased a." in visitor.get("/activity").text


def test_a_change_to_many_is_counted_first_and_made_once(visitor, scheduler):
    scheduler.schedule_many({"target": "log:", "id": f"{kind}{n}", "every": "1h"} for kind in "ab" for n in range(3))
    counted = visitor.follow_job(visitor.post("/change", change="pause", search="a"))
    assert "3 tasks to pause" in counted.text and "scans the whole table" in counted.text
    assert [*scheduler.list(status="paused")] == []
    assert "Paused 3 tasks" in visitor.follow_job(visitor.submit(counted, "/change/confirm")).text
    assert sorted(task.id for task in scheduler.list(status="paused")) == ["a0", "a1", "a2"]
    assert "is done" in visitor.submit(counted, "/change/confirm")["problem"]
    assert "Paused 3 tasks." in visitor.get("/activity").text


def test_an_old_count_cannot_be_confirmed_and_a_bad_time_is_refused_before_counting(visitor, runtime, scheduler):
    scheduler.schedule("log:", after="1d", group="g")
    assert "not a duration" in visitor.post("/change", change="reschedule", group="g", after="soon")["problem"]
    counted = visitor.follow_job(visitor.post("/change", change="cancel", group="g"))
    wait(runtime, "11m")
    assert "Count again" in visitor.submit(counted, "/change/confirm")["problem"]
    assert "1 task to cancel" in visitor.follow_job(visitor.submit(counted, "/change")).text


def test_a_change_shows_its_progress_and_can_be_stopped(visitor, runtime, scheduler):
    scheduler.schedule_many({"target": "log:", "after": "1d", "group": "g"} for _ in range(300))
    counted = visitor.follow_job(visitor.post("/change", change="reschedule", group="g", after="3d"))
    answer = runtime.transport

    def slowly(call):
        if runtime.host.process is None:
            runtime.host.sleep_until(runtime.host.now() + 10)
        return answer(call)

    runtime.transport = slowly
    started = visitor.submit(counted, "/change/confirm")
    while "100 of 300" not in (page := visitor.get(started["go"])).text:
        assert " of 300" in page.text
        wait(runtime, "50ms")
    stopped = visitor.submit(page, "/change/stop")
    wait(runtime, "10s")
    assert "Moved 200 tasks or more It was stopped" in visitor.get(stopped["go"]).text
    assert len([*scheduler.list(group="g", due_from="2031-05-03T00:00Z")]) == 200


def test_an_endpoint_is_made_edited_disabled_and_deleted(visitor, runtime, scheduler, web):
    new = visitor.get("/endpoint/edit")
    typed = {"name": "acme", "url": f"{HOOK}?key=hush", "max_per_second": "5", "secret_headers": '{"X-Key": "hush"}'}
    made = visitor.submit(new, "/endpoint/new", **typed)
    assert made["secret"] == scheduler.endpoints.secret("acme")
    assert "already" in visitor.submit(new, "/endpoint/new", **typed)["problem"]
    visitor.submit(visitor.get("/endpoint/edit?name=acme"), "/endpoint/edit", max_per_second="", max_in_flight="2")
    endpoint = scheduler.endpoints.get("acme")
    assert (endpoint.url, endpoint.secret_headers) == (f"{HOOK}?key=hush", ["X-Key"])
    assert (endpoint.max_per_second, endpoint.max_in_flight) == (None, 2)
    assert scheduler.endpoints.secret("acme") == made["secret"]

    def press(operation, **typed):
        return visitor.submit(visitor.get(made["go"]), f"/do/{operation}_endpoint", **typed)

    assert press("rotate")["secret"] == scheduler.endpoints.secret("acme") != made["secret"]
    press("disable", reason="Moving.")
    assert scheduler.endpoints.get("acme").disabled_reason == "Moving."
    press("enable")
    assert not scheduler.endpoints.get("acme").disabled
    assert "No endpoints" in visitor.get(press("delete")["go"]).text


def test_an_edit_does_not_overwrite_a_change_that_it_has_not_seen(visitor, scheduler):
    scheduler.schedule("log:", {"a": 1}, id="a", after="1d")
    form = visitor.get("/task/edit?id=a")
    scheduler.update("a", payload={"a": 1, "b": 2})

    assert (
        "payload changed while this form was open" in visitor.submit(form, "/task/edit", payload='{"a": 3}')["problem"]
    )
    assert visitor.submit(form, "/task/edit", group="g")["say"] == "Updated a."
    assert scheduler.get("a").payload == {"a": 1, "b": 2}


def test_adding_a_calendar_keeps_a_one_offs_own_zone(visitor, scheduler):
    scheduler.calendars.put("awake", hours="08:00-21:00")
    task = scheduler.schedule("log:", id="a", at="2031-06-01T20:00", timezone="America/New_York")

    edit(visitor, "a", calendar="awake")

    assert (scheduler.get("a").timezone, scheduler.get("a").due_at) == ("America/New_York", task.due_at)
