"""Counts a local stack's real requests, and prices its writes by DynamoDB's billing rules."""

import json
from collections import Counter
from math import ceil

from duetime.local import stack_template
from duetime.local.emulator import Answer, Call, ItemChange
from duetime.local.runtime import Runtime
from duetime.storage.attributes import ID
from duetime.storage.calendars import PARTITION as CALENDARS_PARTITION
from duetime.storage.control import CONTROL_ID
from duetime.storage.dynamo import Item


class Meter:
    def __init__(self, runtime: Runtime, latency: int = 0) -> None:
        """Each request but a query takes `latency` ms."""
        self._runtime, self.latency = runtime, latency
        self._operation = ""
        self.requests: Counter[str] = Counter()
        self.task_write_units = self.poller_write_units = 0
        self.queued_tickets = self.keys_read = self.calendars_read = 0
        runtime.transport = self._carry
        runtime.emulator.listeners.append(self._bill)

    def _carry(self, call: Call) -> Answer:
        host = self._runtime.host
        if self.latency and call.operation != "Query":
            host.sleep_until(host.now() + self.latency)
        self._operation = call.operation
        self.requests[call.operation] += 1
        answer = self._runtime.answer(call)
        if call.service == "dynamodb":  # a write that its guard refuses is billed too
            self.task_write_units += _refused_writes(answer)
            if call.operation == "BatchGetItem":
                self.keys_read += sum(len(table["Keys"]) for table in json.loads(call.body)["RequestItems"].values())
                self.calendars_read += call.body.count(CALENDARS_PARTITION.encode())
        elif (
            call.operation == "SendMessageBatch"
            and (request := json.loads(call.body))["QueueUrl"] == self._runtime.queue.url
        ):
            self.queued_tickets += sum(len(json.loads(entry["MessageBody"])) for entry in request["Entries"])
        return answer

    def _bill(self, change: ItemChange) -> None:
        if change.expired:
            return
        units = ceil(max(_size(change.old), _size(change.new)) / 1024)
        units *= 2 if self._operation == "TransactWriteItems" else 1
        if change.table == self._runtime.settings.tasks_table:
            units += _index_units(change.old or {}, change.new or {})
        if (change.new or change.old or {})[ID]["S"] == CONTROL_ID:
            self.poller_write_units += units
        else:
            self.task_write_units += units


def _refused_writes(answer: Answer) -> int:
    reply = json.loads(answer.body or b"{}")
    if answer.status != 200:
        return int("ConditionalCheckFailed" in reply.get("__type", ""))
    return sum("Error" in response for response in reply.get("Responses", []) if isinstance(response, dict))


def _size(item: Item | None) -> int:
    return sum(
        len(name) + (len(v["S"].encode()) if "S" in v else len(v["N"]) // 2 + 2) for name, v in (item or {}).items()
    )


def _index_units(old: Item, new: Item) -> int:
    """Entering or leaving an index costs one unit, a new key two, and a change to a projected attribute one."""
    units = 0
    for index in stack_template.properties("TasksTable")["GlobalSecondaryIndexes"]:
        keys = [key["AttributeName"] for key in index["KeySchema"]]
        before, after = (
            [item[key] for key in keys] if all(key in item for key in keys) else None for item in (old, new)
        )
        if before != after:
            units += (before is not None) + (after is not None)
        elif before:
            units += any(old.get(name) != new.get(name) for name in index["Projection"].get("NonKeyAttributes", []))
    return units
