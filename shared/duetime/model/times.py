"""Instants, durations and zones as users write them, turned into epoch milliseconds."""

import re
from bisect import bisect_left
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import cache, lru_cache
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import PlainSerializer, PlainValidator

from duetime.errors import InvalidInput

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# AWS refuses requests from clocks that are further off than this.
MAX_CLOCK_SKEW_MS = 15 * MINUTE

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MAX_DURATION = timedelta(days=36_500)
# As seconds this is the year 5138; as milliseconds, 1973.
MAX_EPOCH_SECONDS = 10**11

_MILLISECOND = timedelta(milliseconds=1)
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_UNIT_WORDS = {
    **dict.fromkeys(("w", "wk", "wks", "week", "weeks"), "w"),
    **dict.fromkeys(("d", "day", "days"), "d"),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), "h"),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), "m"),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), "ms"),
}
_DURATION_PART = re.compile(r"(\d{1,15}(?:\.\d{1,9})?) ?([a-z]{1,12}),? ?(?:and )?", re.IGNORECASE)
_ISO_DURATION = re.compile(r"P(?P<dates>[\d.YMWD]*)(?:T(?P<clock>[\d.HMS]+))?", re.IGNORECASE)
_UNEVEN_UNIT = re.compile(r"mo|mos|mth|mths|months?|y|yrs?|years?")
_UNEVEN = "Months and years vary in length, so give days, as in 30d, or use cron."
# Python refuses to write out an integer of thousands of digits, and a float cannot hold one.
_MAX_INTEGER = 10**30
# Listing all the zones takes tens of milliseconds, and names of this form need no correcting.
_PLAINLY_SPELT_ZONE = re.compile(r"UTC|Etc/UTC|[A-Z][a-z]+([/_][A-Z][a-z]+)+")
_NUMBER = re.compile(r"-?\d{1,20}(\.\d{1,20})?")

Instant = datetime | str | int | float
Length = timedelta | str | float


def millis(duration: timedelta) -> int:
    """This rounds up, so that nothing fires early."""
    return -(-duration // _MILLISECOND)


def to_datetime(instant: int) -> datetime:
    return EPOCH + timedelta(milliseconds=instant)


@lru_cache(maxsize=256)  # A task's time is written several times over, and a burst's tasks share one.
def iso(instant: int) -> str:
    return to_datetime(instant).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_duration(value: object) -> timedelta:
    """Read `90s`, `1h30m`, `2 weeks`, `PT15M`, a number of seconds, or a timedelta."""
    _refuse_vast(value)
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif isinstance(value, Decimal) or (isinstance(value, str) and _NUMBER.fullmatch(value.strip())):
        seconds = float(str(value))
    else:
        seconds = _seconds_in(value)
    if not 0 <= seconds <= MAX_DURATION.total_seconds():
        raise InvalidInput(f"The duration {value!s:.80} is out of range. Use between 0s and 100 years.")
    return value if isinstance(value, timedelta) else timedelta(seconds=seconds)


def is_written_as_duration(text: str) -> bool:
    """A time never is, though the duration may still be refused."""
    return bool(_parts_of(text))


def _parts_of(text: str) -> list[tuple[str, str]]:
    if iso_form := _ISO_DURATION.fullmatch(text := text.strip()):
        text = iso_form["dates"].lower().replace("m", "months") + (iso_form["clock"] or "").lower()
    return [] if _DURATION_PART.sub("", text) else _DURATION_PART.findall(text)


def _seconds_in(value: object) -> float:
    parts = _parts_of(value) if isinstance(value, str) else []
    units = [_UNIT_WORDS.get(word.lower()) for _, word in parts]
    if any(_UNEVEN_UNIT.fullmatch(word.lower()) for _, word in parts):
        raise InvalidInput(f"{value!r:.80} is not a fixed length. {_UNEVEN}")
    if not (parts and all(units)):
        raise InvalidInput(f"{value!r:.80} is not a duration. Write it as 90s, 15m, 1h30m or 2d.")
    # Beside hours or seconds, M can only be minutes.
    if any(word == "M" for _, word in parts) and {"h", "s"}.isdisjoint(units):
        raise InvalidInput(f"In {value!r:.80}, M could be months or minutes. Write m for minutes. {_UNEVEN}")
    return sum(float(count) * _UNITS[unit or ""] for (count, _), unit in zip(parts, units, strict=True)) / SECOND


def _refuse_vast(value: object) -> None:
    if isinstance(value, int) and abs(value) > _MAX_INTEGER:
        raise InvalidInput("The number has over 30 digits, which is out of range. Give seconds.")


def format_duration(duration: timedelta) -> str:
    rest, text = millis(duration), ""
    for unit in ("d", "h", "m", "s", "ms"):
        count, rest = divmod(rest, _UNITS[unit])
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def format_ms(ms: float | None) -> str:
    if ms is None:
        return "-"
    for limit, size, unit in ((1000, 1, "ms"), (120_000, 1000, "s"), (7_200_000, 60_000, "min")):
        if ms < limit:
            return f"{ms / size:.{0 if unit == 'ms' else 1}f} {unit}"
    return f"{ms / 3_600_000:.1f} h"


Duration = Annotated[
    timedelta,
    PlainValidator(parse_duration, json_schema_input_type=str | float),
    PlainSerializer(format_duration, return_type=str),
]


def zone_name(zone: object) -> object:
    """The IANA spelling of a zone, given in any case or as an object of zoneinfo or pytz. Anything else stays."""
    if isinstance(zone, tzinfo):
        return "UTC" if zone == UTC else getattr(zone, "key", None) or getattr(zone, "zone", zone)
    if not isinstance(zone, str) or _PLAINLY_SPELT_ZONE.fullmatch(zone):
        return zone
    return _zones_by_lower_case().get(zone.strip().lower(), zone)


@cache
def _zones_by_lower_case() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def parse_zone(name: str) -> ZoneInfo:
    try:
        if str(name).lower() == "localtime":  # On some machines this file holds the machine's own zone.
            raise KeyError(name)
        with suppress(KeyError, TypeError, ValueError, OSError):
            return ZoneInfo(name)
        return ZoneInfo(str(zone_name(name)))
    except (KeyError, TypeError, ValueError, OSError):
        raise InvalidInput(f"{name!r:.80} is not a time zone. Use an IANA name such as Europe/London.") from None


def wall_instants(wall: datetime, zone: ZoneInfo) -> list[int]:
    """When clocks in the zone show this time: never in a gap, twice in a repeated hour."""
    first, second = (millis(wall.replace(tzinfo=zone, fold=fold) - EPOCH) for fold in (0, 1))
    return [] if first > second else sorted({first, second})


def first_instant(wall: datetime, zone: ZoneInfo) -> int:
    """When clocks in the zone first reach this time. For one that they skip, that is the change."""
    if instants := wall_instants(wall, zone):
        return instants[0]
    after, before = (millis(wall.replace(tzinfo=zone, fold=fold) - EPOCH) for fold in (0, 1))
    old_offset = to_datetime(before).astimezone(zone).utcoffset()
    seconds = range(before, after + SECOND, SECOND)
    changed = bisect_left(seconds, True, key=lambda at: to_datetime(at).astimezone(zone).utcoffset() != old_offset)
    return seconds[changed]


def wall_time(instant: int, zone: ZoneInfo) -> datetime:
    return to_datetime(instant).astimezone(zone).replace(tzinfo=None, fold=0)


def zone_of_time(value: object) -> str | None:
    """The zone in which a time was given: UTC if it names none, and None if it has only an offset from UTC."""
    if isinstance(value, str) and value.endswith("Z"):  # This spares most rows of an import a second parse.
        return "UTC"
    with suppress(InvalidInput):
        moment = _parse_text(value.strip()) if isinstance(value, str) else value
        if isinstance(moment, datetime) and moment.tzinfo:
            name = zone_name(moment.tzinfo)
            return name if isinstance(name, str) else None if moment.utcoffset() else "UTC"
    return "UTC"


def parse_instant(value: object, timezone: str | None = None) -> int:
    """Read a datetime, ISO 8601 text or epoch seconds. A time with no zone is read in `timezone`."""
    _refuse_vast(value)
    if isinstance(value, str):
        value = _parse_text(value.strip())
    elif isinstance(value, Decimal):  # boto3 reads numbers from DynamoDB as these.
        value = float(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _from_epoch(value)
    if not isinstance(value, datetime):
        raise InvalidInput(f"{value!r:.80} is not a time. Pass a datetime, ISO 8601 text or epoch seconds.")
    if _has_offset_of_another_age(value):
        value, timezone = value.replace(tzinfo=None), str(zone_name(value.tzinfo))
    instant = millis(value - EPOCH) if value.tzinfo else _from_wall(value, timezone)
    if not 0 <= instant < MAX_EPOCH_SECONDS * SECOND:
        raise InvalidInput(f"The time {value.isoformat()} is out of range. Use a year from 1970 to 5000.")
    return instant


def named_instant(name: str, value: object, timezone: str | None) -> int | None:
    """Read an optional time. An error says which option held it."""
    try:
        return None if value is None else parse_instant(value, timezone)
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}") from None


def _has_offset_of_another_age(moment: datetime) -> bool:
    """A pytz zone that is passed as `tzinfo=` gives the first offset that the place ever had, not the one meant."""
    if not (hasattr(moment.tzinfo, "localize") and (name := getattr(moment.tzinfo, "zone", None))):
        return False
    zone = parse_zone(name)
    walls = (moment.replace(tzinfo=zone, month=month, day=1) for month in range(1, 13))
    return moment.utcoffset() not in {wall.utcoffset() for wall in (moment.replace(tzinfo=zone), *walls)}


def _parse_text(text: str) -> datetime | float:
    if _NUMBER.fullmatch(text):
        return float(text)
    if re.search(r"\d[Tt ]\d\d(:\d\d)?[.,]\d", text):  # Python would take it for a fraction of a second.
        raise InvalidInput(f"{text!r:.80} has a point or comma in its time. Use colons, as in 09:30.")
    try:
        return datetime.fromisoformat(text.upper())
    except ValueError:
        raise InvalidInput(f"{text!r:.80} is not a time. Write it as 2031-05-01T09:00:00Z.") from None


def _from_epoch(seconds: float) -> int:
    if MAX_EPOCH_SECONDS <= seconds < 10**20:
        raise InvalidInput(f"The epoch {seconds:.0f} looks like milliseconds. Divide by 1000 to give seconds.")
    if not 0 <= seconds < MAX_EPOCH_SECONDS:
        raise InvalidInput(f"The epoch {seconds!s:.40} is out of range. Give seconds since 1970.")
    return millis(timedelta(seconds=seconds))


def _from_wall(wall: datetime, timezone: str | None) -> int:
    if timezone is None:
        raise InvalidInput(
            f"The time {wall.isoformat()} has no zone. Add Z or an offset, or set timezone (such as Europe/London)."
        )
    instants = wall_instants(wall, parse_zone(timezone))
    if not instants:
        raise InvalidInput(
            f"The time {wall.isoformat()} does not exist in {timezone}: the clocks skip it. Pick another time."
        )
    return instants[-1] if wall.fold else instants[0]
