"""Keeps index partitions in order. MiniStack sorts and tests the whole of one for each page that is asked for.

Of a large one, it is shown only the entries that can be on the page, and then answers as it would have.
"""

import re
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from operator import itemgetter
from typing import Any

from duetime.storage.dynamo import Item, Value

MIN_ENTRIES = 1000

_CONDITION = re.compile(r"\w+ = (:\w+)(?: AND \w+ BETWEEN (:\w+) AND (:\w+))?")

_Entry = tuple[Any, str]  # This is the index's sort key, and then the table's key.


@dataclass(frozen=True)
class _Index:
    key: str
    sort_key: str
    sort_type: str
    table_key: str
    partitions: dict[str, list[_Entry]] = field(default_factory=dict)

    def entry_of(self, item: Item) -> _Entry:
        return _ordinal(item[self.sort_key]), item[self.table_key]["S"]

    def add(self, item: Item) -> None:
        if self._holds(item):
            insort(self.partitions.setdefault(item[self.key]["S"], []), self.entry_of(item))

    def remove(self, item: Item) -> None:
        if self._holds(item) and (entries := self.partitions.get(name := item[self.key]["S"])):
            del entries[bisect_left(entries, entry := self.entry_of(item)) : bisect_right(entries, entry)]
            if not entries:
                del self.partitions[name]

    def _holds(self, item: Item) -> bool:
        """A key of the wrong type could not be put in order."""
        return "S" in item.get(self.key, {}) and self.sort_type in item.get(self.sort_key, {})


class IndexOrder:
    def __init__(self, dynamodb: Any, query: Callable[[dict[str, Any]], Any]) -> None:
        self._dynamodb, self._query = dynamodb, query
        self._indexes: dict[str, dict[str, _Index]] = {}

    def keep(self, table: str, shape: dict[str, Any]) -> None:
        """The table must be empty. Its key, and each index's partition key, must be one string."""

        def keys(schema: dict[str, Any]) -> list[str]:
            return [key["AttributeName"] for key in schema["KeySchema"]]

        types = {its["AttributeName"]: its["AttributeType"] for its in shape["AttributeDefinitions"]}
        self._indexes[table] = {
            index["IndexName"]: _Index(keys(index)[0], keys(index)[1], types[keys(index)[1]], keys(shape)[0])
            for index in shape.get("GlobalSecondaryIndexes", [])
        }

    def follow(self, table: str, old: Item | None, new: Item | None) -> None:
        for index in self._indexes.get(table, {}).values():
            index.remove(old or {})
            index.add(new or {})

    def query(self, request: dict[str, Any]) -> Any:
        try:
            members, name, page = self._narrowed(request)
        except (LookupError, TypeError, ValueError, ArithmeticError):  # It is small, or not of the usual form.
            return self._query(request)
        whole, members[name] = members[name], page
        try:
            return self._query(request)
        finally:
            members[name] = whole

    def _narrowed(self, request: dict[str, Any]) -> tuple[Any, str, list[tuple[str, str]]]:
        index, limit = self._indexes[request["TableName"]][request["IndexName"]], request["Limit"]
        if not (condition := _CONDITION.fullmatch(request["KeyConditionExpression"])):
            raise LookupError
        values: list[Value] = [request["ExpressionAttributeValues"].get(place, {}) for place in condition.groups()]
        name, low, high = values
        members = self._dynamodb._index_members(self._dynamodb._tables[request["TableName"]])[request["IndexName"]]
        entries, whole, after = index.partitions[name["S"]], members[name["S"]], request.get("ExclusiveStartKey")
        if len(entries) < MIN_ENTRIES or len(entries) != len(whole):
            raise LookupError
        first = bisect_left(entries, _ordinal(low), key=itemgetter(0)) if low else 0
        end = bisect_right(entries, _ordinal(high), key=itemgetter(0)) if high else len(entries)
        if request.get("ScanIndexForward", True):
            first = max(first, bisect_right(entries, index.entry_of(after))) if after else first
            end = min(end, first + limit)
        else:
            end = min(end, bisect_left(entries, index.entry_of(after))) if after else end
            first = max(first, end - limit)
        no_sort_key = next(iter(whole))[1]
        return members, name["S"], [(id, no_sort_key) for _, id in entries[first:end]]


def _ordinal(value: Value) -> Decimal | str:
    return Decimal(value["N"]) if "N" in value else value["S"]
