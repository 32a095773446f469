"""The runs that one task owes.

A row has one ticket, which stands for its present run. A series may owe other runs as well: its next
occurrence, runs by hand, failed runs that are being retried, and backfills. They wait in the row, each with
its own identity, and take the ticket in turn. So they never overlap, and whatever stops the row stops them all.
"""

from collections.abc import Container, Iterable
from dataclasses import replace
from itertools import dropwhile

from duetime.model import landings
from duetime.model.digest import digest
from duetime.model.options import Precision
from duetime.model.spans import Span, Spans
from duetime.model.state import Arming, PendingRun, RunKind, TaskState, Ticket
from duetime.model.status import Change, Status

# Each takes about 100 bytes of the row.
MAX_WAITING_RUNS = 1000


def present(task: TaskState) -> PendingRun:
    arming, progress = task.arming, task.progress
    return PendingRun(
        ticket=task.ticket,
        fire_at=arming.fire_at,
        timer=arming.timer,
        moved=arming.moved,
        kind=progress.kind,
        first_attempt=progress.first_attempt,
        backlog=progress.backlog,
        place=progress.place,
        stands_for=progress.stands_for,
        rescheduled=progress.rescheduled,
        landing=progress.landing,
        closure=progress.closure,
    )


def pending(task: TaskState) -> tuple[PendingRun, ...]:
    return () if task.status.finished else (present(task), *task.progress.waiting)


def scheduled_and_extra(task: TaskState) -> tuple[PendingRun | None, list[PendingRun]]:
    """The one run that holds the task's place in its schedule, and the others."""
    runs = pending(task)
    return next((run for run in runs if not run.kind.extra), None), [run for run in runs if run.kind.extra]


def with_runs(task: TaskState, runs: Iterable[PendingRun | None], now: int, first: Ticket | None = None) -> TaskState:
    """The task with these runs, or done if there are none. Of those that are due, `first` goes first, then the oldest.

    By default `first` is the present ticket, which an executor may be holding.
    """
    first = first or task.ticket
    order = sorted(filter(None, runs), key=lambda run: (max(run.fire_at, now), run.ticket != first, run.due))
    if not order:
        return replace(task, progress=replace(task.progress, waiting=())).after(Change.FINISH, now)
    run, arming = order[0], task.arming
    if (run.ticket, run.fire_at, run.timer) != (task.ticket, arming.fire_at, arming.timer):
        waited_ms = arming.waited_ms if run.ticket.run == task.ticket.run else 0
        arming = Arming(fire_at=run.fire_at, timer=run.timer, moved=run.moved, waited_ms=waited_ms)
    progress = replace(
        task.progress,
        kind=run.kind,
        first_attempt=run.first_attempt,
        backlog=run.backlog,
        place=run.place,
        stands_for=run.stands_for,
        rescheduled=run.rescheduled,
        landing=run.landing,
        closure=run.closure,
        waiting=tuple(order[1:]),
    )
    return replace(task, ticket=run.ticket, arming=arming, progress=progress)


def ahead(task: TaskState, run: PendingRun) -> Spans:
    """The occurrences that follow this run. For the scheduled run, the last span is the task's own schedule."""
    if run.kind.extra or task.series is None:
        return run.backlog
    return (*run.backlog, Span(task.series, run.ticket.due if run.place is None else run.place))


def followed_by(run: PendingRun, following: Spans) -> PendingRun:
    """The reverse of `ahead`. A run with a fresh allowance always stores its place, and the codec relies on that."""
    backlog = tuple(span for span in following if span.until is not None and span.first() is not None)
    place = next((span.after for span in following if span.until is None), None)
    return replace(run, backlog=backlog, place=None if place == run.ticket.due and run.first_attempt == 1 else place)


def successor(task: TaskState, run: PendingRun, following: Spans, now: int) -> PendingRun | None:
    """The run for the first of these occurrences."""
    following = tuple(dropwhile(lambda span: span.until is not None and span.first() is None, following))
    if not following or (due := following[0].first()) is None:
        return None
    generation = run.ticket.generation
    if due <= run.ticket.due and run.started:
        # That run was moved or put off past this occurrence. One of those that follow might get its ticket.
        generation = digest(generation, run.ticket.due)
    # A backlog that waited for a tick or a TTL deletion at each step might never be made up.
    timer = Precision.EXACT if due <= now else task.options.precision
    kind = RunKind.BACKFILL if run.kind.extra else RunKind.OCCURRENCE
    following_run = PendingRun(
        ticket=Ticket(due, generation), fire_at=max(due, now) if run.kind.extra else due, timer=timer, kind=kind
    )
    if task.series and (offset := following[0].series.offset) != task.series.offset:
        following_run = replace(following_run, stands_for=due - offset)
    return followed_by(following_run, (following[0].past(due), *following[1:]))


def without_same_landing(task: TaskState, run: PendingRun, following: Spans) -> tuple[Spans, int]:
    """Occurrences that a calendar lands on the run's own instant are one run with it."""
    if (placement := task.placement) is None:
        return following, 0
    return landings.without(following, placement, run.due, after=run.due - 1)


def occurrence_of(task: TaskState, run: PendingRun) -> int | None:
    """The unspread time of the occurrence that the run stands for. Neither a move nor a new spread changes it."""
    if task.series is None or run.kind not in (RunKind.OCCURRENCE, RunKind.BACKFILL):
        return None
    return run.ticket.due - task.series.offset if run.stands_for is None else run.stands_for


def is_retrying(task: TaskState) -> bool:
    tickets = (task.ticket, *(run.ticket for run in task.progress.waiting))
    return task.status is Status.SCHEDULED and any(ticket.attempt > 1 for ticket in tickets)


def has_runs_left(task: TaskState) -> bool:
    return task.series is None or task.series.max_runs is None or task.progress.runs < task.series.max_runs


def counted(task: TaskState, *, runs: int = 0, skipped: int = 0) -> TaskState:
    before = task.progress
    return replace(task, progress=replace(before, runs=before.runs + runs, skipped=before.skipped + skipped))


def corrected(task: TaskState, delivered: Container[str], now: int) -> TaskState | None:
    """The task once it is known that tickets which an edit took away were delivered all the same. None if none was."""
    corrections = task.progress.corrections
    if not (applied := [correction for correction in corrections if correction.ticket in delivered]):
        return None
    task = counted(task, runs=sum(c.runs for c in applied), skipped=sum(c.skipped for c in applied))
    task = replace(task, progress=replace(task.progress, corrections=tuple(c for c in corrections if c not in applied)))
    return task if has_runs_left(task) or task.status.finished else with_runs(task, scheduled_and_extra(task)[1], now)
