"""What becomes of a task when duetime.toml has, changes or drops its schedule.

The file owns a task whose request digest has its mark. `update` and `pause` keep that digest. `replace` does not,
and so gives the id to the caller.
"""

from dataclasses import replace
from typing import NamedTuple

from duetime.errors import TaskConflict
from duetime.model import edits, runs, series_edits
from duetime.model.digest import digest
from duetime.model.options import Precision
from duetime.model.payload import SORTED_JSON
from duetime.model.request import Plan
from duetime.model.state import TaskState
from duetime.model.status import Status

_MARK = "file:"


class Digests(NamedTuple):
    timing: str
    whole: str


def marked(plan: Plan) -> Plan:
    return replace(plan, spec=replace(plan.spec, request_digest=_MARK + plan.digest))


def is_owned(task: TaskState) -> bool:
    return task.spec.request_digest.startswith(_MARK)


def digests(plan: Plan) -> Digests:
    timing = {name: value for name, value in vars(plan.spec.series).items() if value and name != "missed"}
    return Digests(digest(SORTED_JSON.encode(timing)), plan.digest)


def kept(task: TaskState | None, name: str, plan: Plan, applied: Digests | None, now: int) -> TaskState | None:
    """`applied` is the entry as it was last applied. A series that has ended starts again only on a new timing."""
    spec, wanted = plan.spec_for(name, now), digests(plan)
    assert spec.series
    same_timing = applied is not None and applied.timing == wanted.timing
    can_end = bool(spec.series.end or spec.series.max_runs)
    if task is None:
        # Its row may have outlived the retention. That of a `ttl` task is also gone for a moment at each run.
        if (same_timing and can_end) or (applied == wanted and spec.options.precision is Precision.TTL):
            return None
    elif not is_owned(task):
        if task.status not in (Status.DONE, Status.CANCELLED):
            raise TaskConflict(
                f"The id {name!r} belongs to a task that duetime.toml did not make. Rename the schedule, or cancel "
                "that task."
            )
        if same_timing and spec.series.max_runs:
            return None
    elif not task.status.finished:
        if task.spec.request_digest == plan.digest:
            return None
        return edits.update(task, plan.spec_continuing(task, task.series.start if task.series else now, now), now)
    elif same_timing and task.status is Status.CANCELLED:
        if spec.series.max_runs:
            return None
    elif same_timing and (can_end or applied == wanted):
        # It stays ended, but a retry of its failed runs must go where the file now says.
        return (
            None if task.spec.request_digest == plan.digest else replace(task, spec=replace(spec, series=task.series))
        )
    return _started(task, name, plan, same_timing, now)


def _started(task: TaskState | None, name: str, plan: Plan, goes_on: bool, now: int) -> TaskState | None:
    """One that somebody stopped goes on from its next occurrence, in its old phase, and does not fire now."""
    since, own = now, task if goes_on and task and is_owned(task) else None
    if goes_on:
        offset = series.offset if (series := plan.spec_for(name, now).series) else 0
        start = now - 1
        if own and own.status is Status.CANCELLED:
            # A run that was moved earlier has dealt with an occurrence that still lies ahead.
            following = own.ticket.due if own.progress.place is None else own.progress.place + 1
            since, start = max(now, following - offset), own.ticket.due - offset
        plan = replace(plan, spec=plan.spec_for(name, own.series.start if own and own.series else start))
    if (series := plan.spec_for(name, now).series) is None or series.first_from(since) is None:
        return None
    started = plan.state(name, edits.derived_generation(plan, task), since)
    started = series_edits.succeeding(replace(started, origin=replace(started.origin, created_at=now)), task, now)
    return runs.counted(started, runs=own.progress.runs, skipped=own.progress.skipped) if own else started


def dropped(task: TaskState | None, name: str, applied: Digests | None, now: int) -> TaskState | None:
    """A missing row may be on its way through the TTL stream, so it is cancelled too."""
    return edits.cancel(task, name, now) if (is_owned(task) if task else applied) else None
