"""The scheduler's own few items in the runs table: the poller's cursor, the audit's, brakes and gates."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from duetime.errors import AwsError
from duetime.model.brakes import Brakes
from duetime.storage.dynamo import Dynamo, Item, Key, Value, Write, number, require_no_error, text
from duetime.storage.gates import GateStore
from duetime.storage.runs import RunStore

CONTROL_ID = "duetime"
VALUE = "value"
SHARDS = "shards"
MAX_ROUNDS = 10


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


_CURSOR = TypeAdapter(Cursor)
_AUDIT = TypeAdapter(dict[str, ShardProgress], config={"defer_build": True})


class ControlStore:
    def __init__(self, dynamo: Dynamo, runs: RunStore) -> None:
        self._dynamo, self._runs = dynamo, runs
        self.brakes_key: Key = runs.key(CONTROL_ID, "brakes")
        self._cursor_key, self._audit_key = runs.key(CONTROL_ID, "cursor"), runs.key(CONTROL_ID, "audit")
        self.gates = GateStore(dynamo, runs)
        self.shards_in_use = 0  # As far as this process knows, rows have never been filed under more.

    def read_cursor(self) -> Cursor | None:
        [item] = self._dynamo.read([self._cursor_key])
        if item and SHARDS in item:
            self.shards_in_use = max(self.shards_in_use, int(item[SHARDS]["N"]))
        return _CURSOR.validate_json(item[VALUE]["S"]) if item and VALUE in item else None

    def save_cursor(self, cursor: Cursor) -> None:
        """This needs no guard. If an overlapping tick sets the cursor back, some buckets are merely read again."""
        self._set_on_cursor(VALUE, text(_CURSOR.dump_json(cursor).decode()))

    def note_shards(self, shards: int) -> None:
        """The count only ever rises: rows filed under an earlier setting are still there."""
        if shards > self.shards_in_use:
            with suppress(self._dynamo.client.exceptions.ConditionalCheckFailedException):
                self._set_on_cursor(
                    SHARDS, number(shards), ConditionExpression="attribute_not_exists(#name) OR #name < :value"
                )
            self.shards_in_use = shards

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
        [item] = self._dynamo.read([self._audit_key])
        return _AUDIT.validate_json(item[VALUE]["S"]) if item else {}

    def save_audit(self, progress: dict[str, ShardProgress]) -> None:
        """This needs no guard. If an overlapping tick sets it back, some records are merely read again."""
        value = text(_AUDIT.dump_json(progress, exclude_defaults=True).decode())
        require_no_error(self._dynamo.write([Write("put", *self._audit_key, {VALUE: value})]))

    def read_brakes(self) -> Brakes:
        return brakes_of(self._dynamo.read([self.brakes_key])[0])

    def change_brakes(self, change: Callable[[Brakes], Brakes]) -> Brakes:
        table, key = self.brakes_key
        for _ in range(MAX_ROUNDS):
            [item] = self._dynamo.read([self.brakes_key])
            before = brakes_of(item)
            if (after := change(before)) == before:
                return after
            values = {VALUE: text(after.model_dump_json())}
            write = Write("insert", table, key, values)
            if item:
                write = Write("update", table, key, values, expect={VALUE: item[VALUE]})
            [result] = self._dynamo.write([write])
            if result.error:
                raise result.error
            if result.applied:
                return after
        raise AwsError("The brakes kept changing under this call. Try again.")


def brakes_of(item: Item | None) -> Brakes:
    return Brakes.model_validate_json(item[VALUE]["S"]) if item else Brakes()
