"""Takes up rows that are not valid tasks as they stand: new plain rows, edited ones and damaged ones."""

from collections.abc import Sequence
from functools import partial

from duetime.engine.services import Services
from duetime.errors import AwsError, InvalidInput
from duetime.model import closures, plain_edits
from duetime.model.spikes import MAX_LEAD_MS
from duetime.model.state import TaskState, Ticket
from duetime.model.target import HANDLER
from duetime.platform import metrics
from duetime.platform.aws import AWS_ERRORS, describe, error_code
from duetime.platform.metrics import Recorder
from duetime.storage.dynamo import WriteResult
from duetime.storage.rows import Condition, Row
from duetime.storage.store import Store
from duetime.targets import handler
from duetime.targets.driver import call_failure, envelope
from duetime.tasks.plain_rows import as_task


def repair(services: Services, recorder: Recorder, rows: Sequence[Row]) -> None:
    """Put right the rows that an executor met. A new plain row is left to the stream, which knows its past."""
    for row in rows:
        if row.condition not in (Condition.VALID, Condition.PLAIN):
            result = take_up(services, recorder, row, written_at=services.host.now())
            if result.error:
                services.log.error("A row could not be repaired", id=row.id, error=describe(result.error))


def take_up(
    services: Services,
    recorder: Recorder,
    row: Row,
    *,
    written_at: int,
    overwritten: TaskState | None = None,
    allow_past: bool = False,
) -> WriteResult:
    """If the row has changed since it was read, the write is refused. That change has a stream record of its own."""
    if row.condition is Condition.NEWER:
        services.log.error("A task is in a newer format, and waits for the stack to be upgraded", id=row.id)
        return WriteResult()
    pick_time = partial(ask_time_handler, services)
    store, now = services.store, services.host.now()
    try:
        task = as_task(row, store, written_at, pick_time, overwritten=overwritten, allow_past=allow_past)
        if task is None:
            return WriteResult()
        if row.condition is Condition.PLAIN and not overwritten and task.due <= now + MAX_LEAD_MS:
            task = resuming_attempts(store, task)
        if row.condition is Condition.MISFILED:  # The first release may have edited it, knowing of no calendar.
            task = closures.placed(store.calendars.given_to(task), now)
    except (*AWS_ERRORS, AwsError) as error:
        return WriteResult(error=error)
    [result] = store.tasks.save([(row, task)])
    if task.origin.unusable and (result.applied or is_too_large(result)):
        recorder.add(metrics.FAILED, by=task.options.precision)
    return result


def resuming_attempts(store: Store, task: TaskState) -> TaskState:
    """A put may repeat a request that has run, though TTL has deleted the row that would have shown it."""
    attempted = (Ticket.from_key(record.ticket) for record in store.runs.since(task.id, task.ticket.due))
    return plain_edits.resuming_attempts(task, attempted)


def ask_time_handler(services: Services, task: TaskState) -> int:
    name = services.settings.time_handler or ""
    try:
        reply = handler.call(services.sender.connections, name, envelope(task))
    except AWS_ERRORS as error:
        reply = call_failure(HANDLER, error)
    if reply.again_at is None:
        reason = reply.error or "It must return Again(at=...) or Again(after=...)."
        raise InvalidInput(f"The time handler {name!r} gave no time. {reason}")
    return reply.again_at


def is_too_large(result: WriteResult) -> bool:
    """Such a row cannot even be marked failed, though clients show it so."""
    return result.error is not None and error_code(result.error) == "ValidationException"
