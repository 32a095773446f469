"""What will be sent soon. Each task's runs are worked out by the rules that the executor follows."""

import heapq
from collections.abc import Iterator
from itertools import chain, islice, takewhile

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
from duetime.storage.dynamo import READS_PER_BATCH
from duetime.storage.index import Entry
from duetime.storage.store import Store
from duetime.tasks import query
from duetime.tasks.editor import Editor

MAX_WITHIN_MS = 31 * DAY
DEFAULT_RUNS = 10_000
MINUTES_PER_READ = 30
_TTL_UNSEEN = "Tasks of precision ttl are in no time index. They are shown only for a group."
_INDEX_UNSEEN = "A task that was written in the last moments may be missing, and a failure would add retries."

# These are some rows' tasks, with the time up to which every task has now been read.
Batch = tuple[int, list[TaskState | None]]


def upcoming(
    store: Store, within: Length, filters: Filters, limit: int, max_read: int | None = None, at_gates: bool = True
) -> Upcoming:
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
    kept = {name: getattr(filters, name) for name in Filters.model_fields.keys() - {"due_from", "due_to"}}
    any_time = Filters(**kept | {"status": filters.status or "scheduled"})
    size = min(max(limit + 1, READS_PER_BATCH), query.MAX_PAGE_TASKS)
    unseen = [_INDEX_UNSEEN, *([_TTL_UNSEEN] if by_time else [])]
    batches: Iterator[Batch]
    if by_time:
        entries = _by_time(store, brakes, now, until, size, at_gates)
        batches = _from_time_index(store, islice(entries, max_read), size, now)
    elif max_read and filters.group:
        batches = _around_now(store, any_time, size, max_read, range(now, until + 1), unseen)
    else:
        candidates = query.examine(store, any_time, None, min(max_read or DEFAULT_RUNS, query.MAX_PAGE_TASKS))
        batches = iter([(until, [entry.task for entry in islice(candidates, max_read)])])
    found, seen, in_line, read = Upcoming(), set[str](), 0, 0
    heads: list[tuple[int, str, TaskState, Iterator[tuple[int, TaskState]]]] = []

    def push(its_runs: Iterator[tuple[int, TaskState]]) -> None:
        if head := next(its_runs, None):
            heapq.heappush(heads, (head[0], head[1].id, head[1], its_runs))

    for complete_until, tasks in chain(batches, [(until, [])]):
        if read == max_read:
            break
        read += len(tasks)
        for task in filter(None, tasks):
            left_out = brakes.holding(task.spec.target) or (task.arming.held_by and not at_gates)
            if task.id not in seen and any_time.includes(task) and not left_out:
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
    found.unseen = unseen
    found.unseen += [f"A brake holds the tasks for {pattern}, so they are left out." for pattern in brakes.applied]
    if not at_gates:
        found.unseen.append("Tasks that wait at a gate are left out.")
    if read == max_read and not (by_time and len(found) > limit):
        found.unseen.append(f"Reading stopped after {read:,} tasks. There may be more runs.")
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


def _by_time(store: Store, brakes: Brakes, now: int, until: int, page_size: int, at_gates: bool) -> Iterator[Entry]:
    """The time index, earliest first. Later minutes are read only as they are reached."""
    cursor = store.control.read_cursor()
    shards = store.shards
    first = first_unswept_minute(cursor.sweeps if cursor else [], millis(store.settings.grace), now)

    def read(shards_by_prefix: dict[str, int]) -> Iterator[Entry]:
        return store.index.in_order(shards_by_prefix, until=until, page_size=page_size)

    keys = {*store.control.gates.lines(), *map(brake_key, brakes.lifted)} - brakes.keys_applied if at_gates else ()
    in_lines = read({held_prefix(key): line_shards(key, shards) for key in sorted(keys)})
    groups = [
        range(first, now // MINUTE + 1),
        *batched(range(now // MINUTE + 1, until // MINUTE + 1), MINUTES_PER_READ),
    ]
    by_minute = chain.from_iterable(read(dict.fromkeys(map(minute_prefix, minutes), shards)) for minutes in groups)
    return heapq.merge(in_lines, by_minute, key=lambda entry: entry.hint.fire_at)


def _from_time_index(store: Store, entries: Iterator[Entry], size: int, now: int) -> Iterator[Batch]:
    for batch in batched(entries, size):
        rows = store.tasks.read([entry.hint.id for entry in batch])
        yield max(now, batch[-1].hint.fire_at), [*map(Editor(store).task_of, rows)]


def _around_now(
    store: Store, filters: Filters, size: int, max_read: int, window: range, unseen: list[str]
) -> Iterator[Batch]:
    """A group's finished tasks gather at its start, where they could use up the whole of `max_read`."""

    def read(most: int, *, latest_first: bool = False, **times: str) -> Iterator[query.Found]:
        within = Filters(**filters.model_dump(exclude={*times}), **times)
        return islice(query.examine(store, within, None, size, latest_first), most)

    most_past = min(size, max_read // 2)
    past = [found.task for found in read(most_past, latest_first=True, due_to=iso(window.start))]
    if len(past) == most_past:
        unseen.append(f"Of the tasks that fell due already, only the latest {most_past:,} were looked at for retries.")
    yield -1, past
    for batch in batched(read(max_read - len(past), due_from=iso(window.start), due_to=iso(window.stop)), size):
        yield max((found.task.due for found in batch if found.task), default=-1), [found.task for found in batch]
