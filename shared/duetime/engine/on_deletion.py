"""ttl_executor's work: put back the unfinished tasks that TTL deleted, then run them.

A deletion's stream record is the task's last copy, so nothing is run until the whole batch is safe
in the table again. Each deletion is marked as handled with its restore, or a replayed record could
bring back a task that has since been cancelled.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from duetime.engine.executor import Executor, Invocation
from duetime.engine.repair import ask_time_handler
from duetime.engine.services import Services
from duetime.errors import AwsError
from duetime.model import plain_edits, restoring
from duetime.model.outcome import Path
from duetime.model.state import Hint, TaskState, Ticket
from duetime.model.status import Status
from duetime.model.times import MINUTE, SECOND
from duetime.platform import metrics
from duetime.platform.aws import describe
from duetime.storage.dynamo import Write
from duetime.storage.rows import Condition, Row, read_row
from duetime.storage.store import Store
from duetime.storage.stream import StreamRecord
from duetime.tasks.plain_rows import as_task

# The shard's later deletions wait meanwhile. What is not run in this time is the poller's.
RUNNING_TIME_MS = 5 * SECOND
BACKLOG_RECORDS, BACKLOG_LAG_MS = 50, MINUTE
MAX_ROUNDS = 6


def handle_deletions(
    services: Services, invocation: Invocation, recorder: metrics.Recorder, changes: Sequence[StreamRecord]
) -> list[StreamRecord]:
    """Return the changes to be replayed."""
    hints, failed = restore(services, recorder, changes)
    now = services.host.now()
    # The stream holds the only copies, so when it is behind, no slow target may hold it up further.
    if len(changes) >= BACKLOG_RECORDS and now - changes[0].written_at > BACKLOG_LAG_MS:
        return failed
    executor = Executor(services, invocation, recorder, Path.TTL, window_ms=RUNNING_TIME_MS)
    executor.run(hint for hint in hints if hint.fire_at <= now + SECOND)
    return failed


def restore(
    services: Services, recorder: metrics.Recorder, changes: Sequence[StreamRecord]
) -> tuple[list[Hint], list[StreamRecord]]:
    by_task: dict[str, list[tuple[StreamRecord, Row]]] = defaultdict(list)
    for change in changes:
        if change.expired and (deleted := read_row(change.id, change.old)).unfinished:
            by_task[change.id].append((change, deleted))
    hints: list[Hint] = []
    failed: list[StreamRecord] = []

    def restore_newest_first(deletions: list[tuple[StreamRecord, Row]]) -> None:
        """An older task that came back first could run, or be edited, before the newer one took its place."""
        for change, deleted in sorted(deletions, key=_first_deleted_at, reverse=True):
            try:
                task = _restore_one(services, change, deleted)
            except Exception as error:
                services.log.error("A deleted task could not be restored", id=change.id, error=describe(error))
                failed.append(deletions[0][0])
                return
            if task and task.status is Status.SCHEDULED:
                if not (deleted.state and deleted.state.arming.held_by):  # A line may well outlast its rows' TTL.
                    recorder.add(metrics.CAUGHT_BY_TTL, by=task.options.precision)
                hints.append(task.hint)

    services.host.gather(restore_newest_first, by_task.values())
    return hints, failed


def unhandled(store: Store, changes: Sequence[StreamRecord]) -> list[StreamRecord]:
    """The deletions of unfinished rows that have no mark. A stale read costs only a restore that is refused."""
    deletions = [change for change in changes if change.expired and read_row(change.id, change.old).unfinished]
    marks = store.dynamo.read([store.runs.deletion_mark(c.id, c.position) for c in deletions], consistent=False)
    return [change for change, mark in zip(deletions, marks, strict=True) if mark is None]


def _first_deleted_at(deletion: tuple[StreamRecord, Row]) -> str:
    change, deleted = deletion
    return (deleted.state and deleted.state.origin.restored_from) or change.position


def _restore_one(services: Services, change: StreamRecord, deleted: Row) -> TaskState | None:
    store, now = services.store, services.host.now()
    task_of = partial(
        as_task, settings=services.settings, written_at=now, pick_time=partial(ask_time_handler, services)
    )
    # A plain row that was never taken up may have waited for days.
    lost = None if deleted.condition is Condition.NEWER else task_of(deleted, allow_past=True)
    if lost and deleted.condition is Condition.PLAIN:
        attempted = (Ticket.from_key(record.ticket) for record in store.runs.since(change.id, lost.due))
        lost = plain_edits.resuming_attempts(lost, attempted)
    mark_key = store.runs.deletion_mark(change.id, change.position)
    mark = Write("insert", *mark_key, store.runs.expiry())
    # Nearly always the id is free and the deletion is new, so the first try reads nothing.
    row = Row(change.id)
    for attempt in range(MAX_ROUNDS):
        task, writes = None, [mark]
        if lost is None:
            writes += [] if row.item else [store.tasks.restore_unread(deleted)]
        elif row.condition not in (Condition.PLAIN, Condition.NEWER):
            task = restoring.restored(lost, change.position, task_of(row), now)
            writes += [store.tasks.restore(deleted, task, over=row)] if task else []
        if store.dynamo.transact(writes):
            return task
        services.host.sleep_until(services.host.now() + 20 * attempt)
        current, handled = store.dynamo.read([store.tasks.key(change.id), mark_key])
        if handled:
            return None
        row = read_row(change.id, current)
    raise AwsError("The row kept changing under its restore.")
