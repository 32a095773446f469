"""A calendar's days, hours and dates, as people write them and as they are shown."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime
from itertools import groupby, islice, pairwise
from typing import cast

from duetime.errors import InvalidInput
from duetime.model.calendars import EVERY_DAY, MINUTES_PER_DAY, ONE_DAY, Hours

DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MAX_WINDOWS = 6
MAX_DATES = 5000
MAX_CHARACTERS = 200_000

_DAY_WORDS = {"weekdays": "mon-fri", "weekends": "sat-sun", "*": "mon-sun"}
_TO = re.compile(r"\s*(?:[-\u2013\u2014]|\.\.|\bto\b)\s*")
_CLOCK = re.compile(r"(\d\d?)(?:[:.](\d\d))?(?::00)?\s*(?:([ap])\.?m\.?)?", re.ASCII)
_DATES = re.compile(r"(\d{4}-\d\d-\d\d)(?:\s*(?:\.\.|/|to|[-\u2013])\s*(\d{4}-\d\d-\d\d))?", re.ASCII)


def items_of(given: object) -> list[str]:
    """Text with commas, or a list of such texts and of dates."""
    is_list = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    members = [*islice(cast(Iterable[object], given), MAX_CHARACTERS)] if is_list else [given]
    if not all(isinstance(member, str | date) and not isinstance(member, datetime) for member in members):
        raise InvalidInput("Give text or a list of texts. A date may also be a date object, with no time of day.")
    if len(text := ",".join(map(str, members))) > MAX_CHARACTERS:
        raise InvalidInput(f"It is over the limit of {MAX_CHARACTERS:,} characters.")
    return [item for part in re.split(r"[,;\n]", text) if (item := " ".join(part.split()))]


def read_days(given: object) -> tuple[int, ...]:
    days: set[int] = set()
    for item in map(str.lower, items_of(given)):
        ends = [_day(name, item) for name in _TO.split(_DAY_WORDS.get(item, item), maxsplit=1)]
        days.update((ends[0] + step) % 7 for step in range((ends[-1] - ends[0]) % 7 + 1))
    if not days:
        raise InvalidInput("With no day, the calendar would never be open. Name some, or leave days out for all.")
    return tuple(sorted(days))


def read_hours(given: object) -> Hours:
    windows = sorted(map(_window, items_of(given)))
    if not windows:
        raise InvalidInput("With no hours, the calendar would never be open. Name some, or leave hours out for all.")
    if len(windows) > MAX_WINDOWS:
        raise InvalidInput(f"A day may have {MAX_WINDOWS} stretches of hours.")
    next_day = (windows[0][0] + MINUTES_PER_DAY, 0)
    if any(closes > opens for (_, closes), (opens, _) in pairwise([*windows, next_day])):
        raise InvalidInput("The stretches overlap. Join them into one.")
    return tuple(windows)


def read_dates(given: object) -> frozenset[date]:
    dates: set[date] = set()
    for item in items_of(given):
        first, last = _date_range(item)
        days = min((last - first).days, MAX_DATES) + 1
        dates.update(first + step * ONE_DAY for step in range(days))
        if len(dates) > MAX_DATES:
            raise InvalidInput(f"That is over the limit of {MAX_DATES:,} dates. Leave out those that are past.")
    return frozenset(dates)


def days_text(days: tuple[int, ...]) -> str | None:
    names = ([DAY_NAMES[day][:3].upper() for day in run] for run in _runs(days))
    return None if days == EVERY_DAY else ",".join("-".join(_ends(run)) for run in names)


def hours_text(hours: Hours) -> str | None:
    def clock(minute: int) -> str:
        return "{:02d}:{:02d}".format(*divmod(minute if minute == MINUTES_PER_DAY else minute % MINUTES_PER_DAY, 60))

    text = ",".join(f"{clock(opens)}-{clock(closes)}" for opens, closes in hours)
    return None if text == "00:00-24:00" else text


def dates_text(dates: Iterable[date]) -> list[str]:
    ordinals = sorted(day.toordinal() for day in dates)
    return ["..".join(_ends([date.fromordinal(day).isoformat() for day in run])) for run in _runs(ordinals)]


def _runs(numbers: Iterable[int]) -> Iterator[list[int]]:
    for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        yield [number for _, number in run]


def _ends(run: list[str]) -> list[str]:
    return run if len(run) == 1 else [run[0], run[-1]]


def _day(name: str, item: str) -> int:
    for day, full in enumerate(DAY_NAMES):
        if len(name) >= 2 and full.lower().startswith(name):
            return day
    cause = "A number could count from Sunday or Monday. " * name.isdecimal()
    raise InvalidInput(f"{item!r:.80} does not name days. {cause}Write MON-FRI, or MON,WED,FRI.")


def _window(item: str) -> tuple[int, int]:
    clocks = [found for end in _TO.split(item.lower()) if (found := _CLOCK.fullmatch(end))]
    minutes = [*map(_minute_of_day, clocks)]
    if len(clocks) != 2 or len(_TO.split(item.lower())) != 2 or min(minutes) < 0 or minutes[0] == MINUTES_PER_DAY:
        raise InvalidInput(f"{item!r:.80} is not a stretch of hours. Write 09:00-17:30, or 22:00-06:00 for a night.")
    (first, last), (opens, closes) = clocks, minutes
    if opens == closes:
        raise InvalidInput(f"{item!r} is either never open or always. Leave hours out for always.")
    ends_at_doubtful_hour = closes < opens < 13 * 60 and not last[3] and not last[1].startswith("0")
    starts_at_doubtful_hour = last[3] and not first[3] and not first[1].startswith("0") and opens < 13 * 60
    if ends_at_doubtful_hour or starts_at_doubtful_hour:
        raise InvalidInput(f"In {item!r}, an hour could be morning or afternoon. Write it as 09:00-17:00, or 9am-5pm.")
    return opens, closes if closes > opens else closes + MINUTES_PER_DAY


def _minute_of_day(clock: re.Match[str]) -> int:
    """It is negative if there is no such time."""
    hour, minute = int(clock[1]), int(clock[2] or 0)
    if clock[3]:
        hour = hour % 12 + 12 * (clock[3] == "p") if 1 <= hour <= 12 else -1
    return hour * 60 + minute if minute < 60 and hour * 60 + minute <= MINUTES_PER_DAY else -1


def _date_range(item: str) -> tuple[date, date]:
    try:
        if not (found := _DATES.fullmatch(item)):
            raise ValueError
        first, last = date.fromisoformat(found[1]), date.fromisoformat(found[2] or found[1])
    except ValueError:
        raise InvalidInput(f"{item!r:.80} is not a date. Write 2031-12-24, or 2031-12-24..2031-12-31.") from None
    if not date(1970, 1, 1) <= first <= last <= date(5000, 1, 1):
        raise InvalidInput(f"{item!r} is out of range. Give the earlier date first, and years from 1970 to 4999.")
    return first, last
