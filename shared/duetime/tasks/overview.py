"""Gathers `status` from the indexes. It never scans, and each count has a cap."""

from itertools import islice

from duetime.model.brakes import brake_key
from duetime.model.filters import Filters
from duetime.model.gates import Cause, cause_of, destination_keys, gate_key
from duetime.model.overview import Overview, WaitingLine, error_counts, state_of
from duetime.model.state import TaskState
from duetime.model.sweeps import OVERDUE_AFTER_MS, first_unswept_minute
from duetime.model.target import AWS_CALL
from duetime.model.times import DAY, MINUTE, millis, to_datetime
from duetime.storage.attributes import minute_prefix
from duetime.storage.index import PAGE_SIZE
from duetime.storage.store import Store
from duetime.tasks import query

SOON_MS = 15 * MINUTE
MAX_COUNTED_TASKS = 200_000
MAX_EXAMINED_TASKS = 10_000
# The first few in a line may have left it since the index was written.
NAMING_TASKS = 3
# Looking at a line takes about as long as reading this many tasks.
TASKS_PER_LINE = 10


def overview(store: Store, max_read: int | None = None) -> Overview:
    """With `max_read`, each count stops at about that many, so that a large stack answers as soon as a small one."""
    page_size, examined = min(PAGE_SIZE, max_read or PAGE_SIZE), max_read or MAX_EXAMINED_TASKS
    now, cursor = store.host.now(), store.control.read_cursor()
    first = first_unswept_minute(cursor.sweeps if cursor else [], millis(store.settings.grace), now)
    unseen = ["Tasks of precision ttl are in no time index, so they are not counted as due or overdue."]
    overdue = due_soon = 0
    prefixes = [minute_prefix(minute) for minute in range(first, (now + SOON_MS) // MINUTE + 1)]
    for entries in store.index.rounds(prefixes, store.shards, until=now + SOON_MS, stop_at=now + DAY, size=page_size):
        late = sum(now - entry.waiting_since > OVERDUE_AFTER_MS for entry in entries)
        overdue, due_soon = overdue + late, due_soon + len(entries) - late
        if overdue + due_soon >= (max_read or MAX_COUNTED_TASKS):
            unseen.append(f"Counting of due tasks stopped at {overdue + due_soon:,}. There may be more.")
            break
    most_lines = max_read and max(1, max_read // TASKS_PER_LINE)
    lines = waiting_lines(store, page_size=page_size, most=most_lines, unseen=unseen)
    if any(line.waiting >= page_size for line in lines):
        unseen.append(f"A line of {page_size:,} tasks or more may be longer than is shown.")
    errors = {}
    for status in ("retrying", "failed"):
        found = query.examine(store, Filters.of({"status": status}), None, min(examined, query.MAX_PAGE_TASKS), True)
        tasks = [entry.task for entry in islice(found, examined)]
        errors[status] = error_counts(filter(None, tasks))
        if len(tasks) == examined:
            unseen.append(f"Only the latest {examined:,} {status} tasks were counted.")
    return Overview(due_soon=due_soon, overdue=overdue, lines=lines, unseen=unseen, **errors)


def waiting_lines(
    store: Store,
    *,
    only_closed: bool = False,
    page_size: int = PAGE_SIZE,
    most: int | None = None,
    unseen: list[str] | None = None,
) -> list[WaitingLine]:
    """Every brake that is on, and every line that has a task in it. The longest comes first.

    If `most` leaves any line out, `unseen` gains a sentence that says so.
    """
    brakes = store.control.read_brakes()
    patterns = {brake_key(pattern): pattern for pattern in (*brakes.lifted, *brakes.applied)}
    gates = store.control.gates.read([*dict.fromkeys([*patterns, *store.control.gates.lines()])])

    def line_at(key: str) -> WaitingLine | None:
        gate, applied_at = gates[key], brakes.applied.get(patterns.get(key, ""))
        entries = store.index.line(key, store.shards, page_size)
        rows = store.tasks.read([entry.hint.id for entry in entries[:NAMING_TASKS]])
        waiting = (row.waiting_on(entry.hint.ticket) for row, entry in zip(rows, entries, strict=False))
        task = next((task for task in waiting if task and task.arming.held_by == key), None)
        if not (name := patterns.get(key) or (task and _name_of(key, task))) or not (entries or applied_at):
            return None
        since = applied_at or (gate.trouble.since if gate.trouble and gate.failing else None)
        return WaitingLine(
            gate="brake" if applied_at else state_of(cause_of(key), gate),
            name=name,
            waiting=len(entries),
            oldest=to_datetime(entries[0].hint.fire_at) if entries else None,
            since=to_datetime(since) if since else None,
        )

    keys = [key for key, gate in gates.items() if gate.closed or not only_closed]
    if most and len(keys) > most and unseen is not None:
        unseen.append(f"Only {most:,} of {len(keys):,} gates were looked at: brakes and closed gates first.")
        keys = sorted(keys, key=lambda key: (key not in patterns, not gates[key].closed))[:most]
    return sorted(filter(None, store.host.gather(line_at, keys)), key=lambda line: -line.waiting)


def _name_of(key: str, task: TaskState) -> str:
    """A query may hold a token, so it is left out."""
    limit_key = str(task.options.target_options.get("limit_key"))
    if key == gate_key(Cause.LIMIT, "key", limit_key):
        return limit_key
    if (target := task.target).kind is AWS_CALL and cause_of(key).is_destination:
        return target.destination
    return f"{target.destination}/*" if key in destination_keys(target)[1:] else target.text.partition("?")[0]
