"""Previews a schedule against a stack's calendars."""

from collections.abc import Callable, Mapping
from typing import Any

from duetime.model.preview import Preview, plan_of, preview
from duetime.storage.store import Store

DEFAULT_PREVIEWED_RUNS = 5


def preview_on(store: Callable[[], Store], now: int, options: Mapping[str, Any], count: int) -> Preview:
    """The stack is asked only for a calendar."""
    plan = plan_of(options)
    calendar = store().calendars.look_up([name])[name] if (name := plan.request.calendar) else None
    return preview(plan, calendar, now, count)
