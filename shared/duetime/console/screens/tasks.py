"""Lists of tasks, one task, and a group's attempts."""

from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import get_args

from flask import Blueprint, Response, request

from duetime.console.context import asked, console, page, perform, zone
from duetime.console.display import moment
from duetime.console.forms import text_of
from duetime.console.stack import MAX_READ
from duetime.errors import InvalidInput, TaskConflict, TaskNotFound
from duetime.model.filters import Filters, Listed
from duetime.model.options import Options
from duetime.model.times import iso
from duetime.model.views import Attempt, Task
from duetime.storage.dynamo import READS_PER_BATCH
from duetime.tasks.query import MAX_EXAMINED_ROWS, MAX_PAGE_TASKS

PAGE_TASKS = 50
ATTEMPTS = 50
TIMELINE_TASKS, TIMELINE_SERIES, TIMELINE_ATTEMPTS = 30, 10, 15

screens = Blueprint("tasks", __name__)


@screens.get("/tasks")
def listing() -> Response:
    """An address keeps the zone of its times, so that it means the same to whoever opens it."""
    filters = asked(*Filters.model_fields)
    if filters.keys().isdisjoint({"due_from", "due_to"}):
        filters.pop("timezone", None)
    else:
        filters.setdefault("timezone", zone().key)
    show = partial(page, "tasks", filters=filters, statuses=get_args(Listed))
    try:
        scans = Filters.of(filters).scans
        if scans and not asked("scan"):
            with console().stack.reached():
                return show(scans=True)
        order = request.args.get("order") or ("latest" if filters.get("status") in ("failed", "done") else "earliest")
        most = MAX_EXAMINED_ROWS if asked("more") else MAX_READ
        paging = {"limit": PAGE_TASKS, "max_read": most, "latest_first": order == "latest" and not scans}
        return show(found=perform("list", **filters, **asked("cursor"), **paging), scans=scans, order=order, most=most)
    except InvalidInput as error:
        return show(problem=str(error))


@screens.get("/task")
def task() -> Response:
    task_id, limit = request.args.get("id", ""), MAX_PAGE_TASKS if asked("more") else ATTEMPTS
    found = perform("get", id=task_id)
    attempts = perform("history", id=task_id, limit=limit).attempts
    last_results = {attempt.run_id: attempt.result for attempt in attempts}.values()
    has_failed_runs = found.recurrence and not {*last_results} <= {"delivered", "skipped", "running"}
    shown = {"attempts": attempts[::-1], "options": _options(found), "has_failed_runs": has_failed_runs}
    return page("task", task=found, limit=limit, **shown, **_schedule(found))


def _schedule(task: Task) -> dict[str, object]:
    """A series in words. Its runs are listed only while it is scheduled."""
    if task.recurrence and not task.status.finished:
        with suppress(TaskConflict, TaskNotFound):  # It has just ended, or the stack has yet to take up its row.
            preview = perform("preview_update", id=task.id)
            return {"preview": preview, "later_runs": preview.runs if task.status == "scheduled" else []}
    return {}


def _options(task: Task) -> list[tuple[str, object]]:
    """Every option that is set and has no place of its own on the page, so that a new one appears by itself."""
    options = dict(task.recurrence or {}) | {name: getattr(task, name) for name in Options.model_fields}
    return [
        (name.replace("_", " ").capitalize(), moment(value) if isinstance(value, datetime) else text_of(value))
        for name, value in options.items()
        if value and name not in ("group", "target_options", "scheduler_definition", "calendar", "if_closed")
    ]


@screens.get("/attempts")
def group_attempts() -> Response:
    """Attempts are kept by task. So these are the attempts of the group's latest tasks, and of its next series."""
    stack, group = console().stack, request.args.get("group", "")
    until = request.args.get("until") or iso(stack.host.now())
    listed = partial(perform, "list", group=group, max_read=READS_PER_BATCH - 1)
    past = listed(due_to=until, latest_first=True, limit=TIMELINE_TASKS, **asked("cursor"))
    series = None if asked("cursor") else listed(due_from=until, kind="series", limit=TIMELINE_SERIES)
    ids = [*dict.fromkeys(task.id for task in [*past.tasks, *(series.tasks if series else [])])]

    def history(task_id: str) -> list[tuple[str, Attempt]]:
        return [(task_id, each) for each in stack.perform("history", id=task_id, limit=TIMELINE_ATTEMPTS).attempts]

    rows = [row for rows in stack.host.gather(history, ids) for row in rows]
    rows.sort(key=lambda row: row[1].started_at or row[1].due_at, reverse=True)
    return page("attempts", group=group, rows=rows, past=past, series=series, until=until, each=TIMELINE_ATTEMPTS)
