"""What came of one attempt at a task. An outcome is stored under these field names."""

from dataclasses import dataclass, replace
from enum import StrEnum


class Path(StrEnum):
    """Which function ran an attempt."""

    QUEUE = "queue"
    POLL = "poll"
    TTL = "ttl"


class Result(StrEnum):
    DELIVERED = "delivered"
    ERROR = "error"  # The error may pass, so the attempt is worth a retry.
    REJECTED = "rejected"  # The error will not pass.
    EXPIRED = "expired"
    SKIPPED = "skipped"
    CRASHED = "crashed"


@dataclass(frozen=True)
class Reply:
    """The target's answer, or the reason why nothing was sent."""

    result: Result
    error: str | None = None
    retry_after: int = 0
    again_at: int | None = None
    again_payload: str | None = None


DELIVERED = Reply(Result.DELIVERED)
CLOSED = Reply(Result.SKIPPED, "Skipped: its calendar was closed.")


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What a completed idempotency record holds. It is enough for any executor to advance the row."""

    reply: Reply
    path: Path
    started: int
    ended: int
    lateness: int
    waited: int = 0
    occurrence: int | None = None  # The run stood for the occurrence of this unspread time, if not its due time.
    due: int | None = None  # A calendar had moved the run to this time.
    payload_digest: str | None = None  # This is of the payload that `again_payload` was an answer to.

    @property
    def holds_text(self) -> bool:
        """Whether it holds anything that an erase must remove."""
        return bool(self.reply.error or self.reply.again_payload)

    def without_text(self) -> "Outcome":
        return replace(self, reply=replace(self.reply, error=None, again_payload=None), payload_digest=None)
