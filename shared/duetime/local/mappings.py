"""Plays Lambda's event source mappings, for the table's stream and for the delay queue."""

import json
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from duetime.local import stack_template
from duetime.local.emulator import Answer, Call, Emulator, ItemChange
from duetime.local.hosts import LocalHost
from duetime.local.lambdas import Lambdas
from duetime.local.stack_template import Source
from duetime.model.times import MINUTE, SECOND
from duetime.platform.host import Signal
from duetime.storage.attributes import ID

Record = dict[str, Any]

MAX_QUEUE_INVOCATIONS = 50
MAX_LONG_POLL_SECONDS = 20


def stream_record(change: ItemChange, sequence: int, now: int) -> Record:
    images = {"OldImage": change.old, "NewImage": change.new}
    record: Record = {
        "eventName": "INSERT" if change.old is None else "REMOVE" if change.new is None else "MODIFY",
        "eventSource": "aws:dynamodb",
        "dynamodb": {
            "ApproximateCreationDateTime": now // SECOND,
            "Keys": {ID: (change.new or change.old or {})[ID]},
            "SequenceNumber": str(sequence),
            "StreamViewType": "NEW_AND_OLD_IMAGES",
        }
        | {name: image for name, image in images.items() if image},
    }
    if change.expired:
        record["userIdentity"] = {"type": "Service", "principalId": "dynamodb.amazonaws.com"}
    return record


def _failures(lambdas: Lambdas, source: Source, records: list[Record], identifiers: list[str]) -> list[str]:
    try:
        reply = lambdas.invoke(source.function, {"Records": records})
    except Exception:
        return identifiers
    reported = {failure["itemIdentifier"] for failure in reply["batchItemFailures"]}
    return [identifier for identifier in identifiers if identifier in reported]


class StreamMapping:
    """One shard: a batch at a time, in order, replayed from its first failure."""

    def __init__(self, host: LocalHost, lambdas: Lambdas, source: Source, delay: int) -> None:
        self._host, self._lambdas, self.source, self._delay = host, lambdas, source, delay
        self._lock = threading.Lock()
        self._draining = False
        self._enabled = True
        self.pending: deque[Record] = deque()
        self.abandoned: list[Record] = []  # On AWS these go to the failure bucket.
        # Lambda may send fewer records than it could. This says how many of them go.
        self.batch_length: Callable[[int], int] = lambda available: available

    def offer(self, record: Record) -> None:
        if any(stack_template.passes(pattern, record) for pattern in self.source.filters):
            self.append([record])

    def append(self, records: list[Record]) -> None:
        """Deliver these, which have passed the filters, after those that wait."""
        self.pending.extend(records)
        self._wake()

    def rewind(self, records: list[Record]) -> None:
        """Deliver these again, ahead of those that wait."""
        self.pending.extendleft(reversed(records))
        self._wake()

    def enable(self, enabled: bool = True) -> None:
        self._enabled = enabled
        self._wake()

    def _wake(self) -> None:
        with self._lock:
            if self._enabled and not self._draining:
                self._draining = True
                self._host.call_at(self._host.now() + self._delay, self._drain)

    def _drain(self) -> None:
        while batch := self._next_batch():
            for retry in range(self.source.retries + 1):
                sequences = [record["dynamodb"]["SequenceNumber"] for record in batch]
                failed = _failures(self._lambdas, self.source, batch, sequences)
                batch = batch[sequences.index(failed[0]) :] if failed else []
                if not batch:
                    break
                self._host.sleep_until(self._host.now() + min(100 * 2**retry, MINUTE))
            self.abandoned += batch

    def _next_batch(self) -> list[Record]:
        with self._lock:
            count = min(len(self.pending), self.source.batch_size) if self._enabled else 0
            self._draining = count > 0
            return [self.pending.popleft() for _ in range(self.batch_length(count))]


class QueueMapping:
    """Looks at the queue only when a message is due to appear, so that idle time costs nothing."""

    def __init__(self, host: LocalHost, lambdas: Lambdas, source: Source, emulator: Emulator, url: str) -> None:
        self._host, self._lambdas, self.source, self._emulator, self.url = (host, lambdas, source, emulator, url)
        self._enabled = True
        self._running = 0
        self._long_polls: list[Signal] = []
        self.concurrency = MAX_QUEUE_INVOCATIONS
        # Where all invocations share one processor, another one adds no speed, and makes their batches smaller.
        self.prefers_running_executors = False

    def handle(self, call: Call) -> Answer:
        """Carry out an SQS request, and look at the queue again when it may have made a message appear."""
        watched = call.operation.startswith(("SendMessage", "ReceiveMessage", "ChangeMessageVisibility"))
        request = _parsed(call.body) if watched else {}
        if request.get("QueueUrl") != self.url:
            return self._emulator.handle(call)
        if call.operation == "ReceiveMessage":
            return self._long_poll(call, request)
        answer = self._emulator.handle(call)
        if answer.status == 200:
            field = "DelaySeconds" if call.operation.startswith("Send") else "VisibilityTimeout"
            for delay in sorted({entry.get(field, 0) for entry in request.get("Entries", [request])}):
                self._poll_after(delay)
        return answer

    def _long_poll(self, call: Call, request: dict[str, Any]) -> Answer:
        """A function's own receive. Unless it is preferred, it gets only what the mapping has no room for."""
        if not 0 <= (wait_seconds := request.get("WaitTimeSeconds", 0)) <= MAX_LONG_POLL_SECONDS:
            return Answer.error(400, "InvalidParameterValue", "WaitTimeSeconds must be from 0 to 20.")
        until = self._host.now() + wait_seconds * SECOND
        at_once = call._replace(body=json.dumps(request | {"WaitTimeSeconds": 0}).encode())
        while True:
            with self._emulator.lock:
                if not self.prefers_running_executors:
                    self._fill_slots()
                answer = self._emulator.handle(at_once) if self._enabled else Answer(200, {}, b"{}")
                self._fill_slots()
                if answer.status != 200:
                    return answer
                if json.loads(answer.body).get("Messages"):
                    self._poll_after(request.get("VisibilityTimeout", stack_template.visibility_timeout() // SECOND))
                    return answer
                if self._host.now() >= until:
                    return answer
                self._long_polls.append(appeared := self._host.signal())
            # Half a millisecond more keeps rounding from ending the wait early.
            appeared.wait((until - self._host.now() + 0.5) / SECOND)
            with self._emulator.lock:
                self._long_polls = [signal for signal in self._long_polls if signal is not appeared]

    def _poll_after(self, seconds: int) -> None:
        self._host.call_at(self._host.now() + seconds * SECOND + bool(seconds), self._poll)

    def enable(self, enabled: bool = True) -> None:
        self._enabled = enabled
        self._host.call_at(self._host.now(), self._poll)

    def _poll(self) -> None:
        with self._emulator.lock:
            if (self.prefers_running_executors and self._long_polls) or self._fill_slots():
                waiting, self._long_polls = self._long_polls, []
                for signal in waiting:
                    signal.set()

    def _fill_slots(self) -> bool:
        """Return whether the mapping is full, so that messages may be left for others."""
        while self._enabled and self._has_free_slot():
            if not (messages := self._receive()):
                return False
            self._running += 1
            self._host.call_at(self._host.now(), self._invoke, messages)
        return self._enabled

    def _has_free_slot(self) -> bool:
        return self._running < self.concurrency

    def _receive(self) -> Any:
        return self._emulator.ask(
            "sqs",
            "ReceiveMessage",
            QueueUrl=self.url,
            MaxNumberOfMessages=self.source.batch_size,
            AttributeNames=["ApproximateReceiveCount"],
        ).get("Messages")

    def _invoke(self, messages: list[dict[str, Any]]) -> None:
        visible_again = self._host.now() + stack_template.visibility_timeout() + 1
        records = [{"messageId": m["MessageId"], "body": m["Body"], "eventSource": "aws:sqs"} for m in messages]
        failed = _failures(self._lambdas, self.source, records, [m["MessageId"] for m in messages])
        for message in messages:
            retries_left = int(message["Attributes"]["ApproximateReceiveCount"]) <= self.source.retries
            if message["MessageId"] in failed and retries_left:
                self._host.call_at(visible_again, self._poll)
            else:
                self._emulator.ask("sqs", "DeleteMessage", QueueUrl=self.url, ReceiptHandle=message["ReceiptHandle"])
        with self._emulator.lock:
            self._running -= 1
        self._poll()


def _parsed(body: bytes) -> dict[str, Any]:
    """The emulator words the refusal of a malformed request."""
    try:
        request = json.loads(body)
    except ValueError:
        return {}
    return request if isinstance(request, dict) else {}
