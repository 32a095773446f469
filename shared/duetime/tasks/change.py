"""Everything that a user can do to one task that exists."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from duetime.errors import InvalidInput, TaskConflict
from duetime.model import edits, series_edits
from duetime.model.failed_runs import stands_for_failed_run
from duetime.model.options import check_name
from duetime.model.outcome import Result
from duetime.model.plain_edits import despite_refusal
from duetime.model.redaction import unmasked
from duetime.model.request import NOT_UPDATED, TIMINGS, Request, check_recent, first_firing
from duetime.model.restating import changed_request
from duetime.model.runs import is_retrying, pending
from duetime.model.state import TaskState, Ticket
from duetime.model.status import Status
from duetime.model.times import Instant, Length, millis, named_instant, parse_duration, parse_instant
from duetime.model.validation import validate
from duetime.model.views import Backfill, Cancellation, Task
from duetime.platform.host import batched
from duetime.storage.store import Store
from duetime.tasks import failed_runs
from duetime.tasks.create import CheckRequest
from duetime.tasks.editor import Applied, Edit, Editor
from duetime.tasks.erase import erase_records
from duetime.tasks.in_flight import find_runs
from duetime.tasks.validate import check_request, require_endpoint


def cancellation(task_id: str) -> Edit:
    return Edit(check_name(task_id), lambda task, _, now: edits.cancel(task, task_id, now), overrides=True)


def erasure(task_id: str) -> Edit:
    return Edit(check_name(task_id), lambda task, _, now: edits.erase(task, task_id, now), overrides=True)


def pausing(task_id: str, *, by_id: bool = False) -> Edit:
    return _of_existing(
        task_id, lambda task, _, now: despite_refusal(task, partial(edits.pause, now=now, by_id=by_id), now)
    )


def resuming(task_id: str) -> Edit:
    return _of_existing(task_id, lambda task, _, now: despite_refusal(task, partial(edits.resume, now=now), now))


def retrying(task_id: str) -> Edit:
    return _of_existing(task_id, lambda task, _, now: edits.retry(task, now))


def cancel(store: Store, task_id: str) -> Cancellation:
    return _cancellation_of(store, task_id, Editor(store).apply_one(cancellation(task_id)).before)


def erase(store: Store, task_id: str) -> Cancellation:
    result = _cancellation_of(store, task_id, Editor(store).apply_one(erasure(task_id)).before)
    erase_records(store, {task_id: [*store.runs.since(task_id, 0)]})
    return result


def reschedule(
    store: Store, task_id: str, *, at: Instant | None, after: Length | None, timezone: str | None, allow_past: bool
) -> Task:
    due = _new_time(store, at, after, timezone, allow_past)
    return _stop(store, _of_existing(task_id, lambda task, token, now: edits.reschedule(task, due, token, now)))


def update(store: Store, task_id: str, changes: Mapping[str, Any], check: CheckRequest | None = None) -> Task:
    """A change to None puts that option back to its default."""
    if not changes:
        raise InvalidInput("update was given nothing to change. Name the payload, the target or an option.")
    applied = Editor(store).apply_one(updating(store, task_id, changes, check))
    if "group" in changes:
        failed_runs.follow_group(store, applied.task)
    return _stopped(store, applied)


def updating(store: Store, task_id: str, changes: Mapping[str, Any], check: CheckRequest | None = None) -> Edit:
    check = check or partial(check_request, settings=store.settings)
    if refused := next((name for name in NOT_UPDATED if name in changes), None):
        raise InvalidInput(f"update cannot change {refused}. {NOT_UPDATED[refused]}")
    if unknown := changes.keys() - Request.model_fields.keys():
        validate(Request, {"target": "log:"} | dict.fromkeys(unknown))  # This names the nearest option.

    def decide(task: TaskState, token: str, now: int) -> TaskState | None:
        if task.status.finished:
            return edits.update(task, task.spec, now)  # It raises the conflict.
        if not changes:
            return None
        if task.series and (changes.get("at"), changes.get("after")) != (None, None):
            raise InvalidInput("A series has no at or after. Use reschedule to move its next occurrence.")
        asked = changed_request(task, changes)
        plan = check(asked | {"target_options": unmasked(asked.get("target_options"), task.options.target_options)})
        if plan.spec.target != task.spec.target:
            require_endpoint(store, plan)
        spec = replace(plan.spec_continuing(task, task.origin.created_at, now), request_digest=task.spec.request_digest)
        if (spec.series is None) != (task.series is None):
            raise InvalidInput("update cannot turn a one-off task into a series, or back. Schedule it with replace.")
        if task.spec.one_off and changes.keys().isdisjoint({"timezone", *TIMINGS}):
            spec = replace(spec, one_off=task.spec.one_off)
        if spec.series and spec.series != task.series:
            first_firing(spec.series, spec.series.start)  # A schedule that never fires is a mistake.
        updated = edits.update(task, spec, now)
        if task.series is None and not changes.keys().isdisjoint(TIMINGS):
            updated = edits.reschedule(updated, plan.state(task.id, token, now).ticket.due, token, now)
        # The writer of a plain row no longer decides what it asks for.
        return (
            None if updated == task else replace(updated, origin=replace(updated.origin, plain=False, plain_time=None))
        )

    return _of_existing(task_id, decide)


def pause(store: Store, task_id: str) -> Task:
    return _stop(store, pausing(task_id, by_id=True))


def resume(store: Store, task_id: str) -> Task:
    return Task.of(Editor(store).apply_one(resuming(task_id)).task)


def run_now(store: Store, task_id: str) -> Task:
    return _stop(store, _of_existing(task_id, edits.run_now))


def retry(store: Store, task_id: str) -> Task:
    """For a series, or one of its failed runs, this returns the series."""
    editor, [row] = Editor(store), store.tasks.read([check_name(task_id)])
    task = edits.existing(editor.task_of(row), task_id)
    if task.origin.run_of and task.status is Status.FAILED:
        series_id, failed = task.origin.run_of, [task]
    else:
        series_id, failed = task_id, failed_runs.listed(store, task)
        if not failed or stands_for_failed_run(task) or is_retrying(task):
            task = editor.apply_one(retrying(task_id)._replace(row=row)).task
    taken = 0
    for batch in batched((run.id for run in failed), failed_runs.RUNS_PER_WRITE):
        try:
            task, count = failed_runs.retry(store, series_id, batch)
        except TaskConflict as error:
            if not taken:
                raise
            raise TaskConflict(f"{taken:,} of {len(failed):,} failed runs are being retried. {error}") from None
        taken += count
    return Task.of(task)


def backfill(store: Store, task_id: str, *, start: Instant, end: Instant, timezone: str | None = None) -> Backfill:
    counts = {"added": 0, "left_out": 0}
    attempted, skipped, history_read = set[int](), set[int](), False

    def decide(task: TaskState, _token: str, now: int) -> TaskState | None:
        nonlocal history_read
        if (series := task.series) is None:
            raise TaskConflict(f"The task {task_id!r} is not a series, so it has no occurrences to backfill.")
        first, last = (
            named_instant(name, time, timezone or series.timezone) for name, time in (("start", start), ("end", end))
        )
        if first is None or last is None or first > min(last, now):
            raise InvalidInput("backfill needs a start in the past, and an end that is no earlier.")
        dues = series_edits.occurrences(series, first, min(last, now))
        # The records are read after the row. A run that has left the row since then makes this write fail.
        # A moved run's record may be anywhere, so the first try reads them all, and notes the moved runs that are owed.
        for record in store.runs.since(task_id, first if history_read else 0):
            due, outcome = Ticket.from_key(record.ticket).due, record.outcome
            if history_read and due > last:
                break
            if outcome and outcome.reply.result is Result.SKIPPED:
                skipped.add(due)
            elif outcome and outcome.occurrence:
                attempted.add(outcome.occurrence)
            else:  # It had no spread, or it is a claim or a record of the first release, which note none.
                attempted.update((due, due - series.offset))
        attempted.update(run.stands_for for run in pending(task) if run.stands_for)
        history_read = True
        filled, added = series_edits.backfill(task, series, dues, attempted, skipped, now)
        counts.update(added=added, left_out=len(dues) - added)
        return filled

    Editor(store).apply_one(_of_existing(task_id, decide))
    return Backfill(id=task_id, **counts)


def _cancellation_of(store: Store, task_id: str, before: TaskState | None) -> Cancellation:
    runs = find_runs(store, task_id, before)
    if runs.under_way:
        return Cancellation(id=task_id, outcome="in_flight")
    if before is None or before.origin.tombstone:
        return Cancellation(id=task_id, outcome="not_found")
    if before.status in (Status.DONE, Status.FAILED) and not edits.awaits_correction(before):
        return Cancellation(id=task_id, outcome="already_ran")
    if runs.delivered and before.series is None and not before.origin.erased:
        Editor(store).apply([Edit(task_id, lambda task, _, now: edits.find_delivered(task, before.ticket, now))])
        return Cancellation(id=task_id, outcome="already_ran")
    return Cancellation(id=task_id, outcome="cancelled")


def _new_time(store: Store, at: Instant | None, after: Length | None, timezone: str | None, allow_past: bool) -> int:
    if (at is None) == (after is None):
        raise InvalidInput("Give exactly one of at and after.")
    now = store.host.now()
    due = now + millis(parse_duration(after)) if at is None else parse_instant(at, timezone)
    return due if allow_past else check_recent(due, now)


def _of_existing(task_id: str, edit: Callable[[TaskState, str, int], TaskState | None]) -> Edit:
    return Edit(check_name(task_id), lambda task, token, now: edit(edits.existing(task, task_id), token, now))


def _stop(store: Store, edit: Edit) -> Task:
    return _stopped(store, Editor(store).apply_one(edit))


def _stopped(store: Store, applied: Applied) -> Task:
    """The task, and whether the edit came too late for an attempt that had begun."""
    return Task.of(applied.task, in_flight=any(find_runs(store, applied.task.id, applied.before, applied.after)))
