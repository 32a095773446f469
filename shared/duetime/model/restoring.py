"""Whether a task that TTL deleted is put back, and in what state."""

from dataclasses import replace

from duetime.model import edits, runs, series_edits
from duetime.model.options import Precision, indexed
from duetime.model.state import Progress, TaskState
from duetime.model.status import Status
from duetime.model.waiting import out_of_line


def restored(task: TaskState, position: str, over: TaskState | None, now: int) -> TaskState | None:
    """A task that TTL deleted, ready to be put back where the poller will find it. None if it is out of date.

    It goes over nothing, or over an older task that was itself restored. It never goes over a user's write.
    A task's age is that of its first deletion. Otherwise an old task would become the newer by expiring twice.
    """
    # A move from before this deletion is not meant for a task that was written after it.
    origin = replace(task.origin, restored_from=task.origin.restored_from or position, moved_to=None)
    if over is not None and not _is_untouched_repeat(over, task):
        if over.origin.restored_from is None or not _is_newer(task, position, over.origin.restored_from):
            return None
        # A user who moved or paused the older task in the meantime meant whatever has this id.
        moved_to = over.origin.moved_to
        if moved_to is not None and over.spec.request_digest == task.spec.request_digest:
            return None  # It repeats a request that has been moved already, and that may have run.
        if moved_to is not None and runs.scheduled_and_extra(task)[0]:
            task = series_edits.move(task, moved_to, task.ticket.generation, now)
            origin = replace(origin, moved_to=moved_to)
        if over.status is Status.PAUSED and task.status is Status.SCHEDULED:
            task = edits.pause(task, over.progress.paused_at or now, by_id=over.progress.paused_by_id) or task
    timer = Precision.POLL if task.arming.fire_at <= now else indexed(task.arming.timer)
    # A task that has been in a line for this long does not join it again. Its line may have no drainer.
    arming = replace(out_of_line(task, now).arming, timer=timer, has_slot=task.arming.held_by is not None)
    return replace(task, arming=arming, origin=origin)


def _is_newer(task: TaskState, position: str, other_from: str) -> bool:
    """A task's second deletion is also newer than what was run from its first."""
    return task.origin.restored_from >= other_from if task.origin.restored_from else position > other_from


def after_group_action(task: TaskState, action: str | None, now: int) -> TaskState:
    """The task with the change to its group that it missed, while its row was in the stream."""
    if action == "pause":
        return (task.status is Status.SCHEDULED and edits.pause(task, now)) or task
    return (action and {"cancel": edits.cancel, "erase": edits.erase}[action](task, task.id, now)) or task


def _is_untouched_repeat(over: TaskState, task: TaskState) -> bool:
    """An application that schedules its series at each start may do so while the row is in the TTL stream.

    That call meant to change nothing, so the row with the counts and the owed runs comes back.
    """
    repeat = over.spec.request_digest == task.spec.request_digest
    repeat = repeat and over.ticket.generation == edits.first_generation(over.spec.request_digest)
    untouched = over.origin.changed_at == over.origin.created_at and over.origin.restored_from is None
    progress = replace(over.progress, landing=None, backlog=(), place=None) if over.options.calendar else over.progress
    waiting = over.status is Status.SCHEDULED and over.ticket.attempt == 1 and progress == Progress()
    return bool(task.series) and repeat and untouched and waiting and over.origin.created_at > task.origin.created_at
