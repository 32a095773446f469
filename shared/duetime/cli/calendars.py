"""`duetime calendar …`."""

from functools import partial
from itertools import islice
from typing import Annotated, Any

import typer

from duetime.cli.common import Cli, print_table
from duetime.errors import CalendarNotFound
from duetime.model.calendar_request import CalendarInfo, CalendarRequest

Name = Annotated[str, typer.Argument(help="The calendar's name.")]
Dates = Annotated[list[str], typer.Argument(help="Such as 2031-08-01 2031-12-24..2031-12-31.")]

_WHEN_UNSET = {"timezone": "each task's", "days": "all", "hours": "all"}


def _option(name: str) -> Any:
    return typer.Option(help=CalendarRequest.model_fields[name].description)


def put(
    cli: Cli,
    name: Name,
    timezone: Annotated[str | None, _option("timezone")] = None,
    days: Annotated[list[str] | None, _option("days")] = None,
    hours: Annotated[list[str] | None, _option("hours")] = None,
    holidays: Annotated[list[str] | None, _option("holidays")] = None,
    closed: Annotated[list[str] | None, _option("closed")] = None,
    open: Annotated[list[str] | None, _option("open")] = None,
) -> None:
    calendars = cli.scheduler.calendars
    _report(
        cli, calendars.put(name, timezone=timezone, days=days, hours=hours, holidays=holidays, closed=closed, open=open)
    )


def close(cli: Cli, name: Name, dates: Dates) -> None:
    _report(cli, cli.scheduler.calendars.close(name, dates))


def open_(cli: Cli, name: Name, dates: Dates) -> None:
    _report(cli, cli.scheduler.calendars.open(name, dates))


def get(cli: Cli, name: Name) -> None:
    fields = _shown(cli.scheduler.calendars.get(name))
    cli.result(fields, partial(print_table, ["", ""], [row for row in _as_text(fields).items() if row[1]]))


def list_(cli: Cli, limit: Annotated[int | None, typer.Option(min=1, help="How many at most.")] = None) -> None:
    found = [*map(_shown, islice(cli.scheduler.calendars.list(), limit))]
    columns = ["name", "timezone", "days", "hours", "holidays", "holidays_until"]
    table = partial(print_table, columns, ([row[column] for column in columns] for row in map(_as_text, found)))
    cli.result(found, table if found else "No calendars.")


def delete(cli: Cli, name: Name) -> None:
    if not cli.scheduler.calendars.delete(name):
        raise CalendarNotFound(name)
    cli.result({"name": name, "deleted": True}, f"Deleted the calendar {name}.")


def _report(cli: Cli, calendar: CalendarInfo) -> None:
    text = f"{'Made' if calendar.created else 'Stored'} the calendar {calendar.name}."
    text += f" Its holidays are known until {calendar.holidays_until}." if calendar.holidays_until else ""
    text += f" Moved {calendar.moved:,} waiting task{'s' * (calendar.moved > 1)}." if calendar.moved else ""
    cli.result(calendar, text)


def _shown(calendar: CalendarInfo) -> dict[str, Any]:
    return calendar.model_dump(mode="json", exclude={"created", "moved"})


def _as_text(fields: dict[str, Any]) -> dict[str, str | None]:
    return {
        key: ", ".join(its) if isinstance(its, list) else its or _WHEN_UNSET.get(key) for key, its in fields.items()
    }
