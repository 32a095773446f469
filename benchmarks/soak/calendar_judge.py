"""Holds a task against the hours that its calendar had: nothing is sent while closed, and no time goes uncounted."""

from collections.abc import Iterator, Sequence

from benchmarks.soak.evidence import Case, HoursGiven, OnCalendar
from duetime.model.times import SECOND, iso, parse_instant
from duetime.model.views import Task

# An executor goes by hours that it read this long ago, at most. That allows for a stalled request.
READ_AHEAD_MS = 15 * SECOND


def sent_while_closed(case: Case, hours: Sequence[HoursGiven]) -> Iterator[str]:
    for arrival in case.arrivals:
        at = arrival.sent_at
        possible = (each for each in hours if each.asked_at <= at and at - READ_AHEAD_MS <= each.replaced_at)
        if not any(each.is_open(at) for each in possible):
            yield f"it was sent at {iso(at)}, while its calendar was closed"


def uncounted(
    case: Case, asked: OnCalendar, hours: Sequence[HoursGiven], task: Task | None, failed: list[Task]
) -> Iterator[str]:
    if asked.was_stopped:
        return
    if task is None or not task.status.finished:
        yield f"it is still {task.status}" if task else "it is gone"
        return
    taken = {arrival.run_id for arrival in case.arrivals if arrival.answer == "accepted"}
    ended = len(taken | {run.run_id for run in failed})
    if task.recurrence is None:
        may_skip = "skip" in asked.policies and not all(each.is_open(parse_instant(task.due_at)) for each in hours)
        is_skipped = task.status == "done" and "calendar was closed" in (task.error or "")
        if not ended and not (is_skipped and may_skip):
            yield "it was neither delivered nor failed, and nothing allows it to be skipped"
    elif not case.unclear:
        runs, skipped = task.recurrence.runs, task.recurrence.skipped
        doubts = asked.doubts + sum(arrival.interrupted and not arrival.saved for arrival in case.arrivals)
        if abs(runs + skipped - len(asked.times)) > asked.doubts or not ended - doubts <= runs <= ended:
            yield f"of {len(asked.times)} occurrences {ended} ended, but runs is {runs} and skipped {skipped}"
