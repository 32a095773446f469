"""The released client on a stack of a later version. It drops fields that it does not know, and misreads a newer
format, so later versions must keep both out of its way.
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from duetime.config.file import Config
from duetime.config.settings import for_clients
from duetime.storage.attributes import FORMAT_VERSION
from tests.dev.servers import Dev

ROOT = Path(__file__).parents[2]
NEW_OPTION = '    colour: str | None = Field(default=None, description="An option of a later version.")\n'
DAY_SECONDS = 86_400
CLIENT = "import duetime\nscheduler = duetime.Scheduler()\n"


class Later:
    """The current code with one line added, which declares an option."""

    def __init__(self, folder):
        package = shutil.copytree(ROOT / "shared" / "duetime", folder / "duetime")
        for name in ("functions", "stacks"):
            shutil.copytree(ROOT / name, package / name)
        with (package / "model" / "options.py").open("a") as options:
            options.write(NEW_OPTION)
        self.folder = folder
        self.dev = Dev(folder, env={"PYTHONPATH": str(folder)})

    def run(self, *arguments):
        environment = self.dev.env | {"PYTHONPATH": str(self.folder)}
        command = [sys.executable, "-m", "duetime", *arguments]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def show(self, task_id):
        return json.loads(self.run("show", task_id, "--json"))

    def item(self, task_id):
        request = {"TableName": "duetime-tasks", "Key": {"id": {"S": task_id}}}
        return self.dev.session.client("dynamodb").get_item(**request)["Item"]

    def put(self, item):
        self.dev.session.client("dynamodb").put_item(TableName="duetime-tasks", Item=item)


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    later = Later(tmp_path_factory.mktemp("later"))
    try:
        later.dev.ready()
        yield later
    finally:
        later.dev.kill_group()


def as_released(released, later, code):
    return released.python(CLIENT + code, env={"AWS_ENDPOINT_URL": later.dev.url})


def test_the_released_client_cannot_erase_a_later_option(released, later):
    later.run("schedule", "log:", "--id", "kept", "--every", "1h", "--start", "2099-01-01T00:00Z", "--colour", "red")
    as_released(released, later, "scheduler.pause('kept'); scheduler.reschedule('kept', after='9d')")
    later.dev.scheduler.resume("kept")
    assert (later.show("kept")["status"], later.show("kept")["colour"]) == ("scheduled", "red")

    as_released(released, later, "scheduler.schedule('log:', id='kept', after='1d', replace=True)")
    assert later.show("kept")["colour"] is None


def test_the_released_client_leaves_endpoints_and_their_tasks_whole(released, later):
    scheduler = later.dev.scheduler
    secret = scheduler.endpoints.put("acme", "http://127.0.0.1:9/closed").secret
    scheduler.schedule("endpoint:acme", id="to-acme", after="1d", target_options={"method": "GET"})
    edits = "scheduler.pause('to-acme'); scheduler.resume('to-acme'); scheduler.reschedule('to-acme', after='9d')"
    assert "endpoint:acme" in as_released(released, later, f"{edits}; print(scheduler.get('to-acme').target)")
    task = scheduler.get("to-acme")
    assert (task.status, task.target, task.target_options) == ("scheduled", "endpoint:acme", {"method": "GET"})
    assert scheduler.endpoints.secret("acme") == secret


@pytest.mark.parametrize(
    ("edits", "by_hand"),
    [
        ("scheduler.resume(id)", 0),
        ("scheduler.resume(id); scheduler.run_now(id)", 1),
        ("scheduler.reschedule(id, after='400d'); scheduler.resume(id)", 0),
    ],
)
def test_the_released_client_cannot_drop_the_runs_that_a_series_owes(released, later, edits, by_hand):
    scheduler, now = later.dev.scheduler, int(time.time())
    task = scheduler.schedule("log:", every="30d", start=now + DAY_SECONDS, paused=True)
    assert scheduler.backfill(task.id, start=now - 90 * DAY_SECONDS, end=now).added == 3
    as_released(released, later, f"id = {task.id!r}; {edits}")
    later.dev.until(
        lambda: (
            len(scheduler.history(task.id)) == 3 + by_hand and scheduler.get(task.id).due_at.timestamp() > now + 3600
        )
    )
    days_ahead = (scheduler.get(task.id).due_at.timestamp() - now) // DAY_SECONDS
    assert (days_ahead, scheduler.get(task.id).recurrence.runs) == (400 if "400d" in edits else 1, 0)
    assert {attempt.result for attempt in scheduler.history(task.id)} == {"delivered"}


def test_the_released_client_can_edit_tasks_with_a_rule_or_a_calendar(released, later):
    scheduler = later.dev.scheduler
    scheduler.calendars.put("weekdays", days="MON-FRI")
    scheduler.calendars.close("weekdays", "2099-01-05")
    options = {"rrule": "FREQ=WEEKLY;INTERVAL=2", "start": "2099-01-03T09:00Z", "calendar": "weekdays"}
    series = scheduler.schedule("log:", id="rule", **options)
    scheduler.schedule("log:", id="once", at="2099-01-03T09:00Z", calendar="weekdays")

    edits = "scheduler.pause('rule'); scheduler.resume('rule'); scheduler.reschedule('once', at='2099-02-02T09:00Z')"
    edits += "; scheduler.hold('log:'); scheduler.release('log:'); print(scheduler.get('rule').status)"
    assert as_released(released, later, edits) == "scheduled\n"

    later.dev.until(lambda: int(later.item("rule")["taskFireAt"]["N"]) == series.due_at.timestamp() * 1000)
    assert (scheduler.get("rule").recurrence, scheduler.get("rule").run_id) == (series.recurrence, series.run_id)
    assert (scheduler.get("once").due_at.month, scheduler.get("once").calendar) == (2, "weekdays")
    assert as_released(released, later, "print(scheduler.cancel('rule').outcome)") == "cancelled\n"
    assert scheduler.get("rule").status == "cancelled"


def test_one_line_declares_an_option_and_it_captures_nothing_of_the_users(later):
    row = {"target": {"S": "log:"}, "after": {"S": "1d"}, "group": {"S": "rows"}}
    later.put(row | {"id": {"S": "own"}, "colour": {"S": "mine"}})
    later.put(row | {"id": {"S": "ours"}, "task:colour": {"S": "blue"}})
    later.dev.until(lambda: all("taskStatus" in later.item(task_id) for task_id in ("own", "ours")))
    assert (later.show("own")["colour"], later.show("ours")["colour"]) == (None, "blue")

    later.run("export", "rows.csv", "--group", "rows")
    later.run("import", "rows.csv", "--id-prefix", "copy-")
    assert later.show("copy-ours")["colour"] == "blue"

    (later.folder / "users.csv").write_text("id,target,after,colour\nfile,log:,1d,green\n")
    later.run("import", "users.csv")
    assert (later.show("file")["colour"], later.show("file")["payload"]) == (None, {"colour": "green"})


def test_a_stack_with_a_newer_format_can_shut_the_released_client_out(released, later):
    later.dev.scheduler.schedule("log:", id="newer", after="1d")
    later.put(stored := later.item("newer") | {"taskFormat": {"N": str(FORMAT_VERSION + 1)}})
    ssm = later.dev.session.client("ssm")
    published = ssm.get_parameter(Name="/duetime/duetime")["Parameter"]["Value"]
    hidden = json.loads(published) | {"tasks_table": "upgrade-duetime", "true_tasks_table": "duetime-tasks"}
    ssm.put_parameter(Name="/duetime/shut", Value=json.dumps(hidden), Type="String")

    cancel = "try:\n    duetime.Scheduler('shut').cancel('newer')\nexcept duetime.AwsError:\n    print('refused')"
    assert as_released(released, later, cancel) == "refused\n"
    assert later.item("newer") == stored
    assert json.loads(later.run("schedule", "log:", "--in", "1d", "--stack", "shut", "--json"))["created"]


def test_the_template_shuts_the_released_client_out_once_the_format_is_newer():
    assert ("true_tasks_table" in (ROOT / "stacks" / "template.yaml").read_text()) == (FORMAT_VERSION > 1)


def test_the_released_client_can_read_the_settings_of_a_stack_with_later_limits(released):
    config = Config(allow=["https://*"], notify="https://app.example/", targets={"https://*": {"max_per_minute": 5}})
    names = {"stack": "s", "tasks_table": "t", "runs_table": "r", "queue_url": "q"}
    settings = json.dumps(for_clients(config.behaviour()) | names)
    code = f"from duetime.settings import Settings\nprint([*Settings.model_validate_json({settings!r}).targets])"
    assert "https://*" in released.python(code)
