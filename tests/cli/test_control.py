"""`cancel`, `reschedule`, `pause`, `resume`, `brakes`, `run` and `retry`."""

from tests.client.aids import HOOK, rows
from tests.support import wait

WHERE = "Stack duetime, account 000000000000, Region us-east-1"


def test_one_task_through_each_change(duetime, runtime, scheduler, inbox):
    for id in "ab":
        scheduler.schedule(inbox.arn, after="1h", id=id)
    for line, text, fields in (
        ("pause {}", "Paused a (paused", {"status": "paused"}),
        ("resume {}", "Resumed a (scheduled", {"status": "scheduled"}),
        ("reschedule {} --in 2h", "Moved a", {"due_at": "2031-05-01T11:00:20.000Z"}),
        (
            "reschedule {} --at 2031-06-01T09:00 --timezone Asia/Tokyo",
            "Moved a",
            {"due_at": "2031-06-01T00:00:00.000Z"},
        ),
        ("run {}", "Running a", {"due_at": "2031-05-01T09:00:20.000Z", "in_flight": False}),
    ):
        assert duetime.text(line.format("a")).startswith(text)
        assert duetime.json(line.format("b")).items() >= fields.items()
    wait(runtime, "1s")
    assert sorted(inbox.ids) == ["a", "b"]


def test_cancel_tells_each_outcome(duetime, runtime, scheduler, web):
    web.answer = lambda message: wait(runtime, "10s") or 200
    scheduler.schedule("log:", after="1h", id="cancelled")
    scheduler.schedule("log:", after=0, id="already_ran")
    scheduler.schedule(HOOK, after=0, id="in_flight")
    wait(runtime, "1s")
    assert "may still be delivered" in duetime.text("pause in_flight")
    for outcome, text, status in (
        ("cancelled", "Nothing more will be delivered", 0),
        ("in_flight", "a run had begun", 0),
        ("already_ran", "Too late", 0),
        ("not_found", "No task has the id", 1),
    ):
        assert text in duetime.text(f"cancel {outcome}", status)
        assert duetime.json(f"cancel {outcome}", status) == {"id": outcome, "outcome": outcome}


def test_groups(duetime, scheduler):
    scheduler.schedule_many({"target": "log:", "after": "1h", "group": group} for group in "aab")
    for command, done in (("pause", "Paused"), ("resume", "Resumed"), ("cancel", "Cancelled")):
        assert duetime.text(f"{command} --group b --dry-run") == f"Would {command} 1 task.\n"
        result = duetime.run(f"{command} --group a")
        assert (result.stdout, result.stderr.strip()) == (f"{done} 2 tasks.\n", WHERE)
        assert duetime.json(f"{command} --group b") == {"matched": 1, "changed": 1, "in_flight": [], "dry_run": False}


def test_brakes(duetime, runtime, scheduler, web):
    assert (duetime.text("brakes"), duetime.json("brakes")) == ("No brake is on.\n", {})
    result = duetime.run(f"pause --target {HOOK}")
    assert WHERE in result.stderr
    assert "exact address" in result.stderr
    assert (
        duetime.json("pause --all")["brakes"]
        == duetime.json("brakes")
        == dict.fromkeys([HOOK, "*"], "2031-05-01T09:00:20Z")
    )
    assert HOOK in duetime.text("brakes")
    scheduler.schedule(HOOK, after=0, id="t")
    assert f"Brakes on: {HOOK}." in duetime.text("resume --all")
    wait(runtime, "5m")
    assert (duetime.json("show t")["held"], web.ids) == (True, [])
    assert duetime.json(f"resume --target {HOOK}")["brakes"] == {}
    wait(runtime, "2m")
    assert web.ids == ["t"]


def test_retry(duetime, runtime, scheduler, web):
    web.answer = lambda message: 400 if message["attempt"] == 1 else 200
    scheduler.schedule_many({"target": f"{HOOK}/{id}", "after": 0, "id": id, "group": id} for id in "abcdef")
    scheduler.schedule(HOOK, after="2h", id="late")
    wait(runtime, "150m")
    assert duetime.text("retry a").startswith("Retrying a")
    assert duetime.json("retry b")["attempt"] == 2
    assert duetime.text(f"retry --target {HOOK}/c") == "Retrying 1 task.\n"
    changed = [duetime.json(f"retry {which}")["changed"] for which in ("--group d", "--since 1h", "--all")]
    assert changed == [1, 1, 2]
    wait(runtime, "1s")
    assert {task.status for task in scheduler.list()} == {"done"}


def test_a_dry_run_changes_nothing(duetime, runtime, scheduler):
    scheduler.schedule("log:", after="1h", id="t", group="g")
    before = rows(runtime)
    for line in ("cancel t", "pause t", "resume t", "retry t", "pause --all"):
        assert "Nothing was changed" in duetime.text(f"{line} --dry-run")
    for line in ("cancel --group g", "retry --all", "pause --target log:"):
        assert duetime.json(f"{line} --dry-run")["dry_run"]
    assert (rows(runtime), scheduler.brakes()) == (before, {})


def test_bad_input(duetime, runtime, scheduler):
    scheduler.schedule("log:", after="1h", id="t", group="g")
    before = rows(runtime)
    for line, hint in {
        "cancel": "exactly one of",
        "cancel t --group g": "exactly one of",
        "cancel --group ''": "cannot be a name",
        "pause t --all": "exactly one of",
        "pause --target ''": "not a target",
        "pause --target hooks.example.com/*": "matches no target",
        "pause --target hooks.example.com --dry-run": "not a target",
        "resume --all": "None is on",
        "resume x": "No task has the id 'x'",
        "run x": "No task has the id 'x'",
        "retry": "exactly one of",
        "retry t": "Only a failed or retrying task",
        "reschedule t": "exactly one of",
        "reschedule t --at 2020-01-01T00:00Z": "allow_past",
    }.items():
        assert hint in duetime.error(line)
    assert rows(runtime) == before


def test_each_changes_what_matches_and_wants_all_for_everything(duetime, scheduler):
    scheduler.schedule_many({"target": "log:", "id": id, "after": "1h"} for id in ("trial-1", "trial-2", "paid-1"))
    assert duetime.text("each reschedule --search trial --in 2d --dry-run") == "Would reschedule 2 tasks.\n"
    assert duetime.text("each reschedule --search trial --in 2d") == "Moved 2 tasks.\n"
    assert [run.id for run in scheduler.upcoming("1d")] == ["paid-1"]
    assert "--all" in duetime.error("each cancel")
    assert duetime.json("each cancel --all")["changed"] == 3
