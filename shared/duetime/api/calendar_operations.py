"""What the API can do to calendars."""

from functools import partial

from duetime.api.named import Deletion, deleting, listing, on_named
from duetime.model.calendar_request import CalendarDates, CalendarInfo, CalendarPage, CalendarRequest
from duetime.tasks import calendars

_on_calendar = partial(on_named, "/calendars", gives=CalendarInfo)

CALENDAR_OPERATIONS = (
    listing("calendar", calendars.page, CalendarPage),
    _on_calendar("put_calendar", "PUT /{name}", "Make or replace a calendar", calendars.put, CalendarRequest),
    _on_calendar("get_calendar", "GET /{name}", "Read a calendar", calendars.get),
    _on_calendar("close_calendar", "POST /{name}/close", "Close further dates", calendars.close, CalendarDates),
    _on_calendar("open_calendar", "POST /{name}/open", "Open further dates", calendars.open_, CalendarDates),
    _on_calendar("delete_calendar", "DELETE /{name}", "Delete a calendar", deleting(calendars.delete), gives=Deletion),
)
