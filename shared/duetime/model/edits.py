"""What each of a user's actions does to a task. An edit returns None where nothing needs writing."""

from dataclasses import replace

from duetime.errors import TaskConflict, TaskNotFound
from duetime.model import runs, series_edits
from duetime.model.digest import digest
from duetime.model.failed_runs import stands_for_failed_run
from duetime.model.options import Options, Precision, indexed
from duetime.model.request import Plan
from duetime.model.state import Arming, Origin, PendingRun, Progress, RunKind, Spec, TaskState, Ticket
from duetime.model.status import Change, Status
from duetime.model.times import HOUR, MINUTE
from duetime.model.waiting import out_of_line

# A request with `after` names no instant, so only a prompt repeat is taken for the same one.
REPEAT_WINDOW_MS = 15 * MINUTE
# This is longer than any lease, plus the clock skew that AWS tolerates on either side.
REPLACED_RUNS_END_WITHIN_MS = HOUR
MAX_REPLACED_TICKETS = 4


def create(
    current: TaskState | None, plan: Plan, task_id: str, *, token: str, now: int, importing: bool = False
) -> TaskState | None:
    if plan.request.replace:
        return series_edits.succeeding(plan.state(task_id, token, now), current, now)
    if current is None:
        return plan.state(task_id, derived_generation(plan), now)
    same = current.spec.request_digest == plan.digest
    if importing:
        if same or current.origin.tombstone:
            return None
        raise TaskConflict(f"The id {task_id!r} belongs to another task. Use another id, or replace it.")
    if not current.status.finished:
        if same or plan.describes(current):
            return None
        raise TaskConflict(
            f"The id {task_id!r} belongs to a different task, still {current.status}. "
            "Use another id, update or cancel that task, or set replace."
        )
    lapsed = plan.request.after is not None and now - current.origin.created_at >= REPEAT_WINDOW_MS
    if (same or plan.describes(current)) and not lapsed and current.status is not Status.CANCELLED:
        return None
    return series_edits.succeeding(plan.state(task_id, derived_generation(plan, current), now), current, now)


def derived_generation(plan: Plan, replaced: TaskState | None = None) -> str:
    """A repeated request gets the same ticket, even when TTL has just removed its row."""
    return digest(plan.digest, replaced.ticket.generation) if replaced else first_generation(plan.digest)


def first_generation(request_digest: str) -> str:
    return digest(request_digest, "")


def cancel(current: TaskState | None, task_id: str, now: int) -> TaskState | None:
    if current is None:
        # The row may be on its way through the TTL stream. A tombstone stops its restore.
        return _placeholder(task_id, Change.TOMBSTONE, Origin(created_at=now, tombstone=True))
    # A newer task with this id may be in the stream too, and would be restored over a restored row.
    task = as_never_restored(current)
    task = replace(
        task, progress=replace(task.progress, failure_key=task.progress.failure_key if task.origin.run_of else None)
    )
    if task.status in Change.CANCEL.sources:
        return task.after(Change.CANCEL, now)
    return None if task == current else task


def can_be_cancelled(task: TaskState) -> bool:
    """A series that is done may still have failed runs."""
    return task.status in Change.CANCEL.sources or task.progress.failure_key is not None


def awaits_correction(task: TaskState) -> bool:
    """Whether this is an unfinished series whose row its writer has spoilt."""
    return bool(task.series) and task.origin.unusable and task.status is Status.FAILED and not task.progress.ended_as


def erase(current: TaskState | None, task_id: str, now: int) -> TaskState | None:
    """Cancel the task, and keep nothing of it but its id, its status and its times."""
    if current and current.origin.run_of:
        raise TaskConflict(f"{task_id!r} is a failed run. Cancel it, or erase its series, {current.origin.run_of!r}.")
    task = cancel(current, task_id, now) or current
    if task is None or task.origin.tombstone or task.origin.erased:
        return None if task == current else task
    origin = Origin(created_at=task.origin.created_at, replaced_tickets=task.origin.replaced_tickets, erased=True)
    progress = Progress(finished_at=task.progress.finished_at, landing=task.progress.landing)
    # The digest stays, so that a late repeat of a request that has run is still known for one.
    spec = Spec(target="", payload="null", request_digest=task.spec.request_digest)
    return replace(task, spec=spec, progress=progress, origin=origin, unknown={})


def find_delivered(task: TaskState | None, ticket: Ticket, now: int) -> TaskState | None:
    """A cancel came after this ticket's delivery, but before the row showed it."""
    cancelled = task and task.status is Status.CANCELLED and task.ticket == ticket
    return task.after(Change.FIND_DELIVERED, now) if task and cancelled else None


def pause(task: TaskState, now: int, *, by_id: bool = False) -> TaskState | None:
    _require_unfinished(task, "paused")
    if task.status is Status.SCHEDULED:
        task = task.after(Change.PAUSE, now)
        return replace(
            task, progress=replace(task.progress, paused_at=now if task.series else None, paused_by_id=by_id)
        )
    newly_by_id = by_id and not task.progress.paused_by_id
    return replace(task, progress=replace(task.progress, paused_by_id=True)) if newly_by_id else None


def resume(task: TaskState, now: int) -> TaskState | None:
    _require_unfinished(task, "resumed")
    if task.status is Status.SCHEDULED:
        return None
    task = out_of_line(task.after(Change.RESUME, now), now)
    if task.series:
        task = runs.with_runs(*series_edits.skip_pause(task, now), now)
    return replace(task, progress=replace(task.progress, paused_at=None, paused_by_id=False))


def reschedule(task: TaskState, due: int, token: str, now: int) -> TaskState:
    _require_unfinished(task, "rescheduled")
    origin = replace(task.origin, moved_to=due if task.origin.restored_from else None)
    return replace(series_edits.move(task, due, token, now), origin=origin)


def update(task: TaskState, spec: Spec, now: int) -> TaskState:
    """Change what was asked for. Every run that is owed keeps its identity."""
    _require_unfinished(task, "updated")
    before = task
    task = replace(task, spec=replace(spec, series=task.series))
    if (spec.target, spec.options) != (before.spec.target, before.options):
        # A line or a timer that the old target and options gave it may not apply to the new ones.
        task = runs.with_runs(
            task,
            [_with_timer(run, before.options.precision, spec.options.precision) for run in runs.pending(task)],
            now,
        )
        task = out_of_line(task, now)
    return series_edits.with_series(task, spec.series, now) if spec.series and spec.series != before.series else task


def run_now(task: TaskState, token: str, now: int) -> TaskState:
    """A one-off task moves to now. A series gains a run, and keeps those that it owes."""
    _require_scheduled(task, "run")
    if task.series:
        return series_edits.with_extra_runs(
            task, [PendingRun(ticket=Ticket(now, token), fire_at=now, kind=RunKind.BY_HAND)], now
        )
    if task.ticket.attempt > 1 or task.due <= now:
        return runs.with_runs(task, [_hurried(runs.present(task), now)], now)
    return reschedule(task, now, token, now).rearmed(now, Precision.EXACT)


def retry(task: TaskState, now: int) -> TaskState:
    """Send the task's own failed run again, or bring forward the runs that are waiting to retry."""
    if task.origin.unusable and task.status is Status.FAILED:
        raise TaskConflict(f"The row {task.id!r} is not a usable task: {task.progress.error} Write it anew.")
    if stands_for_failed_run(task):
        again = series_edits.retried(task, RunKind.BY_HAND if task.series else task.progress.kind, now)
        return runs.with_runs(task.after(Change.RETRY, now), [again], now)
    if task.status is Status.PAUSED:
        _require_scheduled(task, "retried")
    if task.status is Status.FAILED:
        raise TaskConflict(f"The series {task.id!r} has no failed run left to retry.")
    if not runs.is_retrying(task):
        raise TaskConflict(f"The task {task.id!r} is {task.status}. Only a failed or retrying task can be retried.")
    return runs.with_runs(
        task, [_hurried(run, now) if run.ticket.attempt > 1 else run for run in runs.pending(task)], now
    )


def can_be_retried(task: TaskState, now: int) -> bool:
    """A retry that is due already gains nothing from being asked for again."""
    waits = any(run.ticket.attempt > 1 and run.fire_at > now for run in runs.pending(task))
    return waits or stands_for_failed_run(task)


def index_marker(task_id: str, group: str, now: int) -> TaskState:
    """A row that shows when its group's index has caught up. It is a tombstone, so listings pass over it."""
    marker = _placeholder(task_id, Change.TOMBSTONE, Origin(created_at=now, tombstone=True))
    return replace(marker, spec=replace(marker.spec, options=Options(group=group)))


def unusable(task_id: str, spec: Spec, problem: str, now: int) -> TaskState:
    """The failed task that stands for a row which cannot be run."""
    task = _placeholder(task_id, Change.REFUSE_ROW, Origin(created_at=now, changed_at=now, unusable=True))
    return replace(task, spec=spec, progress=replace(task.progress, error=problem[:1000]))


def as_users_write(edited: TaskState, previous: TaskState | None, token: str, now: int) -> TaskState:
    replaced, progress = edited.origin.replaced_tickets, edited.progress
    if previous and previous.ticket != edited.ticket:
        # The oldest ticket is kept, because in a quick string of edits it is the likeliest to have started.
        replaced = (*previous.origin.replaced_tickets[: MAX_REPLACED_TICKETS - 1], previous.ticket.key)
    if progress.corrections:
        # Only a ticket that the row has held can be running. One that is owed again will be counted as it ends.
        unsettled = {*replaced} - {run.ticket.key for run in runs.pending(edited)}
        latest = {
            correction.ticket: correction for correction in progress.corrections if correction.ticket in unsettled
        }
        progress = replace(progress, corrections=tuple(latest.values()))
    if edited.series and edited.status is Status.PAUSED and progress.paused_at is None:
        same_pause = (
            previous and previous.status is Status.PAUSED and previous.origin.created_at == edited.origin.created_at
        )
        progress = replace(progress, paused_at=(previous.origin.changed_at if previous and same_pause else now) - 1)
    origin = replace(edited.origin, changed_at=now, writer=token, replaced_tickets=replaced)
    return replace(edited, progress=progress, origin=origin)


def as_never_restored(task: TaskState) -> TaskState:
    """Nothing is restored over a task in this state."""
    return replace(task, origin=replace(task.origin, restored_from=None))


def existing(current: TaskState | None, task_id: str) -> TaskState:
    if current is None or current.origin.tombstone:
        raise TaskNotFound(task_id)
    return current


def _placeholder(task_id: str, change: Change, origin: Origin) -> TaskState:
    """A finished state for an id that has no usable task."""
    now = origin.created_at
    return TaskState(
        id=task_id,
        status=change.result,
        ticket=Ticket(now, "none"),
        spec=Spec(target="", payload="null"),
        arming=Arming(fire_at=now),
        progress=Progress(finished_at=now),
        origin=origin,
    )


def _hurried(run: PendingRun, now: int) -> PendingRun:
    return replace(run.firing_at(min(run.fire_at, now)), timer=Precision.EXACT, moved=False)


def _with_timer(run: PendingRun, old: Precision, new: Precision) -> PendingRun:
    return run if old is new or run.kind.extra else replace(run, timer=new if run.ticket.attempt == 1 else indexed(new))


def _require_scheduled(task: TaskState, action: str) -> None:
    if task.status is Status.PAUSED:
        raise TaskConflict(f"The task {task.id!r} is paused. Resume it first.")
    _require_unfinished(task, action)


def _require_unfinished(task: TaskState, action: str) -> None:
    if task.status.finished:
        said = "has already run" if task.status is Status.DONE else f"is {task.status}"
        remedy = "Retry it, or schedule it anew." if task.status is Status.FAILED else "Schedule it anew."
        raise TaskConflict(f"The task {task.id!r} {said}, so it cannot be {action}. {remedy}")
