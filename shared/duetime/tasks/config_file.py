"""Applies duetime.toml's calendars and schedules to a stack. It is safe to repeat, and to stop half way."""

from collections.abc import Container
from dataclasses import dataclass, field, replace

from duetime.config.schedules import Entries, version_of
from duetime.errors import CalendarInUse, CalendarNotFound, DuetimeError
from duetime.model.calendar_request import CalendarRequest
from duetime.model.calendar_text import dates_text
from duetime.model.calendars import Calendar
from duetime.model.digest import digest
from duetime.model.times import to_datetime
from duetime.model.validation import validate
from duetime.storage.calendars import StoredCalendar
from duetime.storage.notes import FileCalendars, calendars_note
from duetime.storage.store import Store
from duetime.tasks import calendars
from duetime.tasks.schedules import sync_schedules


@dataclass
class FileChanges:
    schedules: dict[str, str] = field(default_factory=dict)
    calendars: dict[str, str] = field(default_factory=dict)  # Each name is created, updated or removed.
    problems: list[str] = field(default_factory=list)

    def lines(self, *, dry_run: bool = False) -> list[str]:
        changes = {"Calendar": self.calendars, "Schedule": self.schedules}
        return [
            f"{kind} {name}: {'would be ' * dry_run}{how}." for kind in changes for name, how in changes[kind].items()
        ]


def apply_file(store: Store, schedules: Entries, entries: Entries, *, dry_run: bool = False) -> FileChanges:
    """Calendars are put first and removed last, because the schedules may name them."""
    result, note = FileChanges(), calendars_note(store)
    before = note.read()
    applied = dict(before.applied)
    for name, entry in entries.items():
        try:
            if change := _put(store, name, validate(CalendarRequest, entry), applied, dry_run=dry_run):
                result.calendars[name] = change
        except DuetimeError as error:
            result.problems.append(f"calendars.{name}: {error}")
    if not dry_run and applied != before.applied:
        note.save(before := FileCalendars(applied=dict(applied)))
    version = "" if result.problems else version_of(schedules, entries)
    synced = sync_schedules(store, schedules, version=version, dry_run=dry_run)
    result.schedules = synced.changes
    if dry_run:
        result.problems += missing_calendars(schedules, {*entries, *_put_by_hand(store, schedules, before)})
    result.problems += synced.problems
    for name in sorted(before.applied.keys() - entries.keys()):
        try:
            if dry_run or calendars.delete(store, name):
                result.calendars[name] = "removed"
        except CalendarInUse:
            result.calendars[name] = "kept, because a task still uses it"
        else:
            del applied[name]
    if not dry_run and applied != before.applied:
        note.save(FileCalendars(applied=applied))
    return result


def _put(store: Store, name: str, request: CalendarRequest, applied: dict[str, str], *, dry_run: bool) -> str | None:
    """A change that was made by hand stays until the entry changes. New dates from the library leave it alone."""
    calendar, entry = calendars.calendar_of(name, request, store.host.now()), digest(request.model_dump_json())

    def wanted(stored: StoredCalendar | None) -> Calendar:
        if stored is None or applied.get(name) != entry:
            return calendar
        has_same_places = stored.calendar.holidays.codes == calendar.holidays.codes
        return replace(stored.calendar, holidays=calendar.holidays) if has_same_places else stored.calendar

    before = store.calendars.read(name)
    after = wanted(before)
    if not dry_run:
        calendars.change(store, name, wanted)
    applied[name] = entry
    if before is None or before.calendar == after:
        return None if before else "created"
    today = to_datetime(store.host.now()).date()
    reopened = dates_text(day for day in before.calendar.closed if day >= today and after.opens_on(day))
    return f"updated, which opens {', '.join(reopened):.200}" if reopened else "updated"


def missing_calendars(schedules: Entries, calendars: Container[str]) -> list[str]:
    named = ((name, entry["calendar"]) for name, entry in schedules.items() if "calendar" in entry)
    return [f"schedules.{name}: {CalendarNotFound(calendar)}" for name, calendar in named if calendar not in calendars]


def _put_by_hand(store: Store, schedules: Entries, before: FileCalendars) -> set[str]:
    """A schedule may also name a calendar that was put at run time."""
    found = store.calendars.look_up(entry.get("calendar") for entry in schedules.values())
    return {name for name, calendar in found.items() if calendar and name not in before.applied}
