"""Keeps large index partitions in order. MiniStack sorts and tests the whole of one for each page that is asked for.

It is shown only the entries that can be on the page, and then answers as it would have.
"""

import re
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable
from decimal import Decimal
from operator import itemgetter
from typing import Any, NamedTuple

from duetime.storage.dynamo import Item, Value

MIN_ENTRIES = 1000

_CONDITION = re.compile(r"(\w+) = (:\w+)(?: AND \w+ BETWEEN (:\w+) AND (:\w+))?")

_Entry = tuple[Any, str]  # This is the index's sort key, and then the table's key.


class _Partition(NamedTuple):
    table_key: str
    sort_key: str
    entries: list[_Entry]

    def entry_of(self, item: Item) -> _Entry:
        return _ordinal(item[self.sort_key]), item[self.table_key]["S"]


class IndexOrder:
    def __init__(self, dynamodb: Any, query: Callable[[dict[str, Any]], Any]) -> None:
        self._dynamodb, self._query = dynamodb, query
        # By table and index, these are the name of the partition key and each partition that is kept.
        self._kept: dict[tuple[str, str], tuple[str, dict[str, _Partition]]] = {}

    def follow(self, table: str, old: Item | None, new: Item | None) -> None:
        for (its_table, _), (key, partitions) in self._kept.items():
            for item in (old, new) if its_table == table else ():
                name = item.get(key, {}).get("S", "") if item else ""
                if item and (partition := partitions.get(name)) and partition.sort_key in item:
                    if item is new:
                        insort(partition.entries, partition.entry_of(item))
                    elif len(partition.entries) > 1:
                        del partition.entries[bisect_left(partition.entries, partition.entry_of(item))]
                    else:
                        del partitions[name]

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
        table, index, limit = self._dynamodb._tables[request["TableName"]], request["IndexName"], request["Limit"]
        if table["sk_name"] or not (condition := _CONDITION.fullmatch(request["KeyConditionExpression"])):
            raise LookupError
        key, *places = condition.groups()
        values: list[Value] = [request["ExpressionAttributeValues"][place] if place else {} for place in places]
        name, low, high = values
        members = self._dynamodb._index_members(table)[index]
        if len(whole := members[name["S"]]) < MIN_ENTRIES:
            raise LookupError
        partitions = self._kept.setdefault((table["TableName"], index), (key, {}))[1]
        if (partition := partitions.get(name["S"])) is None or len(partition.entries) != len(whole):
            partition = _Partition(table["pk_name"], self._dynamodb._resolve_index_keys(table, index)[1], [])
            partition.entries.extend(sorted(partition.entry_of(table["items"][id][sort]) for id, sort in whole))
            partitions[name["S"]] = partition
        entries, after = partition.entries, request.get("ExclusiveStartKey")
        first = bisect_left(entries, _ordinal(low), key=itemgetter(0)) if low else 0
        end = bisect_right(entries, _ordinal(high), key=itemgetter(0)) if high else len(entries)
        if request.get("ScanIndexForward", True):
            first = max(first, bisect_right(entries, partition.entry_of(after))) if after else first
            end = min(end, first + limit)
        else:
            end = min(end, bisect_left(entries, partition.entry_of(after))) if after else end
            first = max(first, end - limit)
        no_sort_key = next(iter(whole))[1]
        return members, name["S"], [(id, no_sort_key) for _, id in entries[first:end]]


def _ordinal(value: Value) -> Decimal | str:
    return Decimal(value["N"]) if "N" in value else value["S"]
