"""Holds each case against the guarantees."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from benchmarks.soak.evidence import NEVER, Arrival, Case, Promise
from benchmarks.soak.receivers import CAPPED_WEBHOOK, LIMIT_PER_SECOND, LIMITED_WEBHOOK, MAX_IN_FLIGHT
from benchmarks.soak.series_judge import unaccounted
from duetime import Task
from duetime.model.times import SECOND, iso, parse_instant

FAILURES = (
    *("lost", "early", "repeats_unexplained", "after_cancel", "unaccounted"),
    *("unsettled", "saved_only_by_ttl", "saved_late", "over_limit", "overlapping", "not_erased", "while_closed"),
)
EXPLAINED = "repeats_explained"
# A result may wait this long for others to share its request.
MAX_SAVING_DELAY_MS = 250


class Finding(NamedTuple):
    kind: str
    case: Case
    detail: str


def judge_arrivals(case: Case) -> Iterator[Finding]:
    runs: dict[str, list[Arrival]] = defaultdict(list)
    for arrival in case.arrivals:
        runs[arrival.run_id].append(arrival)
        yield from _judge_arrival(case, arrival)
    for attempts in runs.values():
        # A series sends a run that is retried after a replace with its new payload.
        if len({(arrival.due, 0 if case.series else arrival.version) for arrival in attempts}) > 1:
            yield Finding("unaccounted", case, f"different runs share the run_id {attempts[0].run_id[:6]}")
        for before, after in pairwise(attempts):
            if kind := _repeat(before, after):
                yield Finding(kind, case, f"arrived again at {iso(after.at)}")
    if not case.series and len({(its[0].version, its[0].due) for its in runs.values()}) < len(runs):
        yield Finding("repeats_unexplained", case, "one run arrived under two run_ids")
    for before, after in pairwise(sorted(case.arrivals, key=lambda arrival: arrival.sent_at)):
        if case.series and not case.unclear and after.sent_at < before.answered_at < NEVER:
            yield Finding("overlapping", case, f"a run began at {iso(after.sent_at)}, before the last had ended")


def judge_limit(cases: Iterable[Case]) -> Iterator[Finding]:
    limited = (
        (arrival.sent_at, case) for case in cases for arrival in case.arrivals if arrival.address == LIMITED_WEBHOOK
    )
    sent = sorted(limited, key=lambda pair: pair[0])
    for (first, _), (last, case) in zip(sent, sent[LIMIT_PER_SECOND:], strict=False):
        if last - first < SECOND:
            yield Finding("over_limit", case, f"it was sent at {iso(last)}, with the limit used up")


def judge_calls_in_flight(cases: Iterable[Case]) -> Iterator[Finding]:
    capped = ((arrival, case) for case in cases for arrival in case.arrivals if arrival.address == CAPPED_WEBHOOK)
    ends: list[int] = []
    for arrival, case in sorted(capped, key=lambda pair: pair[0].sent_at):
        # A call ends with its answer, or with the death of its sender.
        ends = [*(end for end in ends if end > arrival.sent_at), min(arrival.answered_at, arrival.saving_at)]
        if len(ends) > MAX_IN_FLIGHT:
            yield Finding("over_limit", case, f"it was sent at {iso(arrival.sent_at)}, beside too many others")


def judge_ending(case: Case, task: Task | None, failed: list[Task]) -> Iterator[Finding]:
    """Once all has settled, an accepted task is delivered, or has failed for a reason and kept its payload."""
    for run in failed:
        if (
            run.run_id in {arrival.run_id for arrival in case.arrivals} - case.dead_letters
            and not case.edited_in_flight
        ):
            yield Finding("unaccounted", case, f"the failed run {run.run_id[:6]} never went to the dead-letter queue")
    if case.series:
        if task or not case.cancelled_versions:
            yield from (Finding("unaccounted", case, detail) for detail in unaccounted(case, task, failed))
    elif not case.owed:
        return
    elif task and not task.status.finished:
        yield Finding("lost", case, f"it is still {task.status}")
    elif not any(_kept(case, promise) for promise in case.owed):
        is_listed = any(run.id == case.id and run.error for run in failed)
        if not (task and is_listed and (case.undeliverable or _failed_for_a_reason(case, task))):
            yield Finding("lost", case, f"it was never delivered, and ended as {task.status if task else 'nothing'}")


def _judge_arrival(case: Case, arrival: Arrival) -> Iterator[Finding]:
    promises = [promise for promise in case.promises if promise.covers(arrival)]
    outdated = any(at < arrival.sent_at and arrival.revision < revision for at, revision in case.updates)
    if arrival.at < arrival.due or not (promises or case.series):
        yield Finding("early", case, f"arrived at {iso(arrival.at)}, before any time that was asked for")
    elif (promises and all(arrival.at > promise.withdrawn_at for promise in promises)) or any(
        start < arrival.at < end for start, end in case.quiet
    ):
        yield Finding("after_cancel", case, f"arrived at {iso(arrival.at)}, after it was stopped")
    elif outdated and not case.unclear:
        yield Finding("after_cancel", case, f"arrived at {iso(arrival.at)}, at the target that an update replaced")
    if arrival.answered_at < NEVER and arrival.saving_at - arrival.answered_at > MAX_SAVING_DELAY_MS:
        yield Finding("saved_late", case, f"its result of {iso(arrival.answered_at)} was not saved at once")


def _repeat(before: Arrival, after: Arrival) -> str | None:
    """A repeat has a higher attempt after a failure, or follows a result that a fault kept from being saved."""
    if after.attempt > before.attempt and before.answer != "accepted":
        return EXPLAINED if before.answer == "unheard" else None
    return EXPLAINED if before.interrupted and not before.saved else "repeats_unexplained"


def _kept(case: Case, promise: Promise) -> bool:
    return any(promise.covers(arrival) and arrival.answer != "refused" for arrival in case.arrivals)


def _failed_for_a_reason(case: Case, task: Task) -> bool:
    """Its target refused it. A task must not be failed for a death that was not its doing."""
    if task.finished_at and "retry period ended" in (task.error or ""):
        return parse_instant(task.finished_at) >= case.gives_up_at
    tried = [promise for promise in case.owed if any(map(promise.covers, case.arrivals))]
    return task.payload["version"] in {promise.version for promise in tried}
