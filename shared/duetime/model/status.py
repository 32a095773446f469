"""A task's statuses, and every change between them. The diagram in docs/how-it-works.md is drawn from this table."""

from enum import Enum, StrEnum


class Status(StrEnum):
    SCHEDULED = "scheduled"
    PAUSED = "paused"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def finished(self) -> bool:
        return self not in _UNFINISHED


_UNFINISHED = (Status.SCHEDULED, Status.PAUSED)


class Change(Enum):
    """A change with no sources makes a new task, which takes the place of whatever had its id."""

    SCHEDULE = "schedule", (), Status.SCHEDULED
    TOMBSTONE = "cancel an unknown id", (), Status.CANCELLED
    REFUSE_ROW = "a row cannot be used", (), Status.FAILED
    KEEP_FAILED_RUN = "a run of a series fails", (), Status.FAILED
    PAUSE = "pause", (Status.SCHEDULED,), Status.PAUSED
    RESUME = "resume", (Status.PAUSED,), Status.SCHEDULED
    CANCEL = "cancel", (*_UNFINISHED, Status.FAILED), Status.CANCELLED
    RETRY = "retry", (Status.FAILED,), Status.SCHEDULED
    REOPEN = "backfill, or retry an earlier run", (Status.DONE, Status.FAILED), Status.SCHEDULED
    FINISH = "no run is left", _UNFINISHED, Status.DONE
    FAIL = "its last run fails", _UNFINISHED, Status.FAILED
    REFUSE_EDIT = "an edit to a plain series cannot be used", (*_UNFINISHED, Status.DONE, Status.FAILED), Status.FAILED
    CORRECT_EDIT = "that edit is corrected", (Status.FAILED,), Status.SCHEDULED
    FIND_DELIVERED = "it had been delivered", (Status.CANCELLED,), Status.DONE

    def __init__(self, cause: str, sources: tuple[Status, ...], result: Status) -> None:
        self.cause, self.sources, self.result = cause, sources, result
