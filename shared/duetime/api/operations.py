"""What the API can do. Routes, direct invokes and the OpenAPI file are all made from this table."""

import json
from base64 import b64encode
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from pydantic import BaseModel, Field, SkipValidation

from duetime.api.bulk_operations import BULK_OPERATIONS
from duetime.api.calendar_operations import CALENDAR_OPERATIONS
from duetime.api.endpoint_operations import ENDPOINT_OPERATIONS
from duetime.api.operation import Fields, Input, Operation, some_options
from duetime.api.preview_operations import PREVIEW_OPERATIONS
from duetime.api.problems import Problem
from duetime.errors import InvalidInput
from duetime.model.filters import Filters
from duetime.model.options import Time, ZoneName
from duetime.model.overview import Overview
from duetime.model.request import NOT_UPDATED, Request
from duetime.model.times import Duration
from duetime.model.validation import validate
from duetime.model.views import Attempt, Backfill, Cancellation, Page, Task, UpcomingRun, View
from duetime.storage.store import Store
from duetime.tasks import change, create, query
from duetime.tasks.editor import Editor
from duetime.tasks.overview import overview
from duetime.tasks.query import MAX_PAGE_TASKS
from duetime.tasks.upcoming import upcoming
from duetime.tasks.validate import check_request

MAX_BATCH_TASKS = 500


class Batch(Input):
    # Each is checked later, so that a bad one does not refuse the rest.
    tasks: list[SkipValidation[Request]] = Field(max_length=MAX_BATCH_TASKS)


class Limit(Input):
    limit: int = Field(default=100, ge=1, le=MAX_PAGE_TASKS)


class Effort(Input):
    max_read: int | None = Field(default=None, ge=1, le=100_000, description="Stop after reading about so many tasks.")


class Listing(Filters, Limit, Effort):
    cursor: str | None = Field(default=None, description="From the page before.")
    latest_first: bool = Field(default=False, description="For a group's tasks, the failed or the retrying.")


class Move(Input):
    """Give one of `at` and `after`."""

    at: Time = Field(default=None, description="ISO 8601 or epoch seconds.")
    after: Duration | None = Field(default=None, description="A delay from now, such as 90s or 1h30m.")
    timezone: str | None = Field(default=None, max_length=64, description="For a time with no zone.")
    allow_past: bool = Field(default=False, description="Accept a time more than a day ago.")


class Period(Input):
    start: Time = Field(description="The first time at which an occurrence may fall.")
    end: Time = Field(description="The last.")
    timezone: ZoneName | None = Field(default=None, description="For times with no zone. By default, the series' own.")


class Outlook(Filters, Limit, Effort):
    within: Duration = Field(default=timedelta(hours=1), description="How far ahead to look.")
    at_gates: bool = Field(default=True, description="False leaves out the tasks that wait at a gate.")


Changes = some_options(
    "Changes",
    "Give what is to change. A null puts an option back to its default.",
    Request.model_fields.keys() - NOT_UPDATED,
)


class UpcomingRuns(View):
    runs: list[UpcomingRun]
    unseen: list[str] = Field(description="What the list leaves out.")


class BatchEntry(View):
    """One of the two is null."""

    task: Task | None = None
    problem: Problem | None = None


class BatchResult(View):
    created: int
    unchanged: int
    refused: int
    results: list[BatchEntry] = Field(description="In the order of the request.")


class History(View):
    attempts: list[Attempt] = Field(description="The latest, oldest first.")


class Transaction(View):
    items: list[dict[str, Any]] = Field(description="Entries for DynamoDB's TransactWriteItems, in its own JSON.")

    @classmethod
    def of(cls, items: list[Any]) -> "Transaction":
        """A plain row may hold binary values."""
        return cls(items=json.loads(json.dumps(items, default=lambda binary: b64encode(binary).decode())))


def _create(store: Store, fields: Fields) -> Task:
    return create.schedule(store, check_request(fields, store.settings))


def _batch(store: Store, fields: Fields) -> BatchResult:
    if isinstance(tasks := fields.get("tasks"), list) and len(tasks) > MAX_BATCH_TASKS:
        raise InvalidInput(f"The batch has {len(tasks):,} tasks. Send at most {MAX_BATCH_TASKS} at a time.")
    validate(Batch, fields)
    results = create.schedule_batch(store, fields["tasks"])
    stored = [result for result in results if isinstance(result, Task)]
    created = sum(task.created for task in stored)
    return BatchResult(
        created=created,
        unchanged=len(stored) - created,
        refused=len(results) - len(stored),
        results=[BatchEntry(task=r) if isinstance(r, Task) else BatchEntry(problem=Problem.of(r)) for r in results],
    )


def _list(store: Store, fields: Fields) -> Page:
    listing = Listing.of(fields)
    return query.page(store, listing, listing.limit, listing.cursor, listing.max_read, listing.latest_first)


def _history(store: Store, task_id: str, limit: int) -> History:
    return History(attempts=query.history(store, task_id, limit))


def _update(store: Store, fields: Fields) -> Task:
    return change.update(
        store, _id_of("update", fields), {name: value for name, value in fields.items() if name != "id"}
    )


def _upcoming(store: Store, fields: Fields) -> UpcomingRuns:
    outlook = Outlook.of(fields)
    runs = upcoming(store, outlook.within, outlook, outlook.limit, outlook.max_read, outlook.at_gates)
    return UpcomingRuns(runs=runs, unseen=runs.unseen)


def _status(store: Store, fields: Fields) -> Overview:
    return overview(store, validate(Effort, fields).max_read)


def _prepare(store: Store, fields: Fields) -> Transaction:
    return Transaction.of(create.prepare(store, check_request(fields, store.settings)))


def _prepare_cancel(store: Store, task_id: str) -> Transaction:
    return Transaction.of(Editor(store).transact_items(change.cancellation(task_id)))


def _id_of(action: str, fields: Fields) -> Any:
    if "id" not in fields:
        raise InvalidInput(f"id is required to {action} a task.")
    return fields["id"]


def _on_task(
    name: str,
    route: str,
    summary: str,
    call: Callable[..., BaseModel],
    takes: type[Input] = Input,
    gives: type[BaseModel] = Task,
) -> Operation:
    def run(store: Store, fields: Fields) -> BaseModel:
        task_id = _id_of(name, fields)
        options = validate(takes, {key: value for key, value in fields.items() if key != "id"})
        return call(store, task_id, **dict(options))

    method, path = route.split()
    return Operation(name, method, path, summary, takes, gives, run)


OPERATIONS = (
    Operation("create", "POST", "/tasks", "Schedule a task", Request, Task, _create),
    Operation("batch", "POST", "/batch", "Schedule many tasks, each on its own", Batch, BatchResult, _batch),
    Operation("list", "GET", "/tasks", "List tasks, a page at a time", Listing, Page, _list),
    _on_task("get", "GET /tasks/{id}", "Read a task", query.get),
    _on_task("history", "GET /tasks/{id}/history", "Read a task's attempts", _history, Limit, History),
    _on_task("cancel", "DELETE /tasks/{id}", "Cancel a task", change.cancel, gives=Cancellation),
    _on_task("reschedule", "PATCH /tasks/{id}", "Move a task", change.reschedule, Move),
    _on_task("pause", "POST /tasks/{id}/pause", "Pause a task", change.pause),
    _on_task("resume", "POST /tasks/{id}/resume", "Resume a task", change.resume),
    _on_task("run", "POST /tasks/{id}/run", "Run a task now", change.run_now),
    _on_task("retry", "POST /tasks/{id}/retry", "Send a task's failed or retrying runs now", change.retry),
    Operation("update", "POST", "/tasks/{id}/update", "Change what a task asks for", Changes, Task, _update),
    _on_task("erase", "POST /tasks/{id}/erase", "Cancel a task and remove its text", change.erase, gives=Cancellation),
    _on_task("backfill", "POST /tasks/{id}/backfill", "Run past occurrences", change.backfill, Period, Backfill),
    Operation("upcoming", "GET", "/upcoming", "List the runs that will be sent", Outlook, UpcomingRuns, _upcoming),
    Operation("status", "GET", "/status", "Show what is due, waiting and failing", Effort, Overview, _status),
    Operation("prepare", "POST", "/prepare", "Get the writes that schedule a task", Request, Transaction, _prepare),
    _on_task(
        "prepare_cancel",
        "POST /tasks/{id}/prepare-cancel",
        "Get the writes that cancel it",
        _prepare_cancel,
        gives=Transaction,
    ),
    *BULK_OPERATIONS,
    *ENDPOINT_OPERATIONS,
    *CALENDAR_OPERATIONS,
    *PREVIEW_OPERATIONS,
)
