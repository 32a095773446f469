"""The options that a task keeps as they were given.

A field of `Options` is all that such an option needs. Requests, the command line, the API, plain rows,
imports, exports, storage and the `Task` view all take their lists from here.
"""

import re
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from duetime.errors import InvalidInput
from duetime.model.retry import Retry
from duetime.model.scheduler_definition import SchedulerDefinition
from duetime.model.target import SQS
from duetime.model.times import Duration, zone_name

MAX_NAME_BYTES = 512

_CALENDAR_NAME = re.compile(r"[A-Za-z0-9][\w.:@/+=-]{0,127}", re.ASCII)
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def check_name(name: str) -> str:
    """Ids and groups are any printable text."""
    if not isinstance(name, str):
        raise InvalidInput(f"A value of type {type(name).__name__} cannot be a name. Give the id or group as a string.")
    if not name.strip() or _UNPRINTABLE.search(name[: MAX_NAME_BYTES + 1]):
        raise InvalidInput(f"{name!r:.80} cannot be a name. Use text that is not blank, with no control characters.")
    if len(name) > MAX_NAME_BYTES or len(name.encode()) > MAX_NAME_BYTES:
        raise InvalidInput(f"{name[:40]!r}... is too long. Use at most {MAX_NAME_BYTES} bytes.")
    return name


def _attempts_alone(value: object) -> object:
    return {"attempts": value} if isinstance(value, int | float | str) and not isinstance(value, bool) else value


def _queue_arn(text: str) -> str:
    if not SQS.pattern.fullmatch(text):
        raise InvalidInput(
            f"{text!r:.120} is not a queue. Give its ARN, as in arn:aws:sqs:eu-west-1:123456789012:dead."
        )
    return text


def check_calendar_name(name: str) -> str:
    if not (isinstance(name, str) and _CALENDAR_NAME.fullmatch(name)):
        raise InvalidInput(
            f"{name!r:.80} cannot name a calendar. Use up to 128 letters, digits and _.:@/+=- that start with a "
            "letter or digit."
        )
    return name


Name = Annotated[str, AfterValidator(check_name)]
CalendarName = Annotated[str, AfterValidator(check_calendar_name)]
QueueArn = Annotated[str, AfterValidator(_queue_arn)]
ZoneName = Annotated[str, Field(max_length=64), BeforeValidator(zone_name)]
# A time is read later, by named_instant, because its meaning depends on `timezone`.
Time = Annotated[Any, PlainValidator(lambda value: value, json_schema_input_type=datetime | str | float | None)]


class Precision(StrEnum):
    EXACT = "exact"
    POLL = "poll"
    TTL = "ttl"


class IfClosed(StrEnum):
    NEXT = "next"
    PREVIOUS = "previous"
    SKIP = "skip"


def indexed(timer: Precision) -> Precision:
    """Retries and restored tasks are always in the index, and never wait for TTL alone."""
    return Precision.POLL if timer is Precision.TTL else timer


class Options(BaseModel):
    model_config = ConfigDict(frozen=True)

    precision: Precision = Field(default=Precision.EXACT, description="exact (the default), poll or ttl.")
    group: Name | None = Field(default=None, description="A name under which to list, pause or cancel tasks.")
    raw: bool = Field(default=False, description="Send the payload alone, with no envelope.")
    target_options: dict[str, Any] = Field(default_factory=dict, repr=False, description="JSON; see docs/targets.md.")
    retry: Annotated[Retry | None, BeforeValidator(_attempts_alone)] = Field(
        default=None, description="A number of attempts, or JSON."
    )
    expires_after: Duration | None = Field(default=None, description="Fail rather than run later than this.")
    dead_letter_queue: QueueArn | None = Field(default=None, description="An SQS queue for runs that fail for good.")
    calendar: CalendarName | None = Field(default=None, description="Send nothing while this calendar is closed.")
    if_closed: IfClosed = Field(default=IfClosed.NEXT, description="next (the default), previous or skip.")
    scheduler_definition: SchedulerDefinition | None = Field(
        default=None, repr=False, description="What scheduler_client and switch-over keep of a schedule."
    )
