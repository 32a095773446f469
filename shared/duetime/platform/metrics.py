"""The metrics that the functions emit, as CloudWatch's embedded metric format (EMF).

Every series is billed, so the catalogue is fixed: nothing about a task becomes a dimension.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Literal, NamedTuple

from aws_lambda_powertools.metrics import EphemeralMetrics

from duetime.model.options import Precision
from duetime.model.outcome import CLOSED, Outcome, Result
from duetime.model.progress import gives_up
from duetime.model.state import TaskState
from duetime.model.times import HOUR, MINUTE, SECOND

NAMESPACE = "duetime"
STACK = "Stack"
PRECISION = "Precision"
PATH = "Path"
# EMF takes 100 values for a metric, and Powertools prints by itself on reaching that many.
VALUES_PER_LINE = 99
BOUNDS_MS = {SECOND: "1s", MINUTE: "1m", 15 * MINUTE: "15m", HOUR: "1h"}


class Metric(NamedTuple):
    name: str
    unit: Literal["Count", "Milliseconds"]
    dimension: str | None = None  # Every metric also has the dimension Stack.

    def dimensions(self, stack: str, by: str | None = None) -> dict[str, str]:
        """CloudWatch matches these exactly, so whatever writes or reads a metric takes them from here."""
        return {STACK: stack} | ({self.dimension: str(by)} if self.dimension else {})


# This measures each run's first attempt, whatever came of it. So its sample count is the number of runs.
LATENESS = Metric("Lateness", "Milliseconds", PRECISION)
PATH_LATENESS = Metric("Lateness", "Milliseconds", PATH)
# These count the runs whose successful attempt began within the bound. A failed or expired run is in none.
WITHIN = {bound: Metric(f"Within{name}", "Count", PRECISION) for bound, name in BOUNDS_MS.items()}
DELIVERED = Metric("Delivered", "Count", PRECISION)
RETRIED = Metric("Retried", "Count", PRECISION)
FAILED = Metric("Failed", "Count", PRECISION)
EXPIRED = Metric("Expired", "Count", PRECISION)
CAUGHT_BY_TTL = Metric("CaughtByTtl", "Count", PRECISION)
# This is a gauge, read from the index on each tick. `ttl` tasks are not in the index.
OVERDUE = Metric("Overdue", "Count", PRECISION)
INDEXED = (Precision.EXACT, Precision.POLL)
DUPLICATES_STOPPED = Metric("DuplicatesStopped", "Count")
RATE_WAIT = Metric("RateLimitWait", "Milliseconds")
# This counts what the poller finds wrong with the stream: by the audit, the canary or the failure bucket.
# It is only logged, and has no series to pay for. Its line adds a sample of 0 to Heartbeat, which an alarm watches for.
AUDIT_FINDINGS = Metric("AuditFindings", "Count")
# Each minute, this counts the destinations whose gates are closed because they fail. Endpoints are left out.
FAILING_DESTINATIONS = Metric("FailingDestinations", "Count")
HEARTBEAT = Metric("Heartbeat", "Count")
OLDEST_OVERDUE = Metric("OldestOverdue", "Milliseconds")


class Recorder:
    """Any thread may add; one flushes. Powertools' metrics are not safe to share between threads."""

    def __init__(self, stack: str, emit: Callable[[str], None]) -> None:
        self._stack, self._emit = stack, emit
        self._added: list[tuple[Metric, str | None, int]] = []

    def add(self, metric: Metric, value: int = 1, by: str | None = None) -> None:
        self._added.append((metric, by, value))

    def attempt(self, task: TaskState, outcome: Outcome) -> None:
        if task.is_own or outcome.reply == CLOSED:
            return
        result, precision = outcome.reply.result, task.options.precision
        if task.ticket.attempt == 1:
            self.add(LATENESS, outcome.lateness, precision)
            self.add(PATH_LATENESS, outcome.lateness, outcome.path)
        if outcome.waited:
            self.add(RATE_WAIT, outcome.waited)
        if result is Result.DELIVERED:
            self.add(DELIVERED, by=precision)
            # A retry by hand restarts the clock, but the run has failed once and was not on time.
            for bound, metric in WITHIN.items():
                self.add(metric, int(outcome.lateness <= bound and task.progress.first_attempt == 1), precision)
        elif result in (Result.EXPIRED, Result.SKIPPED):
            self.add(EXPIRED, by=precision)
        else:
            self.add(FAILED if gives_up(task, outcome) else RETRIED, by=precision)

    def flush(self) -> None:
        """Counts are summed, and series with the same dimensions share lines: logs are billed by the byte."""
        added, self._added = self._added, []
        series: dict[tuple[Metric, str | None], list[int]] = defaultdict(list)
        for metric, by, value in added:
            series[metric, by].append(value)
        if findings := series.pop((AUDIT_FINDINGS, None), None):
            line = _new_line(HEARTBEAT.dimensions(self._stack))
            line.add_metric(HEARTBEAT.name, HEARTBEAT.unit, 0)
            line.add_metadata(AUDIT_FINDINGS.name, [sum(findings)])
            self._print(line)
        lines: dict[tuple[str | None, str | None, int], EphemeralMetrics] = {}
        for (metric, by), values in series.items():
            for position, value in enumerate([sum(values)] if metric.unit == "Count" else values):
                key = metric.dimension, by, position // VALUES_PER_LINE
                if key not in lines:
                    lines[key] = _new_line(metric.dimensions(self._stack, by))
                lines[key].add_metric(metric.name, metric.unit, value)
        for line in lines.values():
            self._print(line)

    def _print(self, line: EphemeralMetrics) -> None:
        self._emit(json.dumps(line.serialize_metric_set(), separators=(",", ":")))


def _new_line(dimensions: dict[str, str]) -> EphemeralMetrics:
    line = EphemeralMetrics(namespace=NAMESPACE, service="")
    for name, value in dimensions.items():
        line.add_dimension(name, value)
    return line
