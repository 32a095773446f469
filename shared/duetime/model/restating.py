"""A stored task, said again as the options that would ask for it. Exports and updates begin from these."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from duetime.errors import InvalidInput
from duetime.model.cron_spellings import names_its_zone
from duetime.model.payload import JsonText
from duetime.model.request import TIMINGS
from duetime.model.series import Missed, Series
from duetime.model.state import TaskState
from duetime.model.times import format_duration, iso, parse_zone, wall_time


def request_of(task: TaskState) -> dict[str, Any]:
    """The options that would ask for this task as it is now. With no calendar, a one-off's time includes its spread."""
    series, when = task.series, _one_off_options(task)
    asked = {"id": task.id, "target": task.spec.target, "payload": JsonText(task.spec.payload)}
    options = task.options.model_dump(mode="json", exclude_defaults=True) if task.options.model_fields_set else {}
    return asked | (_series_options(series) if series else when) | options


def changed_request(task: TaskState, changes: Mapping[str, Any]) -> dict[str, Any]:
    """A new `at`, `after`, `cron`, `every` or `rrule` takes the place of whichever the task has."""
    asked, has_new_timing = request_of(task), not changes.keys().isdisjoint(TIMINGS)
    replaced = [*TIMINGS] if has_new_timing else []
    if changes.get("calendar", True) is None:
        replaced.append("if_closed")
    if task.series is None and not has_new_timing:
        unusable = {"spread"} if changes.get("calendar", task.options.calendar) else {"spread", "timezone"}
        if unused := changes.keys() & unusable:
            raise InvalidInput(f"A one-off task has no {unused.pop()} of its own. Give it together with at or after.")
    rule = str(changes.get("rrule") or (None if has_new_timing else asked.get("rrule")) or "").upper()
    if names_its_zone(changes.get("cron")) or "TZID=" in rule:
        replaced.append("timezone")
    if rule and (series := task.series):
        # A rule takes its days and hours from its start. So that stays a local time, and counts only if it was given.
        asked["start"] = wall_time(series.start, parse_zone(series.timezone)).isoformat()
        if "DTSTART" in rule or series.starts_unasked or (not series.rrule and series.start == task.origin.created_at):
            replaced.append("start")
    kept = {name: value for name, value in asked.items() if name not in replaced}
    return kept | ({} if has_new_timing else {"allow_past": True}) | dict(changes)


def _one_off_options(task: TaskState) -> dict[str, Any]:
    if (one_off := task.spec.one_off) is None:
        return {"at": iso(task.ticket.due)}
    spread = {"spread": format_duration(timedelta(milliseconds=one_off.spread))} if one_off.spread else {}
    zone = {"timezone": one_off.timezone} if one_off.timezone else {}
    return {"at": iso(task.ticket.due - one_off.offset)} | zone | spread


def _series_options(series: Series) -> dict[str, Any]:
    lengths = {"every": series.every, "spread": series.spread}
    options = {
        "cron": series.cron,
        "rrule": series.rrule,
        **{name: format_duration(timedelta(milliseconds=length)) for name, length in lengths.items() if length},
        "timezone": series.timezone,
        "start": iso(series.start),
        "end": None if series.end is None else iso(series.end),
        "max_runs": series.max_runs,
        "missed": None if series.missed is Missed.ONCE else series.missed.value,
    }
    return {name: value for name, value in options.items() if value is not None}
