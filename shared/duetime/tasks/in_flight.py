"""Finds out whether a cancel, a pause or a move came too late.

The user's edit writes the row and then reads the claims. An executor claims and then reads the row.
So one of the two always sees the other. A claim that was made ahead of a spike says when its row will be read, and
does not count before then.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from duetime.model.edits import REPLACED_RUNS_END_WITHIN_MS
from duetime.model.outcome import Path, Result
from duetime.model.state import RunKind, TaskState
from duetime.model.times import MAX_CLOCK_SKEW_MS
from duetime.storage.runs import Record
from duetime.storage.store import Store

_ANSWERS = (Result.DELIVERED, Result.ERROR, Result.REJECTED)


class RunsFound(NamedTuple):
    under_way: bool  # Some attempt under this id may be under way.
    delivered: bool  # The ticket that was stopped had been delivered, though its row did not yet say so.
    attempted: bool  # That ticket had been sent, whatever the answer.


def find_runs(store: Store, task_id: str, before: TaskState | None, after: TaskState | None = None) -> RunsFound:
    """If `after` has a new ticket, a run of that one is what the user asked for, and does not count."""
    records = store.runs.without_unread([*store.runs.since(task_id, _earliest_live_due(before, store.host.now()))])
    new_ticket = after.ticket.key if after and (before is None or after.ticket != before.ticket) else None
    return _runs_among((record for record in records if record.ticket != new_ticket), before, store.host.now())


def records_of(store: Store, tasks: Sequence[TaskState], *, all_of_them: bool) -> dict[str, list[Record]]:
    """The records of many tasks: all of them, or those that may be claims.

    Most tasks can have only one, which is read in a batch. Each of the others takes a query.
    """
    now = store.host.now()
    wanted = [task for task in tasks if all_of_them or _may_be_running(task, now)]
    single, several = list[TaskState](), list[TaskState]()
    for task in wanted:
        # With no replaced ticket, only the present one can be claimed.
        (several if (has_past(task) if all_of_them else task.origin.replaced_tickets) else single).append(task)
    found: dict[str, list[Record]] = {task.id: [] for task in tasks}
    found |= {r.id: [r] for r in store.runs.read([(task.id, task.ticket.key) for task in single]) if r}

    def query(task: TaskState) -> tuple[str, list[Record]]:
        return task.id, [*store.runs.since(task.id, 0 if all_of_them else _earliest_live_due(task, now))]

    return found | dict(store.host.gather(query, several))


def in_flight(store: Store, before: Sequence[TaskState], records: Mapping[str, list[Record]]) -> list[str]:
    """The ids of those tasks whose runs had begun."""
    begun = {*store.runs.without_unread([record for its in records.values() for record in its])}
    found = ((task, _runs_among(begun.intersection(records[task.id]), task, store.host.now())) for task in before)
    return [task.id for task, runs in found if runs.under_way or (runs.attempted and not task.status.finished)]


def _runs_among(records: Iterable[Record], before: TaskState | None, now: int) -> RunsFound:
    """The caller's clock may be wrong, so a lease counts as live until well after it seems to end."""
    if before is None:
        return RunsFound(
            under_way=any(_may_lack_its_row(record, now) for record in records), delivered=False, attempted=False
        )
    # An earlier edit may have put a run back among those that wait, while an executor held its ticket.
    tickets = [before.ticket.key, *(run.ticket.key for run in before.progress.waiting)]
    relevant = [record for record in records if record.ticket in tickets or record.lease > now - MAX_CLOCK_SKEW_MS]
    replies = [record.outcome.reply for record in relevant if record.outcome]
    return RunsFound(
        under_way=any(record.outcome is None for record in relevant),
        delivered=any(reply.result is Result.DELIVERED and reply.again_at is None for reply in replies),
        attempted=any(reply.result in _ANSWERS for reply in replies),
    )


def _may_lack_its_row(record: Record, now: int) -> bool:
    """A `ttl` task runs with no row, and gets one only after its record is complete."""
    if record.outcome is None:
        return record.lease > now - MAX_CLOCK_SKEW_MS
    return record.outcome.path is Path.TTL and record.outcome.ended > now - MAX_CLOCK_SKEW_MS


def has_past(task: TaskState) -> bool:
    """Whether its id may have any record but that of a first attempt which succeeded or is under way."""
    progress = task.progress
    repeated = task.series or task.ticket.attempt > 1 or progress.kind is not RunKind.OCCURRENCE
    return bool(repeated or progress.error or task.origin.replaced_tickets)


def _earliest_live_due(task: TaskState | None, now: int) -> int:
    """Long after the last edit no earlier ticket can be running, so a series' long history need not be read."""
    return task.ticket.due if task and now - task.origin.changed_at >= REPLACED_RUNS_END_WITHIN_MS else 0


def _may_be_running(task: TaskState, now: int) -> bool:
    """No claim can lead to a delivery if the task is far from its time, and any run that it replaced is over."""
    return min(task.arming.fire_at - now, now - task.origin.changed_at) <= REPLACED_RUNS_END_WITHIN_MS
