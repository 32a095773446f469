"""ttl_executor's work: run the unfinished tasks that TTL deleted, and lose none of them.

A deletion's stream record is the task's last copy, so it is not acknowledged until the task is in the table again.
A `ttl` task is run straight from its record, and written back when it is done. Any other is restored first, and so is
one that does not finish promptly. A restore marks its deletion as handled, or a replayed record could bring back a task
that has since been cancelled.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from duetime.engine.executor import Executor, Invocation
from duetime.engine.repair import ask_time_handler, resuming_attempts
from duetime.engine.services import Services
from duetime.errors import AwsError
from duetime.model import restoring
from duetime.model.edits import first_generation
from duetime.model.options import Precision
from duetime.model.outcome import Path
from duetime.model.progress import is_last
from duetime.model.state import Hint, TaskState
from duetime.model.status import Status
from duetime.model.times import MINUTE, SECOND
from duetime.platform import metrics
from duetime.platform.aws import describe
from duetime.storage.groups import GroupAction
from duetime.storage.rows import Condition, Row, read_row
from duetime.storage.store import Store
from duetime.storage.stream import StreamRecord
from duetime.tasks.plain_rows import as_task

# The shard's later deletions wait meanwhile. What is not run in this time is the poller's.
RUNNING_TIME_MS = 5 * SECOND
# A task cannot be read or changed while it has no row, so it is restored if it takes longer than this.
PROMPT_SECONDS = 1
BACKLOG_RECORDS, BACKLOG_LAG_MS = 50, MINUTE
MAX_ROUNDS = 6


class Deletion(NamedTuple):
    change: StreamRecord
    row: Row
    missed: GroupAction | None = None  # This was done to its group while it was in the stream.


def handle_deletions(
    services: Services, invocation: Invocation, recorder: metrics.Recorder, changes: Sequence[StreamRecord]
) -> list[StreamRecord]:
    """Return the changes to be replayed."""
    host, deletions = services.host, _deletions(services, changes)
    # The stream holds the only copies, so when it is behind, no slow target may hold it up further.
    if len(changes) >= BACKLOG_RECORDS and host.now() - changes[0].written_at > BACKLOG_LAG_MS:
        return _restore_all(services, recorder, deletions)[1]
    ids = Counter(each.row.id for each in deletions)
    direct = {d.row.id: d for d in deletions if ids[d.row.id] == 1 and _is_direct(d.row, host.now())}
    hints, failed = _restore_all(services, recorder, [each for each in deletions if each.row.id not in direct])

    executor = Executor(services, invocation, recorder, Path.TTL, window_ms=RUNNING_TIME_MS)
    executor.in_stream = {task_id: _as_if_restored(each, host.now()) for task_id, each in direct.items()}
    hints += [row.state.hint for row in executor.in_stream.values() if row.state]
    running = host.spawn(executor.run_unclaimed, [hint for hint in hints if hint.fire_at <= host.now() + SECOND])
    with suppress(TimeoutError):
        running.result(PROMPT_SECONDS)
    unfinished = [each for task_id, each in direct.items() if task_id not in executor.put_back]
    if finished := len(direct) - len(unfinished):
        recorder.add(metrics.CAUGHT_BY_TTL, finished, Precision.TTL)
    failed += _restore_all(services, recorder, unfinished)[1]
    executor.run_lapsed(running.result())
    return failed


def restore(services: Services, recorder: metrics.Recorder, changes: Sequence[StreamRecord]) -> list[StreamRecord]:
    """Return the changes whose tasks could not be restored."""
    return _restore_all(services, recorder, _deletions(services, changes))[1]


def unhandled(store: Store, changes: Sequence[StreamRecord]) -> list[StreamRecord]:
    """The deletions of unfinished rows that left no trace. A stale read costs only a restore that is refused."""
    inserted = (read_row(change.id, change.new).state for change in changes if change.new and not change.old)
    returned = {task.origin.restored_from for task in inserted if task}
    deletions = [each for each in _unfinished(changes) if each.change.position not in returned]
    direct = [(d.change, d.row.state) for d in deletions if d.row.state and _is_direct(d.row, d.change.written_at)]
    records = store.runs.read([(task.id, task.ticket.key) for _, task in direct], consistent=False)
    delivered = {
        change.sequence
        for (change, task), record in zip(direct, records, strict=True)
        if record and record.outcome and is_last(task, record.outcome)
    }
    rest = [each.change for each in deletions if each.change.sequence not in delivered]
    marks = store.dynamo.read([store.runs.deletion_mark(c.id, c.position) for c in rest], consistent=False)
    return [change for change, mark in zip(rest, marks, strict=True) if mark is None]


def _unfinished(changes: Sequence[StreamRecord]) -> Iterator[Deletion]:
    deletions = (Deletion(change, read_row(change.id, change.old)) for change in changes if change.expired)
    return (each for each in deletions if each.row.unfinished)


def _deletions(services: Services, changes: Sequence[StreamRecord]) -> list[Deletion]:
    deletions = [*_unfinished(changes)]
    groups = {n: d.row.state.options.group for n, d in enumerate(deletions) if d.row.state}
    asked = {n: (group, deletions[n].change.written_at) for n, group in groups.items() if group}
    missed = dict(zip(asked, services.store.groups.missed([*asked.values()]), strict=True))
    return [each._replace(missed=missed.get(number)) for number, each in enumerate(deletions)]


def _is_direct(row: Row, now: int) -> bool:
    """Whether this is a one-off task that has simply reached its own timer. A change to a group must find a row."""
    if (task := row.state) is None or not row.waiting_on(task.ticket.key):
        return False
    is_due = task.arming.timer is Precision.TTL and task.arming.fire_at <= now
    # A repeat of its request, made while it runs with no row, must get this very ticket.
    is_repeatable = task.origin.plain or task.ticket.generation == first_generation(task.spec.request_digest)
    return is_due and is_repeatable and not (task.series or task.options.group or task.origin.restored_from)


def _as_if_restored(deletion: Deletion, now: int) -> Row:
    row, position = deletion.row, deletion.change.position
    return replace(row, state=row.state and restoring.restored(row.state, position, None, now), deleted_at=position)


def _restore_all(
    services: Services, recorder: metrics.Recorder, deletions: Sequence[Deletion]
) -> tuple[list[Hint], list[StreamRecord]]:
    by_task: dict[str, list[Deletion]] = defaultdict(list)
    for deletion in deletions:
        by_task[deletion.row.id].append(deletion)
    hints: list[Hint] = []
    failed: list[StreamRecord] = []

    def restore_newest_first(its: list[Deletion]) -> None:
        """An older task that came back first could run, or be edited, before the newer one took its place."""
        for deletion in sorted(its, key=_first_deleted_at, reverse=True):
            try:
                task = _restore_one(services, *deletion)
            except Exception as error:
                services.log.error("A deleted task could not be restored", id=deletion.row.id, error=describe(error))
                failed.append(its[0].change)
                return
            if task and task.status is Status.SCHEDULED:
                # A line may well outlast its rows' TTL.
                if not (deletion.row.state and deletion.row.state.arming.held_by):
                    recorder.add(metrics.CAUGHT_BY_TTL, by=task.options.precision)
                hints.append(task.hint)

    services.host.gather(restore_newest_first, by_task.values())
    return hints, failed


def _first_deleted_at(deletion: Deletion) -> str:
    return (deletion.row.state and deletion.row.state.origin.restored_from) or deletion.change.position


def _restore_one(
    services: Services, change: StreamRecord, deleted: Row, missed: GroupAction | None
) -> TaskState | None:
    store, now = services.store, services.host.now()
    task_of = partial(as_task, store=store, written_at=now, pick_time=partial(ask_time_handler, services))
    # A plain row that was never taken up may have waited for days.
    lost = None if deleted.condition is Condition.NEWER else task_of(deleted, allow_past=True)
    if lost and deleted.condition is Condition.PLAIN:
        lost = resuming_attempts(store, lost)
    mark = store.runs.marking(change.id, change.position)
    # Nearly always the id is free and the deletion is new, so the first try reads nothing.
    row = Row(change.id)
    for attempt in range(MAX_ROUNDS):
        task, writes = None, [mark]
        if lost is None:
            writes += [] if row.item else [store.tasks.restore_unread(deleted)]
        elif row.condition not in (Condition.PLAIN, Condition.NEWER):
            task = restoring.restored(lost, change.position, task_of(row), now)
            task = task and restoring.after_group_action(task, missed, now)
            writes += [store.tasks.restore(deleted, task, over=row)] if task else []
        if store.dynamo.transact(writes):
            return task
        services.host.sleep_until(services.host.now() + 20 * attempt)
        current, handled = store.dynamo.read([store.tasks.key(change.id), (mark.table, mark.key)])
        if handled:
            return None
        row = read_row(change.id, current)
    raise AwsError("The row kept changing under its restore.")
