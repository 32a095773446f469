import csv
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duetime.local.emulator import Answer
from duetime.model.options import Precision
from duetime.model.own_tasks import CANARY_ID
from duetime.model.payload import JsonText
from duetime.model.request import Request
from duetime.tasks.own_tasks import put_own_task
from duetime.tasks.schedules import out_of_step, sync_schedules
from duetime.transfer.cells import read_cell, write_cell
from duetime.transfer.export import COLUMNS
from tests.support import wait

QUEUE = "arn:aws:sqs:us-east-1:000000000000:inbox"
TASKS = {
    "=cmd|' /C calc'!A0": {"after": "1h", "payload": -5, "group": "@all"},
    "'=quoted": {"after": "1h", "payload": "=SUM(A1)", "group": " padded "},
    "007": {"at": "2031-06-01T09:00:00.123Z", "payload": "007", "precision": "ttl", "spread": "1h", "paused": True},
    "digits": {"after": "2h", "payload": JsonText('{"n": 0.12345678901234567890123,\r\n "s": "é\\n\u2028, \\""}')},
    "empty": {"after": "2h", "payload": "", "retry": {}},
    "large": {"after": "2h", "payload": '"' * 130_000},
    "text": {"after": "3h", "payload": "hi", "raw": True, "target_options": {"text": True}, "expires_after": "90s"},
    "cron": {"cron": "0 9 * * MON", "timezone": "Asia/Tokyo", "spread": "10m", "missed": "skip", "max_runs": 4},
    "rate": {"every": "90m", "start": "2031-04-01T00:07Z", "end": "2031-07-01T00:00Z", "retry": {"backoff": "1m"}},
}


def snapshot(scheduler):
    tasks = {
        task.id: (task.model_dump(exclude={"created_at", "run_id"}), task.payload_json) for task in scheduler.list()
    }
    return {task_id: (fields, payload.split()) for task_id, (fields, payload) in tasks.items()}


@pytest.fixture
def tasks(scheduler):
    for task_id, options in TASKS.items():
        scheduler.schedule(QUEUE, id=task_id, **options)
    return snapshot(scheduler)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_an_export_imports_as_the_same_tasks(duetime, runtime, scheduler, tasks, name):
    assert json.loads(duetime("export", name, "--json").stdout) == {"exported": len(TASKS), "file": name}
    assert duetime("import", name).stdout == f"Stored 0 tasks; {len(TASKS)} there already.\n"
    for task_id in tasks:
        runtime.emulator.ask(
            "dynamodb", "DeleteItem", TableName=runtime.settings.tasks_table, Key={"id": {"S": task_id}}
        )
    assert duetime("import", name).stdout == f"Stored {len(TASKS)} tasks.\n"
    assert snapshot(scheduler) == tasks


def test_every_option_has_a_column():
    assert {*Request.model_fields} - {name.removeprefix("task:") for name in COLUMNS} == {"after", "replace"}


def test_no_cell_is_a_formula(duetime, tasks):
    duetime("export", "out.csv", "--bom")
    csv.field_size_limit(2**20)
    with Path("out.csv").open(encoding="utf-8", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert {"\ufeffid", "'-5", "'@all"} <= {*cells}
    assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]


@settings(derandomize=True, database=None)
@given(st.text("'=-@ \ta", max_size=5))
def test_a_cell_reads_back_as_it_was_written(text):
    assert read_cell(write_cell(text)) == text


def test_only_what_is_left_to_run_is_exported(duetime, runtime, scheduler):
    scheduler.schedule("log:", id="done", after="5s")
    scheduler.schedule("log:", id="series", every="1d", max_runs=5, group="g")
    scheduler.schedule("log:", id="overdue", after="5s", paused=True)
    wait(runtime, "36h")

    def exported(*options):
        return {row["id"]: row for row in json.loads(duetime("export", "--json", *options).stdout)}

    rows = exported()
    assert (rows.keys(), rows["series"]["max_runs"], rows["overdue"]["allow_past"]) == ({"series", "overdue"}, 3, True)
    assert ([*exported("--status", "done")], [*exported("--group", "g")]) == (["done"], ["series"])


def test_a_failed_export_leaves_the_earlier_file(duetime, runtime, tasks):
    Path("out.csv").write_text("earlier")
    runtime.transport = lambda call: Answer.error(400, "AccessDeniedException", "No.")
    assert duetime("export", "out.csv").exit_code == 1
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("out.csv", "earlier")]


@pytest.mark.parametrize("flags", [(), ("--replace",)])
def test_an_export_of_a_series_that_has_run_since_adds_no_run(duetime, runtime, scheduler, flags):
    scheduler.schedule("log:", every="1h", max_runs=9, id="plan")
    wait(runtime, "1m")
    duetime("export", "out.csv")
    wait(runtime, "1h")
    result = duetime("import", "out.csv", *flags)
    assert "has run since the export" in result.stdout + result.stderr
    assert (scheduler.get("plan").recurrence.max_runs, scheduler.get("plan").recurrence.runs) == (9, 2)


def test_a_series_with_no_runs_left_is_exported_as_its_last_run(duetime, runtime, scheduler):
    scheduler.schedule("log:", every="1h", max_runs=2, id="plan")
    wait(runtime, "2h")
    duetime("export", "out.csv", "--status", "done")
    duetime("import", "out.csv", "--id-prefix", "copy-")
    assert (scheduler.get("copy-plan").recurrence, scheduler.get("copy-plan").due_at) == (
        None,
        scheduler.get("plan").due_at,
    )


def test_an_export_holds_the_files_schedules_and_importing_it_leaves_them_the_files(runtime, scheduler, duetime):
    entries, store = {"hourly": {"target": "log:", "every": "1h"}}, runtime.services.store
    sync_schedules(store, entries)
    put_own_task(store, CANARY_ID, Precision.TTL, runtime.host.now() + 10**8)
    wait(runtime, "1m")
    assert duetime("export", "tasks.jsonl").exit_code == 0
    assert [json.loads(line)["id"] for line in Path("tasks.jsonl").read_text().splitlines()] == ["hourly"]
    imported = duetime("import", "tasks.jsonl", "--json")
    assert (imported.exit_code, json.loads(imported.stdout)["created"]) == (0, 0)
    assert sync_schedules(store, {}).changes == {"hourly": "removed"}


@pytest.mark.parametrize("options", [(), ("--replace",)])
def test_an_import_leaves_the_files_schedules_to_the_file(runtime, scheduler, load, options):
    sync_schedules(runtime.services.store, {"a": {"target": "log:", "cron": "0 2 * * *"}})
    report = load("id,target,cron,paused\na,log:,0 3 * * *,true\nb,log:,0 3 * * *,\n", *options)
    assert (report["exit"], report["created"], report["unchanged"]) == (0, 1, 1)
    assert "Pause it" in report["warnings"][0]["message"]
    assert not out_of_step(runtime.services.store)


@pytest.mark.parametrize("name", ["tasks.csv", "tasks.jsonl"])
def test_calendars_and_rules_survive_an_export(duetime, scheduler, name):
    scheduler.calendars.put("awake", hours="08:00-21:00")
    night = {"at": "2031-06-01T23:00", "timezone": "Asia/Tokyo", "spread": "1h", "if_closed": "previous"}
    scheduler.schedule("log:", id="once", calendar="awake", **night)
    scheduler.schedule("log:", id="rule", calendar="awake", rrule="FREQ=WEEKLY;INTERVAL=2;BYHOUR=6;COUNT=9")
    before = snapshot(scheduler)
    duetime("export", name)
    assert json.loads(duetime("import", name, "--json").stdout)["unchanged"] == 2
    for task_id in before:
        scheduler.cancel(task_id)

    assert duetime("import", name, "--replace").exit_code == 0
    assert snapshot(scheduler) == before


def test_a_column_named_calendar_stays_the_users_own(load, scheduler):
    scheduler.calendars.put("weekdays", days="MON-FRI")
    table = "id,target,at,calendar\na,log:,2031-06-01T09:00Z,weekdays\n"
    assert "There is no calendar 'work'" in str(load(table, "--calendar", "work", "--dry-run"))

    load(table)
    load(table, "--column", "calendar=calendar", "--id-prefix", "ours-")

    assert (scheduler.get("a").payload, scheduler.get("a").calendar) == ({"calendar": "weekdays"}, None)
    assert scheduler.get("ours-a").due_at.day == 2
