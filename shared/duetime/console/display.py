"""How values are written on a page. Templates escape all that these return, but for the markup of `moment`."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime, tzinfo
from typing import Any

from markupsafe import Markup

from duetime.console.context import console, zone
from duetime.console.masking import masked_address
from duetime.model.limits import Limits
from duetime.model.times import format_ms, parse_zone, to_datetime
from duetime.model.views import Task
from duetime.reports.wording import percent

_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}\[\],:]|[^\s{}\[\],:"]+')


def moment(when: datetime | int, precise: bool = False) -> Markup:
    """A time in the reader's chosen zone. Its tooltip has both local time and UTC."""
    at = to_datetime(when) if isinstance(when, int) else when
    shown, today = at.astimezone(zone()), to_datetime(console().stack.host.now()).astimezone(zone())
    year = f" {shown.year}" if shown.year != today.year else ""
    day = "" if shown.date() == today.date() else f"{shown.day} {shown:%b}{year}, "
    fraction = f".{shown.microsecond // 1000:03d}" if precise else ""
    both = dict.fromkeys(in_full(at, place) for place in (zone("Duetime-Local-Zone").key, "UTC"))
    return Markup('<time datetime="{}" title="{}">{}</time>').format(
        at.isoformat(timespec="milliseconds"), "\n".join(both), f"{day}{shown:%H:%M:%S}{fraction}"
    )


def in_full(at: datetime, zone_name: str | None = None) -> str:
    shown = at.astimezone(parse_zone(zone_name) if zone_name else zone())
    return f"{shown:%a} {shown.day} {shown:%b %Y, %H:%M:%S %Z}"


def wall_time(at: datetime, place: tzinfo | None = None) -> str:
    """The value of a datetime-local input."""
    return f"{at.astimezone(place or zone()):%Y-%m-%dT%H:%M:%S}"


def indented(json_text: str) -> str:
    """This works on the text, because parsing would round a long number."""
    parts, depth = [], 0
    for token in _JSON_TOKEN.findall(json_text):
        if token in ("}", "]"):
            depth -= 1
            parts.append("\n" + "  " * depth)
        parts.append(": " if token == ":" else token)
        if token in ("{", "[", ","):
            depth += token != ","
            parts.append("\n" + "  " * depth)
    return "".join(parts)


def compact(json_text: str) -> str:
    """The text must be valid JSON."""
    return "".join(_JSON_TOKEN.findall(json_text))


def state(task: Task) -> str:
    """A task's status, with the two kinds of `scheduled` that need a second look told apart."""
    if task.status != "scheduled":
        return task.status.value
    return "waiting" if task.waiting_for else "retrying" if task.attempt > 1 else "scheduled"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def limits(its: Limits) -> str:
    words = {"max_per_second": "a second", "max_per_minute": "a minute", "max_per_hour": "an hour"}
    given = {words.get(name, "at once"): getattr(its, name) for name in Limits.model_fields}
    return ", ".join(f"{count:,.0f} {per}" for per, count in given.items() if count)


def matching(sentences: Iterable[str], pattern: str) -> list[str]:
    return [sentence for sentence in sentences if re.search(pattern, sentence)]


def is_wall_time(text: str) -> bool:
    """Whether a datetime-local input can hold this text."""
    return bool(re.fullmatch(r"(\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d)?)?", text))


FILTERS: dict[str, Callable[..., Any]] = {
    "moment": moment,
    "in_full": in_full,
    "indented": indented,
    "state": state,
    "counted": counted,
    "masked": masked_address,
    "number": "{:,}".format,
    "ms": format_ms,
    "percent": percent,
    "limits": limits,
    "matching": matching,
    "filled": lambda texts: [name for name, text in texts.items() if text],
}
