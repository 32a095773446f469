"""The search box. It looks a name up as each kind of thing, which takes no scan."""

from contextlib import suppress

from flask import Blueprint, redirect, request
from werkzeug import Response

from duetime.console.context import link, page, perform
from duetime.console.stack import MAX_READ
from duetime.errors import CalendarNotFound, EndpointNotFound, InvalidInput, TaskNotFound

screens = Blueprint("find", __name__)


@screens.get("/find")
def find() -> Response:
    text, found = request.args.get("q", "").strip(), {}
    with suppress(InvalidInput, TaskNotFound):
        found["Task"] = link("/task", id=perform("get", id=text).id)
    with suppress(InvalidInput):
        if perform("list", group=text, limit=1, max_read=MAX_READ).tasks:
            found["Group"] = link("/tasks", group=text)
    with suppress(InvalidInput, EndpointNotFound):
        found["Endpoint"] = link("/endpoint", name=perform("get_endpoint", name=text.removeprefix("endpoint:")).name)
    with suppress(InvalidInput, CalendarNotFound):
        found["Calendar"] = link("/calendar", name=perform("get_calendar", name=text).name)
    return redirect(found.popitem()[1]) if len(found) == 1 else page("find", text=text, found=found)
