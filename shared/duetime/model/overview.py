"""What `status` shows: what is about to run, what is late, what waits and what fails."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from duetime.model.filters import destination_of
from duetime.model.gates import Cause, Gate
from duetime.model.state import TaskState
from duetime.model.views import Timestamp, View

GateState = Literal["brake", "limit", "failing", "disabled", "catching up"]


class WaitingLine(View):
    gate: GateState = Field(description="Why its tasks wait.")
    name: str = Field(description="A brake's pattern, a limit_key, a site, or the target of the first task.")
    waiting: int
    oldest: Timestamp | None = Field(description="When the first task was to be sent.")
    since: Timestamp | None = Field(description="When the brake was applied, or the failures began.")


class ErrorCount(View):
    destination: str
    error: str = Field(description="Its first sentence.")
    tasks: int


class Overview(View):
    due_soon: int = Field(description="The exact and poll tasks of the next 15 minutes.")
    overdue: int = Field(description="Those that are over two minutes late, and wait at no gate.")
    lines: list[WaitingLine]
    retrying: list[ErrorCount]
    failed: list[ErrorCount]
    unseen: list[str] = Field(description="What the counts leave out.")


def state_of(cause: Cause, gate: Gate) -> GateState:
    if cause is Cause.LIMIT:
        return "limit"
    return "disabled" if gate.disabled else "failing" if gate.failing else "catching up"


def error_counts(tasks: Iterable[TaskState]) -> list[ErrorCount]:
    """The commonest come first. What follows an error's first sentence often differs for each task."""
    counts = Counter((destination_of(task), (task.progress.error or "").split(". ")[0]) for task in tasks)
    return [
        ErrorCount(destination=destination, error=error.removesuffix("."), tasks=count)
        for (destination, error), count in counts.most_common()
    ]
