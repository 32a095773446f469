"""DynamoDB's capacity: the units that each table, index and partition key has served in the last second."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from math import ceil
from typing import Any, NamedTuple

from duetime.local.emulator import ItemChange
from duetime.local.shape.limits import Shape
from duetime.model.times import SECOND
from duetime.platform.host import Host
from duetime.storage.dynamo import Item, Value

WRITE_UNIT_BYTES = 1024
READ_UNIT_BYTES = 4096


class Limit(NamedTuple):
    """One thing that can run out. With no index it is the table's, and with no key it covers all keys."""

    writes: bool
    table: str
    index_name: str | None = None
    key: str | None = None

    @property
    def reason(self) -> str:
        """DynamoDB's name for running out of it."""
        extent = "MaxOnDemand" if self.key is None else "KeyRange"
        return (
            f"{'Index' if self.index_name else 'Table'}{'Write' if self.writes else 'Read'}{extent}ThroughputExceeded"
        )


class _Index(NamedTuple):
    name: str
    keys: list[str]
    projected: list[str]

    def key_of(self, item: Item | None) -> list[Value] | None:
        return [item[name] for name in self.keys] if item and all(name in item for name in self.keys) else None


class Capacity:
    """No second holds more than a limit, so there is no burst credit, and a table never grows."""

    def __init__(self, host: Host, shape: Shape, tables: Mapping[str, Mapping[str, Any]]) -> None:
        """`tables` has the arguments with which each was created."""
        self._host, self._shape = host, shape
        self.key_names = {name: _key_names(table) for name, table in tables.items()}
        self._indexes = {
            name: [
                _Index(index["IndexName"], _key_names(index), index["Projection"].get("NonKeyAttributes", []))
                for index in table.get("GlobalSecondaryIndexes", [])
            ]
            for name, table in tables.items()
        }
        self._items: dict[tuple[str, ...], tuple[int, Item]] = {}  # It has each item's size and index keys.
        self._used: dict[Limit, float] = {}
        self._history: deque[tuple[int, Limit, float]] = deque()
        self._promised: Counter[Limit] = Counter()  # These are index writes that are admitted but not yet made.
        self.throttled: Counter[str] = Counter()  # This counts refusals by their reason.

    def admit_write(self, table: str, key: Item, values: Iterable[tuple[str, Value]], weight: int = 1) -> Limit | None:
        """Take a write's units, or return the limit that refuses it. A write whose guard then fails has used them too.

        A full index refuses every write to an item that is in it, or that names one of its keys in `values`.
        """
        size, indexed = self._items.get(self._identity(table, key), (0, {}))
        named = [*indexed.items(), *values]
        index_keys = dict.fromkeys(
            (index.name, _text(value))
            for index in self._indexes[table]
            for name, value in named
            if name == index.keys[0]
        )
        index_limits = [limit for index, value in index_keys for limit in _limits(True, table, index, value)]
        for limit in index_limits:
            if not self._has_room(limit, 1 + self._promised[limit]):
                return self._refuse(limit)
        refusal = self._admit(self._item_limits(True, table, key), weight * _units(size, WRITE_UNIT_BYTES))
        if not refusal:
            self._promised.update(index_limits)
        return refusal

    def end_request(self) -> None:
        self._promised.clear()

    def admit_read(self, table: str, key: Item, consistent: bool) -> Limit | None:
        size, _ = self._items.get(self._identity(table, key), (0, {}))
        return self._admit(self._item_limits(False, table, key), _read_units(size, consistent))

    def admit_page(self, table: str, index: str | None, key: Value | None, consistent: bool) -> Limit | None:
        """A page's size is known only afterwards, when `charge_page` takes the rest of its units."""
        return self._admit(_limits(False, table, index, _text(key) if key else None), _read_units(0, consistent))

    def charge_page(
        self, table: str, index: str | None, key: Value | None, consistent: bool, items: list[Item]
    ) -> None:
        units = _read_units(sum(map(_item_size, items)), consistent) - _read_units(0, consistent)
        self._take(_limits(False, table, index, _text(key) if key else None), units)

    def partition_key_name(self, table: str, index: str | None) -> str:
        return next((known.keys for known in self._indexes[table] if known.name == index), self.key_names[table])[0]

    def watch(self, change: ItemChange) -> None:
        """Charge what only the write itself shows: the item's growth, and its entries in the indexes."""
        table, old, new = change.table, change.old, change.new
        if table not in self.key_names:
            return
        item = new or old or {}
        old_size, _ = self._items.pop(identity := self._identity(table, item), (0, {}))
        if new:
            indexed = {index.keys[0]: new[index.keys[0]] for index in self._indexes[table] if index.key_of(new)}
            self._items[identity] = (size := _item_size(new)), indexed
            growth = _units(size, WRITE_UNIT_BYTES) - _units(old_size, WRITE_UNIT_BYTES)
            self._take(self._item_limits(True, table, item), growth)
        for index in () if change.expired else self._indexes[table]:
            before, after = index.key_of(old), index.key_of(new)
            rewritten = any((old or {}).get(name) != (new or {}).get(name) for name in index.projected)
            for entry in filter(None, [before, after] if before != after else [after] * rewritten):
                self._take(_limits(True, table, index.name, _text(entry[0])), 1)

    def _identity(self, table: str, item: Item) -> tuple[str, ...]:
        return table, *(_text(item.get(name, {})) for name in self.key_names[table])

    def _item_limits(self, writes: bool, table: str, item: Item) -> list[Limit]:
        return _limits(writes, table, None, _text(item.get(self.key_names[table][0], {})))

    def _admit(self, limits: list[Limit], units: float) -> Limit | None:
        for limit in limits:
            if not self._has_room(limit, units):
                return self._refuse(limit)
        self._take(limits, units)
        return None

    def _refuse(self, limit: Limit) -> Limit:
        self.throttled[limit.reason] += 1
        return limit

    def _has_room(self, limit: Limit, units: float) -> bool:
        second_began = self._host.now() - SECOND
        while self._history and self._history[0][0] <= second_began:
            _, freed, freed_units = self._history.popleft()
            if left := self._used.pop(freed) - freed_units:
                self._used[freed] = left
        shape = self._shape
        if limit.key is None:
            allowed = shape.table_writes_per_second if limit.writes else shape.table_reads_per_second
        else:
            allowed = shape.key_writes_per_second if limit.writes else shape.key_reads_per_second
        return self._used.get(limit, 0) + units <= allowed

    def _take(self, limits: list[Limit], units: float) -> None:
        for limit in limits if units > 0 else ():
            self._used[limit] = self._used.get(limit, 0) + units
            self._history.append((self._host.now(), limit, units))


def _limits(writes: bool, table: str, index: str | None, key: str | None) -> list[Limit]:
    whole = Limit(writes, table, index)
    return [whole] if key is None else [whole, Limit(writes, table, index, key)]


def _key_names(table_or_index: Mapping[str, Any]) -> list[str]:
    return [key["AttributeName"] for key in table_or_index["KeySchema"]]


def _text(value: Value) -> str:
    return str(next(iter(value.values()), ""))


def _units(size: int, unit_bytes: int) -> int:
    return max(1, ceil(size / unit_bytes))


def _read_units(size: int, consistent: bool) -> float:
    return _units(size, READ_UNIT_BYTES) * (1 if consistent else 0.5)


def _item_size(item: Item) -> int:
    return sum(
        len(name) + (len(value["N"]) // 2 + 2 if "N" in value else len(_text(value).encode(errors="replace")))
        for name, value in item.items()
    )
