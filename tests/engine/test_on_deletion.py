import pytest
from botocore.exceptions import ReadTimeoutError

from duetime import AwsError, TaskNotFound
from duetime.local.emulator import Answer
from duetime.model.times import DAY, HOUR, MINUTE, SECOND
from tests.engine.stage import HOOK
from tests.support import START, wait


def test_every_stored_ttl_is_epoch_seconds_rounded_up(stage):
    stage.schedule(id="exact", at=START + 1)
    stage.schedule(id="ttl", at=START + 1, precision="ttl")
    assert stage.item("exact")["ttl"] == {"N": str((START + HOUR) // SECOND + 1)}
    assert stage.item("ttl")["ttl"] == {"N": str(START // SECOND + 1)}
    assert "taskDateTime" not in stage.item("ttl")


def test_a_ttl_deletion_runs_the_task_and_keeps_its_row(stage):
    stage.schedule(precision="ttl")
    stage.catch(stage.delete())
    assert (stage.payloads, stage.status()) == (["first"], "done")
    assert [attempt.path for attempt in stage.scheduler.history("t")] == ["ttl"]
    assert stage.item()["ttl"] == {"N": str((START + 14 * DAY) // SECOND)}


def test_a_manual_delete_is_not_an_expiry(stage):
    stage.schedule()
    stage.catch(stage.delete(by_ttl=False))
    assert (stage.received, stage.item()) == ([], None)


@pytest.mark.parametrize("finish", ["deliver", "cancel"])
def test_the_expiry_of_a_finished_task_does_nothing(stage, finish):
    hint = stage.schedule()
    stage.execute(hint) if finish == "deliver" else stage.scheduler.cancel("t")
    stage.received.clear()
    stage.catch(stage.delete())
    assert (stage.received, stage.item()) == ([], None)


def test_a_deletion_in_mid_run_that_arrives_three_days_later_repeats_nothing(stage):
    deletions = []
    stage.during_delivery.append(lambda: deletions.append(stage.delete()))
    stage.execute(stage.schedule())
    wait(stage.runtime, "3d")
    stage.catch(*deletions)
    assert (stage.payloads, stage.status()) == (["first"], "done")


def test_a_task_moved_before_its_deletion_fires_only_at_the_new_time(stage):
    old = stage.schedule()
    wait(stage.runtime, "2h")
    stage.scheduler.reschedule("t", after="1d")
    stage.execute(old)
    assert stage.received == []
    assert int(stage.item()["ttl"]["N"]) * SECOND > stage.host.now() + DAY


def test_moving_a_task_after_its_deletion_makes_no_stub(stage):
    stage.schedule()
    stage.delete()
    with pytest.raises(TaskNotFound):
        stage.scheduler.reschedule("t", after="1d")
    assert stage.item() is None


def test_a_create_repeated_just_after_the_deletion_is_the_same_ticket(stage):
    deletions = []
    stage.during_delivery.append(lambda: deletions.append(stage.delete()))
    hint = stage.schedule()
    stage.execute(hint)
    assert stage.schedule() == hint
    stage.catch(*deletions)
    stage.execute(hint)
    assert (stage.payloads, stage.status()) == (["first"], "done")


def test_a_restore_never_overwrites_a_users_write(stage):
    stage.schedule()
    deletion = stage.delete()
    stage.schedule("second", at=START + MINUTE)
    stage.catch(deletion)
    assert (stage.received, stage.scheduler.get("t").payload) == ([], "second")


def test_tasks_that_missed_their_own_timers_are_all_restored_before_any_runs(stage):
    for n in range(3):
        stage.schedule(n, id=f"t{n}")
    present = []
    stage.during_delivery.append(lambda: present.extend(bool(stage.item(f"t{n}")) for n in range(3)))
    stage.catch(*(stage.delete(f"t{n}") for n in range(3)))
    assert present == [True] * 3


def test_a_failed_restore_is_reported_and_its_replay_repeats_nothing(stage):
    for n in range(3):
        stage.schedule(n, id=f"t{n}")
    records = [stage.delete(f"t{n}") for n in range(3)]
    stage.before("TransactWriteItems", lambda _: Answer.error(400, "AccessDeniedException", "no"), containing=b'"t1"')
    reply = stage.catch(*records)
    assert reply == {"batchItemFailures": [{"itemIdentifier": records[1]["dynamodb"]["SequenceNumber"]}]}
    assert stage.catch(*records[1:]) == {"batchItemFailures": []}
    assert stage.payloads == [0, 2, 1]


def test_a_ttl_task_is_retried_on_time_by_the_poller(stage):
    stage.schedule(precision="ttl")
    stage.during_delivery.append(lambda: 503)
    stage.catch(stage.delete())
    wait(stage.runtime, "1m")
    stage.tick()
    assert [message["attempt"] for message in stage.received] == [1, 2]


def two_deletions(stage):
    stage.schedule("old", at=START + MINUTE)
    older = stage.delete()
    stage.schedule("new", at=START + MINUTE, replace=True)
    return older, stage.delete()


def test_an_old_task_does_not_displace_a_newer_one_by_expiring_twice(stage):
    older, newer = two_deletions(stage)
    stage.catch(older)
    older_again = stage.delete()
    stage.catch(newer, older_again)
    assert stage.scheduler.get("t").payload == "new"


def test_a_pause_and_a_move_between_two_restores_hold_and_lose_nothing(stage):
    older, newer = two_deletions(stage)
    stage.catch(older)
    stage.scheduler.pause("t")
    moved = stage.scheduler.reschedule("t", after="1d")
    stage.catch(newer)
    task = stage.scheduler.get("t")
    assert (task.payload, task.status, task.due_at) == ("new", "paused", moved.due_at)


def test_a_move_does_not_pass_to_a_task_that_was_written_after_it(stage):
    stage.schedule("old", at=START + MINUTE)
    stage.catch(stage.delete())
    stage.scheduler.reschedule("t", after="2m")
    older = stage.delete()
    stage.schedule("new", at=START + 30 * MINUTE, replace=True)
    newer = stage.delete()
    stage.catch(older)
    stage.catch(newer)
    assert (stage.scheduler.get("t").payload, stage.hint().fire_at) == ("new", START + 30 * MINUTE)


@pytest.mark.parametrize("ran", [False, True])
def test_a_cancel_between_two_restores_stops_the_newer_task_too(stage, ran):
    older, newer = two_deletions(stage)
    wait(stage.runtime, "1m" if ran else "0s")
    stage.catch(older)
    stage.scheduler.cancel("t")
    wait(stage.runtime, "1m")
    stage.catch(newer)
    assert stage.payloads == (["old"] if ran else [])


def test_a_stream_with_a_backlog_only_restores_and_the_poller_runs(stage):
    for n in range(50):
        stage.schedule(n, id=f"t{n}", precision="ttl")
    records = [stage.delete(f"t{n}") for n in range(50)]
    wait(stage.runtime, "5m")
    stage.catch(*records)
    assert stage.received == []
    stage.tick()
    assert sorted(stage.payloads) == [*range(50)]


def test_a_move_that_landed_unheard_just_before_a_deletion_is_not_reported_as_not_found(stage):
    def land_and_expire(call):
        if call.operation != "UpdateItem" or deletions:
            return stage.runtime.answer(call)
        stage.runtime.answer(call)
        deletions.append(stage.delete())
        raise ReadTimeoutError(endpoint_url="here")

    deletions = []
    stage.schedule(at=START + HOUR)
    stage.runtime.transport = land_and_expire
    with pytest.raises(AwsError, match="may have changed it"):
        stage.scheduler.reschedule("t", after=0)
    stage.catch(*deletions)
    assert stage.payloads == ["first"]


@pytest.mark.parametrize("move", [lambda s: s.reschedule("t", after=0), lambda s: s.run_now("t")])
def test_a_task_moved_between_the_restores_of_two_equal_rows_runs_once(stage, move):
    deletions = []
    for _ in range(2):
        stage.schedule(at=START + MINUTE)
        deletions.append(stage.delete())
    stage.catch(deletions[0])
    move(stage.scheduler)
    stage.execute(stage.hint())
    wait(stage.runtime, "2m")
    stage.catch(deletions[1])
    assert (stage.payloads, stage.status()) == (["first"], "done")


def test_of_two_deletions_in_a_batch_the_older_never_comes_back(stage):
    old = stage.schedule()
    first = stage.delete()
    stage.schedule()
    stage.scheduler.reschedule("t", after="1m")
    second = stage.delete()
    tickets = []
    stage.runtime.emulator.listeners.append(lambda change: tickets.append((change.new or {}).get("taskTicket")))
    stage.catch(first, second)
    assert {"S": old.ticket} not in tickets
    assert stage.hint().fire_at == START + MINUTE


def test_a_put_that_ttl_deletes_before_it_is_taken_up_keeps_the_run_that_it_wiped_out(stage):
    row = {"id": {"S": "t"}, "target": {"S": HOOK}, "ttl": {"N": str(START // SECOND)}}
    stage.runtime.writes.enable()
    for step in (lambda: stage.ask("PutItem", Item=row), lambda: stage.scheduler.cancel("t")) * 2:
        step()
        wait(stage.runtime, 0)
    stage.ask("PutItem", Item=row)
    wait(stage.runtime, 0)
    stage.execute(stage.hint())
    stage.runtime.writes.enable(False)
    stage.ask("PutItem", Item=row)
    stage.catch(stage.delete())
    assert (len(stage.received), stage.status()) == (1, "done")
