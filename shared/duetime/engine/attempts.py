"""Makes the attempts at one batch of tasks, when its turn has come."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from duetime.engine.decisions import Complete, Decision, Leave, Release, Send, Wait
from duetime.engine.destinations import Destinations
from duetime.engine.screening import reason_not_to_send
from duetime.engine.services import Services
from duetime.model.brakes import Brakes
from duetime.model.options import Precision
from duetime.model.outcome import Result
from duetime.model.runs import corrected
from duetime.model.state import TaskState
from duetime.model.target import Target
from duetime.model.times import SECOND
from duetime.storage.runs import Record

# A batch that has waited this long behind slow ones looks at the brakes again.
BRAKES_MAX_AGE_MS = 3 * SECOND
OVERLAP_RECHECK_MS = 2 * SECOND


class Attempts:
    def __init__(self, services: Services, destinations: Destinations, may_start: Callable[[int], bool]) -> None:
        self._services, self._destinations, self._may_start = services, destinations, may_start
        self._brakes_read_at, self._brakes = 0, Brakes()

    def note_brakes(self, brakes: Brakes, read_at: int) -> None:
        if read_at >= self._brakes_read_at:
            self._brakes_read_at, self._brakes = read_at, brakes

    def brakes(self, max_age_ms: float = BRAKES_MAX_AGE_MS) -> Brakes:
        if (now := self._services.host.now()) - self._brakes_read_at > max_age_ms:
            self.note_brakes(self._services.store.control.read_brakes(), now)
        return self._brakes

    def make(self, target: Target, batch: Sequence[Send]) -> list[Decision]:
        host = self._services.host
        try:
            # A slot is only seconds after the read of its row, and would be missed while the brakes were read again.
            if not batch[0].slot:
                self.brakes()
            batch = [*map(self._with_calendar, batch)]
            replaced = self._replaced_records([send.claimed.task for send in batch])
        except Exception as error:
            return [Leave(send.claimed, error) for send in batch]
        started = host.now()
        decisions = [self._last_check(send, replaced[send.claimed.task.id], started) for send in batch]
        sends = [decision for decision in decisions if isinstance(decision, Send)]
        replies = self._services.sender.send(target, [send.message for send in sends]) if sends else []
        ended = max(started, host.now())
        made = [Complete(send.claimed, reply, started, ended) for send, reply in zip(sends, replies, strict=True)]
        for send, attempt in zip(sends, made, strict=True):
            self._destinations.note(send, attempt)
        return [*made, *(decision for decision in decisions if not isinstance(decision, Send))]

    def _with_calendar(self, send: Send) -> Send:
        """The calendar may have changed since the row was read."""
        task = self._services.store.calendars.given_to(send.claimed.task, self._brakes.calendars_version)
        return send if task is send.claimed.task else send._replace(claimed=send.claimed._replace(task=task))

    def _replaced_records(self, tasks: Sequence[TaskState]) -> dict[str, list[Record]]:
        """These are read now, and not with the row. By now a stale hint's claim on such a ticket has been released."""
        keys = [(t.id, key) for t in tasks if t.series for key in t.origin.replaced_tickets if key != t.ticket.key]
        found = defaultdict(list)
        for record in filter(None, self._services.store.runs.read(keys)):
            found[record.id].append(record)
        return found

    def _last_check(self, send: Send, replaced: list[Record], now: int) -> Decision:
        claimed = send.claimed
        if not self._may_start(now):
            # A spike's executor has spent most of its time waiting, so its task goes to another at once.
            rearmed = claimed.task.rearmed(claimed.task.arming.fire_at, Precision.EXACT)
            return Release(claimed, rearmed) if claimed.claim.hint.read_at else Leave(claimed)
        if decision := reason_not_to_send(claimed, self._brakes, now) or self._destinations.holding(send, now):
            return decision
        # Two runs of one series never overlap.
        if any(record.lease >= now and not record.reads_after(now) for record in replaced):
            return Release(claimed, claimed.task.rearmed(now + OVERLAP_RECHECK_MS, Precision.EXACT))
        delivered = [r.ticket for r in replaced if r.outcome and r.outcome.reply.result is Result.DELIVERED]
        if recounted := corrected(claimed.task, delivered, now):  # The series may turn out to have no run left.
            return Release(claimed, recounted)
        # Tasks that are late for their slots would all go at once.
        return Wait(claimed, send.slot.key) if send.slot and now > send.slot.not_after else send
