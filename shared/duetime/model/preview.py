"""A schedule's next runs, and what a calendar does to them. Nothing is stored."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from pydantic import Field

from duetime.errors import InvalidInput
from duetime.model import closures, edits, forecast
from duetime.model.calendars import Calendar
from duetime.model.outcome import CLOSED, DELIVERED
from duetime.model.request import TIMINGS, Plan, Request, make_plan
from duetime.model.state import TaskState
from duetime.model.status import Status
from duetime.model.times import iso, to_datetime
from duetime.model.validation import validate
from duetime.model.views import Timestamp, View
from duetime.model.words import in_words

# These options decide when a task runs. Its id gives its place within `spread`.
PREVIEWED = (*TIMINGS, "timezone", "start", "end", "max_runs", "spread", "calendar", "if_closed", "id", "allow_past")
MAX_PREVIEWED_RUNS = 10_000
# A schedule that is skipped so many times in a row is taken never to run.
MAX_SKIPPED_STEPS = 1000


class PreviewedRun(View):
    at: Timestamp
    moved_from: Timestamp | None = Field(description="The closed time from which the calendar moved it.")
    merged: int = Field(description="Further occurrences that land on this instant, and are one run with it.")
    skipped_before: int = Field(description="Occurrences since the last run that the calendar skips.")


class Preview(View):
    words: str = Field(description="The schedule in plain words.")
    timezone: str
    runs: list[PreviewedRun]
    ends_with: str | None = Field(description="Why there are fewer runs than were asked for.")


def plan_of(options: Mapping[str, Any]) -> Plan:
    given = {name: value for name, value in options.items() if value is not None}
    request = validate(Request, {"target": "log:"} | given)
    if unused := next((name for name in given if name not in PREVIEWED), None):
        raise InvalidInput(f"{unused} does not change when a task runs. Leave it out of a preview.")
    return make_plan(request)


def preview(plan: Plan, calendar: Calendar | None, now: int, count: int, *, excludes_now: bool = False) -> Preview:
    """The runs of a task that is scheduled at `now`."""
    task_id, first = plan.request.id or "", now + excludes_now
    if excludes_now and plan.at is not None and plan.at < first:
        raise InvalidInput(f"{plan.request.cron or iso(plan.at)!r} never fires after {iso(now)}. Check its dates.")
    plan = replace(plan, spec=plan.spec_for(task_id, now))
    task = replace(plan.state(task_id, "", first if plan.spec.series else now), calendar=calendar)
    return preview_of_task(closures.after_edit(task, None, first), now, count)


def preview_of_task(task: TaskState, now: int, count: int) -> Preview:
    """A paused task is taken to be resumed now."""
    if not 1 <= count <= MAX_PREVIEWED_RUNS:
        raise InvalidInput(f"A count of {count} is out of range. Ask for 1 to {MAX_PREVIEWED_RUNS:,}.")
    steps = forecast.steps((task.status is Status.PAUSED and edits.resume(task, now)) or task, now)
    runs, ends_with = list[PreviewedRun](), None
    while len(runs) < count and not ends_with:
        skipped, ends_with = 0, "There are no further runs."
        for step in islice(steps, MAX_SKIPPED_STEPS):
            if step.reply != CLOSED:
                ends_with = None if step.reply == DELIVERED else step.reply.error
                break
            skipped, ends_with = skipped + step.skipped, "The calendar skips every further time that was looked at."
        if not ends_with:
            moved_from = closures.moved_from(step.task)
            asked = None if moved_from is None else to_datetime(moved_from)
            runs.append(
                PreviewedRun(at=to_datetime(step.at), moved_from=asked, merged=step.skipped, skipped_before=skipped)
            )
    return Preview(words=in_words(task), timezone=task.timing.timezone or "UTC", runs=runs, ends_with=ends_with)
