"""The occurrences that a series has yet to deal with, by the times at which they land.

A calendar does not keep occurrences in order: Saturday's 15:00 lands after Monday's 10:00. So spans hold the
schedule's own times, and each occurrence is taken out of them once, however the calendar changes. With no placement,
an occurrence lands at its own time.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from duetime.model.placement import Placement
from duetime.model.spans import Span, Spans

FOREVER = 10**18
# A series whose occurrences fall in so many closures in a row is taken to have no open one.
MAX_CLOSED_STRETCHES = 100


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


def first_open(spans: Spans, placement: Placement | None, after: int) -> Landed | None:
    """The same, but passing over the occurrences that a calendar will skip."""
    for _ in range(MAX_CLOSED_STRETCHES):
        if not ((landed := first(spans, placement, after)) and placement) or placement.times.is_open(landed.at):
            return landed
        after = placement.times.next_open(landed.at).opens - 1
    return None


def within(spans: Spans, placement: Placement, *, after: int = -1, until: int = FOREVER) -> Spans:
    """The occurrences that land in (after, until]."""
    ranges = ((span, each) for span in spans for each in _ranges(span, placement, after, until))
    return tuple(split(span.past(start), end, end)[0] for span, (start, end) in ranges)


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
    """Neighbours with no occurrence between them are joined, so that a long outage is counted in one walk."""
    ranges: list[tuple[int, int]] = []
    for stretch in _stretches(span, placement):
        if stretch.earliest_landing > until:
            break
        start, end = stretch.landed_by(after), stretch.landed_by(until)
        if start < end:
            joins = ranges and Span(span.series, ranges[-1][1], start).first() is None
            ranges.append((ranges.pop()[0] if joins else start, end))
    return ranges


def joined(spans: Iterable[Span]) -> Spans:
    """These finite spans in order, with neighbours made one."""
    found: list[Span] = []
    for span in sorted(spans, key=attrgetter("after")):
        last = found[-1] if found and found[-1].series == span.series else None
        if last and Span(span.series, last.until or 0, span.after).first() is None:
            span = replace(found.pop(), until=span.until)
        found.append(span)
    return tuple(found)
