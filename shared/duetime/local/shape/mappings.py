"""The event source mappings, at the pace at which Lambda runs them."""

from zlib import crc32

from duetime.local import stack_template
from duetime.local.emulator import Emulator
from duetime.local.hosts import LocalHost
from duetime.local.lambdas import Lambdas
from duetime.local.mappings import QueueMapping, Record, StreamMapping
from duetime.local.shape.limits import Shape
from duetime.local.stack_template import Source
from duetime.model.times import SECOND
from duetime.storage.attributes import ID


class RampedQueueMapping(QueueMapping):
    """It gains slots only while messages wait for one, and loses them once it has nothing to run."""

    def __init__(
        self, host: LocalHost, lambdas: Lambdas, source: Source, emulator: Emulator, url: str, shape: Shape
    ) -> None:
        super().__init__(host, lambdas, source, emulator, url)
        self._shape = shape
        self._slots = shape.queue_starts_with
        self._growing = False
        self.concurrency = shape.queue_invocations

    def _has_free_slot(self) -> bool:
        return self._running < min(self._slots, self.concurrency)

    def _fill_slots(self) -> bool:
        full = super()._fill_slots()
        if not self._running:
            self._slots = self._shape.queue_starts_with
        elif full and self._slots < self.concurrency and not self._growing and self._has_backlog():
            self._growing = True
            self._host.call_at(self._host.now() + SECOND // self._shape.queue_adds_per_second, self._grow)
        return full

    def _grow(self) -> None:
        self._growing = False
        self._slots += 1
        self._poll()

    def _has_backlog(self) -> bool:
        name = "ApproximateNumberOfMessages"
        reply = self._emulator.ask("sqs", "GetQueueAttributes", QueueUrl=self.url, AttributeNames=[name])
        return int(reply["Attributes"][name]) > 0


class ShardedStreamMapping(StreamMapping):
    """A record waits for its shard's next read. Each shard then works through what it has read, a batch at a time."""

    def __init__(self, host: LocalHost, lambdas: Lambdas, source: Source, shape: Shape) -> None:
        super().__init__(host, lambdas, source, 0)
        self._interval_ms = shape.stream_read_every_ms
        self.shards = [StreamMapping(host, lambdas, source, 0) for _ in range(shape.stream_shards)]
        self._unread: list[list[Record]] = [[] for _ in self.shards]
        for shard in self.shards:
            shard.abandoned = self.abandoned

    def offer(self, record: Record) -> None:
        if not any(stack_template.passes(pattern, record) for pattern in self.source.filters):
            return
        number = self._shard_of(record)
        if not self._unread[number]:
            now, offset = self._host.now(), number * self._interval_ms // len(self.shards)
            self._host.call_at(now + self._interval_ms - (now - offset) % self._interval_ms, self._read, number)
        self._unread[number].append(record)

    def rewind(self, records: list[Record]) -> None:
        for number, shard in enumerate(self.shards):
            shard.rewind([record for record in records if self._shard_of(record) == number])

    def enable(self, enabled: bool = True) -> None:
        for shard in self.shards:
            shard.enable(enabled)

    def _shard_of(self, record: Record) -> int:
        return crc32(record["dynamodb"]["Keys"][ID]["S"].encode()) % len(self.shards)

    def _read(self, number: int) -> None:
        records, self._unread[number] = self._unread[number], []
        self.shards[number].append(records)
