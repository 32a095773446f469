"""Plays the minute rule."""

from collections import Counter
from dataclasses import replace

from duetime.engine.audit import AUDIT_INTERVAL_MS
from duetime.engine.on_tick import LOOK_AHEAD_MS, first_cursor
from duetime.engine.services import Services
from duetime.local.emulator import ItemChange
from duetime.local.hosts import LocalHost
from duetime.local.lambdas import Lambdas
from duetime.local.stack_template import Function
from duetime.model.times import MINUTE
from duetime.storage.attributes import BUCKET, FIRE_AT, bucket_minute
from duetime.storage.control import brakes_of
from duetime.storage.dynamo import text
from duetime.storage.gates import LINES_ID
from duetime.storage.runs import ID, SORT


class Ticker:
    """With `skips_idle`, ticks that would find nothing are left out, and the cursor is moved as they would have."""

    def __init__(
        self, host: LocalHost, lambdas: Lambdas, poller: Function, services: Services, skips_idle: bool
    ) -> None:
        self._host, self._lambdas, self._poller, self._services = host, lambdas, poller, services
        self.skips_idle = skips_idle
        self._first = host.now()
        self._next: int | None = None
        self._last = 0
        self._indexed: Counter[int] = Counter()  # This counts the rows in each minute.
        self._watched: set[str] = set()  # Each tick has work while a line is listed, or a brake has just been lifted.
        self.enabled = True

    def start(self) -> None:
        self.catch_cursor_up()
        self._first = self._host.now()
        self._arm(self._first)

    def tick(self) -> None:
        """One tick, now, whether or not the rule is enabled."""
        self._lambdas.invoke_quietly(self._poller, {"source": "aws.events", "detail-type": "Scheduled Event"})

    def watch(self, change: ItemChange) -> None:
        runs_table, brakes_key = self._services.store.control.brakes_key
        item = change.new or change.old or {}
        is_brakes = brakes_key.items() <= item.items()
        if change.table == runs_table and (is_brakes or item[ID] == text(LINES_ID)):
            watched = change.new and (not is_brakes or brakes_of(change.new).lifted)
            (self._watched.add if watched else self._watched.discard)(item[SORT]["S"])
            if watched and self.skips_idle:
                self._arm(self._tick_for(None))
        for row, step in ((change.old, -1), (change.new, 1)):
            if row and FIRE_AT in row and (minute := bucket_minute(row.get(BUCKET, {}).get("S", ""))) is not None:
                self._indexed[minute] += step
                if not self._indexed[minute]:
                    del self._indexed[minute]
                elif step > 0 and self.skips_idle:
                    self._arm(self._tick_for(minute))

    def catch_cursor_up(self, audit_at: int = 0) -> None:
        """Move the cursor over minutes that are known to be empty, and forget what was handed off."""
        now, control = self._host.now(), self._services.store.control
        earliest = min([now // MINUTE, *self._indexed])
        cursor = control.read_cursor() or first_cursor(now, self._services)
        control.save_cursor(
            replace(
                cursor, handed_until=0, audit_at=audit_at or cursor.audit_at, sweeps=[earliest] * len(cursor.sweeps)
            )
        )

    def _tick_for(self, minute: int | None) -> int:
        """The first tick that has work to do for rows in this minute, or just the next one."""
        wanted = max(self._host.now(), self._last + 1, 0 if minute is None else minute * MINUTE - LOOK_AHEAD_MS)
        return wanted + (self._first - wanted) % MINUTE

    def _arm(self, instant: int) -> None:
        if self._next is None or instant < self._next:
            self._next = instant
            self._host.call_at(instant, self._fire, instant)

    def _fire(self, instant: int) -> None:
        if instant != self._next:
            return
        skipped = self.skips_idle and instant - self._last > MINUTE
        self._next, self._last = None, instant
        if self._watched or not self.skips_idle:
            self._arm(self._tick_for(None))
        elif self._indexed:
            self._arm(self._tick_for(min(self._indexed)))
        if self.enabled:
            if skipped:  # An audit on each of these far-apart ticks would only slow a test down.
                self.catch_cursor_up(audit_at=instant + AUDIT_INTERVAL_MS)
            self.tick()
