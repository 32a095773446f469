"""Which tasks a listing selects. The client, the command line and the API all take their filters from here."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from duetime.errors import InvalidInput
from duetime.model.options import Name, Time, ZoneName
from duetime.model.patterns import matches
from duetime.model.runs import is_retrying
from duetime.model.state import TaskState
from duetime.model.times import named_instant
from duetime.model.validation import validate

# A task that is `retrying` has the status `scheduled`, and is listed under both.
RETRYING = "retrying"
Listed = Literal["scheduled", "retrying", "paused", "done", "failed", "cancelled"]

_JSON_PUNCTUATION = re.compile(r" ?([:,{}\[\]]) ?")


class Filters(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    group: Name | None = Field(default=None, description="The tasks of this group.")
    status: Listed | None = Field(default=None, description="scheduled, retrying, paused, done, failed or cancelled.")
    target: str | None = Field(default=None, description="The tasks for this target; * matches any text.")
    destination: str | None = Field(default=None, description="The tasks for this destination, as `status` names it.")
    error: str | None = Field(default=None, description="The tasks whose last error holds this text, in any case.")
    search: str | None = Field(default=None, description="The tasks whose id or payload holds this text, in any case.")
    kind: Literal["once", "series"] | None = Field(default=None, description="once or series.")
    due_from: Time = Field(default=None, description="Due at this time or later.")
    due_to: Time = Field(default=None, description="Due before this time.")
    timezone: ZoneName | None = Field(default=None, description="An IANA zone, for times with none.")

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        filters = validate(cls, given)
        _ = filters.due_range  # A bad time must fail here, before anything is read.
        return filters

    @cached_property
    def due_range(self) -> range:
        first = named_instant("due_from", self.due_from, self.timezone)
        end = named_instant("due_to", self.due_to, self.timezone)
        return range(first or 0, 10**14 - 1 if end is None else end)

    @property
    def scans(self) -> bool:
        """Whether no index holds these tasks, so that finding them means reading the whole table."""
        return self.group is None and self.status not in ("failed", RETRYING)

    def includes(self, task: TaskState) -> bool:
        return (
            not task.origin.tombstone
            and self.group in (None, task.options.group)
            and (is_retrying(task) if self.status == RETRYING else self.status in (None, task.status.value))
            and not (self.status == "failed" and task.progress.last_run_apart)
            and (self.target is None or matches(self.target, task.spec.target))
            and task.due in self.due_range
            and (self.destination is None or self.destination == destination_of(task))
            and (self.error is None or _holds(self.error, task.progress.error or ""))
            and (self.search is None or _holds(self.search, task.id, task.spec.payload))
            and self.kind in (None, "series" if task.series else "once")
        )


def destination_of(task: TaskState) -> str:
    """The target of a row that was refused may hold anything, even a password."""
    with suppress(InvalidInput):
        if not task.origin.unusable:
            return task.target.destination
    return "(an unusable row)"


def _holds(wanted: str, *texts: str) -> bool:
    """A payload is shown with other spacing than it is stored with, so spaces beside its punctuation do not count."""
    if _JSON_PUNCTUATION.search(wanted):
        wanted, *spaceless = (_JSON_PUNCTUATION.sub(r"\1", " ".join(text.split())) for text in (wanted, *texts))
        texts = tuple(spaceless)
    return any(wanted.casefold() in text.casefold() for text in texts)
