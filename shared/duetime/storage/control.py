"""The scheduler's own few items in the runs table: what the poller keeps between ticks, brakes and gates."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from duetime.errors import AwsError
from duetime.model.brakes import Brakes
from duetime.storage.dynamo import Dynamo, Item, Key, Value, Write, number, require_no_error, text
from duetime.storage.gates import GateStore
from duetime.storage.runs import RunStore

# IAM tells items apart only by their id. Clients may write the brakes, so the poller's items have another.
CONTROL_ID, BRAKES_ID = "duetime#poller", "duetime"
VALUE = "value"
SHARDS = "shards"
CALENDARS_VERSION = "calendars"
MAX_ROUNDS = 10

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Cursor:
    ticked_at: int
    handed_until: int  # The `exact` tasks up to here have been queued.
    polled_until: int  # The `poll` tasks up to here have been run or queued.
    busy_at: int = 0  # The queue last held a backlog then.
    audit_at: int = 0  # The stream is next audited then.
    sweeps: list[int] = field(default_factory=list)  # Each sweep has yet to see this minute empty.


@dataclass(frozen=True, kw_only=True)
class ShardProgress:
    """How far the audit has read one shard of the stream."""

    waiting_since: int
    after: str | None = None
    finished: bool = False


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class Note(Generic[T]):
    """One item of JSON, which is written with no guard. Overlapping ticks can only make each other repeat work."""

    def __init__(self, dynamo: Dynamo, key: Key, kind: type[T]) -> None:
        self._dynamo, self._key, self._kind = dynamo, key, kind

    @property
    def _json(self) -> TypeAdapter[T]:
        return _adapter(self._kind)

    def read(self) -> T:
        [item] = self._dynamo.read([self._key])
        return self._json.validate_json(item[VALUE]["S"] if item and VALUE in item else "{}")

    def save(self, note: T) -> None:
        value = text(self._json.dump_json(note, exclude_defaults=True).decode())
        require_no_error(self._dynamo.write([Write("put", *self._key, {VALUE: value})]))


class ControlStore:
    def __init__(self, dynamo: Dynamo, runs: RunStore) -> None:
        self._dynamo, self._runs = dynamo, runs
        self.brakes_key: Key = runs.key(BRAKES_ID, "brakes")
        self._cursor_key = runs.key(CONTROL_ID, "cursor")
        self._audit = self.note("audit", dict[str, ShardProgress])
        self._inherited_shards = 0
        self.gates = GateStore(dynamo, runs)
        self.shards_in_use = 0  # As far as this process knows, rows have never been filed under more.

    def note(self, name: str, kind: type[T]) -> Note[T]:
        return Note(self._dynamo, self._runs.key(CONTROL_ID, name), kind)

    def read_cursor(self) -> Cursor | None:
        item = self._dynamo.read([self._cursor_key])[0] or {}
        self.shards_in_use = max(self.shards_in_use, _shards_of(item))
        if VALUE not in item:  # The first release kept it beside the brakes.
            item = self._dynamo.read([self._runs.key(BRAKES_ID, "cursor")])[0] or {}
            self._inherited_shards = _shards_of(item)
            self.shards_in_use = max(self.shards_in_use, self._inherited_shards)
        cursor: Cursor | None = _adapter(Cursor).validate_json(item[VALUE]["S"]) if VALUE in item else None
        return cursor

    def save_cursor(self, cursor: Cursor) -> None:
        """This needs no guard. If an overlapping tick sets the cursor back, some buckets are merely read again."""
        if self._inherited_shards:
            self._raise_shards(self._inherited_shards)
            self._inherited_shards = 0
        self._set_on_cursor(VALUE, text(_adapter(Cursor).dump_json(cursor).decode()))

    def note_shards(self, shards: int) -> None:
        """The count only ever rises: rows filed under an earlier setting are still there."""
        if shards > self.shards_in_use:
            self._raise_shards(shards)
            self.shards_in_use = shards

    def _raise_shards(self, shards: int) -> None:
        with suppress(self._dynamo.client.exceptions.ConditionalCheckFailedException):
            self._set_on_cursor(
                SHARDS, number(shards), ConditionExpression="attribute_not_exists(#name) OR #name < :value"
            )

    def _set_on_cursor(self, name: str, value: Value, **options: Any) -> None:
        table, key = self._cursor_key
        self._dynamo.client.update_item(
            TableName=table,
            Key=key,
            UpdateExpression="SET #name = :value",
            ExpressionAttributeNames={"#name": name},
            ExpressionAttributeValues={":value": value},
            **options,
        )

    def read_audit(self) -> dict[str, ShardProgress]:
        return self._audit.read()

    def save_audit(self, progress: dict[str, ShardProgress]) -> None:
        self._audit.save(progress)

    def read_brakes(self) -> Brakes:
        return brakes_of(self._dynamo.read([self.brakes_key])[0])

    def renew_calendars_version(self) -> None:
        """This needs no guard, so any number of calendars can change at once."""
        table, key = self.brakes_key
        self._dynamo.client.update_item(
            TableName=table,
            Key=key,
            UpdateExpression="SET #version = :version, #value = if_not_exists(#value, :none)",
            ExpressionAttributeNames={"#version": CALENDARS_VERSION, "#value": VALUE},
            ExpressionAttributeValues={":version": text(self._dynamo.host.token()), ":none": text("{}")},
        )

    def change_brakes(self, change: Callable[[Brakes], Brakes]) -> Brakes:
        def changed(item: Item | None) -> str | None:
            before = brakes_of(item)
            return None if (after := change(before)) == before else after.model_dump_json()

        return brakes_of(change_value(self._dynamo, self.brakes_key, changed, "The brakes"))


def change_value(dynamo: Dynamo, key: Key, change: Callable[[Item | None], str | None], what: str) -> Item | None:
    """Store the text that `change` gives, and return the item. It is asked again if another write comes first."""
    sent = None
    for _ in range(MAX_ROUNDS):
        [item] = dynamo.read([key])
        if (item and item[VALUE] == sent) or (value := change(item)) is None:  # The SDK may have sent the write twice.
            return item
        values = {VALUE: (sent := text(value))}
        write = Write("update", *key, values, expect={VALUE: item[VALUE]}) if item else Write("insert", *key, values)
        require_no_error(results := dynamo.write([write]))
        if results[0].applied:
            return values
    raise AwsError(f"{what} kept changing under this call. Try again.")


def brakes_of(item: Item | None) -> Brakes:
    brakes = Brakes.model_validate_json(item[VALUE]["S"]) if item else Brakes()
    version = (item or {}).get(CALENDARS_VERSION)
    return brakes.model_copy(update={"calendars_version": version["S"]}) if version else brakes


def _shards_of(item: Item) -> int:
    return int(item[SHARDS]["N"]) if SHARDS in item else 0
