"""When a recurring task fires. Every firing follows from the schedule, so delays never add up."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache
from itertools import count, islice, takewhile
from typing import TYPE_CHECKING

from duetime.errors import InvalidInput
from duetime.model.cron import parse_cron
from duetime.model.times import DAY, HOUR, MAX_EPOCH_SECONDS, MINUTE, SECOND, parse_instant, parse_zone

if TYPE_CHECKING:
    from duetime.model.rules import Recurrence

MIN_EVERY_MS = 5 * SECOND
MAX_COUNTED_FIRINGS = 10_000
# A live series keeps the records of this many runs.
KEPT_RUNS = 20

_LAST_INSTANT = MAX_EPOCH_SECONDS * SECOND
_RATE = re.compile(r"rate\(\s*(\d{1,7})\s+(minute|hour|day)s?\s*\)", re.IGNORECASE)
_AT = re.compile(r"at\((\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d)?)\)", re.IGNORECASE)


class Missed(StrEnum):
    """What a series does about occurrences that passed while it could not run."""

    ONCE = "once"
    ALL = "all"
    SKIP = "skip"


@dataclass(frozen=True, kw_only=True)
class Series:
    start: int  # No firing is earlier, and an interval is counted from here.
    cron: str | None = None
    every: int | None = None
    rrule: str | None = None
    last_counted: int | None = None  # The rule's COUNT is used up at this firing.
    starts_unasked: bool = False  # The rule was given no start, and began when it was given.
    timezone: str = "UTC"
    end: int | None = None
    max_runs: int | None = None
    missed: Missed = Missed.ONCE
    spread: int = 0
    offset: int = 0  # This is the task's place within `spread`.

    def check(self) -> None:
        """Raises InvalidInput unless firings can be worked out. A zone may stop resolving after it is stored."""
        parse_zone(self.timezone)
        if self.rrule:
            self._recurrence(self.start)
        elif self.every is None:
            parse_cron(self.cron or "")
        elif self.every < MIN_EVERY_MS:
            raise InvalidInput(f"every is {self.every / SECOND:g}s. Use 5s or more.")

    def without_start(self) -> "Series":
        """The same firings, and those before `start` too. A rule has none, since it follows from its start."""
        return self if self.rrule else replace(self, start=self.start % self.every if self.every else 0)

    def starting(self, default: int) -> "Series":
        """A rule's COUNT is worked out once, here, so that no later firing needs a walk from the start."""
        start = self.start or default
        if self.rrule is None:
            return replace(self, start=start)
        last = self._recurrence(start).last_counted()
        return replace(self, start=start, last_counted=last, starts_unasked=not self.start)

    def first_from(self, instant: int) -> int | None:
        """The first firing whose unspread time is at or after the instant."""
        return self.next_after(instant + self.offset - 1)

    def next_after(self, after: int) -> int | None:
        after = max(after - self.offset, self.start - 1)
        if self.cron and not self.every:
            found, reached = _walk_cron(self.cron, self.timezone, after - after % MINUTE, _LAST_INSTANT, 1)
            nominal = reached if found else None
        else:
            nominal = next(self._unspread_firings(after), None)
        return None if nominal is None or nominal > self._last_instant else nominal + self.offset

    def firings(self, after: int) -> Iterator[int]:
        """For a long walk, this is several times faster than asking for each next one."""
        unspread = self._unspread_firings(max(after - self.offset, self.start - 1))
        return (nominal + self.offset for nominal in takewhile(lambda at: at <= self._last_instant, unspread))

    def count_between(self, after: int, until: int) -> int:
        """Firings in (after, until]. A cron expression's or a rule's are counted up to MAX_COUNTED_FIRINGS."""
        if self.every:
            first = self.next_after(after)
            last = until if self.end is None else min(until, self.end + self.offset)
            return 0 if first is None else max(0, (last - first) // self.every + 1)
        return self._walk(after, until, MAX_COUNTED_FIRINGS)[0]

    def firing_after(self, after: int, steps: int) -> int:
        """The firing that is so many steps on, or the last one if there are fewer."""
        if self.every:
            return after + steps * self.every
        return self._walk(after, _LAST_INSTANT, steps)[1]

    def _walk(self, after: int, until: int, most: int) -> tuple[int, int]:
        if self.rrule:
            return _count_and_last(self.firings(after), after, until, most)
        first, last = max(after - self.offset, self.start - 1), min(until - self.offset, self._last_instant)
        found, reached = _walk_cron(self.cron or "", self.timezone, first - first % MINUTE, last - last % MINUTE, most)
        return found, reached + self.offset if found else after

    @property
    def _last_instant(self) -> int:
        return min(last for last in (_LAST_INSTANT, self.end, self.last_counted) if last is not None)

    def _recurrence(self, start: int) -> "Recurrence":
        from duetime.model.rules import recurrence  # Few cold starts need this.

        return recurrence(self.rrule or "", start, self.timezone)

    def _unspread_firings(self, after: int) -> Iterator[int]:
        if self.every:
            return count(after + self.every - (after - self.start) % self.every, self.every)
        if self.rrule:
            return self._recurrence(self.start).firings(after)
        return parse_cron(self.cron or "").firings(after, parse_zone(self.timezone))


@lru_cache(maxsize=4096)
def _walk_cron(expression: str, timezone: str, after: int, until: int, most: int) -> tuple[int, int]:
    """Cron fires on whole minutes, so the many tasks that share an expression share this walk too."""
    firings = parse_cron(expression).firings(after, parse_zone(timezone)) if after < until else ()
    return _count_and_last(firings, after, until, most)


def _count_and_last(firings: Iterable[int], after: int, until: int, most: int) -> tuple[int, int]:
    found = [*islice(takewhile(lambda at: at <= until, firings), most)]
    return len(found), found[-1] if found else after


def history_until(series: Series | None, due: int) -> int:
    """A run's record is kept for the retention from this time, so that a slow series has a history too."""
    return series.firing_after(due, KEPT_RUNS) if series else 0


def rate_interval(expression: str) -> int | None:
    """The interval of a `rate(...)` expression, or None for another kind."""
    if not expression.lower().startswith("rate("):
        return None
    rate = _RATE.fullmatch(expression)
    interval = int(rate[1]) * {"minute": MINUTE, "hour": HOUR, "day": DAY}[rate[2].lower()] if rate else 0
    if not 0 < interval <= 36_500 * DAY:
        raise InvalidInput(
            f"{expression!r} is not a rate from a minute to 100 years. Write rate(5 minutes) or rate(2 days)."
        )
    return interval


def one_off_instant(expression: str, timezone: str) -> int | None:
    """The instant of an `at(...)` expression, or None for another kind."""
    if not expression.lower().startswith("at("):
        return None
    if not (at := _AT.fullmatch(expression)):
        raise InvalidInput(f"{expression!r} is not a time. Write at(2031-05-01T09:00:00), and set timezone.")
    return parse_instant(at[1], timezone)
