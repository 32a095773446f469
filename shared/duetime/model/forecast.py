"""What will become of a task if every attempt succeeds at once, by the rules that the executor follows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from duetime.model import closures, progress
from duetime.model.outcome import CLOSED, DELIVERED, Outcome, Path, Reply
from duetime.model.state import TaskState
from duetime.model.status import Status


class Step(NamedTuple):
    at: int
    task: TaskState
    reply: Reply
    skipped: int  # So many occurrences are counted as skipped with this step.


def steps(task: TaskState, now: int) -> Iterator[Step]:
    """Closed times that are skipped one after another make one step."""
    task = closures.placed(task, now)
    while task.status is Status.SCHEDULED:
        at = now = max(task.arming.fire_at, now)
        reply = progress.reply_in_place_of_sending(task, at) or DELIVERED
        if reply == CLOSED and task.placement:
            now = max(now, task.placement.times.next_open(task.due).opens - 1)
        outcome = Outcome(reply=reply, path=Path.QUEUE, started=now, ended=now, lateness=0)
        before, task = task, replace(progress.advance(task, outcome), failed_runs=())
        yield Step(at, before, reply, task.progress.skipped - before.progress.skipped)
