"""Endpoints, as items of the runs table.

They are spread over a few partitions, so that deliveries make no key hot and a listing needs no scan. Their sort
keys start with a letter, so no query for a task's records meets them.
"""

import heapq
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from pydantic import TypeAdapter

from duetime.errors import AwsError
from duetime.model.endpoint import Endpoint, disabled
from duetime.model.limits import Limits
from duetime.model.redaction import without_reply_text
from duetime.storage.attributes import partition, partition_of
from duetime.storage.dynamo import Dynamo, Item, Key, Write, require_no_error, text
from duetime.storage.runs import SORT, RunStore

PARTITION_PREFIX = "duetime#endpoints"
# This number is fixed, because an endpoint is found by it.
SHARDS = 16
VALUE = "value"
REVISION = "revision"
MAX_ROUNDS = 10

_SORT_PREFIX = "endpoint#"
_ENDPOINT = TypeAdapter(list[Endpoint], config={"defer_build": True})


class EndpointStore:
    def __init__(self, dynamo: Dynamo, runs: RunStore) -> None:
        self._dynamo, self._runs = dynamo, runs

    def key(self, name: str) -> Key:
        return self._runs.key(partition_of(PARTITION_PREFIX, name, SHARDS), _SORT_PREFIX + name)

    def read(self, names: Iterable[str]) -> dict[str, Endpoint]:
        """The read is consistent. Endpoints that do not exist are left out."""
        items = self._dynamo.read([self.key(name) for name in dict.fromkeys(names)])
        return {endpoint.name: endpoint for endpoint in map(_endpoint_of, filter(None, items))}

    def after(self, name: str, page_size: int) -> Iterator[Endpoint]:
        """The endpoints whose names follow this one, in order."""

        def open_shard(shard: int) -> Iterator[Item]:
            its_page = 2 * page_size // SHARDS + 2  # A shard's share of a page is seldom twice the average.
            items = self._runs.items_after(partition(PARTITION_PREFIX, shard), _SORT_PREFIX + name, its_page)
            return chain([*islice(items, 1)], items)  # This reads the first pages side by side.

        shards = self._dynamo.host.gather(open_shard, range(SHARDS))
        return map(_endpoint_of, heapq.merge(*shards, key=lambda item: item[SORT]["S"]))

    def change(self, name: str, decide: Callable[[Endpoint | None], Endpoint | None]) -> bool:
        """Store what `decide` makes of the endpoint, and say whether this call wrote. None means no change.

        `decide` is asked again if another write comes first.
        """
        revision = text(self._dynamo.host.token())
        table, key = self.key(name)
        for _ in range(MAX_ROUNDS):
            [item] = self._dynamo.read([(table, key)])
            if item and item.get(REVISION) == revision:  # The SDK sent the write twice.
                return True
            before = _endpoint_of(item) if item else None
            if (after := decide(before)) is None or after == before:
                return False
            values = {VALUE: text(_value_of(after, item)), REVISION: revision}
            write = Write("insert", table, key, values)
            if item:
                write = Write("update", table, key, values, expect={REVISION: item.get(REVISION)})
            require_no_error(results := self._dynamo.write([write]))
            if results[0].applied:
                return True
        raise AwsError(f"The endpoint {name!r} kept changing under this call. Try again.")

    def disable(self, name: str, reason: str, *, enabled_at: int | None = None) -> bool:
        """Return True only if this call disabled it.

        With `enabled_at`, an endpoint that has since been enabled anew or given another URL is left alone.
        """

        def decide(endpoint: Endpoint | None) -> Endpoint | None:
            if endpoint is None or enabled_at not in (None, endpoint.enabled_at):
                return None
            return disabled(endpoint, without_reply_text(reason), self._dynamo.host.now())

        return self.change(name, decide)

    def delete(self, name: str) -> bool:
        require_no_error(results := self._dynamo.write([Write("delete", *self.key(name))]))
        return results[0].applied


def _fields_of(item: Item | None) -> dict[str, Any]:
    try:
        return dict(json.loads(item[VALUE]["S"])) if item else {}
    except (KeyError, TypeError, ValueError):
        return {}


def _endpoint_of(item: Item) -> Endpoint:
    """A damaged item gives an endpoint whose secrets cannot be read, so that it troubles only its own tasks."""
    name, fields = item[SORT]["S"].removeprefix(_SORT_PREFIX), _fields_of(item)
    try:
        return _ENDPOINT.validate_python([fields | {"name": name, "limits": fields}])[0]
    except ValueError:
        return Endpoint(name=name, url="", limits=Limits(), created_at=0, enabled_at=0)


def _value_of(endpoint: Endpoint, before: Item | None) -> str:
    """Limits stand beside the other fields, so that one merge keeps whatever a later version has added."""
    [fields] = _ENDPOINT.dump_python([endpoint], mode="json")
    del fields["name"]
    limits = fields.pop("limits")
    kept = _fields_of(before) | fields | limits
    return json.dumps({name: value for name, value in kept.items() if value is not None}, separators=(",", ":"))
