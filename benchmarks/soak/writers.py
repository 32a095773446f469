"""Users who write to the table themselves."""

import json
from collections.abc import Callable
from typing import Any

from benchmarks.soak.evidence import NEVER, Promise
from benchmarks.soak.users import User
from duetime.model.times import MINUTE, SECOND, iso
from duetime.storage.attributes import STATE, TICKET, minute_prefix

# A plain write is told nothing about a run in flight, which may last as long as an invocation.
IN_FLIGHT_ALLOWANCE_MS = 90 * SECOND


class PlainWriter(User):
    """Schedules with PutItem, edits with UpdateItem, and sometimes turns to the client."""

    def actions(self) -> list[Callable[[], None]]:
        return [self.repeat, self.repeat, self.create, self.move, self.delete, self.cancel, self.pause, self.resume]

    def create(self) -> None:
        self.told_of_no_task = False
        self._form = self.dice.choice(["at", "epoch", "taskDateTime", "ttl"])
        due, time = self._time()
        self.offer(promise := self.new_promise(due))
        item = {
            "id": {"S": self.case.id},
            "target": {"S": self.target},
            "payload": {"S": json.dumps(self.payload(promise))},
            "precision": {"S": self.case.precision},
            "retry": {"S": json.dumps(self.retry_policy)},
            "customer": {"S": "the writer's own"},
        } | time
        self._request, self._paused, self.may_have_copy = item, False, False
        self.ask(f"put {self.describe(promise)} by {self._form}", lambda: self._put(item))
        self.case.owed = [promise]

    def repeat(self) -> None:
        if (item := self._request) is not None:
            self.may_have_copy = True
            self.ask("put it again", lambda: self._put(item))

    def move(self) -> None:
        due, time = self._time()
        if self.told_of_no_task or any(promise.due == due for promise in self.case.promises):
            return
        before, [(name, value)] = [*self.case.promises], time.items()
        moved = [Promise(version, due) for version in dict.fromkeys(promise.version for promise in before)]
        for promise in moved:
            self.offer(promise)
        self._request = None
        present = self.ask(
            f"set {name} to {iso(due)[11:]}",
            lambda: self._if_present("update_item", "SET #time = :time", {"#time": name}, {":time": value}),
        )
        # A resent update may have landed, and the row then gone.
        self.case.owed = [moved[-1]] if present and self.case.owed else self.case.owed and [*self.case.owed, moved[-1]]
        if present:
            self.withdraw([p for p in before if p.version == self.latest.version], IN_FLIGHT_ALLOWANCE_MS)
            self.latest = moved[-1]

    def delete(self) -> None:
        """DeleteItem leaves no trace, so it cannot stop an earlier row that is on its way through the TTL stream."""
        if self.world.strikes("ttl_mid_edit", 0.5):
            self.world.expire_row(self.case.id)
            self.world.sleep(self.dice.randint(0, 5 * SECOND))
        self.end_quiet()
        for promise in self.case.promises if self.may_have_copy else []:
            promise.withdrawn_at = NEVER if promise.version == self.latest.version else promise.withdrawn_at
        self._request = None
        if self.ask("delete the row", lambda: self._if_present("delete_item")) and not self.may_have_copy:
            self.withdraw([p for p in self.case.promises if p.version == self.latest.version], IN_FLIGHT_ALLOWANCE_MS)
        self.case.owed = []

    @property
    def _table(self) -> tuple[Any, str]:
        store = self.world.runtime.services.store
        return store.dynamo.client, store.settings.tasks_table

    def _put(self, item: dict[str, Any]) -> None:
        client, table = self._table
        client.put_item(TableName=table, Item=item)

    def _if_present(self, operation: str, update: str = "", names: Any = None, values: Any = None) -> bool:
        client, table = self._table
        request = {
            "TableName": table,
            "Key": {"id": {"S": self.case.id}},
            "ConditionExpression": "attribute_exists(id)",
        }
        if update:
            request |= {
                "UpdateExpression": update,
                "ExpressionAttributeNames": names,
                "ExpressionAttributeValues": values,
            }
        try:
            getattr(client, operation)(**request)
        except client.exceptions.ConditionalCheckFailedException:
            return False
        return True

    def _time(self) -> tuple[int, dict[str, Any]]:
        due = self.pick_time()
        if self._form == "at":
            return due, {"at": {"S": iso(due)}}
        if self._form == "taskDateTime":
            return due - due % MINUTE, {"taskDateTime": {"S": minute_prefix(due // MINUTE)}}
        return due - due % SECOND, {"at" if self._form == "epoch" else "ttl": {"N": str(due // SECOND)}}


class Vandal(PlainWriter):
    """Writes a row that is no task, or damages one that was."""

    def live(self) -> None:
        self.world.faults["malformed_row"] += 1
        self.case.undeliverable = True
        if self.dice.random() < 0.5:
            self.case.owed = [Promise(0, 0)]
            nonsense: Any = self.dice.choice(
                [{}, {"at": {"S": "soon"}}, {"at": {"N": "1924992000000"}}, {"ttl": {"BOOL": True}}]
            )
            self.ask("put nonsense", lambda: self._put({"id": {"S": self.case.id}, "target": {"S": "log:"}} | nonsense))
            return
        User.create(self)
        damaged = self.dice.choice([STATE, TICKET])
        self.ask(
            f"damage {damaged}",
            lambda: self._if_present("update_item", "SET #a = :a", {"#a": damaged}, {":a": {"S": "{"}}),
        )
