"""Reads the text of an RFC 5545 recurrence rule, as people paste it."""

import re
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

from duetime.errors import InvalidInput
from duetime.model.times import EPOCH, first_instant, millis, parse_zone, zone_name

DAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
FREQUENCIES = ("DAILY", "WEEKLY", "MONTHLY", "YEARLY")
MAX_COUNT = 100_000

# Each part that lists numbers has its field, its lowest value and its highest. One that may be negative has no 0.
_NUMBERS = {
    "BYSECOND": ("seconds", 0, 59),
    "BYMINUTE": ("minutes", 0, 59),
    "BYHOUR": ("hours", 0, 23),
    "BYMONTHDAY": ("month_days", -31, 31),
    "BYYEARDAY": ("year_days", -366, 366),
    "BYWEEKNO": ("weeks", -53, 53),
    "BYMONTH": ("months", 1, 12),
    "BYSETPOS": ("positions", -366, 366),
}
_PARTS = ("FREQ", "INTERVAL", "COUNT", "UNTIL", "BYDAY", "WKST", *_NUMBERS)
_PROPERTY = re.compile(r"\b(RRULE|DTSTART|EXDATE|RDATE|EXRULE)((?:;[A-Z]+=[^;:\n]+)*):", re.IGNORECASE)
_TIME = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)(?:T(\d\d):?(\d\d):?(\d\d)?(Z)?)?", re.ASCII)
_WEEKDAY = re.compile(rf"([+-]?[1-9]\d?)?({'|'.join(DAYS)})", re.ASCII)

Numbers = tuple[int, ...]


class Weekday(NamedTuple):
    day: int  # Monday is 0.
    nth: int | None = None


@dataclass(frozen=True, kw_only=True)
class Rule:
    frequency: str
    interval: int = 1
    count: int | None = None
    until: date | None = None  # It is a date, a local time or a time in UTC, and so are the exclusions.
    excluded: frozenset[date] = field(default_factory=frozenset)
    week_start: int = 0
    weekdays: tuple[Weekday, ...] = ()
    months: Numbers = ()
    weeks: Numbers = ()
    year_days: Numbers = ()
    month_days: Numbers = ()
    hours: Numbers = ()
    minutes: Numbers = ()
    seconds: Numbers = ()
    positions: Numbers = ()


class PastedRule(NamedTuple):
    text: str  # This is the spelling that is stored.
    start: datetime | None
    timezone: str | None


def is_rule(text: str) -> bool:
    return "FREQ=" in text.upper()


def read_rule(given: str, timezone: str | None) -> PastedRule:
    """Take DTSTART and its zone out of the text. What remains is the rule, and then any EXDATE."""
    first, *rest = _PROPERTY.split(re.sub(r"\\n", " ", given))
    lines = [("RRULE", "", first)] if first.strip() else []
    lines += zip(map(str.upper, rest[::3]), rest[1::3], rest[2::3], strict=True)
    found: dict[str, list[str]] = {"RRULE": [], "DTSTART": [], "EXDATE": []}
    for name, parameters, value in lines:
        if name not in found:
            raise InvalidInput(f"rrule cannot have {name}. Schedule further times as tasks, and exclude by EXDATE.")
        if zone := re.search(r';TZID="?([^;"]+)', parameters, re.IGNORECASE):
            named = parse_zone(str(zone_name(zone[1]))).key
            if timezone not in (None, named):
                raise InvalidInput(f"The rule names the zone {named}, and timezone is {timezone}. Give only one.")
            timezone = named
        found[name].append("".join(value.upper().split()).strip(";"))
    if len(found["RRULE"]) != 1 or len(found["DTSTART"]) > 1:
        raise InvalidInput("rrule takes one rule and at most one DTSTART, as in FREQ=WEEKLY;INTERVAL=2;BYDAY=MO.")
    text = " EXDATE:".join([*found["RRULE"], *filter(None, [",".join(found["EXDATE"])])])
    parse_rule(text)
    try:
        start = next((_moment("DTSTART", value) for value in found["DTSTART"]), None)
    except ValueError as error:
        raise InvalidInput(f"{error}.") from None
    return PastedRule(text, as_datetime(start) if start else None, timezone)


def on_whole_minutes(text: str) -> str:
    """With no start, the rule would take the minute and second of its hours from the moment of the call."""
    rule, (parts, *excluded) = parse_rule(text), text.split(" ")
    added = ";BYMINUTE=0" * bool(rule.hours and not rule.minutes)
    added += ";BYSECOND=0" * bool((rule.hours or rule.minutes) and not rule.seconds)
    return " ".join([parts + added, *excluded])


@lru_cache(maxsize=1024)
def parse_rule(text: str) -> Rule:
    parts, _, excluded = text.partition(" EXDATE:")
    try:
        fields = _fields(parts)
        rule = Rule(**fields, excluded=frozenset(_moment("EXDATE", each) for each in excluded.split(",") if each))
        _check(rule)
    except ValueError as error:
        raise InvalidInput(f"{text!r:.200} is not a usable rule. {error}.") from None
    return rule


def as_datetime(moment: date) -> datetime:
    return moment if isinstance(moment, datetime) else datetime.combine(moment, datetime.min.time())


def instant_of(moment: datetime, timezone: str) -> int:
    return millis(moment - EPOCH) if moment.tzinfo else first_instant(moment, parse_zone(timezone))


def _fields(parts: str) -> dict[str, Any]:
    given: dict[str, str] = {}
    for name, _, value in (part.partition("=") for part in parts.split(";") if part):
        if name not in _PARTS:
            close = get_close_matches(name, _PARTS, n=1)
            hint = f"Did you mean {close[0]}" if close else f"Use {', '.join(_PARTS)}"
            raise ValueError(f"{name:.40} is not a part of a rule. {hint}")
        if name in given or "=" in value:
            raise ValueError(f"Give {name} once, with a semicolon before the next part")
        given[name] = value
    if (frequency := given.pop("FREQ", "")) in ("HOURLY", "MINUTELY", "SECONDLY"):
        raise ValueError("For more than daily, use FREQ=DAILY with BYHOUR and BYMINUTE, or use every or cron")
    if frequency not in FREQUENCIES:
        raise ValueError("It needs FREQ=DAILY, WEEKLY, MONTHLY or YEARLY")
    return {"frequency": frequency} | dict(_field(name, value) for name, value in given.items())


def _field(name: str, value: str) -> tuple[str, Any]:
    match name:
        case "INTERVAL" | "COUNT":
            return name.lower(), _number(name, value, 1, MAX_COUNT)
        case "UNTIL":
            return "until", _moment(name, value)
        case "WKST" if value in DAYS:
            return "week_start", DAYS.index(value)
        case "BYDAY" if all(days := [*map(_WEEKDAY.fullmatch, value.split(","))]):
            found = (Weekday(DAYS.index(day[2]), int(day[1]) if day[1] else None) for day in days if day)
            return "weekdays", tuple(dict.fromkeys(found))
        case "WKST" | "BYDAY":
            raise ValueError(f"{name} takes days of two letters: {', '.join(DAYS)}")
    field_name, low, high = _NUMBERS[name]
    return field_name, tuple(sorted({_number(name, each, low, high) for each in value.split(",")}))


def _number(name: str, text: str, low: int, high: int) -> int:
    if re.fullmatch(r"[+-]?\d{1,6}", text, re.ASCII) and low <= int(text) <= high and (int(text) or low >= 0):
        return int(text)
    raise ValueError(f"{name} takes whole numbers from {low} to {high:,}{', other than 0' * (low < 0)}")


def _moment(name: str, text: str) -> date:
    try:
        *numbers, in_utc = found.groups() if (found := _TIME.fullmatch(text)) else ()
        year, month, day, hour, minute, second = (int(number or 0) for number in numbers)
        moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC if in_utc else None)
    except ValueError:
        raise ValueError(f"Write {name} as 20310501, 20310501T090000 or 20310501T090000Z") from None
    return moment if "T" in text else moment.date()


def _check(rule: Rule) -> None:
    """RFC 5545 forbids most of these combinations, and dateutil would pass over them in silence."""
    is_yearly, places = rule.frequency == "YEARLY", [abs(day.nth) for day in rule.weekdays if day.nth]
    if rule.count and rule.until:
        raise ValueError("Give COUNT or UNTIL, not both")
    if (rule.weeks or rule.year_days) and not is_yearly:
        raise ValueError("BYWEEKNO and BYYEARDAY need FREQ=YEARLY")
    if rule.month_days and rule.frequency == "WEEKLY":
        raise ValueError("BYMONTHDAY cannot go with FREQ=WEEKLY")
    if places and (rule.frequency in ("DAILY", "WEEKLY") or rule.weeks):
        raise ValueError("A numbered BYDAY, such as 2MO, needs FREQ=MONTHLY, or YEARLY with no BYWEEKNO")
    if max(places, default=0) > (53 if is_yearly and not rule.months else 5):
        raise ValueError("A weekday comes at most 5 times in a month, and 53 in a year, so it never fires")
    if len(rule.seconds) > 1:
        raise ValueError("BYSECOND takes one value. For less than a minute, use every")
