"""What users are shown of a task."""

import json
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from duetime.model.closures import moved_from
from duetime.model.endpoint import Endpoint
from duetime.model.gates import Cause
from duetime.model.limits import Limits
from duetime.model.options import Options, Precision
from duetime.model.outcome import Outcome, Path, Result
from duetime.model.redaction import masked
from duetime.model.series import Missed, Series
from duetime.model.state import Progress, TaskState, Ticket
from duetime.model.status import Status
from duetime.model.times import EPOCH, Duration, iso, millis, to_datetime
from duetime.model.waiting import waits_for

Timestamp = Annotated[
    datetime, PlainSerializer(lambda moment: iso(millis(moment - EPOCH)), return_type=str, when_used="json")
]


class View(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Recurrence(View):
    cron: str | None
    every: Duration | None
    rrule: str | None
    timezone: str
    start: Timestamp
    end: Timestamp | None
    max_runs: int | None
    missed: Missed
    spread: Duration | None
    runs: int = Field(description="Occurrences run so far.")
    skipped: int = Field(description="Occurrences that did not run, by `missed`, a calendar or a user's edit.")

    @classmethod
    def of(cls, series: Series, progress: Progress) -> "Recurrence":
        return cls(
            cron=series.cron,
            every=_duration(series.every),
            rrule=series.rrule,
            timezone=series.timezone,
            start=to_datetime(series.start),
            end=_moment(series.end),
            max_runs=series.max_runs,
            missed=series.missed,
            spread=_duration(series.spread or None),
            runs=progress.runs,
            skipped=progress.skipped,
        )


class _TaskHeading(View):
    id: str
    status: Status
    target: str
    payload: Any = Field(repr=False)
    payload_json: str = Field(exclude=True, repr=False)  # This is the text that is delivered, with every digit.
    due_at: Timestamp
    run_id: str = Field(description="What the target is told for this due time, on every attempt.")


class Task(Options, _TaskHeading):
    model_config = ConfigDict(defer_build=True, json_schema_serialization_defaults_required=True)

    timezone: str | None = Field(description="The zone that it was given. Null if its time had only an offset.")
    attempt: int = Field(description="The number of the next attempt, or of the last once finished.")
    next_attempt_at: Timestamp | None
    moved_from: Timestamp | None = Field(description="The closed time from which its calendar moved `due_at`.")
    recurrence: Recurrence | None
    run_of: str | None = Field(description="For a failed run of a series, the id of that series.")
    error: str | None = Field(description="Why the last attempt failed.")
    held: bool = Field(description="Due, but held by a brake.")
    waiting_for: Cause | None = Field(description="The kind of gate in whose line it waits.")
    created_at: Timestamp
    finished_at: Timestamp | None
    created: bool = Field(description="This call stored the task; false for a repeat.")
    in_flight: bool = Field(description="This call came too late to stop a run that had begun.")

    @classmethod
    def of(cls, task: TaskState, *, created: bool = False, in_flight: bool = False) -> "Task":
        scheduled = task.status is Status.SCHEDULED
        waiting_for = waits_for(task) if scheduled else None
        return cls(
            id=task.id,
            status=task.status,
            target=task.spec.target,
            payload=json.loads(task.spec.payload),
            payload_json=task.spec.payload,
            due_at=to_datetime(task.due),
            run_id=task.run_id,
            **vars(task.options) | {"target_options": masked(task.options.target_options)},
            timezone=task.timing.timezone,
            attempt=task.ticket.attempt,
            next_attempt_at=_moment(task.arming.fire_at if scheduled else None),
            moved_from=_moment(moved_from(task)),
            recurrence=Recurrence.of(task.series, task.progress) if task.series else None,
            run_of=task.origin.run_of,
            error=task.progress.error,
            held=waiting_for is Cause.BRAKE,
            waiting_for=waiting_for,
            created_at=to_datetime(task.origin.created_at),
            finished_at=_moment(task.progress.finished_at),
            created=created,
            in_flight=in_flight,
        )


class Attempt(View):
    run_id: str
    due_at: Timestamp
    attempt: int
    result: Result | Literal["running"]
    started_at: Timestamp | None = None
    path: Path | None = None
    lateness_ms: int | None = None
    waited_ms: int = Field(default=0, description="Spent waiting under a rate limit; not in the lateness.")
    error: str | None = None
    takeovers: int = Field(default=0, description="Executors that died holding this attempt.")

    @classmethod
    def of(cls, task_id: str, ticket: Ticket, outcome: Outcome | None, takeovers: int) -> "Attempt":
        ended: dict[str, Any] = {"result": "running"}
        if outcome:
            ended = {
                "result": outcome.reply.result,
                "started_at": to_datetime(outcome.started),
                "path": outcome.path,
                "lateness_ms": outcome.lateness,
                "waited_ms": outcome.waited,
                "error": outcome.reply.error,
            }
        run_id, due_at = ticket.run_id(task_id), to_datetime((outcome and outcome.due) or ticket.due)
        return cls(run_id=run_id, due_at=due_at, attempt=ticket.attempt, takeovers=takeovers, **ended)


class Cancellation(View):
    id: str
    outcome: Literal["cancelled", "in_flight", "already_ran", "not_found"]


class Backfill(View):
    id: str
    added: int = Field(description="Occurrences that this call will run.")
    left_out: int = Field(description="Occurrences that have been attempted, or are owed, already.")


class UpcomingRun(View):
    id: str
    at: Timestamp = Field(description="When it is to be sent.")
    due_at: Timestamp
    run_id: str
    attempt: int
    target: str
    precision: Precision
    group: str | None
    waiting_for: Cause | None = Field(description="The kind of gate at which it waits. It may then go later.")

    @classmethod
    def of(cls, task: TaskState, at: int) -> "UpcomingRun":
        return cls(
            id=task.id,
            at=to_datetime(at),
            due_at=to_datetime(task.due),
            run_id=task.run_id,
            attempt=task.ticket.attempt,
            target=task.spec.target,
            precision=task.options.precision,
            group=task.options.group,
            waiting_for=waits_for(task),
        )


class Upcoming(list[UpcomingRun]):
    """Runs in the order in which they will be sent. `unseen` says, in sentences, what the list leaves out."""

    unseen: list[str]


class Page(View):
    tasks: list[Task]
    cursor: str | None = Field(description="Pass this back for the next page; null on the last.")


class _EndpointHeading(View):
    name: str
    target: str = Field(description="What to schedule tasks to.")
    url: str


class EndpointInfo(Limits, _EndpointHeading):
    model_config = ConfigDict(defer_build=True, json_schema_serialization_defaults_required=True)

    secret_headers: list[str] = Field(description="Their names. Their values are never shown.")
    sigv4: bool
    disabled: bool
    disabled_at: Timestamp | None
    disabled_reason: str | None
    overlap_until: Timestamp | None = Field(description="An earlier secret signs too, until then.")
    created_at: Timestamp
    created: bool = Field(description="This call made the endpoint.")
    secret: str | None = Field(repr=False, description="Given only by the call that made or rotated it.")

    @classmethod
    def of(cls, endpoint: Endpoint, now: int, *, secret: str | None = None, created: bool = False) -> "EndpointInfo":
        return cls(
            name=endpoint.name,
            target=f"endpoint:{endpoint.name}",
            url=endpoint.url,
            **vars(endpoint.limits),
            secret_headers=[*endpoint.header_names],
            sigv4=endpoint.sigv4,
            disabled=endpoint.disabled,
            disabled_at=_moment(endpoint.disabled_at),
            disabled_reason=endpoint.disabled_reason,
            overlap_until=_moment(endpoint.old_keys_until if endpoint.old_keys_until > now else None),
            created_at=to_datetime(endpoint.created_at),
            created=created,
            secret=secret,
        )


class EndpointPage(View):
    endpoints: list[EndpointInfo]
    cursor: str | None = Field(description="Pass this back for the next page; null on the last.")


def _moment(instant: int | None) -> datetime | None:
    return None if instant is None else to_datetime(instant)


def _duration(length: int | None) -> timedelta | None:
    return None if length is None else timedelta(milliseconds=length)
