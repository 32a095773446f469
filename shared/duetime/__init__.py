"""duetime: run this at that time, on AWS."""

from importlib import import_module
from typing import TYPE_CHECKING

from duetime.errors import (
    AwsError,
    CalendarInUse,
    CalendarNotFound,
    DuetimeError,
    EndpointNotFound,
    InvalidInput,
    NewerFormat,
    SecretsUnreadable,
    StackNotFound,
    TargetNotAllowed,
    TaskConflict,
    TaskNotFound,
)
from duetime.run import Again, Fail, Run

if TYPE_CHECKING:
    from duetime.client.async_scheduler import AsyncScheduler
    from duetime.client.scheduler import Scheduler
    from duetime.client.scheduler_client import scheduler_client
    from duetime.model.calendar_request import CalendarInfo, CalendarPage
    from duetime.model.overview import Overview
    from duetime.model.payload import JsonText
    from duetime.model.preview import Preview, PreviewedRun
    from duetime.model.retry import Retry
    from duetime.model.views import (
        Attempt,
        Backfill,
        Cancellation,
        EndpointInfo,
        EndpointPage,
        Page,
        Task,
        Upcoming,
        UpcomingRun,
    )
    from duetime.tasks.bulk import BulkReport
    from duetime.tasks.create import BatchIncomplete, ScheduleReport

# These are searched on first use of a name, because `duetime --help` and handlers need neither boto3 nor pydantic.
_LAZY_MODULES = (
    "model.payload",
    "model.retry",
    "model.views",
    "model.overview",
    "model.calendar_request",
    "model.preview",
    "tasks.bulk",
    "tasks.create",
    "client.scheduler",
    "client.async_scheduler",
    "client.scheduler_client",
)

__all__ = [
    "Again",
    "AsyncScheduler",
    "Attempt",
    "AwsError",
    "Backfill",
    "BatchIncomplete",
    "BulkReport",
    "CalendarInUse",
    "CalendarInfo",
    "CalendarNotFound",
    "CalendarPage",
    "Cancellation",
    "DuetimeError",
    "EndpointInfo",
    "EndpointNotFound",
    "EndpointPage",
    "Fail",
    "InvalidInput",
    "JsonText",
    "NewerFormat",
    "Overview",
    "Page",
    "Preview",
    "PreviewedRun",
    "Retry",
    "Run",
    "ScheduleReport",
    "Scheduler",
    "SecretsUnreadable",
    "StackNotFound",
    "TargetNotAllowed",
    "Task",
    "TaskConflict",
    "TaskNotFound",
    "Upcoming",
    "UpcomingRun",
    "scheduler_client",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'duetime' has no attribute {name!r}")
    modules = (import_module(f"duetime.{module}") for module in _LAZY_MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
