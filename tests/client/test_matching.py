"""The filters on text and kind, changes to everything that matches, and reads that stop early."""

import pytest

from duetime.api.operations import OPERATIONS
from duetime.errors import InvalidInput
from duetime.targets.http import Response
from tests.client.aids import HOOK, Tap
from tests.support import wait


def ids(tasks):
    return sorted(task.id for task in tasks)


def perform(name, **fields):
    return next(operation for operation in OPERATIONS if operation.name == name).perform(fields)


@pytest.fixture
def troubled(runtime, scheduler, web):
    """`bad` and a run of `series` have failed, `flaky` is retrying, and `later` is yet to run."""
    web.answer = lambda message: 503 if message["id"] == "flaky" else 400
    scheduler.schedule(HOOK, {"email": "Zoë@example.com"}, id="bad", after="1s", group="g")
    scheduler.schedule("https://other.example.com/", id="flaky", after="1s", retry={"backoff": "1h"})
    scheduler.schedule(HOOK, id="series", every="1m", group="g")
    scheduler.schedule(HOOK, id="later", after="1d", group="g")
    wait(runtime, "10s")
    web.answer = lambda _: 200
    web.messages.clear()


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"search": "ZOË@"}, ["bad"]),
        ({"search": "late"}, ["later"]),
        ({"error": "http 503"}, ["flaky"]),
        ({"destination": "https://other.example.com"}, ["flaky"]),
        ({"kind": "series"}, ["series"]),
        ({"kind": "once", "group": "g"}, ["bad", "later"]),
    ],
)
def test_a_filter_selects(scheduler, troubled, filters, expected):
    assert ids(scheduler.list(**filters)) == expected


def test_upcoming_heeds_every_filter(scheduler, troubled):
    assert ids(scheduler.upcoming("2h", kind="once")) == ["flaky"]


def test_cancelling_the_failed_covers_a_series_runs_but_not_the_series_and_sends_nothing(
    runtime, scheduler, web, troubled
):
    assert scheduler.change_matching("cancel", status="failed", dry_run=True).matched == 2
    assert len([*scheduler.list(status="failed")]) == 2
    assert scheduler.change_matching("cancel", status="failed").changed == 2
    wait(runtime, "10s")
    assert [*scheduler.list(status="failed")] == [] and web.messages == []
    assert scheduler.get("series").status == "scheduled"


def test_erasing_the_failed_does_not_send_a_series_run_again(runtime, scheduler, web, troubled):
    assert scheduler.change_matching("erase", status="failed").changed == 1
    wait(runtime, "10s")
    assert scheduler.get("bad").payload is None and web.messages == []


@pytest.mark.parametrize(
    ("change", "options", "changed", "sent"),
    [
        ("run", {}, 2, ["later", "series"]),
        ("retry", {}, 2, ["bad", "series"]),
        ("reschedule", {"after": "2s"}, 2, ["later", "series"]),
        ("backfill", {"start": "2031-05-01T08:58Z", "end": "2031-05-01T09:00Z"}, 1, ["series", "series"]),
        ("pause", {"target": HOOK}, 2, []),
    ],
)
def test_a_change_reaches_the_tasks_that_can_take_it(runtime, scheduler, web, troubled, change, options, changed, sent):
    report = scheduler.change_matching(change, group="g", **options)
    wait(runtime, "10s")
    assert (report.matched, report.changed) == (changed, changed)
    assert sorted(message["id"] for message in web.messages) == sent


def test_a_task_that_is_moved_ahead_of_the_listing_is_moved_once(scheduler, monkeypatch):
    monkeypatch.setattr("duetime.storage.listing.INDEX_PAGE_ENTRIES", 5)
    monkeypatch.setattr("duetime.tasks.query.examine.__defaults__", (None, 5, False))
    scheduler.schedule_many({"target": "log:", "after": "1d", "group": "g"} for _ in range(150))
    seen = []
    report = scheduler.change_matching(
        "reschedule", group="g", after="2d", on_progress=lambda r: seen.append(r.matched)
    )
    assert (report.changed, seen) == (150, [100, 150])
    assert len({task.due_at for task in scheduler.list(group="g")}) == 1


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ("cancel", {"end": "2031-01-01T00:00Z"}, "end is for backfill"),
        ("reschedule", {}, "exactly one of at and after"),
        ("reschedule", {"at": "2001-01-01T00:00Z"}, "more than a day in the past"),
        ("backfill", {"start": "2031-01-01T00:00Z"}, "needs a start in the past, and an end"),
        ("delete", {}, "cancel"),
    ],
)
def test_a_mistake_is_refused_even_in_a_dry_run(scheduler, change, options, message):
    with pytest.raises(InvalidInput, match=message):
        scheduler.change_matching(change, dry_run=True, **options)


def test_a_read_that_stops_early_says_so(runtime, scheduler):
    scheduler.schedule_many({"target": "log:", "after": 300 + n, "id": f"t{n:03}"} for n in range(300))
    assert "stopped at" in perform("status", max_read=50).unseen[-1]
    cut = perform("upcoming", search="t299", max_read=200)
    assert cut.runs == [] and "Reading stopped after 200" in cut.unseen[-1]
    assert ids(perform("upcoming", search="t299", max_read=400).runs) == ["t299"]
    first = perform("list", search="t299", max_read=200)
    assert first.tasks == [] and ids(perform("list", search="t299", cursor=first.cursor).tasks) == ["t299"]
    tap = Tap(runtime, lambda call: call.operation == "BatchGetItem" and b'"t2' in call.body)
    assert ids(scheduler.upcoming(limit=3)) == ["t000", "t001", "t002"] and tap.calls == []


def test_a_groups_next_runs_are_found_behind_many_finished_tasks(runtime, scheduler):
    scheduler.schedule_many({"target": "log:", "after": "1s", "group": "g"} for _ in range(60))
    scheduler.schedule("log:", id="next", after="30m", group="g")
    wait(runtime, "10s")
    found = perform("upcoming", group="g", max_read=20)
    assert ids(found.runs) == ["next"] and "only the latest 10" in " ".join(found.unseen)


def test_a_scan_cannot_be_put_in_order(runtime):
    with pytest.raises(InvalidInput, match="no order"):
        perform("list", latest_first=True)


def test_a_search_finds_a_payload_however_its_json_is_spaced(scheduler):
    scheduler.schedule("log:", {"order": 42, "items": ["a b"]}, id="a", after="1d")

    assert [ids(scheduler.list(search=text)) for text in ('"order": 42', '[\n "a b"', '"ab"]')] == [["a"], ["a"], []]


def test_a_secret_in_the_address_is_not_kept_in_the_error_that_quotes_it(runtime, scheduler, web):
    web.answer = lambda message: Response(422, {}, b"Bad request to /due?token=hush%2Bhush&v=7, with token hush+hush")
    scheduler.schedule(f"{HOOK}?token=hush%2Bhush&v=7", id="a", after=0)
    wait(runtime, "1m")

    assert scheduler.get("a").error.endswith("/due?token=[hidden]&v=7, with token [hidden]")
