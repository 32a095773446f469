"""Whether a stack is running and on time, from CloudWatch. The totals are those of `duetime compare`."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from duetime.console.stack import Stack
from duetime.model.options import Precision
from duetime.model.times import HOUR, MINUTE, SECOND
from duetime.platform import metrics
from duetime.platform.aws import AWS_ERRORS, error_code
from duetime.reports.source import Query
from duetime.reports.summary import Summary, runs, summarise
from duetime.reports.window import Window
from duetime.stacks import monitoring

# Each window that can be chosen has the width of its bars.
WINDOWS = {"1h": 2 * MINUTE, "6h": 10 * MINUTE, "24h": HOUR, "7d": 6 * HOUR}
# A run counts as on time if it was delivered within this.
ON_TIME_MS = {Precision.EXACT: SECOND, Precision.POLL: MINUTE, Precision.TTL: HOUR}


class Bar(NamedTuple):
    start: int
    on_time: int
    other: int


class Alarm(NamedTuple):
    name: str
    meaning: str


@dataclass(frozen=True)
class Health:
    summary: Summary
    bars: dict[Precision, list[Bar]]
    bar_ms: int
    alarms: list[Alarm]
    alarms_unread: str | None

    @property
    def overdue(self) -> int:
        return sum(figures["overdue"] or 0 for figures in self.summary.modes.values())

    def on_time(self, mode: Precision) -> float | None:
        share: float | None = self.summary.modes[mode][f"within_{metrics.BOUNDS_MS[ON_TIME_MS[mode]]}"]
        return share


def read_health(stack: Stack, since: str) -> Health:
    window, width = Window.of(since, None, stack.host.now()), WINDOWS[since]
    window = replace(window, start=window.start - window.start % width)
    prompt = {mode: Query(metrics.WITHIN[bound], mode) for mode, bound in ON_TIME_MS.items()}
    with stack.metrics() as source:
        summary = summarise(source, window)
        points = source.read([*map(runs, Precision), *prompt.values()], window, width)

    def bar(mode: Precision, start: int) -> Bar:
        fired, on_time = (round(points[query].get(start, 0)) for query in (runs(mode), prompt[mode]))
        return Bar(start, on_time, max(0, fired - on_time))

    bars = {mode: [bar(mode, start) for start in range(window.start, window.end, width)] for mode in Precision}
    return Health(summary, bars, width, *_sounding(stack))


def _sounding(stack: Stack) -> tuple[list[Alarm], str | None]:
    """The alarms that are sounding, or why they are not known. A local stack has none."""
    if stack.place != "aws":
        return [], None
    own = {f"{stack.name}-{alarm.name}": alarm for alarm in monitoring.alarms()}
    with stack.reached() as store:
        try:
            found = store.aws.client("cloudwatch").describe_alarms(AlarmNames=[*own], MaxRecords=100)["MetricAlarms"]
        except AWS_ERRORS as error:
            return [], error_code(error)
    states = [(own[alarm["AlarmName"]], alarm["StateValue"]) for alarm in found]
    return [
        Alarm(alarm.name, alarm.meaning)
        for alarm, state in states
        if state == "ALARM" or (alarm.on_silence and state == "INSUFFICIENT_DATA")
    ], None
