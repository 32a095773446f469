"""What the poller keeps of the canary and of the file's schedules and calendars. The executors load none of it."""

from dataclasses import dataclass, field

from duetime.model.canary import Canary
from duetime.storage.control import Note
from duetime.storage.store import Store


@dataclass(frozen=True, kw_only=True)
class FileSchedules:
    """The schedules that duetime.toml has had. Each is listed before its task is written, at first with None."""

    version: str = ""  # The tasks and calendars are all in step with this version of the file.
    applied: dict[str, tuple[str, str] | None] = field(default_factory=dict)  # These digest its timing and all of it.


@dataclass(frozen=True, kw_only=True)
class FileCalendars:
    """The calendars that duetime.toml has put, each with a digest of its entry."""

    applied: dict[str, str] = field(default_factory=dict)


def calendars_note(store: Store) -> Note[FileCalendars]:
    return store.control.note("calendars", FileCalendars)


def canary_note(store: Store) -> Note[Canary]:
    return store.control.note("canary", Canary)


def schedules_note(store: Store) -> Note[FileSchedules]:
    return store.control.note("schedules", FileSchedules)
