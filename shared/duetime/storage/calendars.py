"""Calendars, as items of the runs table, and each process's copies of those that it has read."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, NamedTuple

from duetime.model.calendars import Calendar, Holidays, packed, unpacked
from duetime.model.state import TaskState
from duetime.model.times import MINUTE, SECOND, parse_zone
from duetime.storage.control import VALUE, ControlStore, change_value
from duetime.storage.dynamo import Dynamo, Item, Key, Write, require_no_error
from duetime.storage.runs import SORT, RunStore

PARTITION = "duetime#calendars"
# A copy is used for this long by a caller who has not read the version.
MAX_AGE_MS = SECOND
# It is read again after this long in any case, because a writer may die before it changes the version.
MAX_VERSIONED_AGE_MS = 5 * MINUTE
MAX_COPIES = 5000

_SORT_PREFIX = "calendar#"


@dataclass(frozen=True, kw_only=True)
class StoredCalendar:
    calendar: Calendar
    updated_at: int
    has_tasks_to_move: bool = False  # It has changed, and not every waiting task has been looked at since.


class _Copy(NamedTuple):
    calendar: Calendar | None
    read_at: int
    version: str | None


class CalendarStore:
    def __init__(self, dynamo: Dynamo, runs: RunStore, control: ControlStore) -> None:
        self._dynamo, self._runs, self._control = dynamo, runs, control
        self._copies: dict[str, _Copy] = {}

    def look_up(self, names: Iterable[str | None], version: str | None = None) -> dict[str, Calendar | None]:
        """With the version that was just read beside the brakes, copies are as good as a consistent read."""
        now = self._dynamo.host.now()
        copies = {name: self._copies.get(name) for name in names if name}
        found = {name: copy.calendar for name, copy in copies.items() if copy and _is_current(copy, version, now)}
        if unread := [name for name in copies if name not in found]:
            if len(self._copies) > MAX_COPIES:
                self._copies = {}
            for name, item in zip(unread, self._dynamo.read([*map(self._key, unread)]), strict=True):
                found[name] = stored.calendar if (stored := _stored_in(item)) else None
                self._copies[name] = _Copy(found[name], now, version)
        return found

    def given_to(self, task: TaskState, version: str | None = None) -> TaskState:
        """The task with the calendar that it names."""
        if (name := task.options.calendar) is None:
            return replace(task, calendar=None) if task.calendar else task
        calendar = self.look_up([name], version)[name]
        return task if calendar is task.calendar else replace(task, calendar=calendar)

    def read(self, name: str) -> StoredCalendar | None:
        return _stored_in(self._dynamo.read([self._key(name)])[0])

    def after(self, name: str, page_size: int) -> Iterator[StoredCalendar]:
        """The calendars whose names follow this one, in order."""
        items = self._runs.items_after(PARTITION, _SORT_PREFIX + name, page_size)
        return filter(None, map(_stored_in, items))

    def change(self, name: str, decide: Callable[[StoredCalendar | None], StoredCalendar | None]) -> None:
        """`decide` gives None for no change. It is asked again if another write comes first."""

        def changed(item: Item | None) -> str | None:
            before = _stored_in(item)
            after = decide(before)
            return None if after is None or after == before else _value_of(after, item if before else None)

        change_value(self._dynamo, self._key(name), changed, f"The calendar {name!r}")
        self._copies.pop(name, None)

    def delete(self, name: str) -> bool:
        require_no_error(results := self._dynamo.write([Write("delete", *self._key(name))]))
        self._copies.pop(name, None)
        self.announce_change()
        return results[0].applied

    def announce_change(self) -> None:
        """Every executor then reads its calendars again, before it sends anything more."""
        self._control.renew_calendars_version()

    def _key(self, name: str) -> Key:
        return self._runs.key(PARTITION, _SORT_PREFIX + name)


def _is_current(copy: _Copy, version: str | None, now: int) -> bool:
    if version is None:
        return 0 <= now - copy.read_at <= MAX_AGE_MS
    return copy.calendar is not None and copy.version == version and now - copy.read_at <= MAX_VERSIONED_AGE_MS


def _stored_in(item: Item | None) -> StoredCalendar | None:
    """A damaged item counts as missing. Its own tasks then fail with that reason, and putting it again mends it."""
    if item is None:
        return None
    try:
        fields = json.loads(item[VALUE]["S"])
        known_until = fields["holidays_until"] and date.fromisoformat(fields["holidays_until"])
        calendar = Calendar(
            name=item[SORT]["S"].removeprefix(_SORT_PREFIX),
            timezone=fields["timezone"] and parse_zone(fields["timezone"]).key,
            days=tuple(day for day in range(7) if day in fields["days"]),
            hours=tuple((int(opens), int(closes)) for opens, closes in fields["hours"] if 0 <= opens < closes <= 2880),
            holidays=Holidays(
                codes=tuple(fields["holidays"]), dates=unpacked(fields["holiday_dates"]), known_until=known_until
            ),
            closed=unpacked(fields["closed"]),
            open=unpacked(fields["open"]),
        )
        updated_at, has_tasks_to_move = int(fields["updated_at"]), bool(fields["has_tasks_to_move"])
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        return None
    stored = StoredCalendar(calendar=calendar, updated_at=updated_at, has_tasks_to_move=has_tasks_to_move)
    return stored if calendar.days and calendar.hours else None


def _value_of(stored: StoredCalendar, before: Item | None) -> str:
    """Whatever a later version has added is kept."""
    calendar, holidays = stored.calendar, stored.calendar.holidays
    fields: dict[str, Any] = json.loads(before[VALUE]["S"]) if before else {}
    fields |= {
        "timezone": calendar.timezone,
        "days": calendar.days,
        "hours": calendar.hours,
        "holidays": holidays.codes,
        "holidays_until": holidays.known_until and holidays.known_until.isoformat(),
        "holiday_dates": packed(holidays.dates),
        "closed": packed(calendar.closed),
        "open": packed(calendar.open),
        "updated_at": stored.updated_at,
        "has_tasks_to_move": stored.has_tasks_to_move,
    }
    return json.dumps(fields, separators=(",", ":"))
