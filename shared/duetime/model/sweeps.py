"""Which minutes of the index a tick reads, and when the poller may stop reading one.

The index lags without bound and writers' clocks drift, so each minute is swept three times: a sweep
passes it only on seeing it empty this long after it ended. What all three miss, TTL catches.
"""

from collections.abc import Collection

from duetime.model.times import HOUR, MINUTE

SETTLING_MINUTES = (1, 5, 20)
RECENT_MINUTES = 3
OVERDUE_AFTER_MS = 2 * MINUTE


def starting_at(minute: int) -> list[int]:
    return [minute] * len(SETTLING_MINUTES)


def first_unswept_minute(sweeps: list[int], grace_ms: int, now: int) -> int:
    """The poller has emptied the minutes before its cursor. TTL has taken the rows from before the grace."""
    return min(max([*sweeps[:1], (now - grace_ms - HOUR) // MINUTE]), now // MINUTE - RECENT_MINUTES)


def minutes_to_read(sweeps: list[int], now: int) -> tuple[list[int], list[int]]:
    """The recent minutes, which must not wait behind a backlog, and then the older ones, oldest first."""
    current = now // MINUTE
    minutes = set(range(sweeps[0], current + 1))
    for first, settling in zip(sweeps, SETTLING_MINUTES, strict=True):
        minutes.update(range(first, current - settling))
    ordered = sorted(minutes)
    boundary = current - RECENT_MINUTES
    return [minute for minute in ordered if minute > boundary], [minute for minute in ordered if minute <= boundary]


def advanced(sweeps: list[int], seen_empty: Collection[int], now: int) -> list[int]:
    def advance(minute: int, settling: int) -> int:
        while minute < now // MINUTE - settling and minute in seen_empty:
            minute += 1
        return minute

    return [advance(first, settling) for first, settling in zip(sweeps, SETTLING_MINUTES, strict=True)]
