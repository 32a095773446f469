"""Gates, and the list of those that may have a line. Both are items of the runs table."""

from collections.abc import Callable, Sequence

from pydantic import TypeAdapter

from duetime.errors import AwsError
from duetime.model.digest import stable_number
from duetime.model.gates import Gate
from duetime.model.times import MINUTE
from duetime.storage.dynamo import Dynamo, Item, Key, Write, WriteResult, number, require_no_error, text
from duetime.storage.runs import ID, SORT, RunStore

LINES_ID, LINE_PREFIX = "duetime#lines", "line#"
VALUE, UNTIL = "value", "until"
MAX_ROUNDS = 10
# The index may lag, so a line is watched for at least 20 minutes after a task has joined it.
LISTED_MS, RELIST_AFTER_MS = 30 * MINUTE, 10 * MINUTE

_GATE = TypeAdapter(Gate)
OPEN = Gate()


class GateStore:
    def __init__(self, dynamo: Dynamo, runs: RunStore) -> None:
        self._dynamo, self._runs = dynamo, runs
        self._listed_at: dict[str, int] = {}

    def read(self, keys: Sequence[str], *, consistent: bool = True) -> dict[str, Gate]:
        items = self._dynamo.read([self._key(key) for key in keys], consistent=consistent)
        return {key: _gate_of(item) for key, item in zip(keys, items, strict=True)}

    def change(self, key: str, change: Callable[[Gate], Gate]) -> Gate:
        """After a lost reply the change is made again, so it must be safe to repeat."""
        host = self._dynamo.host
        for attempt in range(MAX_ROUNDS):
            [item] = self._dynamo.read([self._key(key)])
            if (after := change(before := _gate_of(item))) == before:
                return after
            values = {VALUE: text(_GATE.dump_json(after, exclude_defaults=True).decode())} | self._runs.expiry()
            write = Write("insert", *self._key(key), values)
            if item:
                write = Write("update", *self._key(key), values, expect={VALUE: item[VALUE]})
            results = self._dynamo.write([write])
            require_no_error(results)
            if results[0].applied:
                return after
            host.sleep_until(host.now() + stable_number(10 * (attempt + 1), host.token()))
        raise AwsError("A gate kept changing under this call.")

    def lines(self) -> list[str]:
        items = self._dynamo.query(
            TableName=self._line_key("")[0],
            ConsistentRead=True,
            KeyConditionExpression="#id = :id AND begins_with(#key, :prefix)",
            ExpressionAttributeNames={"#id": ID, "#key": SORT},
            ExpressionAttributeValues={":id": text(LINES_ID), ":prefix": text(LINE_PREFIX)},
        )
        return [item[SORT]["S"].removeprefix(LINE_PREFIX) for item in items]

    def list_lines(self, keys: Sequence[str]) -> None:
        """This must succeed before a task joins one of them. Otherwise the tick would not know of that task."""
        now = self._dynamo.host.now()
        self._listed_at = {key: at for key, at in [*self._listed_at.items()] if now - at < RELIST_AFTER_MS}
        writes = [
            Write("put", *self._line_key(key), {UNTIL: number(now + LISTED_MS)})
            for key in keys
            if key not in self._listed_at
        ]
        require_no_error(result for results in self._dynamo.host.gather(self._write, writes) for result in results)
        self._listed_at = dict.fromkeys(keys, now) | self._listed_at

    def unlist_line(self, key: str) -> bool:
        """The line has been seen empty. It leaves the list if no task has joined it lately."""
        [item] = self._dynamo.read([self._line_key(key)])
        if item is None or int(item[UNTIL]["N"]) > self._dynamo.host.now():
            return False
        return self._write(Write("delete", *self._line_key(key), expect={UNTIL: item[UNTIL]}))[0].applied

    def _write(self, write: Write) -> list[WriteResult]:
        return self._dynamo.write([write])

    def _key(self, key: str) -> Key:
        return self._runs.key(f"duetime#{key}", "gate")

    def _line_key(self, key: str) -> Key:
        return self._runs.key(LINES_ID, LINE_PREFIX + key)


def _gate_of(item: Item | None) -> Gate:
    return _GATE.validate_json(item[VALUE]["S"]) if item else OPEN
