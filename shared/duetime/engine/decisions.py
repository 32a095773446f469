"""What the executor's steps decide for a claimed ticket. The steps write no row; the executor applies these."""

from typing import Any, NamedTuple

from duetime.model.digest import digest
from duetime.model.outcome import Reply
from duetime.model.state import TaskState
from duetime.storage.rows import Row
from duetime.storage.runs import Claim
from duetime.targets.driver import Message


class ClaimedTask(NamedTuple):
    """A claimed ticket, with the row and the task that were read after the claim."""

    claim: Claim
    row: Row
    task: TaskState


class Slot(NamedTuple):
    """When a limit lets a task start."""

    key: str
    at: int
    not_after: int
    holds_permit: bool


class Send(NamedTuple):
    """Send the message in its slot, or else at the task's firing time."""

    claimed: ClaimedTask
    message: Message[Any]
    slot: Slot | None = None

    @property
    def at(self) -> int:
        return self.slot.at if self.slot else self.claimed.task.arming.fire_at

    @property
    def permit(self) -> str:
        """What a gate knows this call by."""
        return digest(self.claimed.claim.owner, self.claimed.task.id, size=6)


class Complete(NamedTuple):
    """The attempt is over. Complete its record, and advance its row."""

    claimed: ClaimedTask
    reply: Reply
    started: int
    ended: int


class Release(NamedTuple):
    """Give the ticket back unspent. If a state is given, arm the row with it."""

    claimed: ClaimedTask
    rearmed: TaskState | None = None


class Wait(NamedTuple):
    """Give the ticket back unspent, and put the task in the line of the gate with this key."""

    claimed: ClaimedTask
    key: str
    until: int | None = None


class Leave(NamedTuple):
    """Give the ticket back unspent, because of an error or for lack of time. Its timers will bring it again."""

    claimed: ClaimedTask
    error: Exception | None = None


Decision = Send | Complete | Release | Wait | Leave
