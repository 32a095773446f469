"""Ids, repeats, times, payloads and refusals."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from botocore.exceptions import ReadTimeoutError

import duetime
from duetime import AwsError, InvalidInput, JsonText, Retry, Scheduler, StackNotFound, TargetNotAllowed, TaskConflict
from duetime.local.emulator import Answer
from duetime.model.times import DAY, HOUR, SECOND, iso, parse_instant
from duetime.tasks.create import schedule_batch
from tests.client.aids import HOOK, Tap, each_precision, results, rows, settle
from tests.support import START, wait

SOON = iso(START + 30 * SECOND)
QUEUE = "arn:aws:sqs:us-east-1:000000000000:inbox"


@each_precision
def test_the_target_receives_the_envelope_and_never_early(runtime, scheduler, inbox, precision):
    task = scheduler.schedule(inbox.arn, {"order": 42}, at=SOON, id="remind-42", precision=precision)
    assert (task.status, task.created, task.due_at) == ("scheduled", True, datetime.fromisoformat(SOON))
    settle(runtime)
    [(arrived, message)] = inbox.received
    assert message == {"id": "remind-42", "run_id": task.run_id, "due_at": SOON, "attempt": 1, "payload": {"order": 42}}
    assert arrived >= parse_instant(SOON)
    [attempt] = scheduler.history(task.id)
    assert attempt.path == {"exact": "queue"}.get(precision, precision)
    assert attempt.lateness_ms == arrived - parse_instant(SOON)
    assert scheduler.get(task.id).status == "done"


@each_precision
def test_the_same_request_is_the_same_task_even_after_it_ran(runtime, scheduler, inbox, precision):
    scheduler.schedule(inbox.arn, {"a": 1, "b": 2}, at=SOON, id="t", precision=precision)
    assert not scheduler.schedule(inbox.arn, {"b": 2, "a": 1}, at=SOON, id="t", precision=precision).created
    wait(runtime, "3d")  # by when its time would be refused in a new task
    repeat = scheduler.schedule(inbox.arn, {"a": 1, "b": 2}, at=SOON, id="t", precision=precision)
    assert (repeat.created, repeat.status) == (False, "done")
    settle(runtime)
    assert inbox.ids == ["t"]


def test_another_spelling_is_the_same_request(scheduler):
    scheduler.schedule(HOOK, id="t", after="90s", target_options={"timeout": 5})
    options = {"timeout": timedelta(seconds=5), "method": "POST"}
    assert not scheduler.schedule(HOOK, id="t", after=90, target_options=options, retry=Retry(), raw=False).created


def test_a_delay_is_a_repeat_while_unfinished_or_for_15_minutes(runtime, scheduler, inbox):
    def schedule_both():
        return [scheduler.schedule(inbox.arn, id=delay, after=delay).created for delay in ("1m", "1h")]

    assert schedule_both() == [True, True]
    wait(runtime, "14m")
    assert schedule_both() == [False, False]
    wait(runtime, "1m")
    assert schedule_both() == [True, False]
    wait(runtime, "1h")
    assert inbox.ids == ["1m", "1m", "1h"]


@each_precision
def test_a_cancelled_task_is_scheduled_anew_except_by_an_import(runtime, scheduler, inbox, precision):
    request = {"target": inbox.arn, "id": "t", "at": SOON, "precision": precision}
    scheduler.schedule(**request)
    scheduler.cancel("t")
    [imported] = schedule_batch(runtime.services.store, [request], importing=True)
    assert (imported.created, imported.status) == (False, "cancelled")
    assert scheduler.schedule(**request).created
    settle(runtime)
    assert inbox.ids == ["t"]


@each_precision
def test_another_request_conflicts_until_the_task_finishes(runtime, scheduler, inbox, precision):
    scheduler.schedule(inbox.arn, "first", at=SOON, id="t", precision=precision)
    with pytest.raises(TaskConflict, match=r"'t'.*replace"):
        scheduler.schedule(inbox.arn, "second", at=SOON, id="t", precision=precision)
    settle(runtime)
    assert scheduler.schedule(inbox.arn, "second", at=SOON, id="t", precision=precision).created
    settle(runtime)
    assert inbox.payloads == ["first", "second"]


@each_precision
def test_replace_pushes_a_reminder_back(runtime, scheduler, inbox, precision):
    for _ in range(4):
        task = scheduler.schedule(inbox.arn, after="2m", id="cart", replace=True, precision=precision)
        assert task.created
        wait(runtime, "90s")
    settle(runtime)
    [arrived] = inbox.times
    assert arrived >= parse_instant(task.due_at) == START + 390 * SECOND


def test_tasks_without_ids_never_collide(runtime, scheduler, inbox):
    for _ in range(4):
        scheduler.schedule(inbox.arn, "same", at=SOON)
    settle(runtime)
    assert len({message["run_id"] for _, message in inbox.received}) == 4


def test_a_time_with_no_zone_is_read_in_the_timezone(scheduler):
    task = scheduler.schedule("log:", at=datetime(2031, 6, 1, 9), timezone="Europe/London")
    assert task.due_at == datetime(2031, 6, 1, 8, tzinfo=UTC)
    assert scheduler.schedule("log:", cron="at(2031-06-01T09:00:00)", timezone="Europe/London").due_at == task.due_at


@each_precision
def test_a_time_in_the_past_runs_now(runtime, scheduler, inbox, precision):
    scheduler.schedule(inbox.arn, id="just", at=iso(START - 3 * SECOND), precision=precision)
    scheduler.schedule(inbox.arn, id="hours", at=iso(START - 23 * HOUR), precision=precision)
    scheduler.schedule(inbox.arn, id="years", cron="at(2021-05-01T09:00:00)", allow_past=True, precision=precision)
    wait(runtime, {"exact": "1s", "poll": "61s", "ttl": "14m"}[precision])
    assert sorted(inbox.ids) == ["hours", "just", "years"]


@each_precision
def test_long_delays_wait_in_the_table(runtime, scheduler, inbox, precision):
    tap = Tap(runtime, lambda call: call.operation == "SendMessageBatch")
    delays = [899 * SECOND, 901 * SECOND, 13 * HOUR, 400 * DAY]
    for delay in delays:
        scheduler.schedule(inbox.arn, delay, after=delay / SECOND, precision=precision)
    for pause in ("1d", "400d"):
        wait(runtime, pause)
        assert all(arrived >= START + message["payload"] for arrived, message in inbox.received)
    assert sorted(inbox.payloads) == delays
    assert max(entry.get("DelaySeconds", 0) for call in tap.calls for entry in json.loads(call.body)["Entries"]) <= 900


@each_precision
def test_payloads_arrive_value_for_value(runtime, scheduler, inbox, precision):
    payloads = [
        {"price": 19.99, "qty": 3, "ratio": 1.0, "big": 10**40},
        {"note": "", "tags": [], "meta": {}, "ref": None},
        *(None, "", "42", '{"a": 1}', 0, False, "é 🎉 \x00 \ud800 \uffff", "x" * (256 * 1024 - 2)),
    ]
    for position, payload in enumerate(payloads):
        scheduler.schedule(inbox.arn, payload, after=0, id=str(position), precision=precision)
    settle(runtime)
    received = dict(zip(inbox.ids, inbox.payloads, strict=True))
    for position, payload in enumerate(payloads):
        assert repr(received[str(position)]) == repr(scheduler.get(str(position)).payload) == repr(payload)


def test_raw_json_text_is_sent_digit_for_digit(runtime, scheduler, inbox):
    text = '{"pi": 3.14159265358979323846264338, "far": 1e400}'
    assert scheduler.schedule(inbox.arn, JsonText(text), after=0, raw=True).payload_json == text
    wait(runtime, "1s")
    assert runtime.emulator.ask("sqs", "ReceiveMessage", QueueUrl=inbox.url)["Messages"][0]["Body"] == text


@pytest.mark.parametrize("name", ["a b/c#d", '\'; DROP "x" ?', "日本語", "x" * 512, "duetime"])
def test_ids_and_groups_are_any_printable_text(runtime, scheduler, inbox, name):
    scheduler.schedule_many({"target": inbox.arn, "after": 5, "id": id, "group": name} for id in (name, "other"))
    wait(runtime, "6s")
    assert sorted(inbox.ids) == sorted(task.id for task in scheduler.list(group=name)) == sorted([name, "other"])
    assert results(scheduler, name) == ["delivered"]


REFUSED = [
    ({"after": None}, "exactly one of at, after, cron, every and rrule; found none"),
    ({"cron": "* * * * *"}, "found after and cron"),
    ({"after": "soon"}, "after: 'soon' is not a duration"),
    ({"after": None, "at": datetime(2031, 6, 1)}, "no zone"),
    ({"after": None, "at": 1924992000000}, "1924992000000 looks like milliseconds"),
    ({"after": None, "at": "2021-05-01T09:00Z"}, "allow_past"),
    ({"after": None, "cron": "at(2021-05-01T09:00:00)"}, "allow_past"),
    ({"after": None, "cron": "at(2032-03-14T02:30:00)", "timezone": "America/New_York"}, "clocks skip it"),
    ({"after": None, "cron": "0 0 30 2 *"}, "never fires"),
    ({"after": None, "every": "4s"}, "5s or more"),
    ({"after": None, "every": 0}, "5s or more"),
    ({"after": None, "every": "1h", "end": "2030-01-01T00:00Z"}, "never fires"),
    ({"after": None, "every": "1h", "max_runs": 0}, "max_runs"),
    ({"after": None, "every": "1h", "missed": "some"}, "'once', 'all' or 'skip'"),
    ({"max_runs": 3}, "recurring"),
    ({"timezone": "Europe/Londn"}, "Europe/Londn"),
    ({"precision": "fast"}, "'exact', 'poll' or 'ttl', not 'fast'"),
    ({"precison": "ttl"}, "Did you mean precision"),
    ({"id": ""}, "id: '' cannot be a name"),
    ({"id": "a\nb"}, "control characters"),
    ({"id": "é" * 257}, "512 bytes"),
    ({"id": 42}, "valid string, not 42"),
    ({"group": " "}, "group"),
    ({"retry": 0}, "retry.attempts"),
    ({"retry": {"tries": 3}}, "retry.tries is not an option. Use attempts"),
    ({"expires_after": 0}, "could never run"),
    ({"payload": "x" * 300_000}, "256 KB"),
    ({"target": "reminders"}, "'reminders' is not a target"),
    ({"target": None}, "target is required"),
    ({"target": QUEUE.replace("us-east-1", "useast1")}, "not a target"),
    ({"target": "https://sqs.us-east-1.amazonaws.com/000000000000/inbox"}, f"Use its ARN: {QUEUE}"),
    ({"target": "arn:aws:events:us-east-1:000000000000:event-busv2/a/b"}, "classic bus"),
    ({"target": "arn:aws:events:us-east-1:000000000000:event-bus/a", "raw": True, "payload": 1}, "JSON object"),
    ({"target": "arn:aws:sns:us-east-1:000000000000:a", "payload": "x" * 262_000}, "SNS takes"),
    ({"target": "arn:aws:states:us-east-1:000000000000:stateMachine:a", "payload": "x" * 262_100}, "Step Functions"),
    ({"target": "handler:missing"}, "no handler 'missing'"),
    ({"target": QUEUE, "target_options": {"wait": True}}, "target_options.wait is not an option"),
    ({"target": QUEUE, "target_options": {"text": True}}, "needs raw"),
    ({"target": HOOK, "target_options": {"timeout": "5m"}}, "at most delivery_timeout"),
    ({"target": HOOK, "target_options": {"headers": {"Webhook-Id": "x"}}}, "set by duetime"),
    ({"target": HOOK, "target_options": {"headers": {"X-A": "a\r\nX-B: b"}}}, "headers.X-A"),
    ({"target": HOOK, "target_options": {"max_per_second": 0}}, "max_per_second"),
]


def test_bad_input_is_explained_and_stores_nothing(runtime, scheduler):
    for options, hint in REFUSED:
        for call in (scheduler.schedule, scheduler.prepare):
            with pytest.raises(InvalidInput) as raised:
                call(**{"target": "log:", "after": "1m"} | options)
            assert hint in str(raised.value)
    assert rows(runtime) == []


def test_a_new_task_costs_one_request(runtime, scheduler):
    scheduler.schedule("log:", after="1d")
    tap = Tap(runtime)
    scheduler.schedule("log:", after="1d", id="new")
    assert tap.counts == {"PutItem": 1}


def test_a_write_whose_reply_is_lost_is_still_reported_as_created(runtime, scheduler):
    def lose_reply(call, transport):
        transport(call)
        raise ReadTimeoutError(endpoint_url="dynamodb")

    tap = Tap(runtime, lambda call: call.operation == "PutItem", [lose_reply])
    assert scheduler.schedule("log:", after="1d", id="t").created
    assert len(tap.calls) == 2


def test_a_target_must_be_allowed_and_a_deploy_is_noticed(runtime, scheduler):
    runtime.configure({"local": False})
    with pytest.raises(TargetNotAllowed, match="Add it to `allow`"):
        scheduler.schedule(HOOK, after="1d")
    runtime.configure({"allow": ["https://hooks.example.com/*"]})
    wait(runtime, "3s")
    assert scheduler.schedule(HOOK, after="1d").created


def test_trouble_with_parameter_store_does_not_stop_a_client_that_knows_its_stack(runtime, scheduler):
    scheduler.schedule("log:", after="1d")
    wait(runtime, "6m")
    tap = Tap(runtime, lambda call: call.service == "ssm", [Answer.error(400, "AccessDeniedException", "No")])
    assert scheduler.schedule("log:", after="1d").created
    assert tap.calls


def test_aws_errors_are_wrapped_with_a_remedy(runtime, scheduler):
    Tap(runtime, lambda call: call.service == "dynamodb", [Answer.error(400, "AccessDeniedException", "No")] * 99)
    for call in (
        lambda: scheduler.schedule("log:", after=5),
        lambda: scheduler.get("t"),
        lambda: scheduler.cancel("t"),
        lambda: scheduler.resume("t"),
        lambda: [*scheduler.list()],
        lambda: scheduler.cancel_group("g"),
        scheduler.hold,
    ):
        with pytest.raises(AwsError, match="client policy"):
            call()


def test_the_stack_comes_from_the_environment_and_is_not_asked_for_until_needed(runtime, monkeypatch):
    monkeypatch.setenv("DUETIME_STACK", "other")
    scheduler = Scheduler(session=runtime.session)
    with pytest.raises(StackNotFound, match="'other' in us-east-1"):
        scheduler.get("t")


def test_every_public_name_exists():
    assert all(getattr(duetime, name) for name in duetime.__all__)


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        (
            "from duetime import Scheduler",
            "typer rich ministack greenlet aws_lambda_powertools duetime.cli duetime.local",
        ),
        ("from duetime import Again, Fail, Run", "boto3 pydantic"),
    ],
)
def test_imports_stay_light(statement, unwanted):
    script = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert set(loaded.split()).isdisjoint(unwanted.split())


@each_precision
def test_prepared_entries_schedule_and_cancel(runtime, scheduler, inbox, precision):
    commit = runtime.session.client("dynamodb").transact_write_items
    scheduler.schedule(inbox.arn, "old", after=30, id="old", precision=precision)
    tap = Tap(runtime)
    entries = scheduler.prepare(inbox.arn, "new", after=30, precision=precision)
    assert tap.calls == [], "a task with no id needs no read"
    commit(TransactItems=[*entries, *scheduler.prepare_cancel("old")])
    settle(runtime)
    assert inbox.payloads == ["new"]
    assert scheduler.prepare_cancel("old") == []


@pytest.mark.parametrize(("zone", "name"), [(ZoneInfo("Asia/Tokyo"), "Asia/Tokyo"), (UTC, "UTC")])
def test_a_zone_object_stands_for_its_name(scheduler, zone, name):
    scheduler.schedule("log:", cron="0 9 * * *", timezone=zone, id="t")
    assert not scheduler.schedule("log:", cron="0 9 * * *", timezone=name, id="t").created
