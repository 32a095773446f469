"""This version beside a later one: unknown fields survive its writes, and a newer format is left alone."""

import json

import pytest

from duetime import NewerFormat, Scheduler
from duetime.model.times import DAY, HOUR, MINUTE
from tests.engine.stage import HOOK
from tests.support import START, wait

LATER = {"priority": "high", "series": {"tide": "low"}, "retry": {"jitter": 0.5}}
SERIES = {"id": "t", "every": "1h", "start": START / 1000, "retry": 2, "group": "g"}


def store_later_fields(stage, attribute):
    item = stage.item()
    state = json.loads(item["taskState"]["S"])
    if attribute == "taskState":
        value = state | {name: state[name] | v if name in state else v for name, v in LATER.items()}
    else:
        value = {f"{state['request']}#{state['created']}": LATER}
    stage.ask("PutItem", Item=item | {attribute: {"S": json.dumps(value)}, "taskLine": {"S": "7"}})


def later_fields(stage, attribute):
    item = stage.item()
    fields = json.loads(item.get(attribute, {"S": '{"":{}}'})["S"])
    [fields] = [fields] if attribute == "taskState" else fields.values()
    nested = {name: {k: v for k, v in fields.get(name, {}).items() if k in LATER[name]} for name in ("series", "retry")}
    return {"priority": fields.get("priority"), **nested}


def fail_once(stage):
    stage.during_delivery.append(lambda: 503)
    stage.execute(stage.hint())


WRITES = {
    "pause and resume": lambda stage: [stage.scheduler.pause("t"), stage.scheduler.resume("t")],
    "reschedule": lambda stage: stage.scheduler.reschedule("t", after="5m"),
    "run_now": lambda stage: stage.scheduler.run_now("t"),
    "cancel_group": lambda stage: stage.scheduler.cancel_group("g"),
    "a delivery": lambda stage: stage.execute(stage.hint()),
    "a failed attempt": fail_once,
    "a brake": lambda stage: [stage.scheduler.hold(), stage.execute(stage.hint())],
    "a restore": lambda stage: stage.catch(stage.delete()),
}


@pytest.mark.parametrize("attribute", ["taskState", "taskAdded"])
@pytest.mark.parametrize("write", WRITES)
def test_unknown_fields_survive_every_write(stage, write, attribute):
    stage.scheduler.schedule(HOOK, **SERIES)
    store_later_fields(stage, attribute)
    revision = stage.item()["taskRevision"]
    WRITES[write](stage)
    assert stage.item()["taskRevision"] != revision
    assert (later_fields(stage, attribute), stage.item()["taskLine"]) == (LATER, {"S": "7"})
    assert stage.scheduler.get("t").retry.attempts == 2


@pytest.mark.parametrize("attribute", ["taskState", "taskAdded"])
def test_a_new_task_does_not_inherit_them(stage, attribute):
    stage.scheduler.schedule(HOOK, **SERIES)
    store_later_fields(stage, attribute)
    stage.scheduler.schedule(HOOK, **SERIES, replace=True)
    assert later_fields(stage, attribute) == {"priority": None, "series": {}, "retry": {}}


def make_newer(stage, **options):
    hint = stage.schedule(group="g", **options)
    stage.ask("PutItem", Item=stage.item() | {"taskFormat": {"N": "2"}, "taskState": {"S": "in another shape"}})
    return hint, stage.item()


@pytest.mark.parametrize(
    "call",
    [
        *(Scheduler.get, Scheduler.cancel, Scheduler.prepare_cancel, Scheduler.pause, Scheduler.resume),
        *(Scheduler.run_now, Scheduler.retry),
        lambda scheduler, id: scheduler.reschedule(id, after="1h"),
        lambda scheduler, id: scheduler.schedule(HOOK, id=id, after="1h"),
        lambda scheduler, id: scheduler.schedule(HOOK, id=id, after="1h", replace=True),
        lambda scheduler, id: scheduler.prepare(HOOK, id=id, after="1h", replace=True),
        lambda scheduler, id: scheduler.cancel_group("g"),
        lambda scheduler, id: [*scheduler.list()],
    ],
)
def test_a_client_refuses_a_newer_format_and_writes_nothing(stage, call):
    _, stored = make_newer(stage)
    with pytest.raises(NewerFormat, match=r"'t' is stored in format 2.*Upgrade duetime"):
        call(stage.scheduler, "t")
    assert stage.item() == stored


def test_the_functions_leave_a_newer_format_alone_and_run_the_rest(stage):
    hint, stored = make_newer(stage, precision="poll")
    stage.schedule("other", id="other", precision="poll")
    stage.runtime.writes.enable()
    stage.execute(hint)
    stage.tick()
    wait(stage.runtime, "1s")
    assert (stage.payloads, stage.item(), stage.scheduler.history("t")) == (["other"], stored, [])


@pytest.mark.parametrize("precision", ["exact", "ttl"])
def test_a_newer_row_that_ttl_deletes_is_put_back_for_the_upgrade(stage, precision):
    _, stored = make_newer(stage, precision=precision)
    stage.host.sleep_until(START + DAY)
    deletion = stage.delete()
    for _ in range(2):
        assert stage.catch(deletion) == {"batchItemFailures": []}
    timers = {"ttl": {"N": str((START + DAY + HOUR) // 1000)}}
    timers |= {"taskDateTime": {"S": "2031-05-02#09:00#00"}} if precision == "exact" else {}
    assert (stage.item(), stage.received) == (stored | timers, [])


def test_nothing_is_restored_over_a_newer_row(stage):
    stage.schedule(at=START + MINUTE)
    deletion = stage.delete()
    _, stored = make_newer(stage)
    assert (stage.catch(deletion), stage.item()) == ({"batchItemFailures": []}, stored)


def publish(stage, **changes):
    settings = stage.runtime.settings.model_dump(mode="json") | changes
    request = {"Name": "/duetime/duetime", "Value": json.dumps(settings), "Type": "String", "Overwrite": True}
    stage.runtime.emulator.ask("ssm", "PutParameter", **request)
    return stage.runtime.scheduler()


def test_unknown_settings_are_ignored_at_every_level(stage):
    scheduler = publish(stage, later=1, targets={HOOK: {"max_in_flight": 2, "max_per_second": 5}})
    assert scheduler.schedule(HOOK, after="1h").created


def test_settings_that_cannot_be_read_ask_for_an_upgrade(stage):
    with pytest.raises(NewerFormat, match=r"settings of the stack 'duetime'\. Upgrade"):
        publish(stage, shards="auto").schedule(HOOK, after="1h")


def test_unknown_fields_of_the_brakes_survive(stage):
    table, key = stage.runtime.services.store.control.brakes_key
    ask = stage.runtime.emulator.ask
    ask("dynamodb", "PutItem", TableName=table, Item=key | {"value": {"S": '{"applied": {}, "ramps": {"log:": 3}}'}})
    stage.scheduler.hold("log:")
    stage.scheduler.release("log:")
    stored = json.loads(ask("dynamodb", "GetItem", TableName=table, Key=key)["Item"]["value"]["S"])
    assert stored == {"applied": {}, "lifted": {"log:": START}, "ramps": {"log:": 3}}
