"""Previews a schedule against a stack's calendars, or as an update would leave a stored task."""

from collections.abc import Callable, Mapping
from typing import Any

from duetime.model.preview import Preview, plan_of, preview, preview_of_task
from duetime.storage.store import Store
from duetime.tasks import change
from duetime.tasks.editor import Editor

DEFAULT_PREVIEWED_RUNS = 5


def preview_on(store: Callable[[], Store], now: int, options: Mapping[str, Any], count: int) -> Preview:
    """The stack is asked only for a calendar."""
    plan = plan_of(options)
    calendar = store().calendars.look_up([name])[name] if (name := plan.request.calendar) else None
    return preview(plan, calendar, now, count)


def preview_update(store: Store, task_id: str, changes: Mapping[str, Any], count: int) -> Preview:
    _, applied = Editor(store).foresee(change.updating(store, task_id, changes))
    return preview_of_task(applied.task, store.host.now(), count)
