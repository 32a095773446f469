"""Applies a task's calendar to whatever a user's write has made of the task."""

from duetime.model import closures
from duetime.model.state import TaskState
from duetime.storage.store import Store


def placed_after_edit(store: Store, task: TaskState, before: TaskState | None, now: int) -> TaskState:
    return closures.after_edit(task if task.status.finished else store.calendars.given_to(task), before, now)
