"""Reading the `taskDateTime` index. It lags the table, so what it returns are only hints."""

import heapq
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from duetime.config.settings import Settings
from duetime.model.options import Precision
from duetime.model.state import Hint
from duetime.model.times import MINUTE
from duetime.storage import attributes as a
from duetime.storage.dynamo import Dynamo, Item, number, text

PAGE_SIZE = 5000
PAGES_PER_ROUND = 16  # They take about 130 MB of memory, if all are full.
# Parsing more side by side would keep the drainer's sends from the processor, and make them miss their slots.
LINE_PAGES_AT_ONCE = 2
_NO_TICKET = "missing"


class Entry(NamedTuple):
    hint: Hint
    exact: bool
    prefix: str  # This is its bucket without the shard.
    until: int | None = None  # A task in a line is to be looked at then, wherever it stands.

    @property
    def waiting_since(self) -> int:
        """A task written for a time long past has waited only since it was filed."""
        return max(self.hint.fire_at, (a.bucket_minute(a.partition(self.prefix, 0)) or 0) * MINUTE)


class _Position(NamedTuple):
    prefix: str
    shard: int
    after: Item | None = None


def hint_of(item: Item) -> Hint:
    """A damaged row still gets a hint, so that an executor reads it and marks it failed."""
    ticket = item.get(a.TICKET, {}).get("S") or _NO_TICKET
    kilobytes = int(float(item[a.KILOBYTES].get("N", 0))) if a.KILOBYTES in item else 0
    return Hint(item[a.ID]["S"], ticket[:100], int(float(item[a.FIRE_AT]["N"])), kilobytes)


def is_exact(item: Item) -> bool:
    return bool(item.get(a.TIMER, {}).get("S") == Precision.EXACT)


def held_until(item: Item) -> int | None:
    until = item.get(a.TIMER, {}).get("S", "").partition("#")[2]
    return int(until) if until.isdecimal() else None


class DueIndex:
    def __init__(self, dynamo: Dynamo, settings: Settings) -> None:
        self._dynamo = dynamo
        self._table = settings.tasks_table

    def rounds(
        self, prefixes: Sequence[str], shards: int, *, until: int, since: int = 0, stop_at: int, size: int | None = None
    ) -> Iterator[list[Entry]]:
        """Entries that fire in (since, until]. A round holds one page from each of several shards.

        Raises TimeoutError rather than begin a round after `stop_at`.
        """
        bounds = {":since": number(since + 1 if since else -(10**18)), ":until": number(until)}
        positions = [_Position(prefix, shard) for prefix in prefixes for shard in range(shards)]
        while positions:
            if self._dynamo.host.now() > stop_at:
                raise TimeoutError
            this_round, later = positions[:PAGES_PER_ROUND], positions[PAGES_PER_ROUND:]
            pages = self._dynamo.host.gather(
                lambda position: self._page(position, bounds, size or PAGE_SIZE), this_round
            )
            read = list(zip(this_round, pages, strict=True))
            yield [
                Entry(hint_of(item), is_exact(item), position.prefix)
                for position, page in read
                for item in page.get("Items", [])
            ]
            # An empty page is not the end; only a missing continuation key is.
            positions = [
                position._replace(after=page["LastEvaluatedKey"])
                for position, page in read
                if "LastEvaluatedKey" in page
            ] + later

    def in_order(self, shards_by_prefix: dict[str, int], *, until: int, page_size: int) -> Iterator[Entry]:
        """Entries that fire by `until`, earliest first. A partition's later pages are read only as they are reached."""
        bounds = {":since": number(-(10**18)), ":until": number(until)}
        positions = [_Position(prefix, n) for prefix, shards in shards_by_prefix.items() for n in range(shards)]

        def entries(position: _Position, page: Any) -> Iterator[Entry]:
            while True:
                yield from (Entry(hint_of(item), is_exact(item), position.prefix) for item in page.get("Items", []))
                if "LastEvaluatedKey" not in page:
                    return
                page = self._page(position._replace(after=page["LastEvaluatedKey"]), bounds, PAGE_SIZE)

        firsts = self._dynamo.host.gather(lambda position: self._page(position, bounds, page_size), positions)
        return heapq.merge(*map(entries, positions, firsts), key=lambda entry: entry.hint.fire_at)

    def line(self, gate_key: str, shards: int, page_size: int = PAGE_SIZE) -> list[Entry]:
        """The head of a gate's line, in order. It holds at most one page of each shard."""
        prefix, bounds = a.held_prefix(gate_key), {":since": number(0), ":until": number(10**18)}

        def head(shard: int) -> tuple[list[Item], bool]:
            position = _Position(prefix, shard)
            while not (page := self._page(position, bounds, page_size)).get("Items") and "LastEvaluatedKey" in page:
                position = position._replace(after=page["LastEvaluatedKey"])
            return page.get("Items", []), "LastEvaluatedKey" in page

        heads = self._dynamo.host.gather(head, range(a.line_shards(gate_key, shards)), LINE_PAGES_AT_ONCE)
        complete_until = min((hint_of(items[-1]).fire_at for items, has_more in heads if has_more), default=10**18)
        entries = (Entry(hint_of(item), False, prefix, held_until(item)) for items, _ in heads for item in items)
        return sorted((e for e in entries if e.hint.fire_at <= complete_until), key=lambda entry: entry.hint.fire_at)

    def _page(self, position: _Position, bounds: Item, size: int) -> Any:
        start: dict[str, Any] = {"ExclusiveStartKey": position.after} if position.after else {}
        return self._dynamo.client.query(
            TableName=self._table,
            IndexName=a.DUE_INDEX,
            KeyConditionExpression=f"{a.BUCKET} = :bucket AND {a.FIRE_AT} BETWEEN :since AND :until",
            ExpressionAttributeValues={":bucket": text(a.partition(position.prefix, position.shard))} | bounds,
            Limit=size,
            **start,
        )
