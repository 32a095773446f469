"""The one executor: claim the ticket, read the row, deliver, complete the record, advance the row.

It delivers only while it holds the ticket's record, and only what a consistent read, made after the
claim, shows to be due. A crash leaves claims that lapse with the invocation, and rows that are still
on their timers. A delivery repeats only if the crash fell between delivering and completing.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from math import ceil
from operator import attrgetter
from typing import Protocol

from duetime.engine.attempts import Attempts
from duetime.engine.decisions import ClaimedTask, Complete, Decision, Leave, Release, Send
from duetime.engine.endpoints import with_endpoints
from duetime.engine.lanes import Lanes
from duetime.engine.rate_limits import with_slots
from duetime.engine.repair import repair
from duetime.engine.results import Results
from duetime.engine.screening import screen
from duetime.engine.services import Services
from duetime.model.outcome import Outcome, Path
from duetime.model.progress import outcome_of
from duetime.model.state import Hint
from duetime.model.target import Target
from duetime.model.times import SECOND, millis
from duetime.platform import metrics
from duetime.platform.host import batched
from duetime.platform.metrics import Recorder
from duetime.storage.rows import Row
from duetime.storage.runs import Claim, ClaimResults, Record
from duetime.targets.sender import batches

# A wave of tasks is claimed and read together, just before it fires. Cancelling is too late from then on.
WAVE_TASKS = 99  # With the brakes, they fill one BatchGetItem.
WAVE_SPAN_MS = 250
CLAIM_LEAD_MS = 200
# This much of the invocation is kept beyond the longest delivery, to record its result.
RECORDING_TIME_MS = 10 * SECOND
# Tasks that have been through two deaths are split into this many groups, and again after each further one.
SUSPECT_GROUPS = 8


class Invocation(Protocol):
    def get_remaining_time_in_millis(self) -> int: ...


class Executor:
    def __init__(
        self, services: Services, invocation: Invocation, recorder: Recorder, path: Path, window_ms: int | None = None
    ) -> None:
        """No delivery starts later than `window_ms` from now, or too late to finish within the invocation."""
        self._services, self._store, self._host = services, services.store, services.host
        self._invocation, self._recorder, self._path = invocation, recorder, path
        self._ends_at = self._host.now() + invocation.get_remaining_time_in_millis()
        self._window_ends_at = self._ends_at if window_ms is None else self._host.now() + window_ms
        self._needed_ms = millis(services.settings.delivery_timeout) + RECORDING_TIME_MS
        self._lanes = Lanes(self._host)
        self._attempts = Attempts(services, self._may_start)
        self._results = Results(services, self._ends_at)

    def run(self, hints: Iterable[Hint]) -> set[str]:
        """Return the ids of the tasks that an error or the deadline left to their timers."""
        self.run_lapsed(self.run_unclaimed(hints))
        return self.left

    @property
    def left(self) -> set[str]:
        return self._results.left

    def run_unclaimed(self, hints: Iterable[Hint]) -> list[tuple[Hint, Record]]:
        """Return those whose claims have lapsed. Any of them may be what killed its last executor."""
        jobs = []
        for wave in _waves(hints, self._host.now()):
            if not self._may_start(max(wave[-1].fire_at, self._host.now())):
                self._results.leave([hint.id for hint in wave])
                continue
            self._host.sleep_until(wave[0].fire_at - CLAIM_LEAD_MS)
            jobs.append(self._host.spawn(self._run_wave, wave))
        return [lapsed for job in jobs for lapsed in job.result()]

    def _may_start(self, at: int) -> bool:
        """The invocation is asked each time, because `duetime dev` cuts it short when it stops."""
        ends_at = self._host.now() + self._invocation.get_remaining_time_in_millis()
        return at <= min(self._window_ends_at, ends_at - self._needed_ms)

    def _run_wave(self, wave: Sequence[Hint]) -> list[tuple[Hint, Record]]:
        claims = self._store.runs.take(wave, self._ends_at)
        self._run_claimed(claims)
        return claims.lapsed

    def run_lapsed(self, lapsed: list[tuple[Hint, Record]]) -> None:
        """Each group runs by itself, so that a death casts suspicion on no task outside it."""
        for group in _groups_by_suspicion(lapsed):
            if not self._may_start(self._host.now() + SECOND):
                self._results.leave([hint.id for hint, _ in group])
                continue
            self._host.gather(partial(self._take_over, alone=len(group) == 1), batched(group, WAVE_TASKS))

    def _take_over(self, wave: list[tuple[Hint, Record]], *, alone: bool) -> None:
        self._run_claimed(self._store.runs.take_over(wave, self._ends_at, alone=alone))

    def _run_claimed(self, claims: ClaimResults) -> None:
        if duplicates := len(claims.completed) + len(claims.taken):
            self._recorder.add(metrics.DUPLICATES_STOPPED, duplicates)
        if claims.failed:
            self._results.leave([hint.id for hint, _ in claims.failed], claims.failed[0][1])
        task_ids = [claim.hint.id for claim in claims.won] + [hint.id for hint, _ in claims.completed]
        if not task_ids:
            return
        read_at = self._host.now()
        try:
            rows, brakes = self._store.rows_and_brakes(task_ids)
        except Exception as error:
            self._results.leave(task_ids, error)
            self._results.release(claims.won)
            return
        self._attempts.note_brakes(brakes, read_at)
        decisions, stale = [], []
        for claim in claims.won:
            row = rows[claim.hint.id]
            if task := row.waiting_on(claim.hint.ticket):
                decisions.append(screen(self._store, ClaimedTask(claim, row, task), brakes))
            else:
                stale.append(claim)
        decisions = with_slots(self._store, with_endpoints(self._services, decisions))
        sends = [decision for decision in decisions if isinstance(decision, Send)]
        # The other tickets are settled on a thread of their own, because the sends are due.
        settling = None
        if len(sends) < len(task_ids):
            settling = self._host.spawn(self._settle_unsent, decisions, stale, claims.completed, rows)
        self._send(sends)
        if settling:
            settling.result()

    def _settle_unsent(
        self, decisions: list[Decision], stale: list[Claim], completed: list[tuple[Hint, Outcome]], rows: dict[str, Row]
    ) -> None:
        # A stale ticket gets no outcome, because its row may yet come back from the TTL stream.
        self._results.release(stale)
        self._apply(decisions)
        waiting = ((rows[hint.id], rows[hint.id].waiting_on(hint.ticket), outcome) for hint, outcome in completed)
        self._results.advance([(row, task, outcome) for row, task, outcome in waiting if task])
        repair(self._services, self._recorder, [*rows.values()])

    def _send(self, sends: list[Send]) -> None:
        """Send each message at its time, and return once the lanes that this opened have closed."""
        for target in {send.message.target.text: send.message.target for send in sends}.values():
            with suppress(Exception):  # The delivery will meet the same error, and report it.
                self._services.sender.warm_up(target)
        waiting = deque(sorted(sends, key=_fire_at))
        lanes = []
        while waiting:
            self._host.sleep_until(_fire_at(waiting[0]))
            now = self._host.now()
            due: dict[Target, list[Send]] = defaultdict(list)
            while waiting and _fire_at(waiting[0]) <= now:
                due[waiting[0].message.target].append(waiting[0])
                waiting.popleft()
            for target, its_sends in due.items():
                for batch in batches(target, [send.message for send in its_sends]):
                    lanes.append(self._lanes.submit(target, partial(self._attempt, target, its_sends[batch])))
        for lane in filter(None, lanes):
            lane.result()

    def _attempt(self, target: Target, batch: Sequence[Send]) -> None:
        self._apply(self._attempts.make(target, batch))

    def _apply(self, decisions: Sequence[Decision]) -> None:
        """Carry out every decision but a `Send`."""
        outcomes, released, rearmed = [], [], []
        left: dict[Exception | None, list[str]] = defaultdict(list)
        for decision in decisions:
            claim, row, task = decision.claimed
            match decision:
                case Complete(claimed, reply, started, ended):
                    outcome = outcome_of(task, reply, self._path, started, ended)
                    self._recorder.attempt(task, outcome)
                    outcomes.append((claimed, outcome))
                case Release(_, state):
                    released.append(claim)
                    rearmed += [(row, state)] if state else []
                case Leave(_, error):
                    released.append(claim)
                    left[error].append(task.id)
        self._results.record(outcomes)
        for error, task_ids in left.items():
            self._results.leave(task_ids, error)
        # Claims go back first. Otherwise the executor that a new timer wakes might find its claim still held.
        self._results.release(released)
        self._results.save(rearmed)


def _groups_by_suspicion(lapsed: list[tuple[Hint, Record]]) -> Iterator[list[tuple[Hint, Record]]]:
    """One death is most likely chance, so its tasks run together. The least suspect go first."""
    for takeovers in sorted({record.takeovers for _, record in lapsed}):
        suspects = [(hint, record) for hint, record in lapsed if record.takeovers == takeovers]
        yield from batched(suspects, ceil(len(suspects) / SUSPECT_GROUPS) if takeovers else len(suspects))


def _fire_at(send: Send) -> int:
    return send.claimed.task.arming.fire_at


def _waves(hints: Iterable[Hint], now: int) -> Iterator[list[Hint]]:
    by_ticket = {(hint.id, hint.ticket): hint for hint in sorted(hints, key=attrgetter("fire_at"))}
    wave: list[Hint] = []
    for hint in sorted(by_ticket.values(), key=attrgetter("fire_at")):
        if wave and (len(wave) == WAVE_TASKS or hint.fire_at - max(wave[0].fire_at, now) > WAVE_SPAN_MS):
            yield wave
            wave = []
        wave.append(hint)
    if wave:
        yield wave
