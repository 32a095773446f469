"""A calendar, and when it is open. Hours that cross midnight belong to the day on which they begin."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from duetime.model.digest import digest
from duetime.model.times import DAY, first_instant, wall_time

MINUTES_PER_DAY = 24 * 60
EVERY_DAY = tuple(range(7))
ALL_DAY = ((0, MINUTES_PER_DAY),)
ONE_DAY = timedelta(days=1)

# Each window opens and closes so many minutes after its day's midnight. They are in order, and do not overlap.
Hours = tuple[tuple[int, int], ...]


class Window(NamedTuple):
    """One stretch of a day's hours, whether or not that day is open."""

    day: date
    opens: int
    closes: int


@dataclass(frozen=True, kw_only=True)
class Holidays:
    """Public holidays, worked out when the calendar is put. The functions need no library to use them."""

    codes: tuple[str, ...] = ()
    dates: frozenset[date] = frozenset()
    known_until: date | None = None


@dataclass(frozen=True, kw_only=True)
class Calendar:
    name: str
    timezone: str | None = None
    days: tuple[int, ...] = EVERY_DAY  # Monday is 0.
    hours: Hours = ALL_DAY
    holidays: Holidays = Holidays()
    closed: frozenset[date] = frozenset()
    open: frozenset[date] = frozenset()

    @cached_property
    def fingerprint(self) -> str:
        """It changes whenever the open times do."""
        return digest(self.timezone, self.days, self.hours, *map(packed, (self.holidays.dates, self.closed, self.open)))

    def opens_on(self, day: date) -> bool:
        return day in self.open or not (
            day in self.closed or day in self.holidays.dates or day.weekday() not in self.days
        )

    def open_day_from(self, day: date, step: timedelta) -> date:
        """This ends, because every calendar has a working day in the week and only so many closed dates."""
        while not self.opens_on(day):
            day += step
        return day


class OpenTimes(NamedTuple):
    """A calendar, read in one zone."""

    calendar: Calendar
    zone: ZoneInfo

    def is_open(self, instant: int) -> bool:
        return (window := self.window_at(instant)) is not None and self.calendar.opens_on(window.day)

    def window_at(self, instant: int) -> Window | None:
        window = self._first_not_closed(instant)
        return window if window.opens <= instant else None

    def next_edge(self, instant: int) -> int:
        """The next time at which a window opens or closes, on any day."""
        window = self._first_not_closed(instant)
        return window.opens if window.opens > instant else window.closes

    def next_open(self, instant: int) -> Window:
        """The first open window that has not closed by then."""
        return next(
            each for each in self._open_windows(self._day_of(instant) - ONE_DAY, ONE_DAY) if each.closes > instant
        )

    def last_open(self, instant: int) -> Window:
        """The last open window that has opened by then."""
        return next(each for each in self._open_windows(self._day_of(instant), -ONE_DAY) if each.opens <= instant)

    def open_until(self, instant: int, limit: int) -> int:
        """When it next closes, or the limit if that is sooner."""
        while instant < limit and (window := self.next_open(instant)).opens <= instant:
            instant = window.closes
        return min(instant, limit)

    def same_time_on_open_day(self, instant: int, step: timedelta) -> int | None:
        """The same time of day on the nearest open day in that direction. None if it is outside the hours."""
        if (window := self.window_at(instant)) is None:
            return None
        days_away = self.calendar.open_day_from(window.day, step) - window.day
        return first_instant(wall_time(instant, self.zone) + days_away, self.zone) if days_away else instant

    def start_of_last_open_day(self, instant: int) -> int:
        """This is of the last open day whose hours are all over by then."""
        day = self.calendar.open_day_from(self._day_of(instant) - 2 * ONE_DAY, -ONE_DAY)
        return first_instant(datetime.combine(day, time()), self.zone)

    def _day_of(self, instant: int) -> date:
        return wall_time(instant, self.zone).date()

    def _first_not_closed(self, instant: int) -> Window:
        """The first window, of an open day or not, that has not closed by then."""
        return next(
            each for each in _windows_near(self.calendar.hours, self.zone, instant // DAY) if each.closes > instant
        )

    def _open_windows(self, day: date, step: timedelta) -> Iterator[Window]:
        while day := self.calendar.open_day_from(day, step):
            yield from _windows(self.calendar.hours, self.zone, day)[:: step.days]
            day += step


def packed(dates: Iterable[date]) -> str:
    """Each date is given by the days since the one before."""
    return ",".join(str(later - earlier) for earlier, later in pairwise([0, *sorted(map(date.toordinal, dates))]))


@lru_cache(maxsize=256)  # Many calendars share their holidays.
def unpacked(text: str) -> frozenset[date]:
    return frozenset(map(date.fromordinal, accumulate(int(days) for days in text.split(",") if days)))


@lru_cache(maxsize=4096)
def _windows_near(hours: Hours, zone: ZoneInfo, utc_day: int) -> tuple[Window, ...]:
    """These reach well past that day, because a change of the clocks can take away one day's hours altogether."""
    day = wall_time(utc_day * DAY, zone).date()
    return tuple(window for days in range(-1, 4) for window in _windows(hours, zone, day + days * ONE_DAY))


@lru_cache(maxsize=4096)
def _windows(hours: Hours, zone: ZoneInfo, day: date) -> tuple[Window, ...]:
    midnight = datetime.combine(day, time())
    edges = ([first_instant(midnight + timedelta(minutes=minute), zone) for minute in window] for window in hours)
    return tuple(Window(day, opens, closes) for opens, closes in edges if opens < closes)
