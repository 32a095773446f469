"""Everything that a user can do to a calendar."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from duetime.config.holiday_dates import holidays_of
from duetime.errors import AwsError, CalendarInUse, CalendarNotFound, InvalidInput
from duetime.model import closures
from duetime.model.calendar_request import (
    CalendarDates,
    CalendarInfo,
    CalendarPage,
    CalendarRequest,
    with_closed,
    with_open,
)
from duetime.model.calendar_text import read_dates
from duetime.model.calendars import Calendar
from duetime.model.options import check_calendar_name
from duetime.model.state import TaskState
from duetime.model.times import SECOND, to_datetime
from duetime.model.validation import validate
from duetime.storage.calendars import StoredCalendar
from duetime.storage.store import Store
from duetime.tasks.editor import OUTAGE_WAIT_MS, Applied, Edit, Editor

MAX_PAGE_CALENDARS = 1000
MAX_NAMED_TASKS = 5
# A task this near its time may be in an executor's hands, and an executor looks at the calendar itself.
LEFT_TO_EXECUTOR_MS = 3 * SECOND


def calendar_of(name: str, request: CalendarRequest, now: int) -> Calendar:
    calendar = request.calendar(check_calendar_name(name), holidays_of(request.holidays or ()))
    if (until := calendar.holidays.known_until) and until < to_datetime(now).date():
        raise InvalidInput(closures.holidays_end(calendar))
    return calendar


def put(store: Store, name: str, fields: Mapping[str, Any]) -> CalendarInfo:
    calendar = calendar_of(name, validate(CalendarRequest, fields), store.host.now())
    return change(store, name, lambda _: calendar)


def close(store: Store, name: str, fields: Mapping[str, Any]) -> CalendarInfo:
    dates = read_dates(validate(CalendarDates, fields).dates)
    return change(store, name, lambda before: with_closed(_existing(name, before).calendar, dates))


def open_(store: Store, name: str, fields: Mapping[str, Any]) -> CalendarInfo:
    dates = read_dates(validate(CalendarDates, fields).dates)
    return change(store, name, lambda before: with_open(_existing(name, before).calendar, dates))


def get(store: Store, name: str) -> CalendarInfo:
    return _shown(_existing(name, store.calendars.read(check_calendar_name(name))))


def find(store: Store, after: str = "", page_size: int = MAX_PAGE_CALENDARS) -> Iterator[CalendarInfo]:
    return map(_shown, store.calendars.after(after, page_size))


def page(store: Store, limit: int, cursor: str | None) -> CalendarPage:
    if not 1 <= limit <= MAX_PAGE_CALENDARS:
        raise InvalidInput(f"A page of {limit} is out of range. Ask for 1 to {MAX_PAGE_CALENDARS}.")
    found = [*islice(find(store, check_calendar_name(cursor) if cursor else "", limit + 1), limit + 1)]
    return CalendarPage(calendars=found[:limit], cursor=found[limit - 1].name if len(found) > limit else None)


def delete(store: Store, name: str) -> bool:
    if rows := next(filter(None, store.listing.rows_on_calendar(check_calendar_name(name))), None):
        named = ", ".join(repr(row.id) for row in rows[:MAX_NAMED_TASKS]) + " and others" * (
            len(rows) > MAX_NAMED_TASKS
        )
        raise CalendarInUse(
            f"The calendar {name!r} is in use by the task{'s' * (len(rows) > 1)} {named}. Cancel its tasks, or "
            "update them to another calendar or to none."
        )
    return store.calendars.delete(name)


def change(store: Store, name: str, decide: Callable[[StoredCalendar | None], Calendar]) -> CalendarInfo:
    """A call that was cut short is finished by a repeat of it."""
    now, seen = store.host.now(), list[tuple[StoredCalendar, bool]]()

    def changed(before: StoredCalendar | None) -> StoredCalendar:
        after = StoredCalendar(calendar=decide(before), updated_at=now, has_tasks_to_move=before is not None)
        seen.append((before if before and before.calendar == after.calendar else after, before is None))
        return seen[-1][0]

    store.calendars.change(check_calendar_name(name), changed)
    (stored, created), moved = seen[-1], 0
    if stored.has_tasks_to_move:
        store.calendars.announce_change()
        moved = _move_tasks(store, name)
        store.calendars.change(name, lambda last: replace(stored, has_tasks_to_move=False) if last == stored else None)
    return CalendarInfo.of(stored.calendar, to_datetime(stored.updated_at), created=created, moved=moved)


def _move_tasks(store: Store, name: str) -> int:
    """A task that this misses is still not sent while the calendar is closed. It only cannot be brought forward."""

    def decide(task: TaskState | None, _token: str, now: int) -> TaskState | None:
        return closures.moved(task, now) if task and abs(task.arming.fire_at - now) > LEFT_TO_EXECUTOR_MS else None

    editor, moved = Editor(store), 0
    for rows in store.listing.rows_on_calendar(name):
        results = editor.apply([Edit(row.id, decide, row=row) for row in rows], OUTAGE_WAIT_MS)
        if error := next((result for result in results if isinstance(result, AwsError)), None):
            raise AwsError(f"The calendar has changed, but not all of its tasks have moved. Repeat the call. {error}")
        moved += sum(isinstance(result, Applied) and result.wrote for result in results)
    return moved


def _existing(name: str, stored: StoredCalendar | None) -> StoredCalendar:
    if stored is None:
        raise CalendarNotFound(name)
    return stored


def _shown(stored: StoredCalendar) -> CalendarInfo:
    return CalendarInfo.of(stored.calendar, to_datetime(stored.updated_at))
