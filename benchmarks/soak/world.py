"""What the parts of one simulation share: the stack, the dice, the cases and the tally of faults."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from benchmarks.soak.evidence import NEVER, Arrival, Case, HoursGiven
from duetime import Scheduler
from duetime.local.emulator import ItemChange
from duetime.local.runtime import Runtime
from duetime.local.virtual import Process, VirtualHost
from duetime.model.state import Ticket
from duetime.platform.host import Host, Job
from duetime.storage import attributes, runs
from duetime.storage.rows import Row, read_row

CALENDARS = ("early", "late")
FAULTS = (
    "death_before_request",
    "death_after_request",
    "death_in_burst",
    "death_after_claiming_ahead",
    "slow_aws",
    "dead_letters_hung",
    "filter_missed",
    "reply_lost",
    "throttled",
    "server_error",
    "unprocessed_items",
    "slow_request",
    "empty_page",
    "index_lag",
    "ticks_missed",
    "tick_doubled",
    "tick_overlapping",
    "ttl_at_once",
    "ttl_after_days",
    "ttl_mid_run",
    "ttl_mid_edit",
    "ttl_around_replace",
    "batch_cut_short",
    "calendar_changed",
    "stream_replayed",
    "stream_held",
    "queue_held",
    "message_doubled",
    "message_late",
    "message_lost",
    "writer_clock_off",
    "target_failed",
    "site_down",
    "endpoint_disabled",
    "target_hung",
    "target_recovered",
    "poison_task",
    "malformed_row",
    "shards_changed",
)


T = TypeVar("T")


class SkewedHost(Host):
    def __init__(self, host: Host, skew: int) -> None:
        self._host, self._skew = host, skew

    def now(self) -> int:
        return self._host.now() + self._skew

    def sleep_until(self, instant: int) -> None:
        self._host.sleep_until(instant - self._skew)

    def token(self) -> str:
        return self._host.token()

    def spawn(self, work: Callable[..., T], *args: Any) -> Job[T]:
        return self._host.spawn(work, *args)


class World:
    runtime: Runtime

    def __init__(self, host: VirtualHost, seed: int) -> None:
        self.host, self.dice = host, random.Random(seed)
        self.cases: dict[str, Case] = {}
        self.faults: Counter[str] = Counter()
        self.hostile = True
        self._schedulers: dict[int, Scheduler] = {}
        self._sent_by: dict[Process | None, list[Arrival]] = defaultdict(list)
        self.in_stream: set[str] = set()
        self.hours: dict[str, list[HoursGiven]] = defaultdict(list)
        self._newest_deleted: dict[str, int] = {}  # This is when each id's newest deleted task was created.

    def scheduler(self, skew: int = 0) -> Scheduler:
        """A client whose clock is wrong by so much."""
        if skew not in self._schedulers:
            self._schedulers[skew] = Scheduler(session=self.runtime.session, host=SkewedHost(self.host, skew))
        return self._schedulers[skew]

    def strikes(self, fault: str, chance: float) -> bool:
        struck = self.hostile and self.dice.random() < chance
        self.faults[fault] += struck
        return struck

    def sleep(self, duration: int) -> None:
        self.host.sleep_until(self.host.now() + duration)

    def note(self, task_id: str, text: str) -> None:
        if case := self.cases.get(task_id):
            case.notes.append((self.host.now(), text))

    def arrive(self, arrival: Arrival) -> None:
        self.cases[arrival.task_id].arrivals.append(arrival)
        self._sent_by[self.host.process].append(arrival)

    def interrupt(self) -> None:
        """A fault has struck the running invocation, so its unsaved deliveries may rightly repeat."""
        for arrival in self._sent_by.get(self.host.process, ()):
            arrival.interrupted = True

    def kill(self) -> None:
        """End the running invocation here. This does not return."""
        self.interrupt()
        for arrival in self._sent_by.get(self.host.process, ()):
            arrival.saving_at = min(arrival.saving_at, self.host.now())
        if self.host.process:
            self.host.kill(self.host.process)

    def expire_row(self, task_id: str) -> None:
        """TTL deletes an unfinished row now. AWS would wait for its time, but an outage can make any time that."""
        key = {attributes.ID: {"S": task_id}}
        table, emulator = self.runtime.settings.tasks_table, self.runtime.emulator
        item = emulator.ask("dynamodb", "GetItem", TableName=table, Key=key).get("Item", {})
        is_waiting = attributes.TTL in item and item.get(attributes.STATUS) == {"S": "scheduled"}
        if is_waiting and not self._holds_move_for_newer_task(read_row(task_id, item)):
            emulator.expire(table, key, {})

    def _holds_move_for_newer_task(self, row: Row) -> bool:
        """Deleting such a row loses the move. That is a known limit, in docs/guarantees.md, so it is not provoked."""
        if row.state is None or row.state.origin.moved_to is None:
            return False
        return row.state.origin.created_at != self._newest_deleted.get(row.id, row.state.origin.created_at)

    def watch_request(self, body: bytes) -> None:
        """Note the results that a function's request sets out to store."""
        if b"outcome" not in body:
            return
        tickets = [Ticket.from_key(key) for key in re.findall(r'"(\d{14}#[^#"]*#\d+)"', body.decode())]
        for arrival in self._sent_by.get(self.host.process, ()):
            is_named = arrival.saving_at == NEVER and f'"{arrival.task_id}"'.encode() in body
            if is_named and any(ticket.run_id(arrival.task_id) == arrival.run_id for ticket in tickets):
                arrival.saving_at = min(arrival.saving_at, self.host.now())

    def watch_rows(self, change: ItemChange) -> None:
        """A row that a user writes while an earlier one is in the TTL stream knows nothing of that one."""
        if change.table != self.runtime.settings.tasks_table:
            return
        item = change.new or change.old or {}
        task_id = item[attributes.ID]["S"]
        if change.expired and (row := read_row(task_id, item)).unfinished:
            self.in_stream.add(task_id)
            if row.state is None:
                self._newest_deleted.pop(task_id, None)
            elif row.state.origin.restored_from is None:
                self._newest_deleted[task_id] = row.state.origin.created_at
        elif change.old is None and task_id in self.in_stream:
            self.in_stream.remove(task_id)
            if self.host.process is None and (case := self.cases.get(task_id)):
                case.unclear = True

    def watch_records(self, change: ItemChange) -> None:
        if change.table == self.runtime.settings.runs_table and change.new and runs.OUTCOME in change.new:
            task_id, ticket = change.new[runs.ID]["S"], Ticket.from_key(change.new[runs.SORT]["S"])
            attempt = ticket.run_id(task_id), ticket.attempt
            for arrival in self._sent_by.get(self.host.process, ()):
                arrival.saved |= (arrival.run_id, arrival.attempt) == attempt
