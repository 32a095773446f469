"""All that the judge is shown: what users were told, and what targets received."""

from dataclasses import dataclass, field
from typing import Literal

from benchmarks.soak.owed import Series
from duetime.model.times import DAY, MINUTE, iso

NEVER = 10**18

Answer = Literal["accepted", "refused", "unheard"]


@dataclass
class Arrival:
    task_id: str
    at: int
    version: int
    due: int
    run_id: str
    attempt: int
    answer: Answer  # `unheard` means that the target took it, but its answer never got back.
    sent_at: int
    revision: int = 0  # Each update gives the task an address with a higher one.
    address: str = ""
    answered_at: int = NEVER
    saving_at: int = NEVER  # The sender then began to store the result, or died.
    saved: bool = False
    interrupted: bool = False  # A fault struck the sender afterwards.


@dataclass
class Promise:
    """One version of a one-off task, due at one time. The payload carries the version."""

    version: int
    due: int
    margin: int = 0  # The due time may be up to this much later.
    withdrawn_at: int = NEVER  # From then on, the user was told, it would not be delivered.

    def covers(self, arrival: Arrival) -> bool:
        return arrival.version == self.version and 0 <= arrival.due - self.due <= self.margin


@dataclass
class HoursGiven:
    """One version of a calendar. It may be in force from its request until the answer to the next one."""

    windows: list[range]  # These are minutes of the day, in UTC.
    asked_at: int
    replaced_at: int = NEVER

    def is_open(self, at: int) -> bool:
        return any(at % DAY // MINUTE in window for window in self.windows)


@dataclass
class OnCalendar:
    """What a task with a calendar asked for."""

    calendar: str
    times: list[int]
    policies: set[str]
    doubts: int = 0  # So many edits were not answered, or met a run in flight.
    was_stopped: bool = False


@dataclass
class Case:
    """One task id, from the first request to the last delivery."""

    id: str
    precision: str
    promises: list[Promise] = field(default_factory=list)
    # At least one of these must be kept. There are several only after a request that got no answer.
    owed: list[Promise] = field(default_factory=list)
    series: list[Series] = field(default_factory=list)
    on_calendar: OnCalendar | None = None
    cancelled_versions: set[int] = field(default_factory=set)
    quiet: list[list[int]] = field(default_factory=list)  # Each lasts from a clean cancel or pause to the next arming.
    updates: list[tuple[int, int]] = field(default_factory=list)  # From this time, only this revision may arrive.
    arrivals: list[Arrival] = field(default_factory=list)
    dead_letters: set[str] = field(default_factory=set)
    undeliverable: bool = False  # It is malformed, or deadly to its executor, and must end as failed.
    edited_in_flight: bool = False
    gives_up_at: int = NEVER  # From then on it may fail unsent, because its destination is down.
    to_resume: bool = False  # Its last resume was refused, perhaps because its row was in the TTL stream.
    erased: bool = False
    # The calls alone do not tell what was owed: one was never answered, or it was written anew while in the TTL stream.
    unclear: bool = False
    notes: list[tuple[int, str]] = field(default_factory=list)

    def history(self) -> str:
        arrivals = [
            (a.at, f"target got v{a.version} due {iso(a.due)[11:]} attempt {a.attempt} run {a.run_id[:6]}: {a.answer}")
            for a in self.arrivals
        ]
        return "\n".join(f"    {iso(at)} {text}" for at, text in sorted(self.notes + arrivals, key=lambda e: e[0]))
