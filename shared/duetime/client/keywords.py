"""The keywords of `schedule`, `list`, `update` and `preview`, for type checkers. `make generated` writes this file."""

from collections.abc import Mapping
from typing import Any, TypedDict
from zoneinfo import ZoneInfo

from duetime.model.retry import Retry
from duetime.model.times import Instant, Length


class ScheduleKeywords(TypedDict, total=False):
    id: str | None
    at: Instant | None
    after: Length | None
    cron: str | None
    every: Length | None
    rrule: str | None
    timezone: str | ZoneInfo | None
    spread: Length | None
    start: Instant | None
    end: Instant | None
    max_runs: int | None
    missed: str | None
    precision: str | None
    group: str | None
    raw: bool | None
    target_options: Mapping[str, Any] | None
    retry: Retry | Mapping[str, Any] | int | None
    expires_after: Length | None
    dead_letter_queue: str | None
    calendar: str | None
    if_closed: str | None
    scheduler_definition: Mapping[str, Any] | None
    replace: bool | None
    paused: bool | None
    allow_past: bool | None


class FilterKeywords(TypedDict, total=False):
    group: str | None
    status: str | None
    target: str | None
    destination: str | None
    error: str | None
    search: str | None
    kind: str | None
    due_from: Instant | None
    due_to: Instant | None
    timezone: str | ZoneInfo | None


class UpdateKeywords(TypedDict, total=False):
    target: str | None
    payload: Any | None
    at: Instant | None
    after: Length | None
    cron: str | None
    every: Length | None
    rrule: str | None
    timezone: str | ZoneInfo | None
    spread: Length | None
    start: Instant | None
    end: Instant | None
    max_runs: int | None
    missed: str | None
    precision: str | None
    group: str | None
    raw: bool | None
    target_options: Mapping[str, Any] | None
    retry: Retry | Mapping[str, Any] | int | None
    expires_after: Length | None
    dead_letter_queue: str | None
    calendar: str | None
    if_closed: str | None
    scheduler_definition: Mapping[str, Any] | None
    allow_past: bool | None


class PreviewKeywords(TypedDict, total=False):
    id: str | None
    at: Instant | None
    after: Length | None
    cron: str | None
    every: Length | None
    rrule: str | None
    timezone: str | ZoneInfo | None
    spread: Length | None
    start: Instant | None
    end: Instant | None
    max_runs: int | None
    calendar: str | None
    if_closed: str | None
    allow_past: bool | None
