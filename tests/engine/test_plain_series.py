"""A plain series keeps its place through whatever its writer does to the row."""

import pytest

from duetime import Fail, TaskConflict
from duetime.model.times import MINUTE, iso
from tests.engine.test_plain_rows import Table
from tests.support import START, wait

SERIES = {"every": {"S": "10m"}, "start": {"S": iso(START + MINUTE)}, "max_runs": {"N": "3"}, "group": {"S": "g"}}
TYPOS = {"option": {"precision": {"S": "exakt"}}, "schedule": {"every": {"S": "ten minutes"}}}


@pytest.fixture
def table(runtime, inbox):
    return Table(runtime, inbox.arn)


@pytest.mark.parametrize("edit", ["pause", "update"])
def test_an_edit_just_after_a_put_waits_for_the_counts_to_come_back(runtime, scheduler, inbox, table, edit):
    table.put(SERIES)
    wait(runtime, "15m")
    runtime.writes.enable(False)
    table.put(SERIES)
    runtime.host.call_at(runtime.host.now() + 1500, runtime.writes.enable)
    task = scheduler.pause("row") if edit == "pause" else scheduler.update("row", payload="new")
    assert task.recurrence.runs == 2
    scheduler.resume("row")
    wait(runtime, "3h")
    assert len(inbox.received) == 3


def test_with_the_stream_off_such_an_edit_is_refused_but_cancel_works(runtime, scheduler, table):
    runtime.writes.enable(False)
    table.put(SERIES)
    with pytest.raises(TaskConflict, match="yet to take up"):
        scheduler.pause("row")
    assert scheduler.cancel("row").outcome == "cancelled"


@pytest.mark.parametrize("write", ["put", "set"])
@pytest.mark.parametrize("typo", TYPOS.values(), ids=TYPOS)
def test_a_typo_and_its_correction_leave_a_finished_series_finished(runtime, scheduler, typo, write):
    runs = []

    def fails_last(run):
        runs.append(run)
        if len(runs) == 3:
            raise Fail("no")

    runtime.add_handler("h", fails_last)
    table, row = Table(runtime, "handler:h"), SERIES | {"precision": {"S": "exact"}}
    table.put(row)
    wait(runtime, "1h")
    for attributes in (row | typo, row):
        getattr(table, write)(attributes)
    wait(runtime, "1h")
    assert (len(runs), scheduler.get("row").recurrence.runs) == (3, 3)
    assert [task.run_id for task in scheduler.list(status="failed")] == [runs[2].run_id]


@pytest.mark.parametrize("pause", [lambda s: s.pause("row"), lambda s: s.pause_group("g")], ids=["id", "group"])
@pytest.mark.parametrize("write", ["put", "set"])
def test_a_series_with_a_typo_can_be_paused(runtime, scheduler, inbox, table, pause, write):
    table.put(SERIES)
    wait(runtime, "5m")
    getattr(table, write)(SERIES | TYPOS["schedule"])
    pause(scheduler)
    assert "ten minutes" in scheduler.get("row").error
    getattr(table, write)(SERIES)
    wait(runtime, "1h")
    assert (scheduler.get("row").status, len(inbox.received)) == ("paused", 1)
    scheduler.resume("row")
    wait(runtime, "1h")
    assert len(inbox.received) == 3


def test_cancelling_a_series_with_a_typo_says_cancelled(runtime, scheduler, table):
    table.put(SERIES)
    table.set(TYPOS["option"])
    assert scheduler.cancel("row").outcome == "cancelled"
