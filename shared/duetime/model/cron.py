"""Cron in two dialects: five fields as Debian reads them, and EventBridge's `cron(...)`.

cronsim matches naive wall-clock times. The dialects, `W`, years and clock changes are handled here.
"""

import calendar
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from duetime.errors import InvalidInput
from duetime.model.times import EPOCH, first_instant, to_datetime, wall_instants

LAST_YEAR = 2199

MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_CRONSIM_REMEDIES = {
    "Bad minute": "Use minutes from 0 to 59, and give a step only to a rising range",
    "Bad hour": "Use hours from 0 to 23, and give a step only to a rising range",
    "Bad day-of-month": "That day of the month does not exist in those months, so it never fires",
    "Bad month": "Use months from 1 to 12 or JAN to DEC, and give a step only to a rising range",
    "Bad day-of-week": "Use weekdays from 0 to 7 or SUN to SAT, and give a step only to a rising range",
}
_SPECIAL_DAY = re.compile(r"(?:L(?:-(?P<back>[12]?\d|30))?|(?P<day>[1-9]|[12]\d|3[01])(?=W))(?P<weekday>W)?")


@dataclass(frozen=True)
class Cron:
    fields: str
    both_passes: bool  # It fires twice in a repeated hour.
    makes_up_gap: bool  # A time that the clocks skip fires at the change.
    years: Sequence[int] = range(1970, LAST_YEAR + 1)  # They are in rising order.
    special_day: re.Match[str] | None = None

    def firings(self, after: int, zone: ZoneInfo) -> Iterator[int]:
        local = to_datetime(after).astimezone(zone)
        # In the first pass of a repeated hour, earlier wall times are still to come.
        repeated = timedelta(seconds=local.replace(fold=1).timestamp() - local.timestamp())
        ahead: list[int] = []  # A second pass waits here until the first passes are over.
        for wall in self._walls(local.replace(tzinfo=None, fold=0) - repeated):
            if not (instants := self._instants(wall, zone)):
                continue
            ahead = sorted({*ahead, *(instant for instant in instants if instant > after)})
            while ahead and ahead[0] <= instants[0]:
                yield (after := ahead.pop(0))
        yield from ahead

    def _walls(self, after: datetime) -> Iterator[datetime]:
        matches = CronSim(self.fields, after)
        while (wall := next(matches, None)) and wall.year <= self.years[-1]:
            if (year := self.years[bisect_left(self.years, wall.year)]) != wall.year:
                matches = CronSim(self.fields, wall.replace(year - 1, 12, 31, 23, 59))
            elif not self.special_day or wall.day == _special_day(self.special_day, wall.date()):
                yield wall
            else:
                matches = CronSim(self.fields, wall.replace(hour=23, minute=59))

    def _instants(self, wall: datetime, zone: ZoneInfo) -> list[int]:
        if instants := wall_instants(wall, zone):
            return instants if self.both_passes else instants[:1]
        return [first_instant(wall, zone)] if self.makes_up_gap else []


@lru_cache(maxsize=1024)
def parse_cron(expression: str) -> Cron:
    inner = re.fullmatch(r"CRON\((.*)\)", expression.upper())
    try:
        cron = _eventbridge(inner[1].split()) if inner else _unix(_MACROS.get(expression.lower(), expression).split())
        CronSim(cron.fields, EPOCH)
    except (CronSimError, ValueError) as error:
        reason = _CRONSIM_REMEDIES.get(str(error), error)
        raise InvalidInput(f"{expression!r} is not a usable cron expression. {reason}.") from None
    return cron


def _unix(fields: list[str]) -> Cron:
    if any(field.endswith(",") for field in fields):
        raise ValueError("A list has no spaces after its commas")
    if len(fields) in (6, 7):
        raise ValueError(
            f"It has {len(fields)} fields. If the first is seconds, drop it, or use every for less than a minute. "
            "If the last is the year, write it as 'cron(0 9 ? * MON *)'"
        )
    if len(fields) == 5 and re.search(r"\dW|L-", fields[2].upper()):
        raise ValueError("Days such as 15W and L-3 belong in cron(...)")
    if len(fields) != 5:
        raise ValueError("Write five fields, as in '0 9 * * MON', or six in 'cron(0 9 ? * MON *)'")
    wildcard = fields[0].startswith("*") or fields[1].startswith("*")
    return Cron(" ".join(fields), both_passes=wildcard, makes_up_gap=not wildcard)


def _eventbridge(fields: list[str]) -> Cron:
    if len(fields) != 6:
        raise ValueError("cron(...) takes six fields, the last for the year. Write five fields without cron()")
    minute, hour, day, month, weekday, year = fields
    if (day == "?") == (weekday == "?"):
        days = ("?", weekday) if weekday not in ("*", "?") else (day.replace("?", "*"), "?")
        mended = f"cron({minute} {hour} {days[0]} {month} {days[1]} {year})"
        raise ValueError(f"Exactly one of the two day fields must be ?, as in {mended}")
    special = _SPECIAL_DAY.fullmatch(day)
    translated = (
        _join(_expand(minute, "minute", 0, 59)),
        _join(_expand(hour, "hour", 0, 23)),
        "*" if special or day == "?" else _join(_expand(day, "day-of-month", 1, 31)),
        _join(_expand(month, "month", 1, 12, MONTHS)),
        _unix_weekdays(weekday),
    )
    return Cron(
        " ".join(translated),
        both_passes=hour.startswith("*"),
        makes_up_gap=False,
        years=sorted(_expand(year, "year", 1970, LAST_YEAR)),
        special_day=special,
    )


def _unix_weekdays(field: str) -> str:
    if field == "?":
        return "*"
    if nth := re.fullmatch(r"(\w+?)(L|#[1-5])", field):
        return f"{_expand(nth[1], 'day-of-week', 1, 7, WEEKDAYS)[0] - 1}{nth[2]}"
    return _join([day - 1 for day in _expand("7" if field == "L" else field, "day-of-week", 1, 7, WEEKDAYS)])


def _expand(field: str, label: str, low: int, high: int, names: tuple[str, ...] = ()) -> list[int]:
    """The values of an EventBridge field, whose ranges may wrap (`FRI-MON`, `20-2`)."""

    def number(text: str) -> int:
        value = names.index(text) + low if text in names else int(text) if text.isdecimal() else -1
        if not low <= value <= high:
            raise ValueError(f"The {label} {field!r} is not made of values from {low} to {high}")
        return value

    values: list[int] = []
    for part in field.split(","):
        span, slash, step = part.partition("/")
        if slash and not (step.isdecimal() and int(step)):
            raise ValueError(f"The step in the {label} {field!r} must be 1 or more")
        start, dash, end = span.partition("-")
        first = low if span == "*" else number(start)
        last = number(end) if dash else high if slash or span == "*" else first
        run = range(first, last + 1) if first <= last else [*range(first, high + 1), *range(low, last + 1)]
        values += run[:: int(step or 1)]
    return values


def _join(values: list[int]) -> str:
    return ",".join(map(str, values))


def _special_day(special: re.Match[str], on: date) -> int | None:
    """The day of this month that `L`, `L-3`, `LW` or `15W` names. It never leaves the month."""
    last = calendar.monthrange(on.year, on.month)[1]
    day = int(special["day"]) if special["day"] else last - int(special["back"] or 0)
    if not 1 <= day <= last:
        return None
    weekday = on.replace(day=day).weekday() if special["weekday"] else None
    if weekday == calendar.SATURDAY:
        return day - 1 if day > 1 else day + 2
    if weekday == calendar.SUNDAY:
        return day + 1 if day < last else day - 2
    return day
