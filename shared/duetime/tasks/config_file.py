"""Applies duetime.toml's calendars and schedules to a stack. It is safe to repeat, and to stop half way."""

from dataclasses import dataclass, field

from duetime.config.schedules import Entries, version_of
from duetime.errors import CalendarInUse, CalendarNotFound, DuetimeError
from duetime.model.calendar_request import CalendarRequest
from duetime.model.calendars import packed
from duetime.model.digest import digest
from duetime.model.validation import validate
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
    synced = sync_schedules(store, schedules, dry_run=dry_run)
    result.schedules = synced.changes
    result.problems += _missing_calendars(store, schedules, entries, before) if dry_run else []
    result.problems += synced.problems
    for name in sorted(before.applied.keys() - entries.keys()):
        try:
            if dry_run or calendars.delete(store, name):
                result.calendars[name] = "removed"
        except CalendarInUse:
            result.calendars[name] = "kept, because a task still uses it"
        else:
            del applied[name]
    is_whole = not any(problem.startswith("calendars.") for problem in result.problems)
    after = FileCalendars(version=version_of(entries) if is_whole and entries else "", applied=applied)
    if not dry_run and after != before:
        note.save(after)
    return result


def _put(store: Store, name: str, request: CalendarRequest, applied: dict[str, str], *, dry_run: bool) -> str | None:
    """A change that was made by hand stays until the entry changes, or the library's dates for it do."""
    calendar = calendars.calendar_of(name, request, store.host.now())
    wanted = digest(request.model_dump_json(), packed(calendar.holidays.dates))
    stored = store.calendars.read(name)
    if stored and applied.get(name) == wanted:
        return None
    if not dry_run:
        calendars.put(store, name, request.model_dump())
    applied[name] = wanted
    return "created" if stored is None else None if stored.calendar == calendar else "updated"


def _missing_calendars(store: Store, schedules: Entries, entries: Entries, before: FileCalendars) -> list[str]:
    """A schedule may also name a calendar that was put at run time."""
    named = {name: entry["calendar"] for name, entry in schedules.items() if "calendar" in entry}
    found = store.calendars.look_up(named.values())
    return [
        f"schedules.{name}: {CalendarNotFound(calendar)}"
        for name, calendar in named.items()
        if calendar not in entries and (found[calendar] is None or calendar in before.applied)
    ]
