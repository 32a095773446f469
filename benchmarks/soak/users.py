"""Users. Each looks after one task id, writes down what they are told, and asks again when told nothing."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from benchmarks.soak.evidence import NEVER, Case, Promise
from benchmarks.soak.receivers import CAPPED_WEBHOOK, ENDPOINT, LIMITED_WEBHOOK, QUEUE, UNSTEADY_WEBHOOK, WEBHOOK
from benchmarks.soak.world import World
from duetime import AwsError, Task, TaskConflict, TaskNotFound
from duetime.engine.executor import CLAIM_LEAD_MS
from duetime.model.times import MINUTE, SECOND, iso, parse_instant
from duetime.platform.aws import AWS_ERRORS

T = TypeVar("T")

RETRY = {"attempts": 4, "backoff": "3s", "factor": 2}
# This is long enough for a task to wait at a closed gate, and shorter than some outages.
PATIENT_RETRY, PATIENCE_MS = {"attempts": 11, "backoff": "3s", "factor": 2, "max_backoff": "3m"}, 15 * MINUTE
TARGETS = {QUEUE: 50, WEBHOOK: 26, LIMITED_WEBHOOK: 7, CAPPED_WEBHOOK: 5, UNSTEADY_WEBHOOK: 7, ENDPOINT: 5}


class User:
    """Schedules a one-off task through the client."""

    tempers = {"takes": 850, "flaky": 70, "hangs": 25, "rejects": 30, "moody": 20, "poison": 5}  # noqa: RUF012
    steps: tuple[int, ...] = (50, 20, 15, 10, 5)  # These weigh the numbers of actions that follow the first.

    def __init__(self, world: World, skew: int, task_id: str, busy_seconds: list[int]) -> None:
        self.world, self.dice, self.skew, self.scheduler = world, world.dice, skew, world.scheduler(skew)
        self._busy_seconds = busy_seconds
        self.case = world.cases[task_id] = Case(task_id, self.dice.choices(["exact", "poll", "ttl"], [6, 3, 1])[0])
        [self.temper] = self.dice.choices([*self.tempers], [*self.tempers.values()])
        [self.target] = self.dice.choices([*TARGETS], [*TARGETS.values()])
        if self.temper in ("hangs", "poison", "moody") and self.target not in (LIMITED_WEBHOOK, CAPPED_WEBHOOK):
            self.target = WEBHOOK
        self.target = UNSTEADY_WEBHOOK if (self.target, self.temper) == (ENDPOINT, "rejects") else self.target
        self.retry_policy: dict[str, Any] = RETRY
        if self.target == ENDPOINT or (self.target == UNSTEADY_WEBHOOK and self.dice.random() < 0.8):
            self.retry_policy, self.case.gives_up_at = PATIENT_RETRY, world.host.now() + PATIENCE_MS - MINUTE
        self.case.undeliverable = self.temper == "poison"
        self.group = task_id if self.dice.random() < 0.1 else None
        self.latest = Promise(0, 0)
        self._request: dict[str, Any] | None = None  # This is the last one, while a repeat of it would mean the same.
        self._paused = False
        self._revision = 0
        self.may_have_copy = False  # Another row of the latest version may be in the TTL stream.
        self.told_of_no_task = False
        self.unanswered = self.in_flight = False  # These say how the last call went.
        self._pauses: list[list[int]] = []

    def live(self) -> None:
        self.create()
        for step in range(self.dice.choices(range(len(self.steps)), self.steps)[0]):
            self._bide_time(hurried=step > 0)
            self._tempt_ttl()
            self.dice.choice(self.actions())()
            self._tempt_ttl()
        if self._paused:
            self.world.sleep(self.dice.randint(0, 3 * MINUTE))
            self.resume()

    def actions(self) -> list[Callable[[], None]]:
        stops = [self.dither, self.cancel, self.erase, self.pause, self.cancel_group if self.group else self.cancel]
        replaces = [self.replace, self.replace_between_deletions]
        return [self.repeat, *replaces, self.resume, self.retry, self.reschedule, self.update, self.run_now, *stops]

    def create(self) -> None:
        promise = self.new_promise(self.pick_time())
        self._request = self._fields(promise)
        self.offer(promise)
        self.ask(f"create {self.describe(promise)}", lambda: self.scheduler.schedule(**self._fields(promise)))
        self.case.owed = [promise]

    def repeat(self) -> None:
        if (request := self._request) is not None:
            self.ask("repeat the create", lambda: self.scheduler.schedule(**request))

    def replace(self) -> None:
        def attempt() -> Task:
            # Often for the very same time, which only the generation tells apart.
            due = self.latest.due if self.dice.random() < 0.4 else self.pick_time()
            self.offer(promise := self.new_promise(due))
            self.world.note(self.case.id, f"user sends {self.describe(promise)}")
            return self.scheduler.schedule(**self._fields(promise), replace=True)

        self._request = None
        self.ask("replace", attempt)
        self.case.owed, self._paused = [self.latest], False

    def replace_between_deletions(self) -> None:
        """TTL deletes the task and then its replacement, so that the stream holds two tasks with one id."""
        struck = self.world.strikes("ttl_around_replace", 1)
        if struck:
            self.world.expire_row(self.case.id)
        self.replace()
        if struck:
            self.world.expire_row(self.case.id)

    def dither(self) -> None:
        self.replace()
        self.cancel()

    def reschedule(self) -> None:
        before = [*self.case.promises]

        def attempt() -> Task:
            due = self.pick_time() + self.dice.randint(1, 999)
            self.end_quiet(pauses=False)
            # The move applies to whichever version is stored.
            for version in dict.fromkeys(promise.version for promise in before):
                self.case.promises.append(Promise(version, due))
            self.world.note(self.case.id, f"user sends a move to {iso(due)[11:]}")
            try:
                return self.scheduler.reschedule(self.case.id, at=iso(due))
            except AwsError:
                self.case.owed += [Promise(promise.version, due) for promise in self.case.owed]
                raise

        self._request = None
        if task := self.ask("reschedule", attempt):
            moved = parse_instant(task.next_attempt_at or task.due_at)
            if task.attempt > 1:  # A run that has been attempted keeps its due time, and only its retry moves.
                self.case.quiet += [[self.world.host.now(), moved]] * (
                    not task.in_flight and task.status == "scheduled"
                )
                return
            if not task.in_flight:
                self.withdraw([promise for promise in before if promise.version == task.payload["version"]])
            self.latest = Promise(self.latest.version, moved)
            self.case.owed = [Promise(version, moved) for version in {promise.version for promise in self.case.owed}]

    def run_now(self) -> None:
        """The new due time is the caller's clock at some moment of the call, which only its answer tells."""
        self._request = None
        self.end_quiet(pauses=False)
        began = self.world.host.now()
        task = self.ask("run_now", lambda: self.scheduler.run_now(self.case.id))
        if task or self.unanswered:
            length = self.world.host.now() - began
            moved = [
                Promise(version, began + self.skew, length)
                for version in {promise.version for promise in self.case.promises}
            ]
            self.case.promises += moved
            self.case.owed += [promise for promise in moved if promise.version in {p.version for p in self.case.owed}]

    def update(self) -> None:
        """It moves the task to a new address, by which arrivals show whether they have the change."""
        self._request, self._revision = None, self._revision + 1
        self.target = (
            f"{self.target.partition('?')[0] if self.target.startswith('https') else WEBHOOK}?{self._revision}"
        )
        task = self.ask(
            f"update to revision {self._revision}", lambda: self.scheduler.update(self.case.id, target=self.target)
        )
        if task and not task.in_flight:
            self.case.updates.append((self.world.host.now(), self._revision))

    def cancel(self) -> None:
        began, answer = self.world.host.now(), self.ask("cancel", lambda: self.scheduler.cancel(self.case.id))
        self.stopped(began, answer.outcome if answer else None)

    def erase(self) -> None:
        began, answer = self.world.host.now(), self.ask("erase", lambda: self.scheduler.erase(self.case.id))
        self.stopped(began, answer.outcome if answer else None)
        self.case.erased = True

    def cancel_group(self) -> None:
        self._request = None
        was_in_stream = self.case.id in self.world.in_stream
        report = self.ask("cancel its group", lambda: self.scheduler.cancel_group(self.case.id))
        # A row in the TTL stream is cancelled as it comes back, and the report cannot count it.
        if report and (report.changed or self.unanswered or was_in_stream or self.case.id in self.world.in_stream):
            self.case.owed = []
        if report and report.changed and not report.in_flight and not self.case.unclear:
            self.case.quiet.append([self.world.host.now(), NEVER])

    def stopped(self, began: int, outcome: str | None) -> None:
        """Take note of the answer to a cancel or an erase."""
        self._request = None
        self.may_have_copy |= outcome in ("not_found", "in_flight")
        self.told_of_no_task |= outcome == "not_found"
        if outcome not in (None, "in_flight"):
            self.case.quiet.append([self.world.host.now(), NEVER])
        if outcome == "cancelled":
            self.withdraw([promise for promise in self.case.promises if promise.version == self.latest.version])
        if outcome != "already_ran" or len(self.case.promises) > 1 or self.case.arrivals or self.case.undeliverable:
            self.case.owed = []

    def pause(self) -> None:
        self._paused, self._request = True, None
        if (task := self.ask("pause", lambda: self.scheduler.pause(self.case.id))) and not task.in_flight:
            self._pauses.append([self.world.host.now(), NEVER])
            self.case.quiet.append(self._pauses[-1])

    def end_pauses(self) -> None:
        for period in self._pauses:
            period[1] = min(period[1], self.world.host.now())

    def resume(self) -> None:
        self.end_pauses()
        self.case.to_resume = self.ask("resume", lambda: self.scheduler.resume(self.case.id)) is None
        self._paused = False

    def retry(self) -> None:
        self._request = None
        self.end_quiet(pauses=False)
        self.ask("retry", lambda: self.scheduler.retry(self.case.id))

    def ask(self, what: str, request: Callable[[], T]) -> T | None:
        """Return None if the request was refused."""
        self.unanswered = self.in_flight = False
        while True:
            try:
                answer = request()
            except (TaskConflict, TaskNotFound) as refusal:
                self.world.note(self.case.id, f"{what}: {refusal}")
                if "Try again" not in str(refusal):
                    return None
            except (AwsError, *AWS_ERRORS):
                self.world.note(self.case.id, f"{what}: no answer")
                self.unanswered = self.case.edited_in_flight = True
            else:
                self.world.note(self.case.id, f"{what}: {_summary(answer)}")
                self.in_flight = getattr(answer, "in_flight", False)
                self.case.edited_in_flight |= bool(self.in_flight)
                return answer
            self.world.sleep(self.dice.randint(100, 3 * SECOND))

    def next_due(self) -> int:
        return self.latest.due

    def pick_time(self) -> int:
        now, luck = self.world.host.now(), self.dice.random()
        crowded = [second for second in self._busy_seconds if second > now][:3]
        if luck < 0.5 and crowded:
            return self.dice.choice(crowded)
        ahead = (-MINUTE, 5 * SECOND) if luck < 0.6 else (0, 4 * MINUTE) if luck < 0.85 else (0, 30 * MINUTE)
        return now + self.dice.randint(*ahead)

    def new_promise(self, due: int) -> Promise:
        self.latest = Promise(self.latest.version + 1, due)
        return self.latest

    def offer(self, promise: Promise) -> None:
        """From the moment that a request is sent, it may take effect."""
        self.case.promises.append(promise)
        self.end_quiet()

    def withdraw(self, promises: list[Promise], allowance: int = 0) -> None:
        for promise in promises:
            promise.withdrawn_at = min(promise.withdrawn_at, self.world.host.now() + allowance)

    def end_quiet(self, *, pauses: bool = True) -> None:
        """A new task ends every quiet time. Without `pauses`, only the wait for a moved retry ends."""
        self.case.erased &= not pauses
        for period in self.case.quiet:
            if pauses or period[1] < NEVER:
                period[1] = min(period[1], self.world.host.now())

    def payload(self, promise: Promise) -> dict[str, Any]:
        return {"version": promise.version, "temper": self.temper}

    def describe(self, promise: Promise) -> str:
        return f"v{promise.version} ({self.case.precision}, {self.temper}) for {iso(promise.due)[11:]}"

    def _fields(self, promise: Promise) -> dict[str, Any]:
        what = {"target": self.target, "payload": self.payload(promise), "id": self.case.id, "at": iso(promise.due)}
        return what | {"precision": self.case.precision, "retry": self.retry_policy, "group": self.group}

    def _bide_time(self, *, hurried: bool) -> None:
        """Mostly act just as an executor claims, reads, delivers or records the task."""
        luck, host = self.dice.random(), self.world.host
        if hurried and luck < 0.5:
            return
        if luck < 0.8 and self.next_due() > host.now():
            around = self.dice.choice(
                [(-CLAIM_LEAD_MS - 25, -CLAIM_LEAD_MS + 25), (-CLAIM_LEAD_MS, 300), (-5 * SECOND, 0), (-10 * SECOND, 0)]
            )
            host.sleep_until(self.next_due() + self.dice.randint(*around))
        else:
            self.world.sleep(self.dice.randint(0, 4 * MINUTE))

    def _tempt_ttl(self) -> None:
        if self.world.strikes("ttl_mid_edit", 0.12):
            self.world.expire_row(self.case.id)


def _summary(answer: object) -> str:
    if isinstance(answer, Task):
        flags = [name for name in ("created", "in_flight") if getattr(answer, name)]
        return " ".join([answer.status, json.dumps(answer.payload), *flags])
    return str(getattr(answer, "outcome", "no such row" if answer is False else "ok"))
