"""The buttons that each make one call to the API, and what is said afterwards."""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, Response, abort

from duetime.console.context import console, done, perform, typed
from duetime.console.display import counted, in_full
from duetime.console.masking import masked_address
from duetime.model.calendar_request import CalendarInfo
from duetime.model.times import to_datetime
from duetime.model.views import Task

_BEGUN = " A run had already begun, and may still be delivered."
_CANCELLED = {
    "cancelled": "Cancelled {}. Nothing more will be delivered.",
    "in_flight": "Cancelled {}." + _BEGUN,
    "already_ran": "{} has already run. If it failed, it will not be sent again.",
    "not_found": "No task has the id {}.",
}


def said_of(verb: str, task: Task) -> str:
    return f"{verb} {task.id}.{_BEGUN * task.in_flight}"


def said_of_calendar(verb: str, calendar: CalendarInfo) -> str:
    moved = f" {counted(calendar.moved, 'waiting task')} moved." if calendar.moved else ""
    return f"{verb} the calendar {calendar.name}.{moved}"


def _sent_now(verb: str, task: Task) -> str:
    if task.calendar and task.next_attempt_at and task.next_attempt_at > to_datetime(console().stack.host.now()):
        return f"The calendar of {task.id} is closed. It is sent on {in_full(task.next_attempt_at)}."
    return said_of(verb, task)


def _is_one_address(pattern: str) -> bool:
    return "://" in pattern and "*" not in pattern


def _brake(form: dict[str, str]) -> str:
    return "everything" if form["target"] == "*" else masked_address(form["target"])


# Only these operations can be reached by name. Each has its sentence, from its result and its form.
_SENTENCES: dict[str, Callable[[Any, dict[str, str]], str]] = {
    "cancel": lambda it, _: _CANCELLED[it.outcome].format(it.id),
    "erase": lambda it, _: (
        _CANCELLED[it.outcome].format(it.id)
        if it.outcome == "not_found"
        else f"Erased {it.id}.{_BEGUN * (it.outcome == 'in_flight')}"
    ),
    "pause": lambda task, _: said_of("Paused", task),
    "resume": lambda task, _: said_of("Resumed", task),
    "run": lambda task, _: _sent_now("Running", task),
    "retry": lambda task, _: _sent_now("Retrying", task),
    "reschedule": lambda task, _: (
        f"Moved {task.id} to {in_full(task.next_attempt_at or task.due_at)}.{_BEGUN * task.in_flight}"
    ),
    "backfill": lambda it, _: (
        f"Backfilling {counted(it.added, 'occurrence')} of {it.id}."
        + f" {it.left_out:,} had been attempted or are owed already." * bool(it.left_out)
    ),
    "hold": lambda _, form: (
        f"Applied a brake to {_brake(form)}. Deliveries stop within seconds, and none is lost."
        + " It holds only that exact address. To hold a whole site, end it with /*." * _is_one_address(form["target"])
    ),
    "release": lambda _, form: f"Lifted the brake on {_brake(form)}. Its tasks go within a minute or two.",
    "disable_endpoint": lambda it, _: f"Disabled the endpoint {it.name}. Its tasks wait.",
    "enable_endpoint": lambda it, _: f"Enabled the endpoint {it.name}. Its tasks follow within a minute.",
    "rotate_endpoint": lambda it, _: f"Gave the endpoint {it.name} a new signing secret.",
    "get_endpoint_secret": lambda it, _: f"Showed the signing secret of the endpoint {it.name}.",
    "delete_endpoint": lambda it, _: f"Deleted the endpoint {it.name}.",
    "close_calendar": lambda it, _: said_of_calendar("Closed further dates of", it),
    "open_calendar": lambda it, _: said_of_calendar("Opened further dates of", it),
    "delete_calendar": lambda it, _: f"Deleted the calendar {it.name}.",
}
_THEN = {"delete_endpoint": "/endpoints", "delete_calendar": "/calendars"}

screens = Blueprint("actions", __name__)


@screens.post("/do/<operation>")
def do(operation: str) -> Response:
    if operation not in _SENTENCES:
        abort(404)
    form = {name: text for name, text in typed().items() if text.strip()}
    if operation == "release":  # The page knows a brake only by its masked pattern.
        shown = {masked_address(pattern): pattern for pattern in perform("brakes").brakes}
        form["target"] = shown.get(form.get("target", ""), form.get("target", ""))
    result = perform(operation, **form)
    return done(_SENTENCES[operation](result, form), go=_THEN.get(operation), secret=getattr(result, "secret", None))
