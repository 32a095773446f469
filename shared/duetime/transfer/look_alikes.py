"""Columns that would go into the payload, although they seem to say when a row runs."""

import re
from collections.abc import Callable, Mapping, Sequence

from duetime.errors import InvalidInput
from duetime.model.request import RECURRING
from duetime.transfer.dates import TIME_OPTIONS, has_no_zone, is_midnight
from duetime.transfer.entries import Fields

_CLOCK = "the time of day"
# These match headings in lower case, with no spaces or underscores.
_HEADINGS = {
    "timezone": r"tz|zone|\w*timezone\w*|tzname|tzid",
    "start": r"(start|begin)(s|ing)?(date|time|datetime|at|on|day)?|from|fromdate|validfrom|dtstart",
    "end": r"(end|stop|finish)(s|ing)?(date|time|datetime|at|on|day)?|until|todate|validto|validuntil|enddt",
    "paused": r"(is)?paused",
    _CLOCK: r"(at|due|send|run|start|local)?time(ofday)?|hour|clock",
}
# A column `from` may hold a sender, and `zone` a region of delivery.
_DATE = r"(?i)^[a-z ,]*\d[\w ,./:+-]{5,}$"
_VALUES = {
    "timezone": r"\w/\w|^[A-Z]{1,4}T$|(?i:utc|gmt|time$)|^[+-]\d",
    "start": _DATE,
    "end": _DATE,
    "paused": r"(?i)^(y|yes|true|1)$",
    _CLOCK: r"(?i)^\d{1,4}([:.h]\d\d|$| ?[ap]\.?m)",
}


def _recurs(fields: Fields) -> bool:
    return not fields.keys().isdisjoint(RECURRING)


def _needs_zone(fields: Fields) -> bool:
    is_local = not fields.keys().isdisjoint(("cron", "rrule", "calendar"))
    return is_local or any(has_no_zone(fields[name]) for name in TIME_OPTIONS if name in fields)


# Each says whether such a column would change when the row runs.
_MATTERS: dict[str, Callable[[Fields], bool]] = {
    "timezone": _needs_zone,
    "start": _recurs,
    "end": _recurs,
    "paused": lambda _: True,
    _CLOCK: lambda fields: "at" in fields and is_midnight(fields["at"]),
}


def meaning_of(folded_heading: str) -> list[str]:
    """Punctuation, and a remark in brackets, are passed over."""
    bare = re.sub(r"[(\[].*|\W", "", folded_heading[:200])
    return [meaning for meaning, pattern in _HEADINGS.items() if re.fullmatch(pattern, bare)]


def check_row(look_alikes: Mapping[tuple[int, str], list[str]], cells: Sequence[str], fields: Fields) -> None:
    """Each key of `look_alikes` is a column's position and heading."""
    doubts = [
        (heading, meaning)
        for (position, heading), meanings in look_alikes.items()
        for meaning in meanings
        if meaning not in fields
        and _MATTERS[meaning](fields)
        and re.search(_VALUES[meaning], cells[position][:80].strip())
    ]
    if doubts:
        remedies = (
            f"If {heading!r} is {_CLOCK}, join it to the date in one column."
            if meaning == _CLOCK
            else f"If {heading!r} means {meaning}, pass --column '{meaning}={heading}'."
            for heading, meaning in doubts
        )
        raise InvalidInput(f"{' '.join(remedies)} Otherwise name it with --payload-column or --ignore-column.")
