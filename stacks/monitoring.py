"""The stack's dashboard and alarms, as CloudFormation resources. docs/runbook.md has an entry for each alarm."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from duetime.model.options import Precision
from duetime.model.outcome import Path
from duetime.model.times import MINUTE
from duetime.platform import metrics
from duetime.platform.metrics import Metric

Resource = dict[str, Any]

# Strings with ${...} in them are filled in by Fn::Sub.
STACK = "${AWS::StackName}"
FUNCTIONS = ("TaskScheduler", "PollProcessor", "TtlExecutor", "QueueExecutor")
# Each stream consumer's mapping and function. The mappings need MetricsConfig: EventCount.
CONSUMERS = {"writes": ("WritesMapping", "TaskScheduler"), "deletions": ("DeletionsMapping", "TtlExecutor")}
DASHBOARD_WIDTH = 24


class Line(NamedTuple):
    """One statistic of one series."""

    label: str
    namespace: str
    name: str
    dimensions: dict[str, str]
    stat: str
    unit: str | None = None


class Alarm(NamedTuple):
    name: str
    meaning: str
    line: Line
    above: int | None = 0  # With None, the alarm sounds when the series stops.
    minutes: int = 1  # The breach must last this long.
    breaching_minutes: int | None = None  # So many of those minutes are enough. Ticks drift, and can miss one.

    @property
    def logical_id(self) -> str:
        return f"{self.name.title().replace('-', '')}Alarm"


def monitoring_resources(topic: str | dict[str, Any] | None = None) -> dict[str, Resource]:
    """`topic` is told when an alarm sounds or clears: an SNS topic's ARN, or an intrinsic that gives one."""
    return {alarm.logical_id: _alarm(alarm, topic) for alarm in alarms()} | {"Dashboard": _dashboard()}


def alarms() -> list[Alarm]:
    """Each watches one metric: alarms are billed by the metric, and the name then says where the trouble is."""
    oldest = _own(metrics.OLDEST_OVERDUE, stat="Maximum")
    failing = _own(metrics.FAILING_DESTINATIONS, stat="Maximum")
    found = [
        Alarm("poller-silent", "No tick has finished for 5 minutes.", _own(metrics.HEARTBEAT), None, 5),
        Alarm("tasks-overdue", "An exact or poll task is more than 5 minutes late.", oldest, 5 * MINUTE, 3),
        Alarm("destination-failing", "A destination keeps failing, and its tasks are waiting.", failing, 0, 5, 3),
        Alarm("dead-letters", "The dead-letter queue holds a message.", _waiting("DeadLetterQueue")),
        Alarm(
            "audit", "The audit restored a task that the catch-all missed, or is failing.", _own(metrics.AUDIT_FINDINGS)
        ),
    ]
    for mode in Precision:
        found.append(
            Alarm(f"failed-{mode}", f"A task of precision {mode} failed for good.", _own(metrics.FAILED, mode))
        )
    for mode in metrics.INDEXED:
        meaning = f"The catch-all ran a task of precision {mode} that its own timer had missed."
        found.append(Alarm(f"caught-by-ttl-{mode}", meaning, _own(metrics.CAUGHT_BY_TTL, mode)))
    for name, (mapping, function) in CONSUMERS.items():
        consumer, urgency = f"The stream consumer for {name}", "Tasks that depend on it are late."
        age = _function(function, "IteratorAge", "Maximum")
        # A mapping that is on reports 0 for an empty poll. One that is off has no age, so only this shows it.
        polls = _mapping(mapping, "PolledEventCount", "SampleCount")
        saved = _mapping(mapping, "OnFailureDestinationDeliveredEventCount", "Sum")
        dropped = _mapping(mapping, "DroppedEventCount", "Sum")
        found += [
            Alarm(f"{name}-behind", f"{consumer} is 15 minutes behind. {urgency}", age, 15 * MINUTE, 3),
            Alarm(f"{name}-off", f"{consumer} has not polled for 15 minutes. {urgency}", polls, None, 15),
            Alarm(f"{name}-set-aside", f"{consumer} gave up on records, which are in the failure bucket.", saved),
            Alarm(f"{name}-dropped", f"{consumer} dropped records.", dropped),
        ]
    return found


def _own(metric: Metric, by: str | None = None, stat: str = "Sum", label: str | None = None) -> Line:
    return Line(label or metric.name, metrics.NAMESPACE, metric.name, metric.dimensions(STACK, by), stat, metric.unit)


def _function(resource: str, name: str, stat: str) -> Line:
    return Line(f"{resource} {name}", "AWS/Lambda", name, {"FunctionName": f"${{{resource}}}"}, stat)


def _mapping(resource: str, name: str, stat: str) -> Line:
    return Line(f"{resource} {name}", "AWS/Lambda", name, {"EventSourceMappingUUID": f"${{{resource}}}"}, stat)


def _waiting(queue: str) -> Line:
    name = "ApproximateNumberOfMessagesVisible"
    return Line(queue, "AWS/SQS", name, {"QueueName": f"${{{queue}.QueueName}}"}, "Maximum")


def _alarm(alarm: Alarm, topic: object) -> Resource:
    line, silence = alarm.line, alarm.above is None
    properties = {
        "AlarmName": {"Fn::Sub": f"{STACK}-{alarm.name}"},
        "AlarmDescription": f"{alarm.meaning} See {alarm.name} in duetime's docs/runbook.md.",
        "Namespace": line.namespace,
        "MetricName": line.name,
        "Dimensions": [{"Name": k, "Value": {"Fn::Sub": v} if "${" in v else v} for k, v in line.dimensions.items()],
        **({"Unit": line.unit} if line.unit else {}),
        "Statistic": line.stat,
        "Period": 60,
        "EvaluationPeriods": alarm.minutes,
        **({"DatapointsToAlarm": alarm.breaching_minutes} if alarm.breaching_minutes else {}),
        "ComparisonOperator": "LessThanThreshold" if silence else "GreaterThanThreshold",
        "Threshold": 1 if silence else alarm.above,
        "TreatMissingData": "breaching" if silence else "notBreaching",
        **({"AlarmActions": [topic], "OKActions": [topic]} if topic else {}),
    }
    return {"Type": "AWS::CloudWatch::Alarm", "Properties": properties}


def _dashboard() -> Resource:
    status = {"title": "Alarms", "alarms": [f"${{{alarm.logical_id}.Arn}}" for alarm in alarms()]}
    rows: list[tuple[int, list[Resource]]] = [
        (4, [{"type": "alarm", "properties": status}]),
        (4, [_on_time(mode, view="singleValue", setPeriodToTimeRange=True) for mode in Precision]),
        (6, [_on_time(mode, yAxis={"left": {"min": 0, "max": 100}}) for mode in Precision]),
        (6, [_lateness(mode) for mode in Precision]),
        (6, [_outcomes(mode) for mode in Precision]),
        (6, _paths_and_poller()),
        (6, _plumbing()),
    ]
    # Widgets without coordinates flow from left to right.
    widgets = [widget | {"width": DASHBOARD_WIDTH // len(row), "height": tall} for tall, row in rows for widget in row]
    body = json.dumps({"start": "-PT24H", "widgets": widgets}, separators=(",", ":"))
    # Dashboard names are shared by all Regions.
    properties = {"DashboardName": {"Fn::Sub": f"{STACK}-${{AWS::Region}}"}, "DashboardBody": {"Fn::Sub": body}}
    return {"Type": "AWS::CloudWatch::Dashboard", "Properties": properties}


def _on_time(mode: Precision, **options: Any) -> Resource:
    entries = [_entry(_own(metrics.LATENESS, mode, "SampleCount"), id="runs", visible=False)]
    for bound, name in metrics.BOUNDS_MS.items():
        entries += [
            _entry(_own(metrics.WITHIN[bound], mode), id=f"in{name}", visible=False),
            [{"expression": f"100*in{name}/runs", "id": f"share{name}", "label": name}],
        ]
    return _widget(f"{mode}: % of runs delivered within", entries, **options)


def _lateness(mode: Precision) -> Resource:
    lines = [_own(metrics.LATENESS, mode, stat, stat) for stat in ("p50", "p99", "Maximum")]
    return _chart(f"{mode}: lateness of the first attempt", lines)


def _outcomes(mode: Precision) -> Resource:
    counts = metrics.DELIVERED, metrics.RETRIED, metrics.FAILED, metrics.EXPIRED, metrics.CAUGHT_BY_TTL
    lines = [_own(metric, mode) for metric in counts]
    if mode not in metrics.INDEXED:
        return _chart(f"{mode}: outcomes (overdue tasks are in no index, and cannot be counted)", lines)
    return _chart(f"{mode}: outcomes, and tasks overdue", [*lines, _own(metrics.OVERDUE, mode, "Maximum")])


def _paths_and_poller() -> list[Resource]:
    waits = [_own(metrics.OLDEST_OVERDUE, stat="Maximum"), _own(metrics.RATE_WAIT, stat="Maximum")]
    return [
        _chart("Runs by path", [_own(metrics.PATH_LATENESS, path, "SampleCount", path) for path in Path], stacked=True),
        _chart("Ticks, and duplicates stopped", [_own(metrics.HEARTBEAT), _own(metrics.DUPLICATES_STOPPED)]),
        _chart("Destinations failing", [_own(metrics.FAILING_DESTINATIONS)], period=60),
        _chart("Oldest overdue task, and longest wait for a rate limit", waits),
    ]


def _plumbing() -> list[Resource]:
    ages = [_function(function, "IteratorAge", "Maximum") for _, function in CONSUMERS.values()]
    troubles = [_function(function, name, "Sum") for function in FUNCTIONS for name in ("Errors", "Throttles")]
    return [
        _chart("How far the stream's consumers are behind", ages),
        _chart("What the audit of the stream found", [_own(metrics.AUDIT_FINDINGS)]),
        _chart("Messages waiting", [_waiting("DelayQueue"), _waiting("DeadLetterQueue")]),
        _chart("Function errors and throttles", troubles),
    ]


def _chart(title: str, lines: Sequence[Line], **options: Any) -> Resource:
    return _widget(title, [_entry(line, label=line.label) for line in lines], **options)


def _widget(title: str, entries: list[list[Any]], **options: Any) -> Resource:
    properties = {"title": title, "region": "${AWS::Region}", "view": "timeSeries", "period": 300, "metrics": entries}
    return {"type": "metric", "properties": properties | options}


def _entry(line: Line, **options: Any) -> list[Any]:
    dimensions = [part for pair in line.dimensions.items() for part in pair]
    return [line.namespace, line.name, *dimensions, {"stat": line.stat} | options]
