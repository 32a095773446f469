"""`scheduler.calendars`: named working days, open hours and holidays."""

from collections.abc import Iterable, Iterator
from datetime import date
from zoneinfo import ZoneInfo

from duetime.client.connection import Connection
from duetime.model.calendar_request import CalendarInfo, CalendarPage
from duetime.platform.aws import as_duetime_error
from duetime.tasks import calendars

Texts = str | list[str] | tuple[str, ...]
Dates = str | date | Iterable[str | date]


class Calendars:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @as_duetime_error()
    def put(
        self,
        name: str,
        *,
        timezone: str | ZoneInfo | None = None,
        days: Texts | None = None,
        hours: Texts | None = None,
        holidays: Texts | None = None,
        closed: Dates | None = None,
        open: Dates | None = None,
    ) -> CalendarInfo:
        """Make a calendar, or replace the whole of it. The tasks that wait on it follow the change."""
        fields = {"timezone": timezone, "days": days, "hours": hours, "holidays": holidays}
        return calendars.put(self._connection.store(), name, fields | {"closed": closed, "open": open})

    @as_duetime_error()
    def close(self, name: str, dates: Dates) -> CalendarInfo:
        """Close these dates too, and leave the rest of the calendar as it is."""
        return calendars.close(self._connection.store(), name, {"dates": dates})

    @as_duetime_error()
    def open(self, name: str, dates: Dates) -> CalendarInfo:
        """Undo `close` for these dates, or else open them for the usual hours despite `days` and `holidays`."""
        return calendars.open_(self._connection.store(), name, {"dates": dates})

    @as_duetime_error()
    def get(self, name: str) -> CalendarInfo:
        return calendars.get(self._connection.store(), name)

    @as_duetime_error()
    def delete(self, name: str) -> bool:
        """Say whether it was there. Raises CalendarInUse if an unfinished task names it."""
        return calendars.delete(self._connection.store(), name)

    @as_duetime_error()
    def page(self, *, limit: int = 100, cursor: str | None = None) -> CalendarPage:
        """One page of `list`."""
        return calendars.page(self._connection.store(), limit, cursor)

    def list(self) -> Iterator[CalendarInfo]:
        """Every calendar in order of name, fetched as they are consumed."""
        with as_duetime_error():
            yield from calendars.find(self._connection.store())
