from email.utils import formatdate
from itertools import pairwise

import pytest

from duetime import Retry
from duetime.local.emulator import Answer
from duetime.model.times import DAY, HOUR, MINUTE, SECOND, iso
from duetime.targets.http import Response
from tests.client.aids import HOOK, Tap, each_precision, results, settle
from tests.support import START, wait


def gaps(web):
    return [later - earlier for earlier, later in pairwise(web.times)]


@each_precision
def test_by_default_a_task_is_tried_for_over_a_day_and_then_kept(runtime, scheduler, web, precision):
    web.answer = lambda message: 503
    scheduler.schedule(HOOK, "kept", after=0, id="t", precision=precision)
    wait(runtime, "2d")
    assert [message["attempt"] for message in web.messages] == [*range(1, 14)]
    assert len({message["run_id"] for message in web.messages}) == 1
    assert DAY < sum(gaps(web)) < 36 * HOUR
    tap = Tap(runtime)
    [task] = scheduler.list(status="failed")
    assert (task.id, task.payload, task.error) == ("t", "kept", "HTTP 503.")
    assert "Scan" not in tap.counts


@each_precision
def test_a_tasks_own_policy_is_followed(runtime, scheduler, web, precision):
    web.answer = lambda message: 500
    policy = Retry(attempts=4, backoff="2h", factor=2, max_backoff="5h")
    scheduler.schedule(HOOK, after=0, retry=policy, precision=precision)
    wait(runtime, "1d")
    for gap, hours in zip(gaps(web), (2, 4, 5), strict=True):
        assert hours * HOUR <= gap <= hours * HOUR * 1.25 + MINUTE


@pytest.mark.parametrize(
    ("statuses", "result"),
    [
        ((200, 202, 204), "delivered"),
        ((401, 403, 404, 405, 408, 429, 500, 503), "error"),
        ((301, 400, 410, 413, 422), "rejected"),
    ],
)
def test_which_statuses_are_retried(runtime, scheduler, web, statuses, result):
    web.answer = lambda message: message["payload"]
    tasks = [scheduler.schedule(HOOK, status, after=0) for status in statuses]
    wait(runtime, "1s")
    assert [results(scheduler, task.id) for task in tasks] == [[result]] * len(statuses)


@pytest.mark.parametrize(
    ("value", "least", "most"),
    [
        ("120", 120 * SECOND, 120 * SECOND),
        ("90.5", 90_500, 90_500),
        ("90, 90", 90 * SECOND, 90 * SECOND),
        ("1e999", DAY, DAY),
        ("Thu May  1 10:00:20 2031", HOUR, HOUR),
        ("nan", 5 * SECOND, 7 * SECOND),
        ("-90", 5 * SECOND, 7 * SECOND),
        (formatdate((START + HOUR) / SECOND, usegmt=True), HOUR, HOUR),
        ("99999999999", DAY, DAY),
        ("1", 5 * SECOND, 7 * SECOND),
        ("whenever", 5 * SECOND, 7 * SECOND),
    ],
)
def test_retry_after_is_heeded(runtime, scheduler, web, value, least, most):
    web.answer = lambda message: Response(429, {"retry-after": value}) if message["attempt"] == 1 else 200
    scheduler.schedule(HOOK, after=0)
    wait(runtime, "25h")
    [gap] = gaps(web)
    assert least <= gap <= most


@each_precision
def test_retries_stop_at_the_expiry(runtime, scheduler, web, precision):
    web.answer = lambda message: 503
    scheduler.schedule(HOOK, after=0, id="t", expires_after="30m", precision=precision)
    wait(runtime, "1d")
    assert len(web.times) > 3
    assert max(web.times) <= START + 30 * MINUTE
    assert scheduler.get("t").status == "failed"


@each_precision
def test_a_task_that_is_too_late_expires_undelivered_until_retried_by_hand(runtime, scheduler, web, precision):
    scheduler.schedule(HOOK, at=iso(START - HOUR), id="t", expires_after="10m", precision=precision)
    settle(runtime)
    assert (web.ids, results(scheduler, "t")) == ([], ["expired"])
    assert "2031-05-01T08:10:20" in scheduler.get("t").error
    scheduler.retry("t")
    wait(runtime, "1s")
    assert web.ids == ["t"]


@each_precision
def test_retry_keeps_the_run_id_and_gives_a_fresh_allowance(runtime, scheduler, web, precision):
    web.answer = lambda message: 200 if message["attempt"] == 4 else 503
    task = scheduler.schedule(HOOK, after=0, id="t", retry=2, precision=precision)
    settle(runtime)
    assert scheduler.retry("t").status == "scheduled"
    settle(runtime)
    assert results(scheduler, "t") == ["error", "error", "error", "delivered"]
    assert {message["run_id"] for message in web.messages} == {task.run_id}
    assert [*scheduler.list(status="failed")] == []


def test_all_failures_of_a_target_or_a_period_are_retried(runtime, scheduler, web):
    web.answer = lambda message: 400 if message["attempt"] == 1 else 200
    for path in "ab":
        for hour in (1, 2):
            scheduler.schedule(f"{HOOK}/{path}", after=f"{hour}h", id=f"{path}{hour}")
    wait(runtime, "3h")
    assert scheduler.retry_failed(dry_run=True).matched == 4
    assert scheduler.retry_failed(target=f"{HOOK}/a").changed == 2
    assert scheduler.retry_failed(due_from=iso(START + 2 * HOUR)).changed == 1
    wait(runtime, "1s")
    assert sorted(web.ids[4:]) == ["a1", "a2", "b2"]


@each_precision
def test_what_is_given_up_goes_to_the_dead_letter_queue(runtime, scheduler, web, inbox, precision):
    runtime.configure({"dead_letter_queue": inbox.arn})
    web.answer = lambda message: message["payload"]
    for status in (200, 422, 503):
        scheduler.schedule(HOOK, status, after=0, id=str(status), retry=2, precision=precision)
    series = scheduler.schedule(HOOK, 410, every="1d", id="series", precision=precision)
    settle(runtime)
    letters = {letter["id"]: letter for _, letter in inbox.received}
    assert sorted(inbox.ids) == ["422", "503", "series"]
    assert letters["503"]["attempt"] == 2
    envelope = {"id": "series", "run_id": series.run_id, "due_at": iso(START), "attempt": 1, "payload": 410}
    assert letters["series"] == envelope | {"target": HOOK, "error": "HTTP 410."}


def test_a_dead_letter_outlasts_trouble_with_its_queue(runtime, scheduler, web, inbox):
    runtime.configure({"dead_letter_queue": inbox.arn})
    web.answer = lambda message: 422
    Tap(runtime, lambda call: b"/inbox" in call.body, [Answer.error(500, "InternalError", "Oops")])
    scheduler.schedule(HOOK, after=0, id="t")
    settle(runtime)
    assert (web.ids, inbox.ids, scheduler.get("t").status) == (["t"], ["t"], "failed")
