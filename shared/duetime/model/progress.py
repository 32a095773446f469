"""What the scheduler itself does with a task: whether an attempt is still wanted, and what follows it."""

from dataclasses import replace

from duetime.model import closures, failed_runs, landings, runs
from duetime.model.digest import digest
from duetime.model.options import Precision, indexed
from duetime.model.outcome import CLOSED, Outcome, Path, Reply, Result
from duetime.model.retry import DEFAULT_RETRY
from duetime.model.series import Missed, Series
from duetime.model.spans import Spans
from duetime.model.state import PendingRun, RunKind, TaskState, Ticket
from duetime.model.status import Change
from duetime.model.times import HOUR, MINUTE, iso, millis

# An occurrence that is later than this counts as missed, unless its precision is `ttl`.
MISSED_AFTER_MS = 5 * MINUTE
SKIPPED_AHEAD_MS = 12 * HOUR


def reply_in_place_of_sending(task: TaskState, at: int) -> Reply | None:
    return closures.refusal(task, at) or too_late(task, at)


def too_late(task: TaskState, at: int) -> Reply | None:
    """The reply for an attempt that would start too late to be of use, or None to go ahead."""
    if (expiry := expiry_of(task)) is not None and at > expiry:
        return Reply(Result.EXPIRED, f"Expired: it could not be delivered by {iso(expiry)}.")
    if not (task.series and task.series.missed is Missed.SKIP):
        return None
    following = landings.first_open(runs.ahead(task, run := runs.present(task)), task.placement, task.due)
    overtaken = following is not None and following.at <= at
    if not run.started:
        is_missed = task.options.precision is not Precision.TTL and task.lateness(at) > MISSED_AFTER_MS
        return Reply(Result.SKIPPED) if overtaken or is_missed else None
    is_own_retry = run.kind is RunKind.OCCURRENCE and run.first_attempt == 1
    if overtaken and is_own_retry and runs.has_runs_left(runs.counted(task, runs=1)):
        return Reply(Result.EXPIRED, "Its retry was held up until the next occurrence was due.")
    return None


def advance(task: TaskState, outcome: Outcome) -> TaskState:
    """The state after an attempt. It follows from the outcome and the calendar, so every executor reaches it."""
    return closures.placed(_advanced(task, outcome), outcome.ended)


def _advanced(task: TaskState, outcome: Outcome) -> TaskState:
    reply, run, others = outcome.reply, runs.present(task), task.progress.waiting
    task, failed = _noting(task, reply), False
    following: PendingRun | None = None
    if (retry_at := retry_time(task, outcome)) is not None:
        ticket, timer = run.ticket._replace(attempt=run.ticket.attempt + 1), indexed(task.options.precision)
        following = replace(run.firing_at(retry_at), ticket=ticket, timer=timer, moved=False)
    elif (again_at := _again_at(run, outcome)) is not None:
        task, following = _follow_up(task, run, outcome, again_at)
    elif task.series and not run.kind.extra:
        task, following, failed = _after_occurrence(task, task.series, run, outcome)
    else:
        following, failed = runs.successor(task, run, run.backlog, outcome.ended), _failed(outcome)
    if following is None and not others:
        task = task.after(Change.FAIL if failed else Change.FINISH, outcome.ended)
        # Otherwise giving up this run would mean cancelling the series, and its other failed runs with it.
        return failed_runs.with_last_run_apart(task) if task.progress.failure_key else task
    if failed:
        task = failed_runs.with_failed_run(task, outcome.ended)
    # After an extra run the schedule has its turn, so that a long backfill cannot hold it up.
    scheduled = next((other.ticket for other in others if not other.kind.extra), None)
    return runs.with_runs(task, [following, *others], outcome.ended, first=scheduled)


def retry_time(task: TaskState, outcome: Outcome) -> int | None:
    policy = task.options.retry or DEFAULT_RETRY
    failures = task.ticket.attempt - task.progress.first_attempt + 1
    if outcome.reply.result is not Result.ERROR:
        return None
    if _moved_in_mid_attempt(runs.present(task), outcome):
        return task.arming.fire_at
    at = outcome.ended + max(policy.wait(failures, task.run_id), outcome.reply.retry_after)
    sent_at = placement.forwards(at) if (placement := task.placement) else at
    if failures >= policy.attempts or ((expiry := expiry_of(task)) is not None and sent_at > expiry):
        return None
    if task.series and task.series.missed is not Missed.ALL and not task.progress.kind.extra:
        # An occurrence gives way to the next one rather than hold the series up.
        following = landings.first_open(runs.ahead(task, runs.present(task)), placement, max(task.due, outcome.started))
        if following is not None and sent_at >= following.at and runs.has_runs_left(runs.counted(task, runs=1)):
            return None
    return at


def gives_up(task: TaskState, outcome: Outcome) -> bool:
    """Whether this outcome ends the run undelivered."""
    return _failed(outcome) and retry_time(task, outcome) is None


def is_last(task: TaskState, outcome: Outcome) -> bool:
    """Whether this is the delivery of a one-off task, after which it only remains to mark it done."""
    reply = outcome.reply
    return reply.result is Result.DELIVERED and reply.again_at is None and not (task.series or task.arming.moved)


def outcome_of(task: TaskState, reply: Reply, path: Path, started: int, ended: int) -> Outcome:
    occurrence = runs.occurrence_of(task, runs.present(task))
    return Outcome(
        reply=reply,
        path=path,
        started=started,
        ended=ended,
        lateness=task.lateness(started),
        waited=task.arming.waited_ms,
        occurrence=None if occurrence == task.ticket.due else occurrence,
        due=None if task.due == task.ticket.due else task.due,
        payload_digest=reply.again_payload and digest(task.spec.payload),
    )


def _noting(task: TaskState, reply: Reply) -> TaskState:
    if reply.error != task.progress.error:
        task = replace(task, progress=replace(task.progress, error=reply.error))
    # A series sends only once the tickets that it replaced have ended, and have been counted.
    if task.series and task.origin.replaced_tickets and reply.result in (Result.DELIVERED, Result.ERROR):
        origin = replace(task.origin, replaced_tickets=())
        task = replace(task, origin=origin, progress=replace(task.progress, corrections=()))
    return task


def _moved_in_mid_attempt(run: PendingRun, outcome: Outcome) -> bool:
    return run.moved and outcome.started < run.fire_at


def _again_at(run: PendingRun, outcome: Outcome) -> int | None:
    """A user who moves a task during an attempt that succeeds still gets a run at the new time."""
    if outcome.reply.result is Result.DELIVERED and _moved_in_mid_attempt(run, outcome):
        return run.fire_at
    return outcome.reply.again_at


def _follow_up(task: TaskState, run: PendingRun, outcome: Outcome, at: int) -> tuple[TaskState, PendingRun]:
    following = runs.ahead(task, run)
    if task.series and run.kind is RunKind.OCCURRENCE:
        task, following = _skipping_covered(task, task.series, run, outcome.started)
    ticket = Ticket(max(at, run.ticket.due + 1), run.ticket.generation)
    if run.kind is RunKind.BACKFILL:  # It shares its generation with the schedule, whose tickets it must not take.
        ticket = ticket._replace(generation=digest(*run.ticket.run))
    kind = run.kind if run.kind.extra else RunKind.FOLLOW_UP
    follow_up = PendingRun(ticket=ticket, fire_at=ticket.due, timer=task.options.precision, kind=kind)
    # A user's update in mid-run wins over a payload that the handler made from the old one.
    if outcome.reply.again_payload and outcome.payload_digest in (None, digest(task.spec.payload)):
        task = replace(task, spec=replace(task.spec, payload=outcome.reply.again_payload))
    return task, runs.followed_by(follow_up, following)


def _after_occurrence(
    task: TaskState, series: Series, run: PendingRun, outcome: Outcome
) -> tuple[TaskState, PendingRun | None, bool]:
    """The task with its new counts, its next occurrence, and whether this one is to be kept as failed."""
    if outcome.reply == CLOSED:
        return _after_closed_occurrence(task, run, outcome.started)
    latest = _still_wanted(task, series, run, outcome)
    skipped = outcome.reply.result is Result.SKIPPED or (latest is not None and not run.started)
    task = runs.counted(task, runs=not skipped, skipped=skipped)
    task, following = _skipping_covered(task, series, run, outcome.started if latest is None else latest - 1)
    successor = runs.successor(task, run, following, outcome.started) if runs.has_runs_left(task) else None
    return task, successor, _failed(outcome) and not skipped


def _after_closed_occurrence(task: TaskState, run: PendingRun, now: int) -> tuple[TaskState, PendingRun | None, bool]:
    """It stands in for the closed times of the next hours too, so that a frequent series costs little while closed."""
    placement, following = task.placement, runs.ahead(task, run)
    until = min(now + SKIPPED_AHEAD_MS, placement.times.next_open(run.due).opens - 1) if placement else run.due
    task = closures.counting_early(task, following, until, now)
    following, covered = landings.without(following, placement, until, after=run.due - 1)
    task = runs.counted(task, skipped=1 + covered)
    return task, runs.successor(task, run, following, now) if runs.has_runs_left(task) else None, False


def _skipping_covered(task: TaskState, series: Series, run: PendingRun, until: int) -> tuple[TaskState, Spans]:
    """Count the occurrences that this run stands in for as skipped, and return the rest."""
    *backlog, schedule = following = runs.ahead(task, run)
    if run.kind is RunKind.FOLLOW_UP:
        return task, following  # What passed while the series waited for it is missed, and `missed` decides.
    task = closures.counting_early(task, following, run.due, max(until, run.due))
    if series.missed is Missed.ALL:  # A run that was moved later stands in for those that it passed.
        owed, merged = runs.without_same_landing(task, run, tuple(backlog))
        rest, passed = landings.without((schedule,), task.placement, run.due)
        return runs.counted(task, skipped=merged + passed), (*owed, *rest)
    following, covered = landings.without(following, task.placement, max(until, run.due))
    return runs.counted(task, skipped=covered), following


def _still_wanted(task: TaskState, series: Series, run: PendingRun, outcome: Outcome) -> int | None:
    """Where an occurrence was too late to run, this finds the latest one behind it that is not."""
    window = {Result.SKIPPED: MISSED_AFTER_MS, Result.EXPIRED: _expires_after(task)}.get(outcome.reply.result)
    if window is None or series.missed is Missed.ALL:
        return None
    following, latest, after = runs.ahead(task, run), None, max(task.due, outcome.started - window)
    while (landed := landings.first(following, task.placement, after)) and landed.at <= outcome.started:
        latest = after = landed.at
    return latest


def _failed(outcome: Outcome) -> bool:
    return outcome.reply.result not in (Result.DELIVERED, Result.SKIPPED)


def _expires_after(task: TaskState) -> int | None:
    """A retry by hand or a backfill does not expire, because the user has said that it is still wanted."""
    length, progress = task.options.expires_after, task.progress
    return millis(length) if length and progress.first_attempt == 1 and progress.kind is not RunKind.BACKFILL else None


def expiry_of(task: TaskState) -> int | None:
    return None if (length := _expires_after(task)) is None else task.due + length
