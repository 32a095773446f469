"""A task, in four parts: what was asked for, how it is armed, its progress and its origin.

Times are epoch milliseconds. storage/codec.py gives the stored form.
"""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from duetime.model.calendars import Calendar, OpenTimes
from duetime.model.digest import digest
from duetime.model.options import Options, Precision
from duetime.model.placement import Placement
from duetime.model.series import Series
from duetime.model.spans import Spans
from duetime.model.status import Change, Status
from duetime.model.target import Target, target_of
from duetime.model.times import parse_zone


class Ticket(NamedTuple):
    """Names one attempt at a task. Its key sorts by due time."""

    due: int
    generation: str
    attempt: int = 1

    @property
    def key(self) -> str:
        return f"{self.due:014d}#{self.generation}#{self.attempt:04d}"

    @property
    def run(self) -> tuple[int, str]:
        """Every attempt at one run has this in common."""
        return self.due, self.generation

    @classmethod
    def from_key(cls, key: str) -> "Ticket":
        due, generation, attempt = key.split("#")
        return cls(int(due), generation, int(attempt))

    def run_id(self, task_id: str) -> str:
        return digest(task_id, self.generation, self.due, size=16)


class Hint(NamedTuple):
    """What the index or the queue says: this ticket may be due. Only the row can confirm it."""

    id: str
    ticket: str
    fire_at: int
    kilobytes: int = 0  # The payload's size, so that no executor is given more than it can hold.
    read_at: int = 0  # A task of a spike is claimed at once, and its row is read then.
    is_timed: bool = False  # Its message has the short head start.

    @property
    def is_first_attempt(self) -> bool:
        return self.ticket.endswith("#0001")


@dataclass(frozen=True, kw_only=True)
class OneOff:
    """What a one-off task keeps of its timing, for a calendar to place it by. A series has these fields too."""

    timezone: str | None = "UTC"  # It is None if the time was given with only an offset.
    spread: int = 0
    offset: int = 0


@dataclass(frozen=True, kw_only=True)
class Spec:
    """What was asked for."""

    target: str
    payload: str  # This is JSON text.
    options: Options = field(default_factory=Options)
    series: Series | None = None
    one_off: OneOff | None = None
    has_only_an_offset: bool = field(default=False, compare=False)  # Its series' start names no zone. It is not stored.
    request_digest: str = ""  # A repeat of the request is recognised by this.


@dataclass(frozen=True, kw_only=True)
class Arming:
    """When the present attempt fires, and on which timer."""

    fire_at: int
    timer: Precision = Precision.EXACT
    has_slot: bool = False  # The task has had its turn in a line, and need not join one again.
    waited_ms: int = 0  # This run has waited so long under limits.
    held_by: str | None = None  # This is the key of the gate in whose line the task waits.
    held_at: int | None = None  # Its present wait under a limit began then.
    held_until: int | None = None  # It expires then, or stops waiting for its destination.
    backing_off: bool = False  # It is a retry, which goes before `fire_at` if its gate opens.
    moved: bool = False  # A user moved this retry to `fire_at`.


class RunKind(StrEnum):
    OCCURRENCE = "occurrence"
    FOLLOW_UP = "follow-up"  # A handler asked for it with Again. It goes on with that occurrence.
    BY_HAND = "by-hand"
    BACKFILL = "backfill"

    @property
    def extra(self) -> bool:
        """Such a run is outside the schedule. It is not counted, and the schedule does not wait for it."""
        return self in (RunKind.BY_HAND, RunKind.BACKFILL)


class Landing(NamedTuple):
    """When a run is due under its calendar. Its ticket keeps the time that was asked for, and so its `run_id`."""

    at: int
    basis: str  # This digests the calendar and the options that it was worked out from.
    ticket_due: int  # The first release leaves a landing behind when it moves a task.


def _due(ticket: Ticket, landing: Landing | None) -> int:
    return landing.at if landing and landing.ticket_due == ticket.due else ticket.due


class Closure(NamedTuple):
    """How a run has been kept waiting, after its due time, for its calendar to open."""

    earlier_ms: int = 0  # Its earlier waits took this long.
    since: int | None = None  # It would have fired then, but for its present wait.
    is_overdue: bool = False  # It was to go at once, so it goes at the opening and keeps no time of day.

    def waited_ms(self, fire_at: int) -> int:
        return self.earlier_ms + (0 if self.since is None else max(0, fire_at - self.since))


@dataclass(frozen=True, kw_only=True)
class PendingRun:
    """A run that has not ended. For the present one, these fields are in the task's arming and progress."""

    ticket: Ticket
    fire_at: int
    timer: Precision = Precision.EXACT
    moved: bool = False
    kind: RunKind = RunKind.OCCURRENCE
    first_attempt: int = 1
    backlog: Spans = ()
    place: int | None = None
    stands_for: int | None = None
    rescheduled: bool = False
    landing: Landing | None = None
    closure: Closure | None = None

    @property
    def due(self) -> int:
        return _due(self.ticket, self.landing)

    def firing_at(self, fire_at: int) -> "PendingRun":
        """The run with a new firing time, which ends any wait for an opening."""
        waited_ms = self.closure.waited_ms(min(fire_at, self.fire_at)) if self.closure else 0
        return replace(self, fire_at=fire_at, closure=Closure(waited_ms) if waited_ms else None)

    @property
    def started(self) -> bool:
        """The target may have heard of it, or a user has asked for it."""
        return self.ticket.attempt > 1 or self.kind is not RunKind.OCCURRENCE


class Correction(NamedTuple):
    """What to add to a series' counts if this ticket, which an edit took away, is delivered all the same."""

    ticket: str
    runs: int
    skipped: int


class FailedRun(NamedTuple):
    ticket: Ticket
    error: str | None = None
    failed_at: int = 0
    landing: Landing | None = None
    retried: bool = False  # Its row is to be deleted, and not written.


@dataclass(frozen=True, kw_only=True)
class Progress:
    kind: RunKind = RunKind.OCCURRENCE
    first_attempt: int = 1  # A retry by hand starts a fresh allowance of attempts at this number.
    backlog: Spans = ()  # These occurrences follow the present run, ahead of the task's own schedule.
    place: int | None = None  # The schedule goes on after this time. By default it is the present run's due time.
    stands_for: int | None = None  # It is the occurrence's unspread time, where the due time no longer tells that.
    rescheduled: bool = False  # A user chose the ticket's time, so it holds no spread.
    landing: Landing | None = None
    closure: Closure | None = None
    counted_early: Spans = ()  # A closure has had these counted as skipped ahead of their times. It may yet be undone.
    waiting: tuple[PendingRun, ...] = ()
    runs: int = 0
    skipped: int = 0
    corrections: tuple[Correction, ...] = ()
    failure_key: str | None = None  # A series shares this with the rows of its failed runs.
    last_run_apart: bool = False  # The series has failed, and its last run has a row of its own, like the others.
    ended_as: Status | None = None  # The series had finished so, before an edit that cannot be used.
    paused_at: int | None = None
    paused_by_id: bool = False  # Resuming its group leaves it paused.
    error: str | None = None
    finished_at: int | None = None


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Who wrote the task, and what it took the place of."""

    created_at: int = 0
    changed_at: int = 0  # A user last wrote it then.
    writer: str = ""  # That write's token lets its caller recognise it after a lost reply.
    replaced_tickets: tuple[str, ...] = ()  # Edits took these tickets away, and they may still be running.
    restored_from: str | None = None  # This is the stream position of the task's first TTL deletion.
    moved_to: int | None = None  # A user moved it to this time after it was last restored.
    plain: bool = False  # Another application wrote the row.
    plain_time: str | None = None  # That application's taskDateTime or ttl, which our timers overwrite.
    unusable: bool = False  # The row could not be read as a task.
    tombstone: bool = False
    erased: bool = False
    run_of: str | None = None  # The row stands for a failed run of the series with this id.


_NO_PROGRESS, _NO_ORIGIN = Progress(), Origin()


@dataclass(frozen=True, kw_only=True)
class TaskState:
    id: str
    status: Status
    ticket: Ticket
    spec: Spec
    arming: Arming
    progress: Progress = _NO_PROGRESS
    origin: Origin = _NO_ORIGIN
    # A later version stored these fields. They stay with the task, and only the codec looks inside.
    unknown: dict[str, dict[str, Any]] = field(default_factory=dict)
    # These are not stored in the task's row. Their own rows are written in one transaction with it.
    failed_runs: tuple[FailedRun, ...] = ()
    # This is not stored either. Whoever changes the task first gives it the calendar that its options name.
    calendar: Calendar | None = field(default=None, compare=False, repr=False)

    @property
    def due(self) -> int:
        return _due(self.ticket, self.progress.landing)

    @property
    def closed_ms(self) -> int:
        """The present run has waited this long for its calendar to open, by the time that it fires."""
        return self.progress.closure.waited_ms(self.arming.fire_at) if self.progress.closure else 0

    @property
    def timing(self) -> Series | OneOff:
        return self.series or self.spec.one_off or OneOff()

    @property
    def placement(self) -> Placement | None:
        if self.calendar is None:
            return None
        timing = self.timing
        times = OpenTimes(self.calendar, parse_zone(self.calendar.timezone or timing.timezone or "UTC"))
        return Placement(times, self.options.if_closed, timing.spread, timing.offset)

    @property
    def options(self) -> Options:
        return self.spec.options

    @property
    def series(self) -> Series | None:
        return self.spec.series

    @property
    def target(self) -> Target:
        """Raises InvalidInput if the row has no usable one."""
        return target_of(self.spec.target, self.options.target_options, self.spec.payload)

    @property
    def is_own(self) -> bool:
        """Whether the stack runs it to check itself. No other tombstone has a target."""
        return self.origin.tombstone and self.spec.target == "log:"

    @property
    def run_id(self) -> str:
        return self.ticket.run_id(self.origin.run_of or self.id)

    @property
    def kilobytes(self) -> int:
        return len(self.spec.payload) // 1024

    @property
    def hint(self) -> Hint:
        return Hint(self.id, self.ticket.key, self.arming.fire_at, self.kilobytes)

    def lateness(self, at: int) -> int:
        """Counted from the due time, or from the user's write if that was later. Planned waits are left out."""
        if self.progress.kind is RunKind.BACKFILL:
            # Its runs go one after another, and each is due when its turn comes.
            return max(0, at - self.arming.fire_at)
        return max(0, at - max(self.due + self.closed_ms, self.origin.changed_at) - self.arming.waited_ms)

    def after(self, change: Change, now: int) -> "TaskState":
        """The only way in which a task's status changes."""
        if self.status not in change.sources:
            raise ValueError(f"{change.name} does not apply to a task that is {self.status}.")
        progress = replace(self.progress, finished_at=now if change.result.finished else None, last_run_apart=False)
        return replace(self, status=change.result, progress=progress)

    def rearmed(self, fire_at: int, timer: Precision) -> "TaskState":
        """The task with the same attempt, which now fires at this time."""
        arming = Arming(fire_at=fire_at, timer=timer, waited_ms=self.arming.waited_ms)
        return replace(self, arming=arming)
