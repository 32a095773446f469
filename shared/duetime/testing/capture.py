"""Takes the place of every target, and keeps what each was sent."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from duetime.model.outcome import DELIVERED, Reply
from duetime.model.patterns import matches
from duetime.model.target import HANDLER, Target
from duetime.model.times import to_datetime
from duetime.targets.connections import Connections
from duetime.targets.driver import Message
from duetime.targets.sender import Sender
from duetime.targets.webhook import endpoint_headers


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """One attempt, as its target saw it."""

    id: str
    target: str
    payload: Any
    at: datetime
    due_at: datetime
    attempt: int
    error: str | None  # This is None if the target took it.
    run_id: str = field(repr=False)
    body: str = field(repr=False)  # This is the envelope, or with `raw` the payload alone.
    target_options: dict[str, Any] = field(repr=False)
    # These two are given for an endpoint. The headers are signed, and their names are in lower case.
    url: str | None = field(default=None, repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)


@dataclass
class Fault:
    pattern: str
    reply: Reply
    remaining: float


@dataclass
class Capture:
    attempts: list[Delivery] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    def fault_for(self, target: str) -> Reply | None:
        for fault in self.faults:
            if fault.remaining > 0 and matches(fault.pattern, target):
                fault.remaining -= 1
                return fault.reply
        return None


class CapturingSender(Sender):
    """Only handlers are really called: they are functions in this process."""

    def __init__(self, connections: Connections, capture: Capture) -> None:
        super().__init__(connections)
        self._capture = capture

    def warm_up(self, target: Target) -> None:
        """There is no connection to prepare."""

    def send(self, target: Target, messages: Sequence[Message[Any]]) -> list[Reply]:
        return [self._send_one(target, message) for message in messages]

    def _send_one(self, target: Target, message: Message[Any]) -> Reply:
        reply = self._capture.fault_for(target.text)
        if reply is None:
            [reply] = super().send(target, [message]) if target.kind is HANDLER else [DELIVERED]
        task = message.task
        self._capture.attempts.append(
            Delivery(
                id=task.id,
                target=target.text,
                payload=json.loads(task.spec.payload),
                at=to_datetime(self.connections.host.now()),
                due_at=to_datetime(task.due),
                attempt=task.ticket.attempt,
                error=reply.error,
                run_id=task.run_id,
                body=message.body,
                target_options=task.options.target_options,
                url=message.endpoint.url if message.endpoint else None,
                headers=endpoint_headers(self.connections, message) if message.endpoint else {},
            )
        )
        return reply
