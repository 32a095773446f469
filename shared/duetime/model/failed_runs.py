"""A series goes on after a run has failed for good, so that run gets a row of its own.

The row holds the run's ticket and error, and is in the failed index. Everything else comes from the series
when the row is read. So an update, a cancel or an erase of the series covers it with no further write.
"""

from dataclasses import replace

from duetime.model.options import Options
from duetime.model.series import history_until
from duetime.model.state import Arming, FailedRun, Origin, Progress, Spec, TaskState, Ticket
from duetime.model.status import Change, Status

_ID_CHARACTERS = 100


def row_id(series_id: str, ticket: Ticket) -> str:
    return f"{series_id[:_ID_CHARACTERS]}@{ticket.run_id(series_id)}"


def with_failed_run(series: TaskState, now: int) -> TaskState:
    """The series, which is to be written together with a row for its present run."""
    ticket = series.ticket
    progress = replace(series.progress, failure_key=series.progress.failure_key or ticket.run_id(series.id)[:12])
    failed = FailedRun(ticket, series.progress.error, now, series.progress.landing)
    return replace(series, progress=progress, failed_runs=(*series.failed_runs, failed))


def with_last_run_apart(series: TaskState) -> TaskState:
    """A series that has failed stands for its last run, until this gives that run a row of its own."""
    if not stands_for_failed_run(series):
        return series
    series = with_failed_run(series, series.progress.finished_at or 0)
    return replace(series, progress=replace(series.progress, last_run_apart=True))


def stands_for_failed_run(task: TaskState) -> bool:
    return task.status is Status.FAILED and not (task.progress.last_run_apart or task.origin.unusable)


def row_for(series: TaskState, run: FailedRun) -> TaskState:
    return TaskState(
        id=row_id(series.id, run.ticket),
        status=Change.KEEP_FAILED_RUN.result,
        ticket=run.ticket,
        spec=Spec(target="", payload="null", options=Options(group=series.options.group)),
        # The row is kept from this time, and so for as long as the record by which its series finds it.
        arming=Arming(fire_at=max(run.failed_at, history_until(series.series, run.ticket.due))),
        progress=Progress(
            error=run.error, finished_at=run.failed_at, failure_key=series.progress.failure_key, landing=run.landing
        ),
        # The first release would retry it as a task of its own, unless it took it for unusable.
        origin=Origin(created_at=run.failed_at, run_of=series.id, unusable=True),
    )


def belongs_to(run: TaskState, series: TaskState | None) -> bool:
    """A cancel drops the series' key, so a later series with the same id does not bring its failed runs back."""
    if series is None or series.status is Status.CANCELLED:
        return False
    return series.progress.failure_key == run.progress.failure_key


def as_shown(run: TaskState, series: TaskState | None) -> TaskState:
    """The failed run as users see it: a one-off task that would send what its series sends now."""
    run = replace(run, origin=replace(run.origin, unusable=False))
    if series and belongs_to(run, series):
        return replace(run, spec=replace(series.spec, series=None))
    return run.after(Change.CANCEL, run.origin.created_at) if run.status is Status.FAILED else run
