"""Reads a series that the first release has written. That release knows of one run only, and may drop it.

So a row that owes more, or that has a rule or a calendar, notes how this version left it. If a client of the first
release has edited it since, the edit is made again from that note, by today's rules.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from duetime.errors import TaskConflict
from duetime.model import edits, runs
from duetime.model.options import Precision
from duetime.model.state import RunKind, TaskState, Ticket
from duetime.model.status import Status

NOTE = "as_left"
# That release takes a series with neither cron nor every for damaged, so a rule is stored beside this expression.
STAND_IN_CRON = "cron(0 0 31 12 ? 2199)"
Note = list[Any]


def note_of(task: TaskState) -> Note | None:
    progress, arming = task.progress, task.arming
    owes_more = progress.waiting or progress.backlog or progress.place or progress.paused_at
    is_beyond_it = owes_more or task.options.calendar or (task.series and task.series.rrule)
    if task.series is None or task.status.finished or not (is_beyond_it or progress.kind is not RunKind.OCCURRENCE):
        return None
    return [task.origin.writer, task.status, task.ticket.key, arming.fire_at, arming.timer, progress.first_attempt]


def was_edited(task: TaskState, note: Note | None) -> bool:
    return note is not None and note[0] != task.origin.writer


def series_of(stored: TaskState, note: Note | None, resume_at: int | None) -> TaskState:
    """In `resume_at` that release noted the occurrence that a run by hand went ahead of."""
    if note and was_edited(stored, note) and stored.status is not Status.CANCELLED:
        return _edited_again(stored, note, by_hand=resume_at is not None)
    run = runs.present(stored)
    if resume_at is None:
        # It retried only a series' last run, which had been counted already.
        retried = run.kind is RunKind.OCCURRENCE and run.first_attempt > 1 and run.place is None
        return replace(stored, progress=replace(stored.progress, kind=RunKind.BY_HAND)) if retried else stored
    ticket = Ticket(resume_at + (resume_at == stored.ticket.due), run.ticket.generation)
    resumed = replace(run, ticket=ticket, fire_at=ticket.due, timer=stored.options.precision, first_attempt=1)
    waiting = (resumed, *stored.progress.waiting)
    return replace(
        stored, progress=replace(stored.progress, kind=RunKind.BY_HAND, backlog=(), place=None, waiting=waiting)
    )


def _edited_again(stored: TaskState, note: Note, *, by_hand: bool) -> TaskState:
    _, status, ticket, fire_at, timer, first_attempt = note
    now, generation = stored.origin.changed_at, stored.ticket.generation
    task = replace(
        stored,
        status=Status(status),
        ticket=Ticket.from_key(ticket),
        arming=replace(stored.arming, fire_at=int(fire_at), timer=Precision(timer)),
        progress=replace(stored.progress, first_attempt=int(first_attempt), finished_at=None),
    )
    has_new_run = generation != task.ticket.generation
    with suppress(TaskConflict):
        if stored.status is not Status.PAUSED:
            task = edits.resume(task, now) or task
        if has_new_run:
            task = (
                edits.run_now(task, generation, now)
                if by_hand
                else edits.reschedule(task, stored.ticket.due, generation, now)
            )
    if stored.status is Status.PAUSED and task.status is Status.SCHEDULED:
        return edits.pause(task, now) or task
    return task
