"""Scheduling a task, and editing one."""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, Response, jsonify, render_template, request

from duetime.console import forms
from duetime.console.context import console, done, link, page, perform, typed, zone
from duetime.console.guard import harmless
from duetime.console.masking import masked_address, unmasked_address
from duetime.console.screens.actions import said_of
from duetime.errors import InvalidInput, TaskConflict
from duetime.model.payload import JsonText
from duetime.model.preview import PREVIEWED, Preview
from duetime.model.request import NOT_UPDATED, RECURRING, TIMINGS, Request
from duetime.model.times import iso, parse_instant, parse_zone
from duetime.model.views import Task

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
        "rrule": {"label": "Rule", "hint": "As in RFC 5545.", "example": "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9"},
        "if_closed": {"hint": "Move to the next open time or the previous one, or skip the run."},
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
    texts = {"timezone": zone().key, "precision": "exact", "missed": "once", "if_closed": "next"}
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
    timings = [name for name in TIMINGS if (name in RECURRING) == bool(task.recurrence)]
    shown = forms.fingerprints(EDITED, texts)
    return page("task_form", task=task, inputs=EDITED, texts=texts, timings=timings, shown=shown)


@screens.post("/task/edit")
def update() -> Response:
    form = typed()
    stored = perform("get", id=form.get("id", ""))
    if not (changes := _changes(form, stored)):
        raise InvalidInput("Nothing was changed.")
    since_shown = forms.changed(EDITED, _texts(stored) | {"shown": form.get("shown", "")})
    if both := sorted(EDITED[name].label.lower() for name in since_shown & forms.changed(EDITED, form)):
        raise TaskConflict(
            f"Its {' and '.join(both)} changed while this form was open. Copy your text, and open it again."
        )
    task = perform("update", id=stored.id, **changes)
    return done(said_of("Updated", task), go=link("/task", id=task.id))


@screens.post("/new/preview")
@harmless
def preview_new() -> Response:
    return _preview(lambda form: perform("preview", **forms.values(INPUTS, form)))


@screens.post("/task/edit/preview")
@harmless
def preview_edit() -> Response:
    def preview(form: dict[str, str]) -> Preview:
        stored = perform("get", id=form.get("id", ""))
        found: Preview = perform("preview_update", id=stored.id, **_changes(form, stored))
        return found

    return _preview(preview)


def _preview(of: Callable[[dict[str, str]], Preview]) -> Response:
    form = {name: text for name, text in typed().items() if name in (*PREVIEWED, "shown")}
    if not any(form.get(name, "").strip() for name in TIMINGS):
        return jsonify(problem="Say when it should run, and its next times appear here.")
    preview = of(form)
    return jsonify(markup=render_template("preview.html", preview=preview, runs=preview.runs))


def _changes(form: dict[str, str], stored: Task) -> dict[str, Any]:
    names, zone_name = forms.changed(EDITED, form), form.get("timezone", "").strip() or None
    if stored.recurrence is None:
        # The form gives a one-off task's time in the zone that it shows. That becomes the task's only if it is chosen.
        names |= {"at"} & form.keys() if "timezone" in names else set()
        names |= {"timezone"} if form.get("calendar") and not stored.calendar else set()
    changes = forms.values(EDITED, form, names) if names else {}
    if changes.get("at") and "timezone" not in names:
        changes["at"] = iso(parse_instant(changes["at"], zone_name))
    if changes.get("target"):
        changes["target"] = unmasked_address(changes["target"], stored.target)
    return changes


def _zone_for(task: Task) -> str:
    """A one-off task is shown in its own zone if it has one, and otherwise in the reader's."""
    return task.timezone if task.timezone and (task.calendar or task.timezone != "UTC") else zone().key


def _texts(task: Task) -> dict[str, str]:
    stored = dict(task) | {"id": None, "target": masked_address(task.target), "payload": JsonText(task.payload_json)}
    stored |= (
        dict(task.recurrence)
        if task.recurrence
        else {"at": task.moved_from or task.due_at, "timezone": _zone_for(task)}
    )
    return {name: forms.text_of(stored.get(name), parse_zone(str(stored["timezone"]))) for name in INPUTS}
