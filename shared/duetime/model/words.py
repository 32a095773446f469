"""A schedule in plain words."""

from calendar import month_name
from collections.abc import Iterable, Sequence
from datetime import time
from itertools import pairwise

from cronsim import CronSim

from duetime.model.calendar_text import DAY_NAMES
from duetime.model.closures import asked_for
from duetime.model.cron import LAST_YEAR, Cron, parse_cron
from duetime.model.options import IfClosed
from duetime.model.rule_text import Weekday
from duetime.model.rules import Recurrence, recurrence
from duetime.model.runs import present
from duetime.model.series import Series
from duetime.model.state import TaskState
from duetime.model.times import DAY, EPOCH, HOUR, MINUTE, SECOND, parse_zone, wall_time

MAX_LISTED_TIMES = 6

_PERIODS = {"DAILY": "day", "WEEKLY": "week", "MONTHLY": "month", "YEARLY": "year"}
_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND, "millisecond": 1}
_CRON_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
_IF_CLOSED = {
    IfClosed.NEXT: "moves to the next open one",
    IfClosed.PREVIOUS: "moves back to the last open one",
    IfClosed.SKIP: "is skipped",
}


def in_words(task: TaskState) -> str:
    timing, timezone = task.timing, task.timing.timezone or "UTC"
    if task.series:
        sentences = [_series(task.series, task.origin.created_at)]
    else:
        sentences = [f"Once, on {_moment(asked_for(task, present(task)), timezone)} ({timezone})"]
    if timing.spread:
        sentences.append(f"Each run is delayed by up to {_length(timing.spread)}")
    if name := task.options.calendar:
        sentences.append(f"A time that the calendar {name} closes {_IF_CLOSED[task.options.if_closed]}")
    return "".join(f"{sentence}. " for sentence in sentences).rstrip()


def _series(series: Series, now: int) -> str:
    if series.every:
        unit = next((unit for unit, size in _UNITS.items() if size == series.every), None)
        clauses = [f"Every {unit or _length(series.every)}"]
    elif series.rrule:
        clauses = _rule(recurrence(series.rrule, series.start, series.timezone), series.timezone)
    else:
        clauses = [f"{_cron(parse_cron(series.cron or ''))} ({series.timezone})"]
    if series.start > now:
        clauses.append(f"from {_moment(series.start, series.timezone)}")
    if series.end is not None:
        clauses.append(f"until {_moment(series.end, series.timezone)}")
    if series.max_runs:
        clauses.append(f"at most {_times(series.max_runs)}")
    return ", ".join(clauses)


def _cron(cron: Cron) -> str:
    fields = (_shortened(field, *ends) for field, ends in zip(cron.fields.split(), _CRON_RANGES, strict=True))
    words = CronSim(" ".join(fields), EPOCH).explain().removesuffix(" every day" if cron.special_day else "")
    if special := cron.special_day:
        day = _ordinal(int(special["day"])) if special["day"] else f"{_place(-1 - int(special['back'] or 0))} day"
        words += f" on the {'weekday nearest the ' * bool(special['weekday'])}{day} of the month"
    if (cron.years[0], len(cron.years)) != (1970, LAST_YEAR - 1969):
        years = _shortened(",".join(map(str, cron.years)), 0, 0)
        words += f" in {_listed(years.replace('-', ' through ').split(','))}"
    return words


def _shortened(field: str, low: int, high: int) -> str:
    """EventBridge's fields are held as lists of every value."""
    if not field.replace(",", "").isdecimal() or len(values := sorted({*map(int, field.split(","))})) < 3:
        return field
    step, *other_steps = {later - earlier for earlier, later in pairwise(values)}
    if not other_steps and high > 31 and values == [*range(low, high + 1, step)]:
        return f"*/{step}".removesuffix("/1")
    if not other_steps and step == 1:
        return "*" if (values[0], values[-1]) == (low, high) else f"{values[0]}-{values[-1]}"
    return field


def _rule(its: Recurrence, timezone: str) -> list[str]:
    rule, days, period = its.rule, its.days, _PERIODS[its.rule.frequency]
    words = "Every " + {1: period, 2: f"other {period}"}.get(rule.interval, f"{rule.interval} {period}s")
    months = days.months if 0 < len(days.months) < 12 else ()
    month = "every month" if rule.frequency == "YEARLY" and not months else "the month"
    conditions = [
        _weekdays(days.weekdays) if rule.weekdays or rule.frequency != "DAILY" else "",
        days.month_days and f"the {_listed(map(_place, _last_ones_last(days.month_days)))} day of {month}",
        days.year_days and f"the {_listed(map(_place, _last_ones_last(days.year_days)))} day of the year",
    ]
    if stated := " when it is ".join(condition for condition in conditions if isinstance(condition, str) and condition):
        words += f" on {stated}"
    words += f" in the {_listed(map(_place, _last_ones_last(days.weeks)))} week" if days.weeks else ""
    words += f" in {_listed(month_name[month] for month in months)}" if months else ""
    clauses = [f"{words} {_clock_times(its.times)} ({timezone})"]
    if rule.positions:
        clauses.append(f"but only the {_listed(map(_place, _last_ones_last(rule.positions)))} of these each {period}")
    if rule.count:
        clauses.append(_times(rule.count))
    if its.until is not None:
        clauses.append(f"until {_moment(its.until, timezone)}")
    if rule.excluded:
        clauses.append(f"less {len(rule.excluded)} excluded date{'s' * (len(rule.excluded) > 1)}")
    return clauses


def _weekdays(days: Sequence[Weekday]) -> str:
    if {*days} == {*map(Weekday, range(5))}:
        return "weekdays"
    return _listed(f"the {_place(nth)} {DAY_NAMES[day]}" if nth else DAY_NAMES[day] for day, nth in days)


def _clock_times(times: Sequence[time]) -> str:
    shown = [clock.isoformat().removesuffix(":00") for clock in times]
    if len(shown) > MAX_LISTED_TIMES:
        return f"at {len(shown)} times from {shown[0]} to {shown[-1]}"
    return f"at {_listed(shown)}"


def _last_ones_last(places: Iterable[int]) -> list[int]:
    return sorted(places, key=lambda place: (place < 0, place))


def _place(place: int) -> str:
    return _ordinal(place) if place > 0 else "last" if place == -1 else f"{_ordinal(-place)}-to-last"


def _ordinal(number: int) -> str:
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def _listed(items: Iterable[str]) -> str:
    listed = [*items]
    return " and ".join(filter(None, (", ".join(listed[:-1]), *listed[-1:])))


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def _length(ms: int) -> str:
    parts = []
    for unit, size in _UNITS.items():
        count, ms = divmod(ms, size)
        parts += [f"{count} {unit}{'s' * (count > 1)}"] if count else []
    return _listed(parts)


def _moment(instant: int, timezone: str) -> str:
    wall = wall_time(instant, parse_zone(timezone))
    return f"{wall:%A} {wall.day} {wall:%B %Y} at {wall.time().isoformat('seconds').removesuffix(':00')}"
