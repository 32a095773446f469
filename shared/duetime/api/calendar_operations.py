"""What the API can do to calendars, and its preview of a schedule."""

from functools import partial

from pydantic import Field

from duetime.api.named import Deletion, deleting, listing, on_named
from duetime.api.operation import Fields, Input, Operation, some_options
from duetime.model.calendar_request import CalendarDates, CalendarInfo, CalendarPage, CalendarRequest
from duetime.model.preview import PREVIEWED, Preview
from duetime.model.validation import validate
from duetime.storage.store import Store
from duetime.tasks import calendars
from duetime.tasks.previews import DEFAULT_PREVIEWED_RUNS, preview_on


class Count(Input):
    count: int = Field(default=DEFAULT_PREVIEWED_RUNS, ge=1, le=1000, description="How many runs to give.")


Timing = some_options("Timing", "The options that decide when a task runs.", PREVIEWED, Count)


def _preview(store: Store, fields: Fields) -> Preview:
    options = dict(fields)
    count = validate(Count, {"count": options.pop("count", DEFAULT_PREVIEWED_RUNS)}).count
    return preview_on(lambda: store, store.host.now(), options, count)


_on_calendar = partial(on_named, "/calendars", gives=CalendarInfo)

CALENDAR_OPERATIONS = (
    Operation("preview", "POST", "/preview", "Say a schedule in words, with its next runs", Timing, Preview, _preview),
    listing("calendar", calendars.page, CalendarPage),
    _on_calendar("put_calendar", "PUT /{name}", "Make or replace a calendar", calendars.put, CalendarRequest),
    _on_calendar("get_calendar", "GET /{name}", "Read a calendar", calendars.get),
    _on_calendar("close_calendar", "POST /{name}/close", "Close further dates", calendars.close, CalendarDates),
    _on_calendar("open_calendar", "POST /{name}/open", "Open further dates", calendars.open_, CalendarDates),
    _on_calendar("delete_calendar", "DELETE /{name}", "Delete a calendar", deleting(calendars.delete), gives=Deletion),
)
