"""What will be sent soon. Each task's runs are worked out by the rules that the executor follows."""

import heapq
from collections.abc import Iterator
from itertools import takewhile

from duetime.errors import InvalidInput
from duetime.model import forecast
from duetime.model.brakes import Brakes, brake_key
from duetime.model.filters import RETRYING, Filters
from duetime.model.outcome import DELIVERED
from duetime.model.state import TaskState
from duetime.model.status import Status
from duetime.model.sweeps import first_unswept_minute
from duetime.model.times import DAY, MINUTE, Length, iso, millis, parse_duration, parse_instant
from duetime.model.views import Upcoming, UpcomingRun
from duetime.platform.host import batched
from duetime.storage.attributes import held_prefix, line_shards, minute_prefix
from duetime.storage.index import Entry
from duetime.storage.store import Store
from duetime.tasks import query
from duetime.tasks.editor import Editor

MAX_WITHIN_MS = 31 * DAY
DEFAULT_RUNS = 10_000
MINUTES_PER_READ = 30
_TTL_UNSEEN = "Tasks of precision ttl are in no time index. They are shown only for a group."
_INDEX_UNSEEN = "A task that was written in the last moments may be missing, and a failure would add retries."


def upcoming(store: Store, within: Length, filters: Filters, limit: int) -> Upcoming:
    now, length = store.host.now(), millis(parse_duration(within))
    if limit < 1:
        raise InvalidInput(f"A limit of {limit} would show nothing. Use 1 or more.")
    if filters.status not in (None, Status.SCHEDULED, RETRYING):
        raise InvalidInput(f"A task that is {filters.status} sends nothing. Leave status out, or use retrying.")
    by_time = filters.group is None and filters.status != RETRYING
    if by_time and length > MAX_WITHIN_MS:
        raise InvalidInput(
            "Without a group, upcoming reads each minute of the index. Use at most 31d, or give a group."
        )
    until, brakes = now + length, store.control.read_brakes()
    # Times are judged for each run, and not for the task.
    any_time = Filters(group=filters.group, target=filters.target, status=filters.status or "scheduled")
    batches = _from_time_index(store, brakes, now, until) if by_time else [(until, query.find(store, any_time))]
    found, seen, in_line = Upcoming(), set[str](), 0
    heads: list[tuple[int, str, TaskState, Iterator[tuple[int, TaskState]]]] = []

    def push(its_runs: Iterator[tuple[int, TaskState]]) -> None:
        if head := next(its_runs, None):
            heapq.heappush(heads, (head[0], head[1].id, head[1], its_runs))

    for complete_until, tasks in batches:
        for task in tasks:
            if task.id not in seen and any_time.includes(task) and not brakes.holding(task.spec.target):
                seen.add(task.id)
                in_line += task.arming.held_by is not None
                push(_runs(store.calendars.given_to(task, brakes.calendars_version), now, until))
        while heads and heads[0][0] <= complete_until and len(found) <= limit:
            at, _, task, its_runs = heapq.heappop(heads)
            if task.due in filters.due_range:
                found.append(UpcomingRun.of(task, at))
            push(its_runs)
        if len(found) > limit:
            break
    found.unseen = [_INDEX_UNSEEN, *([_TTL_UNSEEN] if by_time else [])]
    found.unseen += [f"A brake holds the tasks for {pattern}, so they are left out." for pattern in brakes.applied]
    if in_line:
        found.unseen.append(f"{in_line:,} of these tasks wait at a gate, and may be sent later than is shown.")
    if len(found) > limit:
        found.unseen.append(
            f"The list stops at its limit of {limit:,}. More runs follow from {iso(parse_instant(found.pop().at))}."
        )
    return found


def _runs(task: TaskState, now: int, until: int) -> Iterator[tuple[int, TaskState]]:
    steps = takewhile(lambda step: step.at <= until, forecast.steps(task, now))
    return ((step.at, step.task) for step in steps if step.reply == DELIVERED)


def _from_time_index(store: Store, brakes: Brakes, now: int, until: int) -> Iterator[tuple[int, list[TaskState]]]:
    """Batches of tasks, each with the time up to which every task has been read."""
    cursor = store.control.read_cursor()
    shards = store.shards
    first = first_unswept_minute(cursor.sweeps if cursor else [], millis(store.settings.grace), now)
    for key in sorted({*store.control.gates.lines(), *map(brake_key, brakes.lifted)} - brakes.keys_applied):
        for entries in store.index.rounds([held_prefix(key)], line_shards(key, shards), until=until, stop_at=now + DAY):
            yield -1, _tasks_of(store, entries)
    groups = [
        range(first, now // MINUTE + 1),
        *batched(range(now // MINUTE + 1, until // MINUTE + 1), MINUTES_PER_READ),
    ]
    for minutes in groups:
        for entries in store.index.rounds([*map(minute_prefix, minutes)], shards, until=until, stop_at=now + DAY):
            yield -1, _tasks_of(store, entries)
        yield (minutes[-1] + 1) * MINUTE - 1, []


def _tasks_of(store: Store, entries: list[Entry]) -> list[TaskState]:
    rows = store.tasks.read([entry.hint.id for entry in entries])
    return [task for row in rows if (task := Editor(store).task_of(row))]
