"""Scheduling a task, and editing one."""

from typing import Any

from flask import Blueprint, Response, request

from duetime.console import forms
from duetime.console.context import console, done, link, page, perform, typed, zone
from duetime.console.masking import masked_address, unmasked_address
from duetime.console.screens.actions import said_of
from duetime.errors import InvalidInput, TaskConflict
from duetime.model.payload import JsonText
from duetime.model.request import NOT_UPDATED, TIMINGS, Request
from duetime.model.times import parse_zone
from duetime.model.views import Task

ONE_OFF_TIMINGS = ("at", "after")
INPUTS = forms.inputs_of(
    Request,
    {
        "target": {"example": "https://example.com/remind"},
        "payload": {"kind": "payload", "example": '{"order": 42}'},
        "id": {"hint": "Leave it blank to have one made."},
        "group": {"hint": "Such as a customer. A group's tasks are found without a scan."},
        "at": {"kind": "time", "hint": "In the time zone below."},
        "after": {"example": "1h30m"},
        "cron": {"example": "0 9 * * MON-FRI"},
        "every": {"example": "15m"},
        "timezone": {"label": "Time zone", "hint": "An IANA name, such as Europe/London."},
        "start": {"kind": "time"},
        "end": {"kind": "time"},
        "missed": {"label": "Missed runs", "hint": "Run the latest once, run all, or skip them."},
        "precision": {"hint": "exact is within milliseconds, poll about a minute, and ttl minutes to days."},
        "retry": {"kind": "json", "example": '{"attempts": 5, "backoff": "30s"}'},
        "target_options": {"hint": "JSON. A value that reads [hidden] keeps what is stored."},
    },
)
del INPUTS["scheduler_definition"]  # Only `scheduler_client` and `switch-over` write it.
EDITED = {name: its for name, its in INPUTS.items() if name not in NOT_UPDATED}

screens = Blueprint("task_form", __name__)


@screens.get("/new")
def new() -> Response:
    texts = {"timezone": zone().key, "precision": "exact", "missed": "once"}
    if "copy" in request.args:
        texts |= _texts(perform("get", id=request.args["copy"])) | {"at": "", "start": ""}
    texts |= {name: request.args[name] for name in ("target", "group") if name in request.args}
    with console().stack.reached():
        return page("task_form", task=None, inputs=INPUTS, texts=texts, timings=TIMINGS)


@screens.post("/new")
def create() -> Response:
    fields = forms.values(INPUTS, typed())
    unmasked_address(fields.get("target", ""), "")
    task = perform("create", **fields)
    return done(said_of("Scheduled" if task.created else "Already scheduled:", task), go=link("/task", id=task.id))


@screens.get("/task/edit")
def edit() -> Response:
    task = perform("get", id=request.args.get("id", ""))
    if task.status.finished:
        raise TaskConflict(f"The task {task.id!r} is {task.status}, so it cannot be edited. Duplicate it instead.")
    texts = _texts(task)
    timings = [name for name in TIMINGS if (name in ONE_OFF_TIMINGS) == (task.recurrence is None)]
    shown = forms.fingerprints(EDITED, texts)
    return page("task_form", task=task, inputs=EDITED, texts=texts, timings=timings, shown=shown)


@screens.post("/task/edit")
def update() -> Response:
    form = typed()
    stored = perform("get", id=form.get("id", ""))
    if not (changes := _changes(form, stored)):
        raise InvalidInput("Nothing was changed.")
    task = perform("update", id=stored.id, **changes)
    return done(said_of("Updated", task), go=link("/task", id=task.id))


def _changes(form: dict[str, str], stored: Task) -> dict[str, Any]:
    names = forms.changed(EDITED, form)
    if stored.recurrence is None and "at" in form and names & {"at", "timezone"}:
        names |= {"at", "timezone"}  # A one-off task keeps no zone, so each means nothing without the other.
    changes = forms.values(EDITED, form, names) if names else {}
    if changes.get("target"):
        changes["target"] = unmasked_address(changes["target"], stored.target)
    return changes


def _texts(task: Task) -> dict[str, str]:
    stored = dict(task) | {"id": None, "target": masked_address(task.target), "payload": JsonText(task.payload_json)}
    stored |= dict(task.recurrence) if task.recurrence else {"at": task.due_at, "timezone": zone().key}
    return {name: forms.text_of(stored.get(name), parse_zone(str(stored["timezone"]))) for name in INPUTS}
