"""A task's row: what a read of it found, and the guarded write that gives it a new state and timers."""

from dataclasses import dataclass
from enum import Enum, auto

from duetime.config.settings import Settings
from duetime.errors import InvalidInput
from duetime.model.digest import digest
from duetime.model.filters import RETRYING
from duetime.model.gates import cause_of
from duetime.model.options import Precision
from duetime.model.runs import is_retrying
from duetime.model.state import Arming, TaskState
from duetime.model.status import Status
from duetime.model.times import DAY, MINUTE, SECOND, millis
from duetime.storage import attributes as a
from duetime.storage import codec
from duetime.storage.dynamo import Item, Value, Write, number, text
from duetime.storage.plain_attributes import OPTION_ATTRIBUTES, Fingerprint, writers_bucket

# A held task keeps a TTL, so that it has a way out even if the poller is gone.
HELD_TTL_MS = DAY

_OPTIONAL = (a.TTL, a.BUCKET, a.FIRE_AT, a.TIMER, a.KILOBYTES, a.GROUP, a.FAILED, a.ORDER, a.FINGERPRINT, a.ADDED)
_FINISHED = [text(status) for status in Status if status.finished]


class Condition(Enum):
    VALID = auto()
    PLAIN = auto()  # Another application wrote it, and it has not been taken up yet.
    EDITED = auto()  # It was taken up, and that application has changed it since.
    MALFORMED = auto()
    MISFILED = auto()  # It can be read, but its attributes do not fit its state.
    NEWER = auto()  # A later version wrote it, in a format that this one cannot read.


@dataclass(frozen=True)
class Row:
    """What a read found under one id."""

    id: str
    item: Item | None = None
    state: TaskState | None = None
    condition: Condition = Condition.VALID
    problem: str = ""
    deleted_at: str = ""  # The row is not in the table. This is the stream position of its deletion.

    @property
    def plain(self) -> bool:
        return self.condition is Condition.PLAIN or a.FINGERPRINT in (self.item or {})

    @property
    def unfinished(self) -> bool:
        """Whether deleting it would lose a task that is still to run, or a row that nobody has looked into."""
        if self.item and self.condition is Condition.NEWER:
            return self.item.get(a.STATUS) not in _FINISHED
        if self.state is None or self.condition is Condition.EDITED:
            return self.item is not None
        return not self.state.status.finished

    def waiting_on(self, ticket: str) -> TaskState | None:
        """The task, if it is scheduled and this is its present ticket."""
        state = self.state if self.condition is Condition.VALID else None
        return state if state and state.status is Status.SCHEDULED and state.ticket.key == ticket else None


def read_row(task_id: str, item: Item | None) -> Row:
    if item is None:
        return Row(task_id)
    if a.FORMAT not in item and a.STATE not in item:
        return Row(task_id, item, None, Condition.PLAIN)
    if (version := float(item.get(a.FORMAT, {}).get("N", 0))) > a.FORMAT_VERSION:
        problem = f"The task {task_id!r} is stored in format {version:g}, and this duetime reads {a.FORMAT_VERSION}."
        return Row(task_id, item, None, Condition.NEWER, f"{problem} Upgrade duetime.")
    try:
        state, outdated = codec.decode(task_id, item)
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        return Row(task_id, item, None, Condition.MALFORMED, _problem(error))
    if state.origin.plain and (writers_bucket(item) or Fingerprint.of(item) != Fingerprint.stored_in(item)):
        return Row(task_id, item, state, Condition.EDITED)
    indexed = state.status is Status.SCHEDULED and state.arming.timer is not Precision.TTL
    if outdated or item.get(a.FIRE_AT) != (number(state.arming.fire_at) if indexed else None):
        return Row(task_id, item, state, Condition.MISFILED)
    return Row(task_id, item, state)


def row_write(row: Row, state: TaskState, settings: Settings, *, revision: str, now: int) -> Write:
    """The write that makes `state` the row's. It is refused if the row has changed since it was read."""
    key = {a.ID: text(row.id)}
    values = codec.encode(state) | _listing_keys(state) | _timers(state, settings, now) | {a.REVISION: text(revision)}
    if row.item is None:
        return Write("insert", settings.tasks_table, key, values)
    item, origin = row.item, state.origin
    replaces_plain_row = row.plain and not (origin.plain or origin.unusable)
    # Where they say the same, the row's own target and payload stay as their writer left them.
    stored = vars(row.state.spec) if row.state else codec.target_and_payload(item)
    for name in (a.TARGET, a.PAYLOAD):
        if stored[name] == getattr(state.spec, name) and not (replaces_plain_row or origin.erased):
            del values[name]
    if row.condition is Condition.MALFORMED and origin.unusable:
        unreadable = (a.FORMAT, a.STATE, a.ADDED, a.TICKET)
        values[a.UNREADABLE] = {"M": {name: item[name] for name in unreadable if name in item}}
    droppable = (*_OPTIONAL, *(OPTION_ATTRIBUTES if replaces_plain_row else ()))
    remove = [name for name in droppable if name in item and name not in values]
    if origin.erased:  # A plain row's own attributes go too.
        remove = [name for name in item if name not in values and name != a.ID]
    if origin.plain:
        after = {name: value for name, value in (item | values).items() if name not in remove}
        values[a.FINGERPRINT] = text(str(Fingerprint.of(after)))
        remove = [name for name in remove if name != a.FINGERPRINT]
    changed = {name: value for name, value in values.items() if item.get(name) != value}
    return Write("update", settings.tasks_table, key, changed, remove, unchanged(row))


def unchanged(row: Row) -> dict[str, Value | None]:
    """The guard for a write. Each of our writes sets a new revision, but a plain row's writer sets none."""
    guarded = (a.REVISION, a.STATUS, *((*OPTION_ATTRIBUTES, a.TTL, a.BUCKET) if row.plain else ()))
    return {name: (row.item or {}).get(name) for name in guarded}


def _listing_keys(state: TaskState) -> Item:
    keys = {}
    if group := state.options.group:
        keys[a.GROUP] = text(a.partition_of(group, state.id, a.LISTING_SHARDS))
    if (state.status is Status.FAILED and not state.progress.last_run_apart) or is_retrying(state):
        listed_as = Status.FAILED if state.status is Status.FAILED else RETRYING
        keys[a.FAILED] = text(a.partition_of(listed_as, state.id, a.LISTING_SHARDS))
    # A calendar's tasks need no order, and a fixed key spares a series two index writes at each run.
    order = order_key(state) if keys else "0"
    if state.options.calendar and not (state.status.finished or a.FAILED in keys):
        keys[a.FAILED] = text(a.partition_of(a.calendar_listing(state.options.calendar), state.id, a.LISTING_SHARDS))
    return keys | {a.ORDER: text(order)} if keys else {}


def order_key(state: TaskState) -> str:
    return f"{state.due:014d}#{digest(state.id)}"


def _timers(state: TaskState, settings: Settings, now: int) -> Item:
    arming = state.arming
    if state.status is Status.PAUSED:
        return {}
    if state.status.finished:
        return ttl_at((arming.fire_at if state.origin.run_of else now) + millis(settings.retention))
    # A time already past is filed under the present. The poller has left its minute, and TTL ignores old values.
    armed_for = max(arming.fire_at, now)
    if arming.timer is Precision.TTL:
        return ttl_at(armed_for)
    prefix, shards = a.minute_prefix(armed_for // MINUTE), settings.shards
    if arming.held_by:
        prefix, shards = a.held_prefix(arming.held_by), a.line_shards(arming.held_by, shards)
    size = {a.KILOBYTES: number(state.kilobytes)} if state.kilobytes else {}
    return {
        **size,
        a.BUCKET: text(a.partition_of(prefix, state.id, shards)),
        a.FIRE_AT: number(arming.fire_at),
        # The index cannot be given further attributes, so this one also tells a drainer when a wait ends.
        a.TIMER: text(f"{arming.timer}#{arming.held_until}" if arming.held_by and arming.held_until else arming.timer),
    } | ttl_at(_rescued_at(arming, armed_for, millis(settings.grace)))


def _rescued_at(arming: Arming, armed_for: int, grace_ms: int) -> int:
    if not arming.held_by:
        return armed_for + grace_ms
    waits_for_recovery = cause_of(arming.held_by).is_destination and arming.held_until
    return max(armed_for, arming.held_until or 0) + grace_ms if waits_for_recovery else armed_for + HELD_TTL_MS


def ttl_at(instant: int) -> Item:
    return {a.TTL: number(-(-instant // SECOND))}


def _problem(error: Exception) -> str:
    if isinstance(error, InvalidInput):
        return f"The row is malformed. {error}"
    if isinstance(error, KeyError) and len(error.args[0]) > 1:
        return f"The row is malformed: {error.args[0]} is missing."
    return "The row is malformed: an attribute that duetime wrote has been altered."
