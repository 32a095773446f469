"""Finding tasks. Groups have an index, and so do failed and retrying tasks. Anything else is a scan."""

import heapq
from collections.abc import Iterator
from itertools import chain, islice, product

from duetime.config.settings import Settings
from duetime.model.filters import RETRYING, Filters
from duetime.model.state import TaskState
from duetime.platform.host import batched
from duetime.storage import attributes as a
from duetime.storage.dynamo import READS_PER_BATCH, Dynamo, Item, text
from duetime.storage.rows import Row, order_key, read_row
from duetime.storage.tasks import TaskStore

INDEX_PAGE_ENTRIES = 200
ID_PAGE_ENTRIES = 10_000
ROWS_PER_BATCH = 1000


class Listing:
    def __init__(self, dynamo: Dynamo, tasks: TaskStore, settings: Settings) -> None:
        self._dynamo, self._tasks = dynamo, tasks
        self._table = settings.tasks_table

    def candidates(
        self, filters: Filters, after: str | None, page_size: int, latest_first: bool = False
    ) -> Iterator[list[tuple[str, Row]]]:
        """Batches of rows that the filters may include. Each row has the position from which to go on after it."""
        if not filters.scans:
            return self._from_index(filters, after, page_size, latest_first)
        start = {a.ID: text(after)} if after else None
        items = self._dynamo.scan(start, TableName=self._table, ConsistentRead=True, Limit=page_size)
        return ([(item[a.ID]["S"], read_row(item[a.ID]["S"], item))] for item in items)

    def shows(self, task: TaskState) -> bool:
        """Whether the task has reached its group's index."""
        partition = a.partition_of(task.options.group or "", task.id, a.LISTING_SHARDS)
        return any(self._entries(a.GROUP, partition, (order_key(task), order_key(task)), INDEX_PAGE_ENTRIES))

    def ids_in(self, group: str) -> set[str]:
        """Only the index is read."""

        def of_shard(shard: int) -> list[str]:
            return [
                entry[a.ID]["S"] for entry in self._entries(a.GROUP, a.partition(group, shard), None, ID_PAGE_ENTRIES)
            ]

        return {*chain.from_iterable(self._dynamo.host.gather(of_shard, range(a.LISTING_SHARDS)))}

    def rows_on_calendar(self, name: str) -> Iterator[list[Row]]:
        """Batches of the unfinished tasks that name the calendar."""
        listings = product((a.calendar_listing(name), RETRYING), range(a.LISTING_SHARDS))

        def open_shard(listing: tuple[str, int]) -> Iterator[Item]:
            return _begun(self._entries(a.FAILED, a.partition(*listing), None, ROWS_PER_BATCH))

        entries = chain.from_iterable(self._dynamo.host.gather(open_shard, listings))
        for ids in batched((entry[a.ID]["S"] for entry in entries), ROWS_PER_BATCH):
            rows = self._tasks.read(ids)
            yield [row for row in rows if row.unfinished and row.state and row.state.options.calendar == name]

    def _from_index(
        self, filters: Filters, after: str | None, page_size: int, latest_first: bool
    ) -> Iterator[list[tuple[str, Row]]]:
        low, high = f"{filters.due_range.start:014d}", f"{filters.due_range.stop:014d}"
        if after:
            low, high = (low, min(high, after)) if latest_first else (max(low, f"{after}!"), high)
        if low > high:
            return
        index, name = (a.GROUP, filters.group) if filters.group else (a.FAILED, filters.status or "")
        # The emulator tests a range against the whole partition for each page, so a needless one is left out.
        between = (low, high) if after or filters.due_range != Filters().due_range else None

        def open_shard(shard: int) -> Iterator[Item]:
            size = max(page_size, INDEX_PAGE_ENTRIES)
            entries = self._entries(index, a.partition(name, shard), between, size, latest_first)
            return _begun(entry for entry in entries if entry[a.ORDER]["S"] != after)

        shards = self._dynamo.host.gather(open_shard, range(a.LISTING_SHARDS))
        entries = heapq.merge(*shards, key=lambda entry: entry[a.ORDER]["S"], reverse=latest_first)
        for batch in batched(entries, max(page_size, READS_PER_BATCH)):
            rows = self._tasks.read([entry[a.ID]["S"] for entry in batch])
            yield [(entry[a.ORDER]["S"], row) for entry, row in zip(batch, rows, strict=True)]

    def _entries(
        self, index: str, partition: str, between: tuple[str, str] | None, page_size: int, latest_first: bool = False
    ) -> Iterator[Item]:
        """Each of the two indexes is named after its partition key."""
        condition, values = f"{index} = :key", {":key": text(partition)}
        if between:
            condition += f" AND {a.ORDER} BETWEEN :low AND :high"
            values |= {":low": text(between[0]), ":high": text(between[1])}
        return self._dynamo.query(
            TableName=self._table,
            IndexName=index,
            KeyConditionExpression=condition,
            ExpressionAttributeValues=values,
            Limit=page_size,
            ScanIndexForward=not latest_first,
        )


def _begun(items: Iterator[Item]) -> Iterator[Item]:
    """This reads the first page at once, so that the shards' first pages can be read side by side."""
    return chain([*islice(items, 1)], items)
