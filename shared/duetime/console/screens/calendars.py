"""Calendars: the list, one calendar, and its form."""

from contextlib import suppress
from typing import Any

from flask import Blueprint, Response, request

from duetime.console import forms
from duetime.console.context import asked, console, done, link, page, perform, typed, zone
from duetime.console.screens.actions import said_of_calendar
from duetime.errors import CalendarNotFound, InvalidInput
from duetime.model.calendar_request import CalendarRequest

PAGE_CALENDARS = 100

INPUTS = forms.inputs_of(
    CalendarRequest,
    {
        "timezone": {"label": "Time zone", "example": "Europe/London"},
        "days": {"example": "MON-FRI"},
        "hours": {"example": "09:00-17:30"},
        "holidays": {"example": "GB-ENG"},
        "closed": {"label": "Closed dates", "kind": "lines", "example": "2031-12-24..2031-12-31"},
        "open": {"label": "Open dates", "kind": "lines"},
    },
)

screens = Blueprint("calendars", __name__)


@screens.get("/calendars")
def listing() -> Response:
    return page("calendars", found=perform("list_calendars", limit=PAGE_CALENDARS, **asked("cursor")))


@screens.get("/calendar")
def calendar() -> Response:
    found = perform("get_calendar", name=request.args.get("name", ""))
    due_now = None
    with suppress(InvalidInput):  # It may never open again.
        due_now = perform("preview", after=0, calendar=found.name, timezone=found.timezone or zone().key, count=1)
    return page("calendar", calendar=found, run=due_now.runs[0] if due_now and due_now.runs else None)


@screens.get("/calendar/edit")
def form() -> Response:
    name = request.args.get("name")
    stored = _stored(name) if name else {"timezone": zone().key}
    texts = {field: forms.text_of(value) for field, value in stored.items()}
    texts["holidays"] = ", ".join(stored.get("holidays", ()))
    with console().stack.reached():
        return page("calendar_form", name=name, inputs=INPUTS, texts=texts, shown=forms.fingerprints(INPUTS, texts))


@screens.post("/calendar/new")
def create() -> Response:
    form = typed()
    name = form.get("name", "").strip()
    with suppress(CalendarNotFound):
        perform("get_calendar", name=name)
        raise InvalidInput(f"There is a calendar {name!r} already. Edit that one, or choose another name.")
    made = perform("put_calendar", name=name, **forms.values(INPUTS, form))
    return done(said_of_calendar("Made", made), go=link("/calendar", name=name))


@screens.post("/calendar/edit")
def update() -> Response:
    """The API replaces a whole calendar, so the fields that were left alone are read again first."""
    form = typed()
    name = form.get("name", "")
    if not (names := forms.changed(INPUTS, form)):
        raise InvalidInput("Nothing was changed.")
    changed = perform("put_calendar", name=name, **_stored(name) | forms.values(INPUTS, form, names))
    return done(said_of_calendar("Changed", changed), go=link("/calendar", name=name))


def _stored(name: str) -> dict[str, Any]:
    found = perform("get_calendar", name=name)
    return {field: value for field in INPUTS if (value := getattr(found, field))}
