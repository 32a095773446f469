"""A user whose task has a calendar, which opens and closes every few minutes and keeps being changed."""

import re
from collections.abc import Callable
from typing import Any

from benchmarks.soak.evidence import NEVER, OnCalendar, Promise
from benchmarks.soak.receivers import QUEUE, WEBHOOK
from benchmarks.soak.users import User
from benchmarks.soak.world import CALENDARS
from duetime.model.times import MINUTE, SECOND, iso

POLICIES = ("next", "previous", "skip")


class CalendarUser(User):
    tempers = {"takes": 50, "flaky": 25, "moody": 15, "rejects": 5, "hangs": 5}  # noqa: RUF012
    steps = (25, 25, 25, 15, 10)
    _asked: OnCalendar

    def actions(self) -> list[Callable[[], None]]:
        edits = [self.pause, self.resume, self.update, self.change_policy, self.reschedule, self.retry]
        return [*edits, *edits, self.cancel, self.erase, *[self.move_matching] * (3 * bool(self.group))]

    def create(self) -> None:
        # The SDK sends to a queue again by itself, perhaps after the closing.
        self.target = WEBHOOK if self.target == QUEUE else self.target
        when, times = self._timing()
        # A new series does not owe what `previous` moves into the past, so only a change gives it that policy.
        policy = self.dice.choice(POLICIES if "at" in when else ("next", "skip"))
        self._asked = self.case.on_calendar = OnCalendar(self.dice.choice(CALENDARS), times, {policy})
        self.latest = Promise(1, times[0])
        self.offer(Promise(1, 0, margin=NEVER))
        request: dict[str, Any] = {
            "target": self.target,
            "payload": self.payload(self.latest),
            "id": self.case.id,
            **when,
        }
        request |= {"calendar": self._asked.calendar, "if_closed": policy, "spread": self.dice.choice([None, "2m"])}
        request |= {"precision": self.case.precision, "retry": self.retry_policy, "group": self.group}
        self.ask(
            f"create {_described(request)}, clock {self.skew // MINUTE:+}m", lambda: self.scheduler.schedule(**request)
        )

    def change_policy(self) -> None:
        self._asked.policies.add(policy := self.dice.choice(POLICIES))
        self._edit(f"update to {policy}", lambda: self.scheduler.update(self.case.id, if_closed=policy))

    def reschedule(self) -> None:
        at = self.world.host.now() + self.dice.randint(0, 10 * MINUTE)
        self._edit(f"move to {iso(at)[11:]}", lambda: self.scheduler.reschedule(self.case.id, at=iso(at)))

    def move_matching(self) -> None:
        """Its report does not tell whether a repeat met a run in flight, so it always leaves a doubt."""
        self._asked.doubts += 1
        self._edit(
            "move all that match", lambda: self.scheduler.change_matching("reschedule", after="3m", group=self.group)
        )

    def pause(self) -> None:
        super().pause()
        self._asked.doubts += self.unanswered or self.in_flight

    def stopped(self, began: int, outcome: str | None) -> None:
        super().stopped(began, outcome)
        self._asked.was_stopped = True

    def next_due(self) -> int:
        return next((at for at in self._asked.times if at > self.world.host.now()), 0)

    def _edit(self, what: str, request: Callable[[], object]) -> None:
        self.ask(what, request)
        self._asked.doubts += bool(self.unanswered or self.in_flight)

    def _timing(self) -> tuple[dict[str, Any], list[int]]:
        if self.dice.random() < 0.5:
            return {"at": iso(at := self.pick_time())}, [at]
        # A fast clock would take an earlier series to be over already.
        start = (self.world.host.now() + max(0, self.skew)) // MINUTE * MINUTE + 2 * MINUTE
        count, missed = self.dice.randint(3, 7), self.dice.choice(["all", "once", "skip"])
        when = {"start": iso(start), "missed": missed}
        if self.dice.random() < 0.5:
            times = [*range(start, NEVER, every := self.dice.choice([40 * SECOND, 100 * SECOND]))[:count]]
            return when | {"every": every / SECOND, "end": iso(times[-1])}, times
        minutes = ",".join(map(str, range(start // MINUTE % 2, 60, 2)))
        rule = f"FREQ=DAILY;BYHOUR={','.join(map(str, range(24)))};BYMINUTE={minutes};COUNT={count}"
        return when | {"rrule": rule}, [*range(start, NEVER, 2 * MINUTE)[:count]]


def _described(request: dict[str, Any]) -> str:
    """A rule's long lists are left out."""
    return re.sub(r"BY\w+=[\d,]+;", "", ", ".join(f"{name} {value}" for name, value in request.items() if value))
