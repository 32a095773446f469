"""When an RFC 5545 rule fires.

dateutil walks from a rule's start on every call, and searches up to the year 9999 for one that never fires. So it is
asked only which days of one year match. Intervals, positions and clock changes are handled here.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import groupby, islice, product
from typing import NamedTuple

from duetime.model.cron import LAST_YEAR
from duetime.model.rule_text import Numbers, Rule, Weekday, as_datetime, instant_of, parse_rule
from duetime.model.times import SECOND, first_instant, parse_zone, wall_time


class DayFilter(NamedTuple):
    weekdays: tuple[Weekday, ...]
    months: Numbers
    weeks: Numbers
    year_days: Numbers
    month_days: Numbers
    week_start: int


class Recurrence:
    """A rule with its start, from which it takes whatever it leaves unsaid."""

    def __init__(self, rule: Rule, start: int, timezone: str) -> None:
        self.rule, self._zone = rule, parse_zone(timezone)
        self.begins = begins = wall_time(start + -start % SECOND, self._zone)
        self.days = _day_filter(rule, begins)
        units = rule.hours or [begins.hour], rule.minutes or [begins.minute], rule.seconds or [begins.second]
        self.times = [time(hour, minute, second) for hour, minute, second in product(*units)]
        self._excluded = {instant_of(each, timezone) if isinstance(each, datetime) else each for each in rule.excluded}
        self.until: int | None = None
        if (until := rule.until) and until.year <= LAST_YEAR:  # Some programs write the year 9999 for no end.
            last = until if isinstance(until, datetime) else datetime.combine(until, time(23, 59, 59))
            self.until = instant_of(last, timezone)

    def firings(self, after: int) -> Iterator[int]:
        """COUNT is not applied here, because that would take a walk from the start. See `last_counted`."""
        for wall in self._walls(max(wall_time(after, self._zone), self.begins - timedelta(seconds=1))):
            instant = first_instant(wall, self._zone)
            if self.until is not None and instant > self.until:
                return
            if instant > after and self._excluded.isdisjoint((instant, wall.date())):
                yield (after := instant)

    def last_counted(self) -> int | None:
        """The firing at which COUNT is used up. Excluded times count too."""
        if self.rule.count is None:
            return None
        last = next(islice(self._walls(self.begins - timedelta(seconds=1)), self.rule.count - 1, None), None)
        return first_instant(last, self._zone) if last else None

    def _walls(self, after: datetime) -> Iterator[datetime]:
        first_period, today = self._period(self.begins.date()), after.date()
        # Positions count from the start of a period, which is at most a year before any of its days.
        days = self._days_from(today - timedelta(days=366) if self.rule.positions else today)
        present_period = self._period(today)
        for period, its_days in groupby(days, self._period):
            if period < present_period or (period - first_period) % self.rule.interval:
                continue
            if self.rule.positions:
                yield from (wall for wall in self._at_positions([*its_days]) if wall > after)
                continue
            for day in its_days:
                passed = bisect_right(self.times, after.time()) if day == today else 0
                yield from (datetime.combine(day, clock) for clock in self.times[passed:])

    def _at_positions(self, days: list[date]) -> Iterator[datetime]:
        total = len(days) * len(self.times)
        for index in sorted({p - 1 if p > 0 else total + p for p in self.rule.positions if abs(p) <= total}):
            day, clock = divmod(index, len(self.times))
            yield datetime.combine(days[day], self.times[clock])

    def _days_from(self, first: date) -> Iterator[date]:
        for year in range(first.year, LAST_YEAR + 1):
            days = _matching_days(self.days, year)
            yield from days[bisect_left(days, first) :]

    def _period(self, day: date) -> int:
        match self.rule.frequency:
            case "DAILY":
                return day.toordinal()
            case "WEEKLY":
                return (day.toordinal() - 1 - self.rule.week_start) // 7
            case "MONTHLY":
                return 12 * day.year + day.month
        return day.year


@lru_cache(maxsize=1024)
def recurrence(text: str, start: int, timezone: str) -> Recurrence:
    return Recurrence(parse_rule(text), start, timezone)


def _day_filter(rule: Rule, begins: datetime) -> DayFilter:
    days = DayFilter(rule.weekdays, rule.months, rule.weeks, rule.year_days, rule.month_days, rule.week_start)
    if not (rule.weekdays or rule.year_days or rule.month_days):
        if rule.frequency == "WEEKLY" or rule.weeks:
            return days._replace(weekdays=(Weekday(begins.weekday()),))
        if rule.frequency == "DAILY":
            return days._replace(weekdays=tuple(map(Weekday, range(7))))
        months = rule.months or ((begins.month,) if rule.frequency == "YEARLY" else ())
        return days._replace(months=months, month_days=(begins.day,))
    # With months named, dateutil counts a weekday's number within each month.
    return days._replace(months=rule.months or tuple(range(1, 13))) if rule.frequency == "MONTHLY" else days


@lru_cache(maxsize=1024)
def _matching_days(days: DayFilter, year: int) -> tuple[date, ...]:
    from dateutil import rrule  # Few cold starts need this.

    # Given MO and 1FR together, dateutil wants a day to be both.
    numbered, plain = ([rrule.weekday(*day) for day in days.weekdays if bool(day.nth) is has] for has in (True, False))
    found = {
        moment.date()
        for weekdays in [*filter(None, (numbered, plain))] or [[]]
        for moment in rrule.rrule(
            rrule.YEARLY,
            as_datetime(date(year, 1, 1)),
            interval=10_000,
            wkst=days.week_start,
            byweekday=weekdays or None,
            bymonth=days.months or None,
            byweekno=days.weeks or None,
            byyearday=days.year_days or None,
            bymonthday=days.month_days or None,
        )
    }
    return tuple(sorted(found))
