"""Faults that last a while, and those of the services that call the functions."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.soak.evidence import NEVER, HoursGiven
from benchmarks.soak.network import Network
from benchmarks.soak.receivers import ENDPOINT_NAME, Receivers
from benchmarks.soak.world import CALENDARS, World
from duetime import DuetimeError
from duetime.local import stack_template
from duetime.local.emulator import ItemChange
from duetime.local.mappings import StreamMapping
from duetime.model.options import Precision
from duetime.model.times import DAY, HOUR, MINUTE, SECOND
from duetime.storage.attributes import TTL
from duetime.storage.rows import Condition, read_row

REPLAYABLE_RECORDS = 150
BRAKE = "https://*receiver.example/*"
_LATE, _EARLY = range(22 * 60, 24 * 60), range(70)


class LastingFaults:
    def __init__(self, world: World, network: Network, receivers: Receivers) -> None:
        self._world, self._network, self._receivers = world, network, receivers
        self._runtime, self._host, self._dice = world.runtime, world.host, world.dice
        self.tick_outages: list[tuple[int, int]] = []
        self.rescues: list[tuple[str, int, int]] = []  # `exact` and `poll` tasks that reached their TTL

    def plan(self, start: int, end: int) -> None:
        """Every spell is over by `end`."""
        runtime, ticker = self._runtime, self._runtime.ticker
        self._start, self._end = start, end
        # In some runs the tick is never down for long, so that it cannot excuse the poller's own mistakes.
        longest = self._dice.choice([4 * MINUTE, 3 * HOUR])
        self.tick_outages = self._spells("ticks_missed", 1, longest, lambda on: setattr(ticker, "enabled", not on))
        self._spells("index_lag", 4, 9 * MINUTE, self._network.lag_index)
        self._spells("queue_held", 1, 15 * MINUTE, lambda on: runtime.queue.enable(not on))
        self._spells("stream_held", 1, 25 * MINUTE, lambda on: runtime.writes.enable(not on))
        self._spells("stream_held", 2, 25 * MINUTE, lambda on: runtime.deletions.enable(not on))
        self._spells("throttled", 2, 3 * MINUTE, lambda on: setattr(self._network, "severity", 50 if on else 1))
        self._spells("target_failed", 2, 2 * MINUTE, lambda on: setattr(self._receivers, "down", on))
        self._spells("site_down", 3, 25 * MINUTE, lambda on: setattr(self._receivers, "unsteady_down", on))
        self._spells("endpoint_disabled", 2, 20 * MINUTE, self._disable_endpoint)
        self._spells("slow_aws", 2, 8 * MINUTE, lambda on: setattr(self._network, "slow", on))
        self._spells("filter_missed", 1, 6 * MINUTE, self._break_filter)
        self._spells(None, 2, 10 * MINUTE, self.brake)
        self._now_and_then("tick_doubled", 8, lambda: [self._host.spawn(ticker.tick) for _ in range(2)])
        self._now_and_then("tick_overlapping", 8, self._overlap_ticks)
        self._now_and_then("shards_changed", 2, lambda: runtime.configure({"shards": self._dice.randint(1, 3)}))
        for name in CALENDARS:
            self._change_hours(name)
            self._spells("calendar_changed", 5, 30 * MINUTE, partial(self._change_hours, name))
        for mapping in (runtime.writes, runtime.deletions):
            self._now_and_then("stream_replayed", 15, self._replayer(mapping))
            mapping.batch_length = self._batch_length
        runtime.ttl.delay = self._ttl_delay

    def watch_rescues(self, change: ItemChange) -> None:
        if not (change.expired and change.old and change.table == self._runtime.settings.tasks_table):
            return
        row, now = read_row(change.old["id"]["S"], change.old), self._host.now()
        self._world.note(row.id, "TTL deleted the row")
        on_time = int(change.old[TTL]["N"]) * SECOND <= now
        task = row.state if row.unfinished and row.condition is Condition.VALID else None
        if on_time and task and task.arming.timer is not Precision.TTL:
            self.rescues.append((row.id, task.arming.fire_at, now))

    def _spells(
        self, fault: str | None, count: int, longest: int, switch: Callable[[bool], None]
    ) -> list[tuple[int, int]]:
        """Each spell has its own share of the time, so that two of a kind never overlap."""
        share, spells = (self._end - self._start) // count, []
        for number in range(count):
            length = self._dice.randint(min(longest, share) // 2, min(longest, share - 1))
            begins = self._start + number * share + self._dice.randrange(share - length)
            self._host.call_at(begins, switch, True)
            self._host.call_at(begins + length, switch, False)
            spells.append((begins, begins + length))
        if fault:
            self._world.faults[fault] += count
        return spells

    def _now_and_then(self, fault: str, count: int, strike: Callable[[], object]) -> None:
        def counted() -> None:
            if self._runtime.ticker.enabled or not fault.startswith("tick"):
                self._world.faults[fault] += 1
                strike()

        for _ in range(count):
            self._host.call_at(self._dice.randint(self._start, self._end), counted)

    def _overlap_ticks(self) -> None:
        for delay in (0, self._dice.randint(20, 400)):
            self._host.call_at(self._host.now() + delay, self._runtime.ticker.tick)

    def _break_filter(self, on: bool) -> None:
        """The deletions mapping passes over every record, so only the audit can find them."""
        mapping = self._runtime.deletions
        mapping.source = replace(
            mapping.source, filters=[] if on else stack_template.source("DeletionsMapping").filters
        )

    def brake(self, on: bool) -> None:
        scheduler = self._runtime.scheduler()

        def switch() -> None:
            if (BRAKE in scheduler.brakes()) != on:
                (scheduler.hold if on else scheduler.release)(BRAKE)

        self._until_answered(switch)

    def _disable_endpoint(self, on: bool) -> None:
        endpoints = self._runtime.scheduler().endpoints
        self._until_answered(lambda: (endpoints.disable if on else endpoints.enable)(ENDPOINT_NAME))

    def _change_hours(self, name: str, _on: bool = False) -> None:
        """The calendar is open all day, and on and off from 22:00 until just before the faults end."""
        late, early = (sorted(self._dice.sample(minutes, count)) for minutes, count in ((_LATE, 6), (_EARLY, 5)))
        edges = [*early, _LATE.start - 1, *late]
        windows = [range(opens, closes) for opens, closes in zip(edges[::2], edges[1::2], strict=True)]
        hours = [f"{w.start // 60:02d}:{w.start % 60:02d}-{w.stop // 60:02d}:{w.stop % 60:02d}" for w in windows]
        versions = self._world.hours[name]
        earlier = [each for each in versions if each.replaced_at == NEVER]
        versions.append(HoursGiven(windows, self._host.now()))
        self._until_answered(lambda: self._runtime.scheduler().calendars.put(name, hours=hours))
        for each in earlier:
            each.replaced_at = self._host.now()

    def _until_answered(self, request: Callable[[], object]) -> None:
        while True:
            try:
                request()
                return
            except DuetimeError:
                self._world.sleep(SECOND)

    def _replayer(self, mapping: StreamMapping) -> Callable[[], None]:
        seen: deque[Any] = deque(maxlen=REPLAYABLE_RECORDS)
        function = mapping.source.function

        def remember(event: Any, context: Any) -> Any:
            last = int(seen[-1]["dynamodb"]["SequenceNumber"]) if seen else 0
            seen.extend(record for record in event["Records"] if int(record["dynamodb"]["SequenceNumber"]) > last)
            return function.handler(event, context)

        mapping.source = replace(mapping.source, function=replace(function, handler=remember))
        return lambda: mapping.rewind([*seen][self._dice.randint(0, len(seen)) :])

    def _batch_length(self, available: int) -> int:
        """A batch ends with its window, its size in bytes or its shard, so it can end after any record."""
        if available > 1 and self._world.strikes("batch_cut_short", 0.5):
            return self._dice.randrange(1, available)
        return available

    def _ttl_delay(self) -> int:
        if self._world.strikes("ttl_at_once", 0.4):
            return 0
        if self._world.strikes("ttl_after_days", 0.1):
            return self._dice.randint(DAY, 3 * DAY)
        return self._dice.randint(8 * MINUTE, 13 * MINUTE)
