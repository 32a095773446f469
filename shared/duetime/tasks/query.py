"""Reading and listing tasks."""

from base64 import b64decode, urlsafe_b64encode
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from duetime.errors import InvalidInput
from duetime.model.edits import existing
from duetime.model.failed_runs import as_shown
from duetime.model.filters import Filters
from duetime.model.options import check_name
from duetime.model.state import TaskState, Ticket
from duetime.model.views import Attempt, Page, Task
from duetime.storage.rows import Row
from duetime.storage.runs import Record
from duetime.storage.store import Store
from duetime.tasks.editor import Editor

MAX_PAGE_TASKS = 1000
MAX_CURSOR_CHARACTERS = 2732  # This is the longest key that DynamoDB takes, in base64.
# A page ends here even if it is short, so that a selective scan still answers promptly.
MAX_EXAMINED_ROWS = 10_000
# This keeps a page of large payloads within what a Lambda function may answer.
MAX_PAGE_CHARACTERS = 800_000


class Found(NamedTuple):
    position: str
    row: Row
    task: TaskState | None  # This is None if the filters leave it out.


def get(store: Store, task_id: str) -> Task:
    [task] = _tasks_of(store, store.tasks.read([check_name(task_id)]), with_failed_runs=True)
    return Task.of(existing(task, task_id))


def history(store: Store, task_id: str, limit: int) -> list[Attempt]:
    if limit < 1:
        raise InvalidInput(f"A limit of {limit} would show nothing. Use 1 or more.")
    records = store.runs.history(check_name(task_id), limit) or _records_of_failed_run(store, task_id)[-limit:]
    attempts = [Attempt.of(r.id, Ticket.from_key(r.ticket), r.outcome, r.takeovers) for r in records]
    return sorted(attempts, key=lambda attempt: (attempt.started_at is None, attempt.started_at or attempt.due_at))


def find(store: Store, filters: Filters) -> Iterator[TaskState]:
    return (found.task for found in examine(store, filters) if found.task)


def page(
    store: Store,
    filters: Filters,
    limit: int,
    cursor: str | None,
    max_read: int | None = None,
    latest_first: bool = False,
) -> Page:
    if not 1 <= limit <= MAX_PAGE_TASKS:
        raise InvalidInput(f"A page of {limit} is out of range. Ask for 1 to {MAX_PAGE_TASKS}.")
    if latest_first and filters.scans:
        raise InvalidInput("A scan has no order. Give a group, or the status failed or retrying, with latest_first.")
    tasks: list[Task] = []
    size, last, max_read = 0, "", max_read or MAX_EXAMINED_ROWS
    scans_selectively = filters.scans and any(getattr(filters, name) for name in Filters.model_fields)
    page_size = min(MAX_PAGE_TASKS, max_read + 1) if scans_selectively else limit + 1
    for examined, (position, _, task) in enumerate(examine(store, filters, _position(cursor), page_size, latest_first)):
        if examined >= max_read or (task and (len(tasks) == limit or size > MAX_PAGE_CHARACTERS)):
            return Page(tasks=tasks, cursor=urlsafe_b64encode(last.encode()).decode())
        last = position
        if task:
            tasks.append(Task.of(task))
            size += len(task.spec.payload)
    return Page(tasks=tasks, cursor=None)


def examine(
    store: Store,
    filters: Filters,
    after: str | None = None,
    page_size: int = MAX_PAGE_TASKS,
    latest_first: bool = False,
) -> Iterator[Found]:
    for batch in store.listing.candidates(filters, after, page_size, latest_first):
        tasks = _tasks_of(store, [row for _, row in batch], with_failed_runs=filters.status == "failed")
        for (position, row), task in zip(batch, tasks, strict=True):
            yield Found(position, row, task if task and filters.includes(task) else None)


def _tasks_of(store: Store, rows: Sequence[Row], *, with_failed_runs: bool) -> list[TaskState | None]:
    tasks = [*map(Editor(store).task_of, rows)]
    series_ids = dict.fromkeys(task.origin.run_of for task in tasks if task and task.origin.run_of and with_failed_runs)
    series = {row.id: Editor(store).task_of(row) for row in store.tasks.read([*series_ids])}

    def shown(task: TaskState | None) -> TaskState | None:
        if task is None or task.origin.run_of is None:
            return task
        return as_shown(task, series[task.origin.run_of]) if with_failed_runs else None

    return [*map(shown, tasks)]


def _records_of_failed_run(store: Store, task_id: str) -> list[Record]:
    [row] = store.tasks.read([task_id])
    if not (row.state and (series_id := row.state.origin.run_of)):
        return []
    ticket = row.state.ticket
    keys = [(series_id, ticket._replace(attempt=attempt).key) for attempt in range(1, ticket.attempt + 1)]
    return [record for record in store.runs.read(keys) if record]


def _position(cursor: str | None) -> str | None:
    try:
        if len(cursor or "") > MAX_CURSOR_CHARACTERS:
            raise ValueError
        return b64decode(cursor, b"-_", validate=True).decode() if cursor else None
    except ValueError:
        raise InvalidInput(f"{cursor!r:.40} is not a cursor. Pass back the one that the last page gave.") from None
