"""What a calendar does to the runs that a task owes.

Every other rule makes runs at the schedule's own times. `placed` is applied to the result, and again whenever the
calendar may have changed. It gives a run that has not begun its due time, and puts off any other until an opening.
"""

from dataclasses import replace
from operator import attrgetter

from duetime.errors import CalendarNotFound, InvalidInput
from duetime.model import landings, runs
from duetime.model.calendars import Calendar
from duetime.model.landings import FOREVER
from duetime.model.options import IfClosed, Precision
from duetime.model.outcome import CLOSED, Reply, Result
from duetime.model.placement import Placement
from duetime.model.series import Series
from duetime.model.spans import Span, Spans
from duetime.model.state import Closure, Landing, PendingRun, RunKind, TaskState
from duetime.model.status import Status
from duetime.model.times import DAY, wall_time

# A long closure leaves a span for each of its days, and the row must stay small.
MAX_SPANS_KEPT_APART = 16
_ALWAYS_OPEN = Calendar(name="")


def placed(task: TaskState, now: int) -> TaskState:
    if task.status.finished:
        return task
    if task.options.calendar is None:
        progress = task.progress
        is_placed = progress.landing or progress.closure or any(run.landing or run.closure for run in progress.waiting)
        return _freed(task, now) if is_placed else task
    return _placed(task, now)


def after_edit(task: TaskState, before: TaskState | None, now: int) -> TaskState:
    """A user's edit, placed. One that names a calendar anew raises InvalidInput if that cannot be used."""
    name, is_new = task.options.calendar, task.origin.changed_at == 0
    if name is None or task.status.finished or not (is_new or before is None or before.options.calendar != name):
        return placed(task, now)
    if (placement := task.placement) is None:
        raise InvalidInput(str(CalendarNotFound(name)))
    calendar = placement.times.calendar
    if calendar.timezone is None and (task.timing.timezone is None or task.spec.has_only_an_offset):
        raise InvalidInput(
            f"The calendar {name!r} uses the task's zone, and its time has only an offset. Set timezone."
        )
    if _outlasts_holidays(placement, task.ticket.due):
        raise InvalidInput(holidays_end(calendar))
    return placed(_begun(task, now) if is_new else task, now)


def moved(task: TaskState, now: int) -> TaskState | None:
    """The task once placed, or None if no run of it would move."""
    after, times = placed(task, now), attrgetter("ticket", "due", "fire_at")
    return None if after is task or [*map(times, runs.pending(after))] == [*map(times, runs.pending(task))] else after


def _begun(task: TaskState, now: int) -> TaskState:
    """A new series does not owe an occurrence that `previous` would have run before there was a series."""
    placement, run = task.placement, runs.present(task)
    if not (placement and task.series and placement.if_closed is IfClosed.PREVIOUS):
        return task
    following, _ = landings.without((Span(task.series, run.ticket.due - 1),), placement, now - 1)
    if (first := runs.successor(task, run, following, now)) is None:
        raise InvalidInput("The calendar moves every time of this schedule into the past. Use if_closed next.")
    return runs.with_runs(task, [first], now)


def refusal(task: TaskState, at: int) -> Reply | None:
    """Why the calendar ends this attempt without a delivery."""
    if task.options.calendar is None:
        return None
    if (placement := task.placement) is None:
        return Reply(Result.ERROR, f"There is no calendar {task.options.calendar!r}. Put it, or update the task.")
    if _outlasts_holidays(placement, at):
        return Reply(Result.ERROR, holidays_end(placement.times.calendar))
    return CLOSED if _is_skipped(runs.present(task), placement) else None


def holidays_end(calendar: Calendar) -> str:
    return (
        f"The holidays of the calendar {calendar.name!r} are known only until {calendar.holidays.known_until}. "
        "Upgrade the holidays package and put the calendar again, or give its dates in closed."
    )


def asked_for(task: TaskState, run: PendingRun) -> int:
    """The run's time before a spread or a calendar moved it."""
    if run.rescheduled:
        return run.ticket.due
    return runs.occurrence_of(task, run) or run.ticket.due - (task.spec.one_off.offset if task.spec.one_off else 0)


def moved_from(task: TaskState) -> int | None:
    """A run that was only squeezed within its spread has not been moved."""
    if task.progress.landing is None:
        return None
    asked = asked_for(task, runs.present(task))
    return None if asked <= task.due <= task.ticket.due else asked


def counting_early(task: TaskState, following: Spans, until: int, now: int) -> TaskState:
    """Note the occurrences that land by then, although their own times are still to come."""
    if (placement := task.placement) is None or placement.if_closed is IfClosed.NEXT:
        return task
    early = _unexpired((*task.progress.counted_early, *landings.within(following, placement, until=until)), now)
    return replace(task, progress=replace(task.progress, counted_early=landings.joined(early)[:MAX_SPANS_KEPT_APART]))


def _unexpired(spans: Spans, now: int) -> Spans:
    return tuple(ahead for span in spans if (ahead := span.past(now)).first() is not None)


def _outlasts_holidays(placement: Placement, at: int) -> bool:
    known_until = placement.times.calendar.holidays.known_until
    return known_until is not None and wall_time(at, placement.times.zone).date() > known_until


def _placed(task: TaskState, now: int) -> TaskState:
    if (placement := task.placement) is None:
        return task
    before, after = runs.pending(task), []
    for run in before:
        if _is_to_land(run, placement, now):
            task, run = _landed(task, run, placement, now)
        if not (task.status is Status.PAUSED or _is_skipped(run, placement)):
            run = _at_an_open_time(task, run, placement, now)
        after.append(run)
    return task if tuple(after) == before else runs.with_runs(task, after, now)


def _freed(task: TaskState, now: int) -> TaskState:
    """The task no longer has a calendar. A run that has begun keeps its due time."""
    task = _placed(replace(task, calendar=_ALWAYS_OPEN), now)
    owed = [replace(run, landing=None) if run.due == run.ticket.due else run for run in runs.pending(task)]
    return replace(runs.with_runs(task, owed, now), calendar=None)


def _is_to_land(run: PendingRun, placement: Placement, now: int) -> bool:
    """A run that has fallen due may have been sent, with its result lost, so it keeps its due time."""
    if run.landing is None or run.landing.ticket_due != run.ticket.due:
        return run.kind is RunKind.BACKFILL or not run.started
    return not run.started and run.due > now and run.landing.basis != placement.fingerprint


def _is_skipped(run: PendingRun, placement: Placement) -> bool:
    """A time that a user chose by hand is never skipped."""
    may_skip = placement.if_closed is IfClosed.SKIP and not (run.started or run.rescheduled)
    return may_skip and not placement.times.is_open(run.due)


def _landed(task: TaskState, run: PendingRun, placement: Placement, now: int) -> tuple[TaskState, PendingRun]:
    if run.kind is RunKind.BACKFILL:  # It is sent when its turn comes, with the due time that it would have had.
        return task, replace(
            run, landing=Landing(min(placement.landing(asked_for(task, run)), run.fire_at), "", run.ticket.due)
        )
    if task.series and not run.rescheduled:
        task, run = _with_reopened(task, run, placement, now)
        task, run = _with_fewer_spans(task, _first_to_land(task, run, placement, now), placement, now)
    asked = asked_for(task, run)
    if run.rescheduled and asked <= now:
        at = asked
    elif run.rescheduled and (placement.if_closed is IfClosed.SKIP or placement.times.is_open(asked)):
        at = placement.forwards(asked)
    else:
        at = placement.landing(asked)
    if at < min(run.due, now) and (placement.times.is_open(at) or run.due <= now):
        at = run.due if run.due <= now else _in_place_of_the_past(asked, placement, now)
    landed = replace(run, landing=Landing(at, placement.fingerprint, run.ticket.due))
    if at == run.due:
        return task, landed
    # A run that was moved back may be a minute from the closing, and only the exact timer is sure to meet that.
    timer = Precision.EXACT if at <= now or at < asked else task.options.precision
    return task, replace(landed, fire_at=at, timer=timer, closure=None)


def _in_place_of_the_past(asked: int, placement: Placement, now: int) -> int:
    if not placement.times.is_open(now) and (later := placement.forwards(asked)) > now:
        return later
    return placement.soonest(now)


def _with_reopened(task: TaskState, run: PendingRun, placement: Placement, now: int) -> tuple[TaskState, PendingRun]:
    """Occurrences that were counted ahead of their times are owed again, if the calendar now lets them run."""
    if not (run.landing and (early := _unexpired(task.progress.counted_early, now))):
        return task, run
    reopened = landings.within(early, placement, after=now)
    still_counted, count = landings.without(early, placement, FOREVER, after=now)
    task = replace(task, progress=replace(task.progress, counted_early=_unexpired(still_counted, now)))
    following = sorted((*reopened, *runs.ahead(task, run)), key=lambda each: (each.until is None, each.after))
    return runs.counted(task, skipped=-count), runs.followed_by(run, tuple(following))


def _first_to_land(task: TaskState, run: PendingRun, placement: Placement, now: int) -> PendingRun:
    """The run gives its place to an occurrence that lands before it. It gets the same ticket when its turn comes."""
    following, asked = runs.ahead(task, run), asked_for(task, run)
    if (rival := landings.first(following, placement)) is None or rival.at >= placement.landing(asked):
        return run
    span, due = following[rival.span], run.ticket.due
    own = Span(Series(start=asked, every=DAY, offset=due - asked), due - 1, due)
    others = [
        own,
        *following[: rival.span],
        *landings.split(span, rival.due - 1, rival.due),
        *following[rival.span + 1 :],
    ]
    rest = sorted(others, key=lambda each: (each.until is None, each.after))
    return runs.successor(task, run, (Span(span.series, rival.due - 1, rival.due), *rest), now) or run


def _with_fewer_spans(task: TaskState, run: PendingRun, placement: Placement, now: int) -> tuple[TaskState, PendingRun]:
    """Of the spans whose occurrences will all land together, one is kept. The others are counted at once."""
    if len(run.backlog) <= MAX_SPANS_KEPT_APART:
        return task, run
    kept, seen, merged = [], set(), 0
    for span in run.backlog:
        at, count = placement.landing((span.first() or 0) - span.series.offset), span.count(span.until or 0)
        if at > now and (span.series, at, count) in seen:
            merged += count
        else:
            kept.append(span)
        seen.add((span.series, at, count))
    return runs.counted(task, skipped=merged), replace(run, backlog=tuple(kept))


def _at_an_open_time(task: TaskState, run: PendingRun, placement: Placement, now: int) -> PendingRun:
    """A wait is worked out afresh from where it began, so that it follows a change to the calendar either way."""
    earlier_ms, since, is_overdue = run.closure or Closure()
    wanted = run.fire_at if since is None else since
    if since is None:
        is_overdue = wanted <= now and (run.started or run.rescheduled or wanted != run.due)
    if placement.times.is_open(wanted):
        at = wanted
    else:
        at = placement.soonest(wanted) if is_overdue else placement.forwards(wanted)
    if at < now < run.fire_at:  # A change has opened the calendar, and its wait is over.
        at = placement.soonest(now)
        closure = Closure(earlier_ms + now - wanted, now, True)
        if placement.times.is_open(now):
            closure = Closure(earlier_ms + at - wanted)
        return replace(run, fire_at=at, timer=Precision.EXACT, closure=closure)
    if (at := max(at, min(run.fire_at, now))) <= now and not placement.times.is_open(now):
        # It is late, and has missed that opening too.
        earlier_ms, wanted, is_overdue, at = earlier_ms + at - wanted, now, True, placement.soonest(now)
    if at > max(wanted, now) and not run.kind.extra:
        # The occurrences behind it cannot pass it, so it must not wait for longer than they do.
        following = landings.first_open(runs.ahead(task, run), placement, max(wanted, now - 1))
        at = min(at, following.at) if following else at
    if at == run.fire_at:
        return run
    return replace(run, fire_at=at, timer=Precision.EXACT, closure=Closure(earlier_ms, wanted, is_overdue))
