"""A scenario's results, and the statistics behind them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any


@dataclass(frozen=True)
class Figure:
    name: str
    value: Any
    at_most: float | None = None
    under: float | None = None
    at_least: float | None = None

    @property
    def target(self) -> str:
        bounds = {"at most": self.at_most, "under": self.under, "at least": self.at_least}
        return ", ".join(f"{words} {bound:,g}" for words, bound in bounds.items() if bound is not None)

    @property
    def missed(self) -> bool:
        return (
            (self.at_most is not None and self.value > self.at_most)
            or (self.under is not None and self.value >= self.under)
            or (self.at_least is not None and self.value < self.at_least)
        )

    def __str__(self) -> str:
        value = f"{self.value:,}" if isinstance(self.value, int | float) else str(self.value)
        verdict = f"{self.target:<18}{'MISSED' if self.missed else 'met'}" if self.target else ""
        return f"  {self.name:<48}{value:>10}  {verdict}".rstrip()


def percentile(values: Iterable[int], percent: float) -> int:
    ordered = sorted(values)
    return ordered[ceil(len(ordered) * percent / 100) - 1]


def most_in_any_window(times: Iterable[int], window_ms: int) -> int:
    ordered = sorted(times)
    return max((bisect_left(ordered, at + window_ms) - position for position, at in enumerate(ordered)), default=0)


def counts_in_each(times: Iterable[int], start: int, end: int, period_ms: int) -> list[int]:
    counts = Counter((at - start) // period_ms for at in times if start <= at < end)
    return [counts[period] for period in range(ceil((end - start) / period_ms))]


def overtaken(sends: Sequence[tuple[int, int]], by_more_than_ms: int) -> int:
    """Of these times of sending and due times, count those sent so long after a task that was due later."""
    first_later_send, count = float("inf"), 0
    for sent_at, _ in sorted(sends, key=lambda send: send[::-1], reverse=True):
        count += sent_at - first_later_send > by_more_than_ms
        first_later_send = min(first_later_send, sent_at)
    return count
