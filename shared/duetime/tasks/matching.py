"""Making any one change to every task that some filters select. A task that cannot take it is passed over."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Literal

from pydantic import Field

from duetime.errors import InvalidInput, TaskConflict, TaskNotFound
from duetime.model.filters import Filters
from duetime.model.options import Time
from duetime.model.request import check_recent
from duetime.model.state import TaskState
from duetime.model.status import Status
from duetime.model.times import Duration, iso, millis, named_instant
from duetime.platform.host import batched
from duetime.storage.store import Store
from duetime.tasks import bulk, change, query
from duetime.tasks.bulk import BulkReport, OnProgress

ChangeName = Literal["cancel", "erase", "pause", "resume", "retry", "reschedule", "run", "backfill"]
DONE = {
    "cancel": "Cancelled",
    "erase": "Erased",
    "pause": "Paused",
    "resume": "Resumed",
    "retry": "Retrying",
    "reschedule": "Moved",
    "run": "Running",
    "backfill": "Backfilling",
}
TASKS_PER_REPORT = 100

_BATCHED = {"cancel": bulk.CANCEL_ALL, "erase": bulk.ERASE_ALL, "pause": bulk.PAUSE_ALL, "resume": bulk.RESUME_ALL}
_TAKEN_BY = {"at": "reschedule", "after": "reschedule", "start": "backfill", "end": "backfill"}


class Matching(Filters):
    """With no filter, this is every task of the stack."""

    change: ChangeName
    at: Time = Field(default=None, description="For reschedule: the new time.")
    after: Duration | None = Field(default=None, description="For reschedule: a delay from now.")
    start: Time = Field(default=None, description="For backfill: the first time at which an occurrence may fall.")
    end: Time = Field(default=None, description="For backfill: the last.")
    dry_run: bool = False


# This changes one task, and says whether it did and whether a run had begun.
_Act = Callable[[str], tuple[bool, bool]]


def checked(fields: Mapping[str, Any], now: int) -> Matching:
    """The request, with its times settled, so that every task is given the same ones."""
    asked = Matching.of(fields)
    for name, its_change in _TAKEN_BY.items():
        if getattr(asked, name) is not None and asked.change != its_change:
            raise InvalidInput(f"{name} is for {its_change}, not {asked.change}. To select by time, use due_from.")
    at, start, end = (named_instant(name, getattr(asked, name), asked.timezone) for name in ("at", "start", "end"))
    if asked.change == "backfill":
        if start is None or end is None or start > min(end, now):
            raise InvalidInput("backfill needs a start in the past, and an end that is no earlier.")
        return asked.model_copy(update={"start": iso(start), "end": iso(end)})
    if asked.change == "reschedule":
        if (at is None) == (asked.after is None):
            raise InvalidInput("Give exactly one of at and after.")
        due = check_recent(now + millis(asked.after) if asked.after is not None else at or 0, now)
        return asked.model_copy(update={"at": iso(due), "after": None})
    return asked


def change_matching(store: Store, fields: Mapping[str, Any], on_progress: OnProgress | None = None) -> BulkReport:
    asked, report = checked(fields, store.host.now()), BulkReport()
    filters = {name: value for name, value in asked if name in Filters.model_fields and value is not None}
    if asked.change == "retry":
        return bulk.retry_all(store, filters, asked.dry_run, on_progress)
    if asked.change not in _BATCHED:
        _one_by_one(store, asked, *_single_change(store, asked), report, on_progress)
        return report
    edit = _BATCHED[asked.change]
    if asked.group and filters.keys() <= {"group", "timezone"}:
        return bulk.edit_group(store, edit, asked.group, asked.dry_run, on_progress)
    # A series' failed run is listed as a task, but a batch could only retry it.
    of_tasks = edit._replace(applies=lambda task: not task.origin.run_of and edit.applies(task))
    if asked.change == "cancel" and asked.status == "failed":
        _one_by_one(
            store, asked, _is_failed_run, lambda id: (bool(change.cancel(store, id)), False), report, on_progress
        )
    bulk.edit_all(store, of_tasks, asked, report, asked.dry_run, on_progress)
    return report


def _is_failed_run(task: TaskState) -> bool:
    return task.origin.run_of is not None


def _single_change(store: Store, asked: Matching) -> tuple[Callable[[TaskState], bool], _Act]:
    """Which tasks can take the change, and how to make it."""
    if asked.change == "run":
        return lambda task: task.status is Status.SCHEDULED, lambda id: (True, change.run_now(store, id).in_flight)
    if asked.change == "backfill":
        return (
            lambda task: task.series is not None and task.status is not Status.CANCELLED,
            lambda id: (change.backfill(store, id, start=asked.start, end=asked.end).added > 0, False),
        )
    move = partial(change.reschedule, store, at=asked.at, after=None, timezone=None, allow_past=True)
    return lambda task: not task.status.finished, lambda id: (True, move(id).in_flight)


def _one_by_one(
    store: Store,
    asked: Matching,
    applies: Callable[[TaskState], bool],
    act: _Act,
    report: BulkReport,
    on_progress: OnProgress | None,
) -> None:
    def attempt(task_id: str) -> tuple[bool, bool]:
        try:
            return act(task_id)
        except (TaskConflict, TaskNotFound, InvalidInput):  # It has changed, or this is more than it can take.
            return False, False

    for ids in batched(_each_once(store, asked, applies), TASKS_PER_REPORT):
        if not asked.dry_run:
            for task_id, (changed, in_flight) in zip(ids, store.host.gather(attempt, ids), strict=True):
                report.changed += changed
                report.in_flight += [task_id] * in_flight
        report.matched += len(ids)
        if on_progress:
            on_progress(report)


def _each_once(store: Store, filters: Filters, applies: Callable[[TaskState], bool]) -> Iterator[str]:
    """An index is in due order, so a task that has been moved may be met again."""
    seen: set[str] = set()
    for task in query.find(store, filters):
        if task.id not in seen and applies(task):
            seen.add(task.id)
            yield task.id
