"""Decides whether a claimed task is sent now, later or not at all."""

from duetime.engine.decisions import ClaimedTask, Complete, Decision, Leave, Release, Send, Wait
from duetime.errors import InvalidInput
from duetime.model import closures, progress, waiting
from duetime.model.brakes import Brakes
from duetime.model.outcome import Reply, Result
from duetime.model.times import SECOND
from duetime.storage.store import Store
from duetime.targets.driver import failure
from duetime.targets.registry import message_for

# A task is failed once this many executors have died while they were running nothing else.
MAX_DEATHS_ALONE = 3
# A longer wait is spent in the table, and not in a paid invocation that holds a claim.
MAX_WAIT_MS = 2 * SECOND


def screen(store: Store, claimed: ClaimedTask, brakes: Brakes) -> Decision:
    now = store.host.now()
    if claimed.task.arming.held_by:
        claimed = claimed._replace(task=waiting.at_its_turn(claimed.task, now))
    task = claimed.task
    if task.arming.fire_at > now + MAX_WAIT_MS:
        return Release(claimed)  # It was armed anew after the hint was made.
    try:
        if decision := reason_not_to_send(claimed, brakes, now):
            return decision
        return Send(claimed, message_for(task, store.settings))
    except InvalidInput as error:
        return Complete(claimed, failure(str(error), lasting=True), now, now)
    except Exception as error:
        return Leave(claimed, error)


def reason_not_to_send(claimed: ClaimedTask, brakes: Brakes, now: int) -> Complete | Release | Wait | None:
    """This is asked again at the moment of sending, because a task may have waited behind slow ones by then."""
    task, takeovers = claimed.task, claimed.claim.takeovers
    if brake := brakes.holding(task.spec.target):
        return Wait(claimed, brake)
    if claimed.claim.died_alone >= MAX_DEATHS_ALONE:
        crashed = Reply(Result.CRASHED, f"Its executor died {takeovers} times while running it.")
        return Complete(claimed, crashed, now, now)
    if task.options.calendar and (moved := closures.moved(task, max(now, task.arming.fire_at))):
        return Release(claimed, moved)
    return Complete(claimed, reply, now, now) if (reply := progress.reply_in_place_of_sending(task, now)) else None
