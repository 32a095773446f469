"""What joining and leaving a gate's line does to a task. It spends no attempt there."""

from dataclasses import replace

from duetime.model.gates import Cause, cause_of
from duetime.model.options import Precision, indexed
from duetime.model.progress import expiry_of
from duetime.model.retry import DEFAULT_RETRY
from duetime.model.state import Arming, TaskState
from duetime.model.times import MINUTE

# A task that would expire, or use up its retries, sooner than this does not wait for a destination to recover.
MIN_WAIT_MS = 10 * MINUTE


def waits_for(task: TaskState) -> Cause | None:
    return cause_of(task.arming.held_by) if task.arming.held_by else None


def retry_period(task: TaskState) -> int:
    return (task.options.retry or DEFAULT_RETRY).period(task.run_id)


def outlasts_outages(task: TaskState) -> bool:
    expiry = expiry_of(task)
    return retry_period(task) >= MIN_WAIT_MS and (expiry is None or expiry - task.due >= MIN_WAIT_MS)


def gives_up_at(task: TaskState, now: int) -> int:
    """When its retries would have run out. A retry that comes to the gate later than that still waits a little."""
    period, began = retry_period(task), max(task.due + task.closed_ms, task.origin.changed_at)
    is_untried = task.ticket.attempt == task.progress.first_attempt  # Its retries would begin only now.
    return max(began + period, now + (period if is_untried else min(period, MIN_WAIT_MS)))


def in_line(task: TaskState, key: str, now: int, until: int | None = None) -> TaskState:
    """At `until`, or when it expires, the task is looked at again wherever it stands in the line."""
    cause, arming = cause_of(key), task.arming
    if cause.is_destination and until is None:  # The gate is open, but it may close before the task's turn.
        until = max(gives_up_at(task, now), now + MIN_WAIT_MS)
    deadlines = [] if cause is Cause.BRAKE else [until, (expiry := expiry_of(task)) and expiry + 1]
    held = Arming(
        fire_at=arming.fire_at,
        timer=Precision.POLL,
        waited_ms=arming.waited_ms,
        held_by=key,
        held_at=max(now, arming.fire_at) if cause is Cause.LIMIT else None,
        held_until=min(filter(None, deadlines), default=None),
    )
    return replace(task, arming=held)


def at_its_turn(task: TaskState, now: int) -> TaskState:
    """The wait for a limit is kept apart from lateness. A retry that was backing off for its destination is due now."""
    arming = task.arming
    if arming.held_at is not None:
        waited_ms = arming.waited_ms + max(0, now - arming.held_at)
        return replace(task, arming=replace(arming, waited_ms=waited_ms, held_at=max(now, arming.held_at)))
    if arming.backing_off and arming.fire_at > now:
        return replace(task, arming=replace(arming, fire_at=now))
    return task


def deadline_in(task: TaskState, key: str, now: int) -> int:
    """A task keeps the deadline that it was given on joining the line. Making a probe does not put it off."""
    return (task.arming.held_by == key and task.arming.held_until) or gives_up_at(task, now)


def backing_off(task: TaskState, key: str, now: int, until: int) -> TaskState:
    """A retry waits in its closed gate's line, from which it comes forward if the gate opens first."""
    held = in_line(task, key, now, until)
    return replace(held, arming=replace(held.arming, backing_off=True))


def out_of_line(task: TaskState, now: int) -> TaskState:
    """The task back on an ordinary timer. If it joins a line again, its firing time gives it the same place."""
    if task.arming.held_by is None:
        return task
    waited_ms = at_its_turn(task, now).arming.waited_ms
    arming = Arming(fire_at=task.arming.fire_at, timer=indexed(task.options.precision), waited_ms=waited_ms)
    return replace(task, arming=arming)


def let_through(task: TaskState, now: int) -> TaskState:
    """The task has had its turn, and any executor may run it at once."""
    arming = out_of_line(at_its_turn(task, now), now).arming
    return replace(task, arming=replace(arming, timer=Precision.EXACT, has_slot=waits_for(task) is not Cause.BRAKE))
