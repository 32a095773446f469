"""Where a calendar puts a time, under one task's `if_closed` and `spread`."""

from typing import NamedTuple

from duetime.model.calendars import ONE_DAY, OpenTimes
from duetime.model.digest import digest
from duetime.model.options import IfClosed
from duetime.model.times import MINUTE

# A run that is moved or spread towards a closing stops this far short, so that it is sent while still open.
CLOSING_MARGIN_MS = MINUTE


class Placement(NamedTuple):
    times: OpenTimes
    if_closed: IfClosed
    spread: int = 0
    offset: int = 0

    @property
    def fingerprint(self) -> str:
        return digest(
            self.times.calendar.fingerprint, self.times.zone.key, self.if_closed, self.spread, self.offset, size=4
        )

    def landing(self, unspread: int) -> int:
        """Between two edges of the hours, a later time never lands earlier. A time to be skipped stays closed."""
        if self.times.is_open(unspread):
            return self._spread_from(unspread)
        if self.if_closed is IfClosed.SKIP:
            return unspread
        return self._backwards(unspread) if self.if_closed is IfClosed.PREVIOUS else self.forwards(unspread)

    def forwards(self, instant: int) -> int:
        """An open time stays as it is."""
        if self.times.is_open(instant):
            return instant
        return self.soonest(self.times.same_time_on_open_day(instant, ONE_DAY) or instant)

    def soonest(self, instant: int) -> int:
        """The first open time from then on, with the spread."""
        return self._spread_from(max(instant, self.times.next_open(instant).opens))

    def earliest_landing_from(self, unspread: int) -> int:
        """Neither this time nor any later one lands before this."""
        return self.times.start_of_last_open_day(unspread) if self.if_closed is IfClosed.PREVIOUS else unspread

    def _backwards(self, instant: int) -> int:
        earlier = self.times.same_time_on_open_day(instant, -ONE_DAY) or instant
        if self.times.is_open(earlier):
            return self._spread_from(earlier)
        window = self.times.last_open(earlier)
        last = max(window.opens, window.closes - CLOSING_MARGIN_MS)
        return last - self._offset_within(last - window.opens)

    def _spread_from(self, instant: int) -> int:
        if not self.spread:
            return instant
        closes = self.times.open_until(instant, instant + self.spread + CLOSING_MARGIN_MS)
        return instant + self._offset_within(max(0, closes - CLOSING_MARGIN_MS - instant))

    def _offset_within(self, room: int) -> int:
        """A spread that is longer than the open time is squeezed into it."""
        return self.offset * room // self.spread if room < self.spread else self.offset
