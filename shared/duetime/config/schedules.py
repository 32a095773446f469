"""Checks the form of `[schedules.NAME]` in duetime.toml. tasks/schedules.py keeps the tasks in step with them."""

import json
import re
from collections.abc import Mapping
from datetime import date, time, timedelta
from typing import Any

from duetime.errors import InvalidInput
from duetime.model.digest import digest
from duetime.model.request import RECURRING
from duetime.model.times import format_duration

Entries = Mapping[str, Mapping[str, Any]]  # Each name has the options of `schedule`, as JSON values.

MAX_SCHEDULES = 2000  # Their names are kept in one item.
_NAME = re.compile(r"[A-Za-z0-9][\w./:-]{0,99}", re.ASCII)
_RECURS = "A schedule in the file recurs. Give it cron, every or rrule, and use max_runs or end to limit it."
_REFUSED = {
    "id": "Its name is its id.",
    "at": _RECURS,
    "after": _RECURS,
    "replace": "A deploy updates it in place.",
    "paused": "Use `duetime pause NAME`, which deploys leave alone.",
}


def check_entries(entries: Entries) -> dict[str, dict[str, Any]]:
    if len(entries) > MAX_SCHEDULES:
        raise InvalidInput(f"There may be {MAX_SCHEDULES:,}. Use `duetime import FILE` for more.")
    for name, entry in entries.items():
        if not _NAME.fullmatch(name):
            raise InvalidInput(f"{name!r:.120} cannot name one. Use up to 100 letters, digits and any of . / : _ -")
        if nested := next(
            (key for key, value in entry.items() if isinstance(value, dict) and "target" in value and key != "payload"),
            None,
        ):
            raise InvalidInput(f'A name with a dot needs quotes. Write [schedules."{name}.{nested}"].')
        if "allow" in entry:
            raise InvalidInput(f"allow stands under [schedules.{name}]. Move it to the top of the file.")
        if refused := next((option for option in _REFUSED if option in entry), None):
            raise InvalidInput(f"{name} cannot have {refused}. {_REFUSED[refused]}")
        if entry.keys().isdisjoint(RECURRING):
            raise InvalidInput(f"{name} has no timing. {_RECURS}")
    as_json: dict[str, dict[str, Any]] = json.loads(json.dumps(entries, default=_as_text))
    return as_json


def version_of(*sections: Entries) -> str:
    return digest(*(json.dumps(entries, sort_keys=True) for entries in sections))


def _as_text(value: object) -> str:
    """TOML has dates and times of its own."""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return format_duration(value)
    raise InvalidInput(f"A value of type {type(value).__name__} cannot be used. Give text, numbers, lists and tables.")
