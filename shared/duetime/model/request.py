"""A request to schedule a task: the one validation behind the client, the API, imports and plain rows."""

from dataclasses import dataclass, replace
from datetime import timedelta
from enum import Enum
from operator import attrgetter
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field

from duetime.errors import InvalidInput
from duetime.model.cron_spellings import read_expression
from duetime.model.digest import digest, stable_number
from duetime.model.options import IfClosed, Name, Options, Time, ZoneName
from duetime.model.payload import SORTED_JSON, canonical, payload_text
from duetime.model.series import Missed, Series, one_off_instant, rate_interval
from duetime.model.state import Arming, OneOff, Origin, Spec, TaskState, Ticket
from duetime.model.status import Change
from duetime.model.times import (
    DAY,
    Duration,
    first_instant,
    iso,
    millis,
    named_instant,
    parse_zone,
    wall_time,
    zone_of_time,
)

MAX_PAST_MS = DAY
TIMINGS = ("at", "after", "cron", "every", "rrule")
RECURRING = TIMINGS[2:]
# These options had their bare names in plain rows and CSV files in format 1. The list never changes, because
# any other name there may be the user's own. A plain row's stored fingerprint also depends on its order.
_BARE_NAMES = (
    *("target", "payload", "id", "at", "after", "cron", "every", "precision", "timezone", "group", "replace"),
    *("paused", "raw", "target_options"),
    *("retry", "expires_after", "spread", "start", "end", "max_runs", "missed", "allow_past"),
)


class _WhatAndWhen(BaseModel):
    model_config = ConfigDict(defer_build=True)

    target: str = Field(max_length=2048, description="An ARN, a URL, endpoint:NAME, handler:NAME or log:.")
    payload: Any = Field(default=None, description="Any JSON value up to 256 KB.")
    id: Name | None = Field(default=None, description="Makes the request safe to repeat.")
    at: Time = Field(default=None, description="A time: ISO 8601 or epoch seconds.")
    after: Duration | None = Field(default=None, description="A delay, such as 90s or 1h30m.")
    cron: str | None = Field(default=None, max_length=256, description="Five fields, cron(), rate() or at().")
    every: Duration | None = Field(default=None, description="An interval of 5s or more.")
    rrule: str | None = Field(default=None, max_length=4096, description="An RFC 5545 rule: FREQ=WEEKLY;INTERVAL=2.")
    timezone: ZoneName | None = Field(default=None, description="An IANA zone, for schedules and for times with none.")
    spread: Duration | None = Field(default=None, description="Delay by a stable offset within this window.")
    start: Time = Field(default=None, description="When a recurring task begins.")
    end: Time = Field(default=None, description="When it ends.")
    max_runs: int | None = Field(default=None, ge=1, le=10**12, description="How often it runs at most.")
    missed: Missed = Field(default=Missed.ONCE, description="once (the default), all or skip.")


class Request(Options, _WhatAndWhen):
    """What to run and when. Give one of `at`, `after`, `cron`, `every` and `rrule`."""

    model_config = ConfigDict(extra="forbid")

    replace: bool = Field(default=False, description="Arm the task afresh, whatever has this id.")
    paused: bool = Field(default=False, description="Store it paused.")
    allow_past: bool = Field(default=False, description="Accept a time more than a day ago.")


def _options_holding(*types: type) -> set[str]:
    def holds(annotation: Any) -> bool:
        kinds = (get_origin(kind) or kind for kind in (annotation, *get_args(annotation)))
        return any(isinstance(kind, type) and issubclass(kind, types) for kind in kinds)

    return {name for name, field in Request.model_fields.items() if holds(field.annotation)}


# Where every value is text, as on the command line or in a CSV file, these options are written as JSON.
JSON_OPTIONS = _options_holding(dict, BaseModel)
CHOICE_OPTIONS = _options_holding(Enum)
# This gives each option's name in a plain row or a CSV file, where it stands beside the user's own names.
NAMES_IN_ROWS = {name: name for name in _BARE_NAMES} | {
    name: f"task:{name}" for name in Request.model_fields if name not in _BARE_NAMES
}
NOT_UPDATED = {
    "id": "Schedule a task with the other id, and cancel this one.",
    "replace": "Use schedule for that.",
    "paused": "Use pause or resume.",
}
_ASKED = attrgetter("target", "options", "series")
_KEPT = tuple(Options.model_fields)
_NO_OPTIONS = Options()
_DIGESTED = {"target", "after", "spread", *_KEPT} - {"target_options"}


@dataclass(frozen=True)
class Plan:
    """A checked request. It does not depend on the time, so a repeat has the same digest."""

    request: Request
    spec: Spec  # The start of its series is 0 where the request gives none.
    at: int | None

    @property
    def digest(self) -> str:
        return self.spec.request_digest

    def spec_for(self, task_id: str, start: int) -> Spec:
        """A series starts at `start` unless the request says otherwise."""
        spread = millis(self.request.spread) if self.request.spread else 0
        if series := self.spec.series:
            series = replace(series.starting(start), spread=spread, offset=self._offset(task_id))
            return replace(self.spec, series=series)
        if (one_off := self.spec.one_off) and self.request.calendar:
            return replace(self.spec, one_off=replace(one_off, spread=spread, offset=self._offset(task_id)))
        return self.spec

    def spec_continuing(self, task: TaskState, start: int, now: int) -> Spec:
        """The spec for an update. A new rule that has no start begins now, and an old one keeps its local start."""
        old, new = task.series, self.spec.series
        if old and new and new.rrule:
            start = now if old.rrule != new.rrule else old.start
            if old.rrule == new.rrule and old.timezone != new.timezone:
                start = first_instant(wall_time(start, parse_zone(old.timezone)), parse_zone(new.timezone))
        return self.spec_for(task.id, start)

    def describes(self, task: TaskState) -> bool:
        """Whether the request asks for what the task now is, as it does after a matching update."""
        spec = self.spec_for(task.id, task.series.start if task.series else 0)
        on_time = spec.series or (self.at is not None and self.at + self._offset(task.id) == task.ticket.due)
        same = _ASKED(spec) == _ASKED(task.spec) and (spec.one_off == task.spec.one_off or not spec.options.calendar)
        return bool(on_time) and same and canonical(spec.payload) == canonical(task.spec.payload)

    def state(self, task_id: str, generation: str, now: int) -> TaskState:
        request, spec = self.request, self.spec_for(task_id, now)
        due = first_firing(spec.series, now) if spec.series else self._one_off_time(now) + self._offset(task_id)
        task = TaskState(
            id=task_id,
            status=Change.SCHEDULE.result,
            ticket=Ticket(due, generation),
            spec=spec,
            arming=Arming(fire_at=due, timer=request.precision),
            origin=Origin(created_at=now),
        )
        if not request.paused:
            return task
        task, definition = task.after(Change.PAUSE, now), request.scheduler_definition
        stays_off = definition is not None and definition.is_disabled  # Resuming its group must not enable it.
        return replace(task, progress=replace(task.progress, paused_by_id=stays_off))

    def _offset(self, task_id: str) -> int:
        return spread_offset(millis(self.request.spread), task_id) if self.request.spread else 0

    def _one_off_time(self, now: int) -> int:
        if self.at is None:
            return now + (millis(self.request.after) if self.request.after else 0)
        return self.at if self.request.allow_past else check_recent(self.at, now)


def spread_offset(spread_ms: int, task_id: str) -> int:
    return stable_number(spread_ms, "spread", task_id)


def check_recent(due: int, now: int) -> int:
    if due < now - MAX_PAST_MS:
        raise InvalidInput(
            f"The time {iso(due)} is more than a day in the past. Correct it, or set allow_past to run it now."
        )
    return due


def make_plan(request: Request) -> Plan:
    given = [name for name in TIMINGS if getattr(request, name) is not None]
    if len(given) != 1:
        found = " and ".join(given) or "none"
        raise InvalidInput(f"Give exactly one of at, after, cron, every and rrule; found {found}.")
    if request.cron is not None:
        request = _in_stored_spelling(request, request.cron)
    if request.rrule is not None:
        request = _with_stored_rule(request, request.rrule)
    if request.calendar is None and request.if_closed is not IfClosed.NEXT:
        raise InvalidInput("if_closed says what a calendar does, and there is none. Give calendar too.")
    if request.timezone is not None:
        parse_zone(request.timezone)
    zone = request.timezone or zone_of_time(request.at or (request.start if request.calendar else None))
    if request.calendar and request.start is not None and zone != "UTC":
        request = request.model_copy(update={"timezone": zone})
    if request.expires_after is not None and not request.expires_after:
        raise InvalidInput("expires_after is 0, so the task could never run. Give a longer time, or none.")
    expression = request.cron
    at = _instant(request, "at") if expression is None else one_off_instant(expression, request.timezone or "UTC")
    series = None
    if at is None and request.after is None:
        series = _series(request, expression)
    elif (request.start, request.end, request.max_runs, request.missed) != (None, None, None, Missed.ONCE):
        raise InvalidInput(
            "start, end, max_runs and missed are for recurring tasks. Use cron, every or rrule with them."
        )
    payload = payload_text(request.payload)
    kept = {name: getattr(request, name) for name in request.model_fields_set.intersection(_KEPT)}
    options = Options(**kept) if kept else _NO_OPTIONS
    # A one-off task keeps its zone even with no calendar, because an update may give it one.
    one_off = OneOff(timezone=zone) if series is None and (request.calendar or zone != "UTC") else None
    spec = Spec(
        target=request.target,
        payload=payload,
        options=options,
        series=series,
        one_off=one_off,
        has_only_an_offset=bool(series) and zone is None,
        request_digest=_digest(request, payload, [at, zone] if request.calendar else at, series),
    )
    return Plan(request, spec, at)


def _with_stored_rule(request: Request, given: str) -> Request:
    from duetime.model.rule_text import on_whole_minutes, read_rule  # Few cold starts need this.

    text, start, timezone = read_rule(given, request.timezone)
    if start and request.start is not None:
        raise InvalidInput("The rule has a DTSTART, and start is given too. Give only one.")
    timezone = timezone or zone_of_time(start or request.start)
    if timezone is None:
        raise InvalidInput(
            "A rule keeps its local hour, and start has only an offset. Set timezone, such as Europe/London."
        )
    if start is None and request.start is None:
        text = on_whole_minutes(text)
    return request.model_copy(update={"rrule": text, "start": start or request.start, "timezone": timezone})


def _in_stored_spelling(request: Request, cron: str) -> Request:
    text, timezone, every_ms = read_expression(cron, request.timezone)
    if (text, timezone) == (cron, request.timezone):
        return request
    every = None if every_ms is None else timedelta(milliseconds=every_ms)
    return request.model_copy(update={"cron": text, "timezone": timezone, "every": every})


def _digest(request: Request, payload: str, at: object, series: Series | None) -> str:
    """Options at their defaults are left out, so that adding an option changes no stored digest."""
    asked = request.model_dump(mode="json", exclude_defaults=True, include=_DIGESTED & request.model_fields_set)
    if not asked.get("retry"):
        asked.pop("retry", None)
    when = {name: value for name, value in vars(series).items() if value} if series else at
    return digest(SORTED_JSON.encode([asked, when, request.target_options]), canonical(payload))


def _instant(request: Request, name: str) -> int | None:
    return named_instant(name, getattr(request, name), request.timezone)


def _series(request: Request, expression: str | None) -> Series:
    every = millis(request.every) if request.every is not None else rate_interval(expression or "")
    series = Series(
        start=_instant(request, "start") or 0,
        cron=None if every else expression,
        every=every,
        rrule=request.rrule,
        timezone=request.timezone or "UTC",
        end=_instant(request, "end"),
        max_runs=request.max_runs,
        missed=request.missed,
    )
    series.check()
    return series


def first_firing(series: Series, now: int) -> int:
    due = series.first_from(now)
    if due is None:
        schedule = "The interval" if series.every else repr(series.cron or series.rrule)
        until = f" and {iso(series.end)}" if series.end is not None else " and the year 2200"
        raise InvalidInput(f"{schedule} never fires between {iso(max(now, series.start))}{until}. Check its dates.")
    return due
