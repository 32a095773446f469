"""Limits, and the lines in which tasks wait for them."""

import random
from bisect import bisect_left

import pytest

from duetime.model.times import HOUR, MINUTE, SECOND, iso
from tests.client.aids import HOOK, Tap, each_precision, settle
from tests.support import START, wait

DUE = START + 30 * SECOND


def busiest(times, period=SECOND):
    times = sorted(times)
    return max(bisect_left(times, at + period) - position for position, at in enumerate(times))


def burst(scheduler, count, target=HOOK, **options):
    ids = [f"{target[-1]}{n}" for n in range(count)]
    scheduler.schedule_many({"target": target, "id": id, "at": iso(DUE)} | options for id in ids)
    return ids


def slow_down(runtime, request_ms):
    transport = runtime.transport

    def slow(call):
        wait(runtime, request_ms / 2000 * bool(runtime.host.process))
        answer = transport(call)
        wait(runtime, request_ms / 2000 * bool(runtime.host.process))
        return answer

    runtime.transport = slow if request_ms else transport


@pytest.fixture
def latency(runtime):
    """Requests take a varying time, so that executors interleave."""
    draw, transport = random.Random(1), runtime.transport

    def slow(call):
        if runtime.host.process:
            runtime.host.sleep_until(runtime.host.now() + draw.randint(2, 30))
        return transport(call)

    runtime.transport = slow


@each_precision
def test_a_burst_stays_within_the_limit_and_spends_no_attempt(runtime, scheduler, web, latency, precision):
    runtime.ttl.delay = lambda: MINUTE
    ids = burst(scheduler, 120, precision=precision, target_options={"max_per_second": 10})
    settle(runtime)
    assert sorted(web.ids) == sorted(ids)
    assert 8 <= busiest(web.times) <= 10
    assert max(web.times) - min(web.times) < 16 * SECOND
    assert {message["attempt"] for message in web.messages} == {1}


def test_the_limit_holds_across_executors_retries_and_catch_up(runtime, scheduler, web, latency):
    runtime.configure({"targets": {"https://hooks.example.com/*": {"max_per_second": 5}}})
    runtime.ttl.delay = lambda: SECOND
    executors = set()
    web.answer = lambda message: executors.add(runtime.host.process.name) or (200 if message["attempt"] == 2 else 503)
    for precision in ("exact", "poll", "ttl"):
        burst(scheduler, 25, f"{HOOK}/{precision}{len(precision)}", precision=precision, at=iso(START + 59 * SECOND))
    scheduler.schedule(HOOK, every="5s", max_runs=15, missed="all", retry={"backoff": "1s"})
    wait(runtime, "62s")
    runtime.queue.enable(False)
    wait(runtime, "45s")
    runtime.queue.enable()
    settle(runtime)
    assert len(web.ids) == 2 * (75 + 15)
    assert busiest(web.times) == 5
    assert len(executors) > 1


def test_a_wait_under_a_limit_is_not_lateness(runtime, scheduler, web):
    burst(scheduler, 30, target_options={"max_per_second": 1})
    settle(runtime)
    for task_id, at in zip(web.ids, web.times, strict=True):
        [attempt] = scheduler.history(task_id)
        assert (attempt.lateness_ms, attempt.waited_ms) == (0, at - DUE)
    assert web.times[-1] - DUE >= 29 * SECOND


@pytest.mark.parametrize("request_ms", [0, 200])
@pytest.mark.parametrize(
    ("limit", "count", "period", "tasks"),
    [
        ("max_per_second", 1, SECOND, 100),
        ("max_per_second", 20, SECOND, 1000),
        ("max_per_minute", 4, MINUTE, 30),
        ("max_per_hour", 6, HOUR, 14),
    ],
)
def test_a_backlog_drains_in_order_at_its_limit(runtime, scheduler, web, limit, count, period, tasks, request_ms):
    slow_down(runtime, request_ms)
    requests = [{"id": f"{n:04d}", "at": iso(DUE + n // 5)} for n in range(tasks)]
    scheduler.schedule_many({"target": HOOK, "target_options": {limit: count}} | request for request in requests)
    wait(runtime, 120 + 1.1 * tasks / count * period / SECOND)
    assert sorted(web.ids) == [request["id"] for request in requests]
    assert busiest(web.times, period) == count
    assert (tasks - 1) * period / (web.times[-1] - web.times[0]) >= 0.97 * count
    # The first seconds' tasks never join the line, and several waves compete for their slots.
    from_line = [message["due_at"] for message, at in zip(web.messages, web.times, strict=True) if at > DUE + 8000]
    assert from_line == sorted(from_line)


@pytest.mark.parametrize("request_ms", [70, 200, 700])
@each_precision
def test_a_lone_task_under_slow_requests_is_only_a_little_late(runtime, scheduler, web, precision, request_ms):
    runtime.ttl.delay = lambda: SECOND
    slow_down(runtime, request_ms)
    joins = Tap(runtime, lambda call: call.operation != "Query" and b"held#" in call.body)
    scheduler.schedule(HOOK, at=iso(DUE), precision=precision, target_options={"max_per_second": 5})
    settle(runtime)
    assert (len(web.ids), joins.calls) == (1, [])
    assert precision == "poll" or web.times[0] - DUE < 1100 + 12 * request_ms


def test_cancelled_tasks_use_up_none_of_the_limit(runtime, scheduler, web):
    limit = {"target_options": {"max_per_second": 1}}
    burst(scheduler, 400, group="g", **limit)
    wait(runtime, "40s")
    scheduler.cancel_group("g")
    scheduler.schedule(HOOK, id="new", at=iso(due := runtime.host.now() + 10 * SECOND), **limit)
    settle(runtime)
    assert (web.ids[-1], web.times[-1]) == ("new", due)


def test_expired_tasks_fail_and_use_up_none_of_the_limit(runtime, scheduler, web):
    limit = {"target_options": {"max_per_second": 1}}
    burst(scheduler, 300, expires_after="1m", **limit)
    wait(runtime, "2m")
    assert ([*scheduler.list(status="scheduled")], len(web.ids)) == ([], 59)
    scheduler.schedule(HOOK, id="new", at=iso(due := runtime.host.now() + SECOND), **limit)
    settle(runtime)
    assert (web.ids[-1], web.times[-1]) == ("new", due)


def test_a_task_that_expires_far_back_in_a_line_fails_within_about_a_minute(runtime, scheduler, web):
    limit = {"target_options": {"max_per_second": 1}}
    burst(scheduler, 500, **limit)
    scheduler.schedule(HOOK, id="brief", at=iso(DUE + SECOND), expires_after="30s", **limit)
    wait(runtime, "2m")
    assert scheduler.get("brief").error.startswith("Expired")


@pytest.mark.parametrize(("old", "new"), [(20, 2), (10, 11), (1, 40), (1, None)])
def test_a_changed_limit_applies_to_its_backlog_within_seconds(runtime, scheduler, web, old, new):
    runtime.configure({"targets": {HOOK: {"max_per_second": old}}})
    burst(scheduler, 900)
    wait(runtime, "40s")
    runtime.configure({"targets": {HOOK: {"max_per_second": new}} if new else {}})
    changed = runtime.host.now()
    wait(runtime, "25s")
    after = [at for at in web.times if at > changed + 10 * SECOND]
    if new:
        assert busiest(after) == new
        assert len(after) >= 0.9 * new * 15
    else:
        assert len(after) > 100


def test_a_slow_limit_that_is_raised_applies_within_a_minute_or_so(runtime, scheduler, web):
    runtime.configure({"targets": {HOOK: {"max_per_hour": 1}}})
    burst(scheduler, 20)
    wait(runtime, "5m")
    runtime.configure({"targets": {HOOK: {"max_per_second": 5}}})
    wait(runtime, "70s")
    assert len(web.ids) == 20


def test_tasks_with_one_limit_key_share_a_limit_whatever_their_targets(runtime, scheduler, web):
    for path, key in (("a", "tenant-1"), ("b", "tenant-1"), ("c", "tenant-2")):
        burst(scheduler, 20, f"{HOOK}/{path}", target_options={"max_per_second": 2, "limit_key": key})
    settle(runtime)
    times = {paths: [at for id, at in zip(web.ids, web.times, strict=True) if id[0] in paths] for paths in ("ab", "c")}
    assert [(len(its), busiest(its)) for its in times.values()] == [(40, 2), (20, 2)]
    assert max(times["c"]) < DUE + 11 * SECOND


@each_precision
def test_calls_in_flight_are_capped_across_executors(runtime, scheduler, web, latency, precision):
    runtime.ttl.delay = lambda: MINUTE
    calls, most = set(), []

    def answer(message):
        calls.add(message["id"])
        most.append(len(calls))
        wait(runtime, "2s")
        calls.remove(message["id"])
        return 200

    web.answer = answer
    ids = burst(scheduler, 150, precision=precision, target_options={"max_in_flight": 3})
    settle(runtime)
    assert (sorted(web.ids), max(most)) == (sorted(ids), 3)
    assert max(web.times) - min(web.times) < 120 * SECOND


def test_the_permit_of_an_executor_that_died_lapses(runtime, scheduler, web):
    deaths = [runtime.host.kill]
    web.answer = lambda _: deaths.pop()(runtime.host.process) if deaths else 200
    ids = burst(scheduler, 5, target_options={"max_in_flight": 1})
    settle(runtime)
    assert {*web.ids} == {*ids}
    assert {scheduler.get(id).status for id in ids} == {"done"}


def test_a_limit_too_high_for_one_executor_is_shared_among_many(runtime, scheduler, web, latency):
    executors = set()
    web.answer = lambda _: executors.add(runtime.host.process) or wait(runtime, "3s") or 200
    burst(scheduler, 2000, target_options={"max_per_second": 100})
    wait(runtime, "70s")
    assert (len({*web.ids}), len(web.ids)) == (2000, 2000)
    assert busiest(web.times) <= 100


@pytest.mark.parametrize("part", ["queue", "writes"])
def test_a_line_moves_with_the_queue_or_the_stream_out_of_action(runtime, scheduler, web, part):
    getattr(runtime, part).enable(False)
    ids = burst(scheduler, 300, target_options={"max_per_second": 2})
    wait(runtime, "6m")
    assert (sorted(web.ids), busiest(web.times)) == (sorted(ids), 2)


def test_ttl_brings_back_a_line_that_nothing_drains(runtime, scheduler, web):
    burst(scheduler, 6, target_options={"max_per_minute": 1})
    runtime.writes.enable(False)
    wait(runtime, "35s")
    runtime.ticker.enabled = False
    wait(runtime, "8d")
    assert len({*web.ids}) == 6


def test_a_series_under_a_limit_misses_nothing_by_waiting(runtime, scheduler, web):
    runtime.configure({"targets": {HOOK: {"max_per_second": 1}}})
    burst(scheduler, 420)
    scheduler.schedule(HOOK, id="series", every="1h", start=iso(DUE + SECOND), missed="skip")
    settle(runtime)
    assert web.ids[-1] == "series"


@pytest.mark.parametrize("edit", ["pause", "update", "reschedule"])
def test_an_edit_takes_a_task_out_of_its_line(runtime, scheduler, web, inbox, edit):
    burst(scheduler, 100, target_options={"max_per_second": 1})
    scheduler.schedule(HOOK, id="t", at=iso(DUE + SECOND), target_options={"max_per_second": 1})
    wait(runtime, "40s")
    assert scheduler.get("t").waiting_for == "limit"
    changes = {"update": {"target": inbox.arn, "target_options": None}, "reschedule": {"after": "1d"}}.get(edit, {})
    task = getattr(scheduler, edit)("t", **changes)
    assert (task.in_flight, task.waiting_for) == (False, None)
    wait(runtime, "1s")
    assert inbox.ids == ["t"] * (edit == "update")
    settle(runtime)
    assert (len(web.ids), "t" in web.ids) == (100, False)


def test_a_brake_stops_a_line_that_is_draining(runtime, scheduler, web):
    ids = burst(scheduler, 200, target_options={"max_per_second": 5})
    wait(runtime, "40s")
    scheduler.hold(HOOK)
    held_at = runtime.host.now()
    wait(runtime, "10m")
    assert max(web.times) < held_at + 4 * SECOND
    scheduler.release(HOOK)
    settle(runtime)
    assert (sorted(web.ids), busiest(web.times)) == (sorted(ids), 5)


def test_a_released_brake_lets_its_tasks_go_on_a_ramp(runtime, scheduler, web):
    scheduler.hold(HOOK)
    ids = burst(scheduler, 1500)
    wait(runtime, "5m")
    scheduler.release(HOOK)
    wait(runtime, "2m")
    first = min(web.times)
    assert sorted(web.ids) == sorted(ids)
    assert busiest([at for at in web.times if at < first + 10 * SECOND]) <= 20
    assert 40 < busiest(web.times) < 100


def test_a_limit_holds_back_no_other_target(runtime, scheduler, web, inbox):
    burst(scheduler, 20, target_options={"max_per_second": 1})
    burst(scheduler, 20, inbox.arn)
    settle(runtime)
    assert inbox.times == [DUE] * 20


@pytest.mark.parametrize("limit", [{"max_per_second": 1}, {"max_in_flight": 1}], ids=["rate", "calls"])
def test_a_task_in_a_line_that_kills_its_executor_is_the_only_one_to_fail(runtime, scheduler, web, limit):
    web.answer = lambda message: runtime.host.kill(runtime.host.process) if message["id"] == "deadly" else 200
    ids = burst(scheduler, 60, target_options=limit)
    scheduler.schedule(HOOK, id="deadly", at=iso(DUE + SECOND), target_options=limit)
    later = [f"later{n}" for n in range(200)]
    scheduler.schedule_many({"target": HOOK, "id": id, "at": iso(DUE + 2000), "target_options": limit} for id in later)
    wait(runtime, "30m")
    assert [task.id for task in scheduler.list(status="failed")] == ["deadly"]
    assert {*web.ids} == {*ids, *later, "deadly"}


def test_a_slot_is_not_spent_on_an_occurrence_that_would_be_missed_by_then(runtime, scheduler, web):
    scheduler.schedule(HOOK, every="1m", missed="skip", target_options={"max_per_hour": 30})
    wait(runtime, "21m")
    assert len(web.ids) == 11


def test_under_one_key_the_newest_limit_applies_to_the_whole_line(runtime, scheduler, web):
    burst(scheduler, 20, target_options={"max_per_hour": 1, "limit_key": "tenant"})
    wait(runtime, "5m")
    scheduler.schedule(HOOK, id="upgraded", after=0, target_options={"max_per_second": 2, "limit_key": "tenant"})
    wait(runtime, "15s")
    assert (len(web.ids), web.ids[-1], busiest(web.times)) == (21, "upgraded", 2)


@pytest.mark.parametrize("key", ["tenant", None])
def test_a_task_with_a_slower_limit_is_not_held_up_for_ever_by_a_faster_one(runtime, scheduler, web, key):
    scheduler.schedule(HOOK, id="fast", every="5m", target_options={"max_per_minute": 30, "limit_key": key})
    wait(runtime, "1m")
    scheduler.schedule(HOOK, id="slow", after=0, target_options={"max_per_hour": 10, "limit_key": key})
    wait(runtime, "15m")
    assert (web.ids.count("slow"), web.ids.count("fast") >= 3) == (1, True)
