"""Asks for a drainer at each line that a task has joined or left. So a line that is moving keeps itself moving."""

from collections.abc import Sequence

from duetime.engine.services import Services
from duetime.model.gates import TURN_MS, Cause, Gate, cause_of
from duetime.model.state import Hint
from duetime.model.times import SECOND
from duetime.storage import attributes as a
from duetime.storage.dynamo import Item
from duetime.storage.index import held_until
from duetime.storage.queue import wake
from duetime.storage.stream import StreamRecord

# Anything further off is left to a later tick.
MAX_AHEAD_MS = 70 * SECOND
# Tasks that join within this time share a drainer, which watches an empty line for longer than that.
SAME_WAKE_MS = SECOND


def wake_lines(services: Services, changes: Sequence[StreamRecord]) -> None:
    now, deadlines = services.host.now(), dict[str, list[int]]()
    for change in changes:
        if left := _line_of(change.old):
            deadlines.setdefault(left, [])
        # Nothing joins a brake's line unless the brake is on.
        if (joined := _line_of(change.new)) and cause_of(joined) is not Cause.BRAKE:
            deadlines.setdefault(joined, []).append(held_until(change.new or {}) or 0)
    asked = services.queue.wakes = {key: at for key, at in services.queue.wakes.items() if at > now - SAME_WAKE_MS}
    keys = [key for key in deadlines if not now < asked.get(key, 0) <= now + TURN_MS]
    times = {
        key: _next_turn(gate, deadlines[key], now) for key, gate in services.store.control.gates.read(keys).items()
    }
    wanted = {
        key: at
        for key, at in times.items()
        if at is not None and at < now + MAX_AHEAD_MS and abs(at - asked.get(key, 0)) > SAME_WAKE_MS
    }
    services.queue.send(wake(key, at) for key, at in wanted.items())
    asked |= wanted


def slots_ahead(services: Services, keys: Sequence[str]) -> list[Hint]:
    """A slow limit would lose up to a minute at each slot, if it had only the turns that begin with a tick."""
    now, gates = services.host.now(), services.store.control.gates.read([k for k in keys if cause_of(k) is Cause.LIMIT])
    times = {key: gate.next_passing(now) or now for key, gate in gates.items() if gate.has_line}
    return [wake(key, at) for key, at in times.items() if now + TURN_MS < at < now + MAX_AHEAD_MS]


def _line_of(item: Item | None) -> str | None:
    return a.line_of((item or {}).get(a.BUCKET, {}).get("S", ""))


def _next_turn(gate: Gate, deadlines_of_joiners: list[int], now: int) -> int | None:
    if not (gate.has_line or deadlines_of_joiners):
        return None
    if gate.in_turn(now):
        return gate.turn_at + TURN_MS
    soonest = min(filter(None, [gate.next_passing(now), *deadlines_of_joiners]), default=None)
    return soonest and max(soonest, now)
