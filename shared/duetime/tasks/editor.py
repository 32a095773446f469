"""Applies users' edits: read the row, decide, write it if it has not changed, else start again."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast

from duetime.errors import AwsError, DuetimeError, TaskConflict, TaskNotFound
from duetime.model import edits
from duetime.model.state import TaskState
from duetime.model.target import aws_error_passes
from duetime.model.times import MINUTE
from duetime.platform.aws import AWS_ERRORS, aws_error, error_code, error_status
from duetime.storage.rows import Condition, Row
from duetime.storage.store import Store
from duetime.tasks.placing import placed_after_edit
from duetime.tasks.plain_rows import as_task

T = TypeVar("T")

MAX_RACES = 10
# With the growing pauses between them, these come to about six seconds.
TAKE_UP_WAITS = 7
# Work on many tasks waits this long for throttling or an outage to pass.
OUTAGE_WAIT_MS = 5 * MINUTE
MAX_BACKOFF_MS = 5000
# A delivery waits for these errors to pass, but a caller is better told at once.
_NEEDS_A_PERSON = re.compile("AccessDenied|Credential|Token|Signature|UnrecognizedClient|KMS")

# This is given the task, a token unique to the edit, and the time. It returns None to leave the task as it is.
Decide = Callable[[TaskState | None, str, int], TaskState | None]


class _NotTakenUp(TaskConflict):
    """The stack has yet to make a task of the row."""


class Edit(NamedTuple):
    id: str
    decide: Decide
    expects_none: bool = False  # An insert is tried before any read, so that a new task costs one request.
    new_id: bool = False  # The id was made for this edit, so no row has it.
    row: Row | None = None  # The caller has just read it, so the first try need not.
    overrides: bool = False  # The result does not depend on the due time of a plain row that has none yet.
    calendar: str | None = None  # The edit will name this one. A batch's calendars are read together.


class Applied(NamedTuple):
    before: TaskState | None
    after: TaskState | None
    wrote: bool

    @property
    def task(self) -> TaskState:
        """The task after an edit that always leaves one."""
        assert self.after
        return self.after


@dataclass
class _Pending:
    edit: Edit
    token: str
    row: Row | None  # This is None until the row is read.
    assumed: bool  # The row was not read, but taken to be absent.
    sent: Applied | None = None
    races: int = 0
    waits: int = 0
    result: Applied | DuetimeError | None = None

    @property
    def calendars(self) -> tuple[str | None, ...]:
        return self.edit.calendar, self.row.state.options.calendar if self.row and self.row.state else None


class Editor:
    def __init__(self, store: Store) -> None:
        self._store, self._host = store, store.host

    def task_of(self, row: Row, *, guess_time: bool = True) -> TaskState | None:
        """A plain row is shown as the task that it is about to become."""
        now = self._host.now()
        pick_time = (lambda _: now) if guess_time else _refuse_to_guess
        return as_task(row, self._store, now, pick_time)

    def apply_one(self, edit: Edit) -> Applied:
        return self.apply_all([edit], wait_ms=0)[0]

    def apply_all(self, batch: Sequence[Edit], wait_ms: int = OUTAGE_WAIT_MS) -> list[Applied]:
        return raise_first_error(self.apply(batch, wait_ms))

    def apply(self, batch: Sequence[Edit], wait_ms: int = 0) -> list[Applied | DuetimeError]:
        """Edits of one id take effect in order. Throttling and outages are waited out for `wait_ms`."""
        entries = [
            _Pending(edit, self._host.token(), Row(edit.id) if edit.expects_none else edit.row, edit.expects_none)
            for edit in batch
        ]
        give_up_at, backoff = self._host.now() + wait_ms, 50
        while pending := [entry for entry in entries if entry.result is None]:
            first_of_each_id = [*{entry.edit.id: entry for entry in reversed(pending)}.values()][::-1]
            if self._round(first_of_each_id, may_wait=self._host.now() < give_up_at):
                self._host.sleep_until(self._host.now() + backoff)
                backoff = min(2 * backoff, MAX_BACKOFF_MS)
        return [entry.result for entry in entries if entry.result is not None]

    def foresee(self, edit: Edit) -> tuple[Row, Applied]:
        """The row as it is, and what the edit would make of it. Nothing is written."""
        [row] = [Row(edit.id)] if edit.new_id else self._store.tasks.read([edit.id])
        return row, self._decide(edit, row, self._host.token())

    def transact_items(self, edit: Edit) -> list[Any]:
        """The guarded write that an edit comes to, if any, for the caller to send in a transaction."""
        row, applied = self.foresee(edit)
        return (
            [write.transact_item() for write in self._store.tasks.writes_for(row, applied.task)]
            if applied.wrote
            else []
        )

    def _round(self, entries: list[_Pending], *, may_wait: bool) -> bool:
        """Return whether to back off before the next round."""
        unread = [entry for entry in entries if entry.row is None]
        try:
            for entry, row in zip(unread, self._store.tasks.read([e.edit.id for e in unread]), strict=True):
                entry.row, entry.assumed = row, False
            self._store.calendars.look_up(name for entry in entries for name in entry.calendars)
            writing = [(entry, change) for entry in entries if (change := self._change(entry))]
        except (*AWS_ERRORS, AwsError) as error:
            for entry in (entry for entry in entries if entry.result is None):
                _fail(entry, error, may_wait)
            return may_wait
        writes = self._store.tasks.save([change for _, change in writing])
        back_off = any(entry.waits and entry.row is None and entry.result is None for entry in entries)
        for (entry, _), write in zip(writing, writes, strict=True):
            entry.row, entry.races = None, entry.races + write.refused
            if write.applied:
                entry.result = entry.sent
            elif write.error:
                _fail(entry, write.error, may_wait)
            back_off |= entry.result is None and (not write.refused or entry.races > 2)
        return back_off

    def _change(self, entry: _Pending) -> tuple[Row, TaskState] | None:
        row = entry.row or Row(entry.edit.id)
        if row.state and row.state.origin.writer == entry.token:
            entry.result = entry.sent  # The write landed, and only its reply was lost.
            return None
        try:
            if entry.races > MAX_RACES:
                raise TaskConflict(f"The task {row.id!r} kept changing under this call. Try again.")
            applied = self._decide(entry.edit, row, entry.token)
        except DuetimeError as error:
            if isinstance(error, _NotTakenUp) and entry.waits < TAKE_UP_WAITS:
                entry.row, entry.waits = None, entry.waits + 1
                return None
            if entry.sent and isinstance(error, TaskNotFound):
                # Our write may have landed with its reply lost, and TTL then taken the row, edit and all.
                entry.result = AwsError(
                    f"The task {row.id!r} vanished under this call, which may have changed it. Try again."
                )
                return None
            # A request that is too old to be new may still be the repeat of one that is stored.
            entry.row, entry.result = None, None if entry.assumed else error
            return None
        if not (applied.wrote and applied.after):
            entry.result = applied
            return None
        entry.sent = applied
        return row, applied.after

    def _decide(self, edit: Edit, row: Row, token: str) -> Applied:
        now = self._host.now()
        before = self.task_of(row, guess_time=edit.overrides)
        before = before and self._store.calendars.given_to(before)
        after = edit.decide(before, token, now)
        if before and before.series and row.condition is Condition.PLAIN and not (edit.overrides or edit.expects_none):
            # The put may have wiped out this series' counts and owed runs, which only the stream still has.
            raise _NotTakenUp(f"The stack has yet to take up the row {row.id!r}. Try again in a moment, or cancel it.")
        if after is None and not edit.expects_none and row.condition is not Condition.VALID:
            after = before  # The task that the caller is told of must be the one that is stored.
        if after is None:
            return Applied(before, before, wrote=False)
        after = placed_after_edit(self._store, after, before, now)
        return Applied(before, edits.as_users_write(after, before, token, now), wrote=True)


def raise_first_error(results: Sequence[T | DuetimeError]) -> list[T]:
    if error := next((result for result in results if isinstance(result, DuetimeError)), None):
        raise error
    return cast(list[T], results)


def _fail(entry: _Pending, error: Exception, may_wait: bool) -> None:
    passing = aws_error_passes(error_status(error), error_code(error)) and not _NEEDS_A_PERSON.search(error_code(error))
    if not (may_wait and passing):
        entry.result = error if isinstance(error, AwsError) else aws_error(error)


def _refuse_to_guess(task: TaskState) -> int:
    raise TaskConflict(f"The row {task.id!r} is still waiting for the time handler. Try again in a moment.")
