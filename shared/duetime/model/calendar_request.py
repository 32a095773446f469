"""A calendar as users give it and are shown it."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, model_validator

from duetime.errors import InvalidInput
from duetime.model import calendar_text as text
from duetime.model.calendars import ALL_DAY, EVERY_DAY, ONE_DAY, Calendar, Holidays
from duetime.model.options import ZoneName
from duetime.model.times import parse_zone
from duetime.model.views import Timestamp, View

MAX_HOLIDAY_CODES = 10
MAX_CLOSED_DAYS_IN_A_ROW = 366


def _spelt(respell: Callable[[Any], object]) -> PlainValidator:
    return PlainValidator(lambda given: respell(given), json_schema_input_type=str | list[str])


def _holiday_codes(given: object) -> list[str]:
    codes = sorted({code.upper().replace("_", "-") for code in text.items_of(given)})
    if len(codes) > MAX_HOLIDAY_CODES:
        raise InvalidInput(f"A calendar may have the holidays of {MAX_HOLIDAY_CODES} places.")
    return codes


Days = Annotated[str | None, _spelt(lambda given: text.days_text(text.read_days(given)))]
OpenHours = Annotated[str | None, _spelt(lambda given: text.hours_text(text.read_hours(given)))]
Dates = Annotated[list[str], _spelt(lambda given: text.dates_text(text.read_dates(given)))]
Zone = Annotated[ZoneName, AfterValidator(lambda name: parse_zone(name).key)]


class CalendarRequest(BaseModel):
    """The whole calendar. What is left out goes back to its default."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    timezone: Zone | None = Field(default=None, description="An IANA zone. With none, each task's own is used.")
    days: Days | None = Field(default=None, description="Working days, such as MON-FRI. By default, all.")
    hours: OpenHours | None = Field(default=None, description="Open hours, such as 09:00-17:30. By default, all.")
    holidays: Annotated[list[str], _spelt(_holiday_codes)] | None = Field(
        default=None, description="Countries, regions or markets, such as US, GB-ENG or NYSE."
    )
    closed: Dates | None = Field(default=None, description="Further closed dates: 2031-08-01, 2031-12-24..2031-12-31.")
    open: Dates | None = Field(default=None, description="Dates that are open despite days and holidays.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.calendar("", Holidays())
        return self

    def calendar(self, name: str, holidays: Holidays) -> Calendar:
        calendar = Calendar(
            name=name,
            timezone=self.timezone,
            days=text.read_days(self.days) if self.days else EVERY_DAY,
            hours=text.read_hours(self.hours) if self.hours else ALL_DAY,
            holidays=holidays,
            closed=text.read_dates(self.closed or ()),
            open=text.read_dates(self.open or ()),
        )
        return _checked(calendar)


class CalendarDates(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    dates: Dates = Field(description="Such as 2031-08-01, 2031-12-24..2031-12-31.")


class CalendarInfo(View):
    name: str
    timezone: str | None = Field(description="Null if each task's own is used.")
    days: str | None = Field(description="Null for every day.")
    hours: str | None = Field(description="Null for all day.")
    holidays: list[str]
    holidays_until: date | None = Field(description="The last date for which its holidays are known.")
    closed: list[str]
    open: list[str]
    updated_at: Timestamp
    created: bool = Field(description="This call made the calendar.")
    moved: int = Field(description="The waiting tasks that this call moved.")

    @classmethod
    def of(cls, calendar: Calendar, updated_at: Timestamp, *, created: bool = False, moved: int = 0) -> "CalendarInfo":
        return cls(
            name=calendar.name,
            timezone=calendar.timezone,
            days=text.days_text(calendar.days),
            hours=text.hours_text(calendar.hours),
            holidays=[*calendar.holidays.codes],
            holidays_until=calendar.holidays.known_until,
            closed=text.dates_text(calendar.closed),
            open=text.dates_text(calendar.open),
            updated_at=updated_at,
            created=created,
            moved=moved,
        )


class CalendarPage(View):
    calendars: list[CalendarInfo]
    cursor: str | None = Field(description="Pass this back for the next page; null on the last.")


def with_closed(calendar: Calendar, dates: frozenset[date]) -> Calendar:
    return _checked(replace(calendar, closed=calendar.closed | dates, open=calendar.open - dates))


def with_open(calendar: Calendar, dates: frozenset[date]) -> Calendar:
    """A date in `closed` is only taken out of it, so that undoing a closure opens no weekend or holiday within it."""
    opened = {day for day in dates - calendar.closed if not calendar.opens_on(day)}
    return _checked(replace(calendar, closed=calendar.closed - dates, open=calendar.open | opened))


def _checked(calendar: Calendar) -> Calendar:
    if both := calendar.closed & calendar.open:
        raise InvalidInput(f"{min(both)} is both closed and open. Take it out of one of them.")
    if max(len(calendar.closed), len(calendar.open)) > text.MAX_DATES:
        raise InvalidInput(f"That is over the limit of {text.MAX_DATES:,} dates. Put it without those that are past.")
    opens = date.min
    for day in sorted(calendar.closed):
        if day > opens and ((opens := calendar.open_day_from(day, ONE_DAY)) - day).days > MAX_CLOSED_DAYS_IN_A_ROW:
            raise InvalidInput(
                f"The calendar is never open from {day} until {opens}, which is over a year. Pause its tasks instead."
            )
    return calendar
