"""A schedule in words, with its next runs, for a form or for a task that is stored."""

from collections.abc import Mapping
from typing import Any

from duetime.console.context import perform
from duetime.model.preview import PREVIEWED, Preview
from duetime.model.request import TIMINGS
from duetime.model.views import Task

RUNS = 5


def preview_of(options: Mapping[str, Any], runs_so_far: int = 0) -> Preview:
    """The API previews a new task, so the runs that a series has used up are taken off here."""
    found: Preview = perform("preview", **{name: options[name] for name in PREVIEWED if name in options}, count=RUNS)
    if options.get("max_runs") and (left := max(0, int(options["max_runs"]) - runs_so_far)) < len(found.runs):
        return found.model_copy(update={"runs": found.runs[:left], "ends_with": "There are no further runs."})
    return found


def preview_of_task(task: Task, changes: Mapping[str, Any]) -> Preview:
    """What the task's schedule would be after an update with these changes."""
    options: dict[str, Any] = {"id": task.id, "calendar": task.calendar}
    options |= dict(task.recurrence or {"at": task.moved_from or task.due_at, "allow_past": True})
    if changes.get("calendar", task.calendar):
        options["if_closed"] = task.if_closed
    if changes.keys() & {*TIMINGS}:
        options |= dict.fromkeys(TIMINGS)
    if (rule := changes.get("rrule")) and ("DTSTART" in rule.upper() or options.get("start") == task.created_at):
        del options["start"]  # An update gives such a rule a start of its own.
    return preview_of(options | dict(changes), task.recurrence.runs if task.recurrence else 0)
