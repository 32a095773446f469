"""Writes down what became of claimed tasks. A write that fails leaves its task to its timers."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple, TypeVar

from duetime.engine.decisions import ClaimedTask
from duetime.engine.notices import tell_of_failures
from duetime.engine.services import Services
from duetime.errors import InvalidInput
from duetime.model import progress
from duetime.model.outcome import Outcome, Reply, Result
from duetime.model.runs import corrected
from duetime.model.series import history_until
from duetime.model.state import TaskState
from duetime.model.times import MINUTE, SECOND
from duetime.model.waiting import backing_off, deadline_in
from duetime.platform.aws import describe
from duetime.platform.batcher import Batcher
from duetime.storage.dynamo import WRITES_PER_BATCH, WriteResult
from duetime.storage.rows import Condition, Row
from duetime.storage.runs import Claim
from duetime.targets.addresses import check_dead_letter_queue
from duetime.targets.dead_letters import dead_letter

DEAD_LETTER_RETRY_MS = 10 * MINUTE
FIRST_BACKOFF_MS, MAX_BACKOFF_MS = 200, 3 * SECOND
LAST_WRITE_TIME_MS = 5 * SECOND
MAX_ADVANCE_ROUNDS = 3
MAX_PUT_OFF_MS = 2 * SECOND

T = TypeVar("T")


class Advance(NamedTuple):
    row: Row
    task: TaskState
    outcome: Outcome
    line: str | None = None  # A retry is to wait at the gate with this key.


class Results:
    def __init__(self, services: Services, ends_at: int) -> None:
        self._services, self._store, self._ends_at = services, services.store, ends_at
        self.left: set[str] = set()  # These tasks were left to their timers.
        self.put_back: set[str] = set()  # These were run from the stream, and have rows again.
        self._completions = Batcher(services.host, WRITES_PER_BATCH, self._complete)
        self._lock, self._put_off, self._put_off_at = threading.Lock(), list[Advance](), 0

    def record(
        self, results: Sequence[tuple[ClaimedTask, Outcome]], more_to_come: bool
    ) -> list[tuple[ClaimedTask, Outcome]]:
        """Complete the records. Return the results, of this and other lanes, whose rows the caller must advance.

        This returns only once the records are complete, so a lane cannot send faster than its results are saved.
        """
        return self._completions.write(results, more_to_come=more_to_come) if results else []

    def advance(self, results: Sequence[Advance]) -> None:
        """Rows that wait for the dead-letter queue or for a notice go last, so that they hold up no other."""
        settings = self._services.settings
        reports = bool(settings.dead_letter_queue or settings.notify)
        given_up = [
            bool(reports or task.options.dead_letter_queue) and progress.gives_up(task, outcome)
            for _, task, outcome, _ in results
        ]
        self._advance([result for result, waits in zip(results, given_up, strict=True) if not waits])
        if failed := [result for result, waits in zip(results, given_up, strict=True) if waits]:
            told = tell_of_failures(self._services, [(result.task, result.outcome) for result in failed])
            failed = [*compress(failed, told)]
            self._advance([*compress(failed, self._services.host.gather(self._dead_letter_sent, failed))])

    def advance_soon(self, results: Sequence[Advance]) -> None:
        """A row that is only to be marked done waits while its lane has more to send. Its record stops a repeat."""
        now, is_final = self._services.host.now(), [progress.is_last(result.task, result.outcome) for result in results]
        with self._lock:
            self._put_off_at = self._put_off_at if self._put_off else now
            self._put_off += compress(results, is_final)
        self.advance([result for result, final in zip(results, is_final, strict=True) if not final])
        if now - self._put_off_at > MAX_PUT_OFF_MS:
            self._advance(self._take_put_off())

    def advance_the_rest(self) -> None:
        if waiting := self._put_off[:1]:
            # Where invocations share a machine, this lets the others' sends go first.
            with self._services.host.lane_to(waiting[0].task.spec.target):
                self._advance(self._take_put_off())

    def release(self, claims: Sequence[Claim], *, keeps_deaths: bool = False) -> None:
        """A spike fills the table's capacity, and a claim that stayed would hold its task until it lapsed."""
        write = partial(self._store.runs.release, keeps_deaths=keeps_deaths)
        writes = self._persistently(write, claims) if any(claim.hint.read_at for claim in claims) else write(claims)
        self._note_errors([claim.hint.id for claim in claims], writes)

    def save(self, changes: Sequence[tuple[Row, TaskState]]) -> list[WriteResult]:
        writes = self._store.tasks.save(changes)
        self._note_errors([row.id for row, _ in changes], writes)
        self.put_back.update(
            row.id for (row, _), w in zip(changes, writes, strict=True) if row.deleted_at and w.applied
        )
        return writes

    def leave(self, task_ids: Sequence[str], error: Exception | None = None) -> None:
        self.left.update(task_ids)
        if error:
            self._services.log.error("Tasks were left to their timers", count=len(task_ids), error=describe(error))

    def _take_put_off(self) -> list[Advance]:
        with self._lock:
            results, self._put_off = self._put_off, []
        return results

    def _complete(self, results: list[tuple[ClaimedTask, Outcome]]) -> None:
        """A result that is not saved means a second delivery."""
        outcomes = [(c.claim, outcome, history_until(c.task.series, c.task.ticket.due)) for c, outcome in results]
        writes = self._persistently(self._store.runs.complete, outcomes)
        self._note_errors([claim.hint.id for claim, *_ in outcomes], writes)
        # A task that was erased in mid-run still needs its record, or a copy in the TTL stream would run again.
        refused = (entry for entry, write in zip(outcomes, writes, strict=True) if write.refused)
        erased = [(claim, outcome.without_text(), kept) for claim, outcome, kept in refused if outcome.holds_text]
        self._note_errors(
            [claim.hint.id for claim, *_ in erased], self._persistently(self._store.runs.complete, erased)
        )

    def _persistently(self, write: Callable[[list[T]], list[WriteResult]], items: Sequence[T]) -> list[WriteResult]:
        """What fails is written again, for as long as the invocation lasts."""
        host, backoff, results = self._services.host, FIRST_BACKOFF_MS, dict(enumerate(write([*items])))
        while failed := [position for position, result in results.items() if result.error]:
            if host.now() + backoff + LAST_WRITE_TIME_MS > self._ends_at:
                break
            host.sleep_until(host.now() + backoff)
            results |= zip(failed, write([items[position] for position in failed]), strict=True)
            backoff = min(2 * backoff, MAX_BACKOFF_MS)
        return [*results.values()]

    def _advance(self, results: Sequence[Advance]) -> None:
        """A row that a user edited in mid-run is read again, and takes the result if it still holds the ticket."""
        changes = [(result.row, _advanced(result)) for result in results]
        for _ in range(MAX_ADVANCE_ROUNDS):
            refused = [result for result, write in zip(results, self.save(changes), strict=True) if write.refused]
            try:
                rows = self._store.with_calendars(self._store.tasks.read([result.task.id for result in refused]))
            except Exception as error:
                self.leave([result.task.id for result in refused], error)
                return
            edited = [result._replace(row=row) for row, result in zip(rows, refused, strict=True)]
            states = [_after_edit(result.row, result.task, result.outcome) for result in edited]
            results = [result for result, state in zip(edited, states, strict=True) if state]
            changes = [(row, state) for row, state in zip(rows, states, strict=True) if state]

    def _note_errors(self, task_ids: Sequence[str], writes: Sequence[WriteResult]) -> None:
        if errors := {task_id: write.error for task_id, write in zip(task_ids, writes, strict=True) if write.error}:
            self.leave([*errors], next(iter(errors.values())))

    def _dead_letter_sent(self, result: Advance) -> bool:
        """False holds the row back for another try. A queue that can never take the task holds nothing back."""
        task, outcome, settings = result.task, result.outcome, self._services.settings
        if (queue := task.options.dead_letter_queue or settings.dead_letter_queue) is None:
            return True
        try:
            check_dead_letter_queue(queue, settings)
            letter = dead_letter(queue, task, outcome)
            [reply] = self._services.sender.send(letter.target, [letter])
        except InvalidInput:
            reply = Reply(Result.REJECTED)
        if reply.result is not Result.DELIVERED:
            self._services.log.error("The dead-letter queue did not take a failed task", id=task.id)
        return reply.result is not Result.ERROR or self._services.host.now() - outcome.ended > DEAD_LETTER_RETRY_MS


def _advanced(result: Advance) -> TaskState:
    task = progress.advance(result.task, result.outcome)
    is_retry = not task.status.finished and task.ticket.run == result.task.ticket.run
    if not (result.line and is_retry) or task.closed_ms > result.task.closed_ms:  # It now waits for an opening.
        return task
    now = result.outcome.ended
    return backing_off(task, result.line, now, deadline_in(result.task, result.line, now))


def _after_edit(row: Row, ran: TaskState, outcome: Outcome) -> TaskState | None:
    if (task := row.state) is None or row.condition is not Condition.VALID:
        return None
    if task.ticket == ran.ticket:
        return None if task.status.finished else progress.advance(task, outcome)
    return corrected(task, [ran.ticket.key], outcome.ended) if outcome.reply.result is Result.DELIVERED else None
