"""The occurrences that a series has yet to deal with, by the times at which they land.

A calendar does not keep occurrences in order: Saturday's 15:00 lands after Monday's 10:00. So spans hold the
schedule's own times, and each occurrence is taken out of them once, however the calendar changes. With no placement,
an occurrence lands at its own time.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from duetime.model.placement import Placement
from duetime.model.spans import Span, Spans


class Landed(NamedTuple):
    at: int
    span: int  # This is the position of the span that holds the occurrence.
    due: int  # This is its time in that span.


class Stretch(NamedTuple):
    """Times of one span, from an occurrence to the next edge of the hours. They land in order."""

    placement: Placement
    offset: int
    times: range

    def landing(self, due: int) -> int:
        return self.placement.landing(due - self.offset)

    def landed_by(self, instant: int) -> int:
        """The last of its times that lands by then, or the time before its first."""
        if self.landing(self.times[0]) > instant:
            return self.times[0] - 1
        if self.landing(self.times[-1]) <= instant:
            return self.times[-1]
        return self.times[bisect_right(self.times, instant, key=self.landing) - 1]

    @property
    def earliest_landing(self) -> int:
        return self.placement.earliest_landing_from(self.times[0] - self.offset)


def first(spans: Spans, placement: Placement | None, after: int = -1) -> Landed | None:
    """The occurrence that lands soonest after this time."""
    if placement is None:
        dues = (span.past(after).first() for span in spans)
        return next((Landed(due, position, due) for position, due in enumerate(dues) if due is not None), None)
    best = None
    for position, span in enumerate(spans):
        for stretch in _stretches(span, placement):
            if best and stretch.earliest_landing >= best.at:
                break
            passed = stretch.landed_by(after)
            due = stretch.times[0] if passed < stretch.times[0] else span.past(passed).first()
            if due is not None and due in stretch.times and (best is None or stretch.landing(due) < best.at):
                best = Landed(stretch.landing(due), position, due)
    return best


def without(spans: Spans, placement: Placement | None, until: int, after: int = -1) -> tuple[Spans, int]:
    """The spans less the occurrences that land in (after, until], and how many those are."""
    kept, count = list[Span](), 0
    for span in spans:
        for start, end in _ranges(span, placement, after, until) if placement else [(after, max(after, until))]:
            count += span.past(start).count(end)
            head, span = split(span, start, end)
            kept += [head] if start > head.after else []
        kept.append(span)
    return tuple(kept), count


def split(span: Span, start: int, end: int) -> tuple[Span, Span]:
    """What comes before and after the times in (start, end]."""
    return replace(span, until=start if span.until is None else min(start, span.until)), span.past(end)


def _stretches(span: Span, placement: Placement) -> Iterator[Stretch]:
    offset = span.series.offset
    while (due := span.first()) is not None:
        edge = placement.times.next_edge(due - offset) + offset
        yield Stretch(placement, offset, range(due, edge))
        span = span.past(edge - 1)


def _ranges(span: Span, placement: Placement, after: int, until: int) -> list[tuple[int, int]]:
    """Neighbours are joined, so that a long outage is counted in one walk."""
    ranges: list[tuple[int, int]] = []
    follows_on = False
    for stretch in _stretches(span, placement):
        if stretch.earliest_landing > until:
            break
        start, end = stretch.landed_by(after), stretch.landed_by(until)
        if start < end:
            joins = follows_on and start < stretch.times[0]
            ranges.append((ranges.pop()[0] if joins else start, end))
        follows_on = start < end == stretch.times[-1]
    return ranges
