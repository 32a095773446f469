"""The occurrences that a series has yet to deal with, as stretches of its schedule.

A pause or a new schedule ends one span and starts another. So however many occurrences a series owes from
before the change, they take the room of one span.
"""

from dataclasses import dataclass

from duetime.model.series import Series


@dataclass(frozen=True)
class Span:
    """The firings of a schedule that are later than `after`, and no later than `until`."""

    series: Series
    after: int
    until: int | None = None

    def first(self) -> int | None:
        due = self.series.next_after(self.after)
        return due if due is not None and (self.until is None or due <= self.until) else None

    def count(self, until: int) -> int:
        return self.series.count_between(self.after, until if self.until is None else min(until, self.until))

    def past(self, instant: int) -> "Span":
        return Span(self.series, max(self.after, instant), self.until)

    def includes(self, due: int) -> bool:
        return self.past(due - 1).first() == due


# These are in time order.
Spans = tuple[Span, ...]
