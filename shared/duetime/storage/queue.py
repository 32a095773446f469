"""The delay queue. Its messages are hints: the table is the truth, and the poller makes up for a lost one."""

import json
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING

from duetime.config.settings import Settings
from duetime.errors import AwsError
from duetime.model.state import Hint
from duetime.model.times import SECOND
from duetime.platform.aws import Aws
from duetime.platform.host import Host, batched

if TYPE_CHECKING:
    from types_boto3_sqs.type_defs import SendMessageBatchRequestEntryTypeDef

# Ten messages make an invocation. 100 tickets with the longest ids, ten times over, fit a 1 MiB batch.
TICKETS_PER_MESSAGE = 100
MESSAGES_PER_BATCH = 10
# This bounds the payloads that a message's tickets stand for, because an executor holds them all in memory.
KILOBYTES_PER_MESSAGE = 2048
# A message arrives at least this early, which covers a cold start.
HEAD_START_MS = SECOND
# Sleeping through a short gap costs less than waking another invocation early.
MAX_GAP_MS = 1500
MAX_SPAN_MS = 5 * SECOND
MAX_DELAY_SECONDS = 900
SEND_ATTEMPTS = 3
LINES_PER_MESSAGE = 25
_WAKE = "line"


def wake(gate_key: str, at: int) -> Hint:
    """A hint that asks for a turn at a gate's line. It is given a weight, since each line may need a thread."""
    return Hint(gate_key, _WAKE, at, -(-KILOBYTES_PER_MESSAGE // LINES_PER_MESSAGE))


def is_wake(hint: Hint) -> bool:
    return hint.ticket == _WAKE


def pack(hints: Iterable[Hint], now: int) -> list[list[Hint]]:
    """Group hints that fire close together into messages."""
    messages: list[list[Hint]] = []
    first = previous = kilobytes = 0
    for hint in sorted(hints, key=attrgetter("fire_at")):
        at = max(hint.fire_at, now)
        full = not messages or len(messages[-1]) >= TICKETS_PER_MESSAGE or kilobytes >= KILOBYTES_PER_MESSAGE
        if full or at - previous > MAX_GAP_MS or at - first >= MAX_SPAN_MS:
            messages.append([])
            first, kilobytes = at, 0
        messages[-1].append(hint)
        previous, kilobytes = at, kilobytes + hint.kilobytes
    return messages


def invocations(hints: Iterable[Hint], now: int) -> list[list[Hint]]:
    """Split hints that are due into loads no larger than the queue would give one executor."""
    return [[*chain(*messages)] for messages in batched(pack(hints, now), MESSAGES_PER_BATCH)]


def unpack(body: str) -> list[Hint]:
    return [Hint(str(task_id), str(ticket), int(fire_at)) for task_id, ticket, fire_at, *_ in json.loads(body)]


def delay_seconds(fire_at: int, now: int) -> int:
    return min(max(0, (fire_at - HEAD_START_MS - now) // SECOND), MAX_DELAY_SECONDS)


def waiting_messages(aws: Aws, url: str) -> int:
    reply = aws.client("sqs").get_queue_attributes(QueueUrl=url, AttributeNames=["ApproximateNumberOfMessages"])
    return int(reply["Attributes"]["ApproximateNumberOfMessages"])


class DelayQueue:
    def __init__(self, aws: Aws, host: Host, settings: Settings) -> None:
        self._aws, self._host, self._url = aws, host, settings.queue_url
        self.wakes: dict[
            str, int
        ] = {}  # This process has lately asked for a turn at each of these lines, at this time.

    def send(self, hints: Iterable[Hint]) -> None:
        self._host.gather(self._send_batch, batched(pack(hints, self._host.now()), MESSAGES_PER_BATCH))

    def receive(self) -> dict[str, str]:
        """The bodies of the messages that come within a second, by their receipts."""
        reply = self._aws.client("sqs").receive_message(
            QueueUrl=self._url, MaxNumberOfMessages=MESSAGES_PER_BATCH, WaitTimeSeconds=1
        )
        return {message["ReceiptHandle"]: message["Body"] for message in reply.get("Messages", [])}

    def delete(self, receipts: Sequence[str]) -> None:
        """A message that stays comes again, and its tickets are then found to have run."""
        if receipts:
            self._aws.client("sqs").delete_message_batch(
                QueueUrl=self._url,
                Entries=[{"Id": str(position), "ReceiptHandle": receipt} for position, receipt in enumerate(receipts)],
            )

    def depth(self) -> int:
        """Messages that are due and that no executor has taken yet."""
        return waiting_messages(self._aws, self._url)

    def _send_batch(self, messages: Sequence[list[Hint]]) -> None:
        for _ in range(SEND_ATTEMPTS):
            entries: list[SendMessageBatchRequestEntryTypeDef] = [
                {
                    "Id": str(position),
                    "MessageBody": json.dumps(message, ensure_ascii=False, separators=(",", ":")),
                    "DelaySeconds": delay_seconds(message[0].fire_at, self._host.now()),
                }
                for position, message in enumerate(messages)
            ]
            failed = self._aws.client("sqs").send_message_batch(QueueUrl=self._url, Entries=entries).get("Failed")
            if not failed:
                return
            messages = [messages[int(entry["Id"])] for entry in failed]
        raise AwsError("The delay queue kept refusing messages.")
