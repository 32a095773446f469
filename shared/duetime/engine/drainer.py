"""Takes from the head of each line what its gate allows, and runs it.

One drainer at a time has the turn at a line, which keeps the tasks in order. The limits do not depend on that, because
every task is claimed and passes the gate as it would anywhere else. A drainer that dies is relieved like any other.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from duetime.engine.executor import Executor
from duetime.engine.line import OWN_CALLS, ROUND_MS, Line
from duetime.engine.rate_limits import MAX_REQUEST_MS, REQUESTS_AHEAD
from duetime.engine.services import Services
from duetime.model import waiting
from duetime.model.brakes import Brakes
from duetime.model.gates import HORIZON_MS, TURN_MS, Cause, Gate, cause_of
from duetime.model.state import Hint
from duetime.model.times import SECOND
from duetime.platform import metrics
from duetime.platform.aws import describe
from duetime.platform.host import Job

MIN_ROUND_MS = 20
MAX_ERRORS = 5


class Drainer:
    def __init__(self, services: Services, executor: Executor, recorder: metrics.Recorder) -> None:
        self._services, self._executor, self._recorder = services, executor, recorder
        self._store, self._host, self._gates = services.store, services.host, executor.deliveries.gates
        self._deliveries = executor.deliveries
        self._requests_ms: deque[int] = deque(maxlen=2)
        self._token = self._host.token()
        self._lines: dict[str, Line] = {}
        self._jobs: list[Job[None]] = []
        self._brakes = Brakes()

    def run(self, wakes: Iterable[Hint]) -> None:
        """Each of these names a line, and the time at which to take a turn at it."""
        host, later, errors = self._host, sorted(wakes, key=lambda wake: wake.fire_at), 0
        while (later or self._lines) and errors < MAX_ERRORS and self._executor.may_start(host.now() + HORIZON_MS):
            began = host.now()
            call_ended = self._deliveries.permit_returned = host.signal()
            due = [*dict.fromkeys(wake.id for wake in later if wake.fire_at <= began and wake.id not in self._lines)]
            try:
                self._round(due)
                later = [wake for wake in later if wake.fire_at > began]
            except Exception as error:
                self._services.log.error("A line could not be drained", error=describe(error))
                errors += 1
            if later or self._lines:
                next_round = min([began + ROUND_MS, *(wake.fire_at for wake in later[:1])])
                call_ended.wait(max(0, next_round - host.now()) / SECOND)
                host.sleep_until(began + MIN_ROUND_MS)
        for key in self._lines:
            self._gates.note(key, self._ending_turn)
        self._gates.save()
        for job in self._jobs:
            job.result()

    def _round(self, woken: list[str]) -> None:
        """Tasks are claimed straight after the gates are read, so that a drainer who relieves this one sees them."""
        if not (keys := [*self._lines, *woken]):
            return
        if any(cause_of(key) is Cause.BRAKE for key in keys):
            self._brakes = self._store.control.read_brakes()
        if any(cause_of(key) is Cause.BRAKE for key in woken):
            self._store.control.read_cursor()  # It tells under how many shards such a line may be filed.
        began = self._host.now()
        self._gates.learn(self._store.control.gates.read(keys))
        self._requests_ms.append(min(self._host.now() - began, MAX_REQUEST_MS))
        self._run_lines([*self._lines.values()])
        self._host.gather(self._begin_turn, woken)
        self._run_lines([self._lines[key] for key in woken if key in self._lines])
        self._host.gather(self._look_after, [*self._lines.values()])
        self._gates.save()

    def _run_lines(self, lines: list[Line]) -> None:
        own, others, now = list[Hint](), list[Hint](), self._host.now()
        lag_ms = REQUESTS_AHEAD * min(self._requests_ms)  # One slow request is not taken for a slow DynamoDB.
        for line in filter(self._has_turn, lines):
            gate, busy = self._gates[line.key], self._deliveries.in_lanes(line.key)
            for task_id in self._deliveries.still_in_line(line.taken):
                if not gate.closed:
                    line.put_back(task_id)
            if busy >= OWN_CALLS and not gate.closed:
                self._gates.note(line.key, lambda gate: replace(gate, is_shared=True))
            own += line.take_overdue(busy, now)
            (others if line.is_shared(self._gates[line.key], now) else own).extend(line.take(gate, now, lag_ms))
        if own:
            job, lapsed = self._executor.start(own)
            self._jobs.append(job)
            others += lapsed  # One of them may kill its executor, so they are run elsewhere, with nothing beside them.
        self._let_through(others)

    def _has_turn(self, line: Line) -> bool:
        return self._gates[line.key].drainer == self._token and line.key not in self._brakes.keys_applied

    def _begin_turn(self, key: str) -> None:
        gate = self._gates[key]
        if gate.in_turn(self._host.now()) or key in self._brakes.keys_applied:
            return
        line = Line(self._store, key, gate)
        read = partial(line.read, gate, whole=line.sweeps)
        take_turn = partial(self._gates.change, key, partial(self._beginning_turn, line))
        # Most lines that a tick asks about are empty. Those are only read.
        steps: list[Callable[[], object]] = [read, take_turn] if gate.has_line else [read]
        self._host.gather(lambda step: step(), steps)
        if line.entries and not gate.has_line:
            take_turn()
        elif not gate.has_line and self._store.control.gates.unlist_line(key):
            self._gates.note(key, lambda gate: replace(gate, trouble=gate.trouble and gate.trouble.lapsed()))
        if not self._has_turn(line):
            return
        if line.sweeps and gate.failing and cause_of(key) is Cause.DESTINATION:
            self._recorder.add(metrics.FAILING_DESTINATIONS)
        if self._host.now() - gate.turn_at < 2 * TURN_MS:
            line.pass_over_claimed(gate)
        self._lines[key] = line

    def _look_after(self, line: Line) -> None:
        gate, now = self._gates[line.key], self._host.now()
        if self._has_turn(line):
            if line.is_stale(gate, now):
                line.read(gate)
            self._gates.note(line.key, partial(_with_line, not line.is_empty(now), now))
        if not self._has_turn(line) or line.is_over(gate, now):
            self._gates.note(line.key, self._ending_turn)
            del self._lines[line.key]

    def _let_through(self, hints: list[Hint]) -> None:
        rows, now = self._store.tasks.read([hint.id for hint in hints]), self._host.now()
        held = ((row, row.waiting_on(hint.ticket)) for row, hint in zip(rows, hints, strict=True))
        self._store.tasks.save(
            [(row, waiting.let_through(task, now)) for row, task in held if task and task.arming.held_by]
        )

    def _beginning_turn(self, line: Line, gate: Gate) -> Gate:
        now = self._host.now()
        if gate.in_turn(now):
            return gate
        return replace(gate, drainer=self._token, turn_at=now, swept_at=now if line.sweeps else gate.swept_at)

    def _ending_turn(self, gate: Gate) -> Gate:
        return replace(gate, drainer=None) if gate.drainer == self._token else gate


def _with_line(has_line: bool, now: int, gate: Gate) -> Gate:
    """A ramp starts when a drainer first finds the gate open, and ends with the line."""
    ramp_from = (gate.ramp_from or now) if has_line and not (gate.closed or gate.pace) else None
    return replace(gate, has_line=has_line, ramp_from=ramp_from, is_shared=gate.is_shared and has_line)
