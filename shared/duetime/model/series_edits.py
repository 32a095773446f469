"""What users' actions do to the runs that a series owes. None of them drops a run without counting it."""

import math
from collections.abc import Container, Sequence, Set
from dataclasses import replace
from itertools import groupby, islice, takewhile
from operator import attrgetter

from duetime.errors import InvalidInput, TaskConflict
from duetime.model import failed_runs, landings, runs
from duetime.model.options import indexed
from duetime.model.placement import Placement
from duetime.model.series import Series
from duetime.model.spans import Span, Spans
from duetime.model.state import Correction, FailedRun, PendingRun, RunKind, TaskState, Ticket
from duetime.model.status import Change, Status
from duetime.model.times import MAX_CLOCK_SKEW_MS

MAX_BACKFILL_OCCURRENCES = 100_000
_GRID = attrgetter("cron", "every", "rrule", "timezone", "start")


def skip_pause(task: TaskState, now: int) -> tuple[TaskState, list[PendingRun | None]]:
    """Count the occurrences that fell due in the pause as skipped. Those that were owed before it stay owed.

    Returns the task and its runs, which the caller has yet to give it.
    """
    run, extra = runs.scheduled_and_extra(task)
    if run is None:
        return task, [*extra]
    # A series that was stored paused, or paused by the first release, has only the time of that write.
    paused_at = task.progress.paused_at or task.origin.changed_at - 1
    following, skipped = landings.without(runs.ahead(task, run), task.placement, now - 1, after=paused_at)
    task = runs.counted(task, skipped=skipped)
    task = replace(task, progress=replace(task.progress, paused_at=max(paused_at, now - 1)))
    if run.started or not paused_at < run.due < now:
        return task, [runs.followed_by(run, following), *extra]
    task = _withdrawing(runs.counted(task, skipped=1), run, runs=1, skipped=-1)
    return task, [runs.successor(task, run, following, now), *extra]


def move(task: TaskState, due: int, token: str, now: int) -> TaskState:
    """Move the scheduled run. It still stands for its occurrence, so that occurrence does not run as well."""
    run, extra = runs.scheduled_and_extra(task)
    if run is None:
        raise TaskConflict(f"The series {task.id!r} has no occurrence left to move. Use run_now, or update its end.")
    if run.due == run.fire_at == due:
        return task  # A new ticket would send it twice, if an executor held this one.
    if run.ticket.attempt > 1:
        # The target may have acted on an earlier attempt, so the run keeps its run_id and its due time.
        moved = replace(run.firing_at(due), timer=indexed(task.options.precision), moved=True)
        moved = runs.followed_by(replace(moved, first_attempt=run.ticket.attempt), runs.ahead(task, run))
        return runs.with_runs(task, [moved, *extra], now)
    moved = PendingRun(
        ticket=Ticket(due, token), fire_at=due, timer=task.options.precision, kind=run.kind, rescheduled=True
    )
    if task.series:
        following, merged = runs.without_same_landing(task, run, runs.ahead(task, run))
        following = following if task.status is Status.PAUSED else _split(following, task.series, now)
        moved = replace(runs.followed_by(moved, following), stands_for=runs.occurrence_of(task, run))
        task = _withdrawing(runs.counted(task, skipped=merged), run, runs=1)
    return runs.with_runs(task, [moved, *extra], now)


def with_series(task: TaskState, series: Series, now: int) -> TaskState:
    """Change the schedule from now on. What fell due under the old one stays owed.

    A new spread shifts the place in the schedule with it, so that no occurrence is passed over or met twice.
    """
    shift = series.offset - (task.series or series).offset
    task, owed = _up_to_date(task, now)
    if shift:
        owed = [replace(run, stands_for=runs.occurrence_of(task, run)) for run in owed]
    if not (same := same_firings(series, task)):
        shift = max(shift, 0)  # Other firings are not owed for the past.
    run = next((run for run in owed if not run.kind.extra), None)
    extra = [run for run in owed if run.kind.extra]
    before, task = task, replace(task, spec=replace(task.spec, series=series))
    if task.progress.counted_early and not (same and series.end == (before.series or series).end):
        task = replace(task, progress=replace(task.progress, counted_early=()))
    if run is None:
        nothing = PendingRun(ticket=Ticket(0, task.ticket.generation), fire_at=0)
        # Unless max_runs ended it, every occurrence of the old schedule has been dealt with.
        after = _last_dealt_with(before, now + MAX_CLOCK_SKEW_MS, now) if runs.has_runs_left(before) else now
        run = runs.successor(task, nothing, (Span(series, after + shift),), now)
    elif run.landing and not (run.started or run.rescheduled):
        task, run = _landed_run_with_series(before, task, run, shift, now)
    elif run.started or run.ticket.due <= now or run.place is not None:
        *earlier, last = _split(runs.ahead(before, run), series, now)
        following = Span(series, last.after + shift)
        if run.place is not None and not same:
            following = _going_on(before, series, run.place + 1, shift, now)
        run = runs.followed_by(run, (*earlier, following))
    else:
        due = run.ticket.due
        following = Span(series, due - 1 + shift) if same else _going_on(before, series, due, shift, now)
        # If the new schedule has this very ticket, it is counted when its turn comes. max_runs cannot wait for that.
        if series.max_runs or not following.includes(due):
            task = _withdrawing(task, run, runs=1)
        run = runs.successor(task, run, (following,), now)
    # A run that has been attempted is owed even if max_runs is now lower.
    return runs.with_runs(task, [run if runs.has_runs_left(task) or (run and run.started) else None, *extra], now)


def _landed_run_with_series(
    before: TaskState, task: TaskState, run: PendingRun, shift: int, now: int
) -> tuple[TaskState, PendingRun | None]:
    """A calendar may have left gaps among the occurrences ahead, and may hold back some that are past."""
    series, due, following = task.series, run.ticket.due, runs.ahead(before, run)
    assert series and before.series
    stays = min(due, run.due) <= now
    if not stays:
        following = tuple(sorted((Span(before.series, due - 1, due), *following), key=attrgetter("after")))
    past, ahead = zip(*(landings.split(span, now, now) for span in following), strict=True)
    if same_firings(series, before):
        ahead = tuple(Span(series, span.after + shift, span.until and span.until + shift) for span in ahead)
    else:
        dealt_with_before = min(span.first() or math.inf for span in ahead)
        going_on = _going_on(before, series, int(min(dealt_with_before, ahead[-1].after + 1)), shift, now)
        ahead, _ = landings.without((going_on,), task.placement and task.placement.unspread, now)
    if stays:
        return task, runs.followed_by(run, (*past, *ahead))
    if series.max_runs or not any(span.includes(due) for span in ahead):
        task = _withdrawing(task, run, runs=1)
    return task, runs.successor(task, run, (*past, *ahead), now)


def succeeding(task: TaskState, previous: TaskState | None, now: int) -> TaskState:
    """A series that takes the place of another counts that one's owed runs as skipped, and keeps its failed runs."""
    if not (previous and previous.series and task.series) or previous.status is Status.CANCELLED:
        return task
    previous = failed_runs.with_last_run_apart(previous)
    progress = replace(task.progress, failure_key=previous.progress.failure_key)
    task = replace(task, progress=progress, failed_runs=previous.failed_runs)
    for run in runs.pending(previous):
        if run.started or min(run.due, run.ticket.due) < now:
            task = runs.counted(task, skipped=1)
            task = _withdrawing(task, run, skipped=-1)
        # A calendar may hold back an occurrence whose own time has passed.
        rest, landed = landings.without(runs.ahead(previous, run), previous.placement, now - 1)
        task = runs.counted(task, skipped=landed + landings.without(rest, None, now - 1)[1])
    return task


def with_extra_runs(task: TaskState, extra: Sequence[PendingRun], now: int) -> TaskState:
    return owing(task, [*runs.pending(task), *extra], now)


def owing(task: TaskState, owed: Sequence[PendingRun], now: int) -> TaskState:
    """A series that has ended is opened again for them."""
    if task.status is Status.CANCELLED:
        raise TaskConflict(f"The series {task.id!r} is cancelled, so it sends nothing more. Schedule it anew.")
    if task.origin.unusable:
        raise TaskConflict(f"The row {task.id!r} is not a usable task: {task.progress.error} Correct it first.")
    if sum(1 + len(run.backlog) for run in owed) > runs.MAX_WAITING_RUNS:
        raise TaskConflict(
            f"The series {task.id!r} can owe {runs.MAX_WAITING_RUNS:,} separate runs at once. Wait for some to go."
        )
    task = failed_runs.with_last_run_apart(task)
    return runs.with_runs(task.after(Change.REOPEN, now) if task.status.finished else task, owed, now)


def retry_failed_runs(task: TaskState, failed: Sequence[TaskState], now: int) -> TaskState:
    """Take these failed runs back into their series."""
    if not all(failed_runs.belongs_to(run, task) for run in failed):
        raise TaskConflict(f"The series {task.id!r} was cancelled, and its failed runs with it.")
    task = with_extra_runs(task, [retried(run, RunKind.BY_HAND, now) for run in failed], now)
    return replace(task, failed_runs=(*task.failed_runs, *(FailedRun(run.ticket, retried=True) for run in failed)))


def retried(failed: TaskState, kind: RunKind, now: int) -> PendingRun:
    ticket = failed.ticket._replace(attempt=failed.ticket.attempt + 1)
    return PendingRun(
        ticket=ticket, fire_at=now, kind=kind, first_attempt=ticket.attempt, landing=failed.progress.landing
    )


def occurrences(series: Series, start: int, end: int) -> list[int]:
    """Every firing from `start` to `end`, as if the series had always existed."""
    firings = takewhile(lambda due: due <= end, series.without_start().firings(start - 1))
    if len(found := [*islice(firings, MAX_BACKFILL_OCCURRENCES + 1)]) > MAX_BACKFILL_OCCURRENCES:
        raise InvalidInput(f"The period holds over {MAX_BACKFILL_OCCURRENCES:,} occurrences. Backfill it in parts.")
    return found


def backfill(
    task: TaskState, series: Series, dues: Sequence[int], attempted: Set[int], skipped: Container[int], now: int
) -> tuple[TaskState | None, int]:
    """Add the occurrences that are neither attempted nor owed, and say how many those are.

    `attempted` holds unspread times. `skipped` holds the due times whose first ticket was used up in recording
    that they were skipped.
    """
    task, owed = _up_to_date(task, now)
    taken = attempted | {runs.occurrence_of(task, run) or run.ticket.due - series.offset for run in owed}
    owed_spans = [span for run in owed for span in runs.ahead(task, run)]
    # A series that has used up max_runs has no occurrence after its last run.
    last = math.inf if runs.has_runs_left(task) else _last_occurrence(series, taken)
    left_out = _left_out_by_calendar(task.placement, [due - series.offset for due in dues], taken)

    def first_attempt(due: int) -> int | None:
        if (unspread := due - series.offset) in left_out:
            return None
        if unspread in taken or unspread > last or any(s.includes(unspread + s.series.offset) for s in owed_spans):
            return None
        return 2 if due in skipped else 1

    # With the series' own generation, an occurrence has the run_id that it would have had on time.
    generation = next((run for run in owed if not run.kind.extra), task).ticket.generation
    added, count = [], 0
    for attempt, group in groupby(dues, first_attempt):
        if attempt is not None:
            stretch = [*group]
            count += len(stretch)
            for part in [stretch] if attempt == 1 else [[due] for due in stretch]:
                ticket = Ticket(part[0], generation, attempt)
                run = PendingRun(ticket=ticket, fire_at=now, kind=RunKind.BACKFILL, first_attempt=attempt)
                added.append(runs.followed_by(run, (Span(series.without_start(), part[0], part[-1]),)))
    return (owing(task, [*owed, *added], now) if added else None), count


def _left_out_by_calendar(placement: Placement | None, times: Sequence[int], taken: Set[int]) -> set[int]:
    """The times that the calendar skips, or makes one run with another."""
    if placement is None:
        return set()
    left_out, landed = set(), {*map(placement.landing, taken)}
    for time in times:
        if (at := placement.landing(time)) in landed or not placement.times.is_open(at):
            left_out.add(time)
        landed.add(at)
    return left_out


def _up_to_date(task: TaskState, now: int) -> tuple[TaskState, list[PendingRun]]:
    """The task and what it owes, less what a pause has skipped so far. It stays paused, even if that leaves nothing."""
    task, owed = skip_pause(task, now) if task.status is Status.PAUSED else (task, [*runs.pending(task)])
    return task, [run for run in owed if run]


def _last_occurrence(series: Series, times: Set[int]) -> int:
    span = Span(series, 0)
    return next((at for at in sorted(times, reverse=True) if span.includes(at + series.offset)), series.start - 1)


def _split(following: Spans, series: Series, now: int) -> Spans:
    """End the last span now, and go on with this schedule."""
    *backlog, last = following
    return (*backlog, replace(last, until=now), Span(series, max(now, last.after)))


def same_firings(series: Series, task: TaskState) -> bool:
    return task.series is not None and _GRID(series) == _GRID(task.series)


def _going_on(task: TaskState, series: Series, dealt_with_before: int, shift: int, now: int) -> Span:
    """Where other firings take over. A run that was moved earlier may stand for the first of them too."""
    following = Span(series, _last_dealt_with(task, dealt_with_before, now) + shift)
    old = Span(task.series or series, 0, dealt_with_before - 1)
    while (due := following.first()) is not None and old.includes(due - series.offset + old.series.offset):
        following = following.past(due)
    return following


def _last_dealt_with(task: TaskState, before: int, now: int) -> int:
    """The caller's clock may be slow, so occurrences that seem to it to lie ahead may have run already."""
    last, limit = now, min(before, now + MAX_CLOCK_SKEW_MS)
    while task.series and (due := task.series.next_after(last)) is not None and due < limit:
        last = due
    return last


def _withdrawing(task: TaskState, run: PendingRun, *, runs: int = 0, skipped: int = 0) -> TaskState:
    """An executor may deliver the run's ticket all the same. The counts are then corrected by this much."""
    corrections = (*task.progress.corrections, Correction(run.ticket.key, runs, skipped))
    return replace(task, progress=replace(task.progress, corrections=corrections))
