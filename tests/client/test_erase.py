import json

import pytest

from duetime import Again, TaskConflict
from duetime.errors import AwsError
from duetime.local.emulator import Answer
from duetime.model.times import MINUTE
from tests.client.aids import Tap
from tests.support import START, wait

HOOK = "https://hooks.example.com/SECRET"
PRIVATE = {"payload": "SECRET", "group": "SECRET", "retry": 2}


def stored(runtime):
    tables = runtime.settings.tasks_table, runtime.settings.runs_table
    return json.dumps([runtime.emulator.ask("dynamodb", "Scan", TableName=table)["Items"] for table in tables])


def job(run):
    if run.id == "again":
        return Again(after="30m", payload="SECRET again")
    if run.id != "done" and (run.id != "recovered" or run.attempt == 1):
        raise ValueError("SECRET error")
    return None


@pytest.fixture
def ids(runtime, scheduler, web):
    """A task in each state that holds text."""
    runtime.add_handler("job", job)
    for id in ("done", "recovered", "failed", "again", "replaced"):
        scheduler.schedule("handler:job", id=id, after=0, **PRIVATE)
    scheduler.schedule("handler:job", id="series", every="10m", **PRIVATE)
    scheduler.schedule(HOOK, id="waiting", after="1d", target_options={"headers": {"a": "SECRET"}}, **PRIVATE)
    scheduler.schedule(HOOK, id="paused", after="1d", paused=True, **PRIVATE)
    row = {"id": "plain", "target": HOOK, "after": "1d", "group": "SECRET", "customer": "SECRET"}
    item = {name: {"S": value} for name, value in row.items()}
    runtime.emulator.ask("dynamodb", "PutItem", TableName=runtime.settings.tasks_table, Item=item)
    wait(runtime, "35m")
    scheduler.schedule(HOOK, id="replaced", after="1d", **PRIVATE)
    return [task.id for task in scheduler.list()]


@pytest.mark.parametrize("how", ["one by one", "as a group"])
def test_no_text_is_left_in_either_table(runtime, scheduler, web, ids, how):
    scheduler.schedule("log:", "kept", id="other", after="9d")
    tap = Tap(runtime)
    if how == "as a group":
        assert scheduler.erase_group("SECRET", dry_run=True).matched == scheduler.erase_group("SECRET").changed == 9
    else:
        outcomes = {id: scheduler.erase(id).outcome for id in ids}
        assert {id for id in ids if outcomes[id] == "already_ran"} == {"done", "recovered", "failed"}
    assert "SECRET" not in stored(runtime) and "Scan" not in tap.counts
    wait(runtime, "2d")
    assert (web.ids, scheduler.get("other").payload) == ([], "kept")
    assert {(scheduler.get(id).payload, scheduler.get(id).target, scheduler.get(id).error) for id in ids} == {
        (None, "", None)
    }


def test_a_run_in_flight_cannot_write_its_error_afterwards(runtime, scheduler):
    def slow(run):
        wait(runtime, "5s")
        raise ValueError("SECRET error")

    runtime.add_handler("job", slow)
    scheduler.schedule("handler:job", id="t", every="1h", **PRIVATE)
    wait(runtime, "1s")
    assert [scheduler.erase("t").outcome, scheduler.cancel("t").outcome] == ["in_flight", "in_flight"]
    wait(runtime, "10s")
    assert "SECRET" not in stored(runtime)
    assert scheduler.cancel("t").outcome == "cancelled"


@pytest.mark.parametrize(("answer", "result"), [(None, "delivered"), (ValueError("SECRET error"), "error")])
def test_a_run_that_is_erased_in_flight_keeps_the_record_that_stops_its_repeat(runtime, scheduler, answer, result):
    def slow(run):
        wait(runtime, "5s")
        if answer:
            raise answer

    runtime.add_handler("job", slow)
    scheduler.schedule("handler:job", id="t", after=0, **PRIVATE)
    wait(runtime, "1s")
    assert scheduler.erase("t").outcome == "in_flight"
    wait(runtime, "10s")

    assert [(attempt.result, attempt.error) for attempt in scheduler.history("t")] == [(result, None)]
    assert "SECRET" not in stored(runtime)


@pytest.mark.parametrize("how", ["erase", "erase_group"])
def test_an_erase_that_was_cut_short_is_finished_by_repeating_it(runtime, scheduler, ids, how):
    denied = Answer.error(400, "AccessDeniedException", "No")
    deletes = lambda call: b"duetime-runs" in call.body and call.operation in ("DeleteItem", "BatchExecuteStatement")  # noqa: E731
    tap = Tap(runtime, deletes, [denied] * 4)
    erase = {"erase": lambda: [*map(scheduler.erase, ids)], "erase_group": lambda: scheduler.erase_group("SECRET")}[how]
    with pytest.raises(AwsError):
        erase()
    tap.script.clear()
    erase()
    assert "SECRET" not in stored(runtime)


def test_a_row_in_the_ttl_stream_does_not_come_back(runtime, scheduler):
    runtime.deletions.enable(False)
    scheduler.schedule("log:", id="t", after=0, precision="ttl", **PRIVATE)
    wait(runtime, "20m")
    assert scheduler.erase("t").outcome == "not_found"
    runtime.deletions.enable()
    wait(runtime, "5m")
    assert "SECRET" not in stored(runtime)


def test_a_failed_run_is_erased_through_its_series(scheduler, ids):
    run = next(task for task in scheduler.list(status="failed") if task.run_of)
    with pytest.raises(TaskConflict, match="erase its series, 'series'"):
        scheduler.erase(run.id)


@pytest.mark.parametrize("change", ["cancel_group", "pause_group", "erase_group"])
def test_a_change_to_a_group_waits_for_an_index_that_lags(runtime, scheduler, change):
    scheduler.schedule("log:", id="t", after="1d", group="g")
    empty = Answer(200, {}, b'{"Items": []}')

    def lagging(call):
        return call.operation == "Query" and b"taskGroup" in call.body and runtime.host.now() < START + MINUTE

    Tap(runtime, lagging, [empty] * 1000)
    assert getattr(scheduler, change)("g").changed == 1
    assert "marker" not in stored(runtime)


def test_an_index_that_never_catches_up_is_reported(runtime, scheduler):
    Tap(runtime, lambda call: call.operation == "Query" and b"taskGroup" in call.body, [Answer(200, {}, b"{}")] * 1000)
    with pytest.raises(AwsError, match="five minutes behind"):
        scheduler.cancel_group("g")
