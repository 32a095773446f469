"""Whatever the dashboard, an alarm or `compare` names, the functions emit, with the same dimensions and unit."""

import json
import re
from pathlib import Path

import pytest
from duetime.stacks.monitoring import CONSUMERS, alarms, monitoring_resources

from duetime.local import stack_template
from duetime.local.runtime import Runtime
from duetime.local.virtual import VirtualHost
from duetime.model.options import Precision
from duetime.platform import metrics
from duetime.reports import pricing
from duetime.reports.page import section
from duetime.reports.source import Source
from duetime.reports.summary import summarise
from duetime.reports.window import Window
from tests.support import START, wait

DOCS = Path(__file__).parents[2] / "docs"
RESOURCES = json.loads(json.dumps(monitoring_resources()).replace("${AWS::StackName}", "duetime"))


def series(name, dimensions):
    return name, frozenset(dimensions.items())


def series_of(identity):
    values = {d["Name"]: d["Value"] for d in identity["Dimensions"]}
    return series(identity["MetricName"], {k: v if isinstance(v, str) else v["Fn::Sub"] for k, v in values.items()})


@pytest.fixture(scope="module")
def traffic():
    """The unit of each series emitted in a run where everything happens, and the queries of `compare --html`."""
    emitted, asked = {}, []

    def note(line):
        event = json.loads(line)
        [directive] = event["_aws"]["CloudWatchMetrics"]
        assert directive["Namespace"] == metrics.NAMESPACE
        dimensions = {name: event[name] for name in directive["Dimensions"][0]}
        emitted.update({series(m["Name"], dimensions): m["Unit"] for m in directive["Metrics"]})

    def overhear(call):
        asked.extend(query["MetricStat"] for query in json.loads(call.body)["MetricDataQueries"])
        return runtime.answer(call)

    with Runtime(VirtualHost(START), handlers=dict.fromkeys(["broken", "down"], lambda run: 1 / 0)) as runtime:
        runtime.metric_sinks.append(note)
        scheduler = runtime.scheduler()
        for mode in Precision:
            scheduler.schedule("handler:broken", after="10s", precision=mode, retry=2)
            scheduler.schedule("log:", after="30m", precision=mode)
            scheduler.schedule("log:", after="30m", precision=mode, expires_after="1s")
        for seconds in range(12):
            scheduler.schedule("handler:down", after=10 + seconds, retry={"attempts": 3, "backoff": "6m"})
        limited = [scheduler.schedule("log:", after="10s", target_options={"max_per_second": 1}).id for _ in range(2)]
        hints = [row.state.hint for row in runtime.services.store.tasks.read(limited)]
        wait(runtime, "20m")
        runtime.services.queue.send(hints)
        runtime.ticker.enabled = False
        wait(runtime, "90m")
        # Only the audit can find this one, once its shard has closed.
        runtime.deletions.enable(False)
        scheduler.schedule("log:", after="10s", precision="ttl")
        runtime.ticker.enabled = True
        wait(runtime, "4h")
        runtime.transport = overhear
        source, window = Source(runtime.session, "duetime"), Window.of("24h", None, runtime.host.now())
        section(source, window, summarise(source, window))
    return emitted, asked


def test_the_manual_counts_and_names_the_series(traffic):
    emitted, _ = traffic
    catalogue = [*metrics.WITHIN.values(), *(m for m in vars(metrics).values() if isinstance(m, metrics.Metric))]
    assert {name for name, _ in emitted} == {metric.name for metric in catalogue}
    manual = (DOCS / "compare.md").read_text(encoding="utf-8")
    assert len(emitted) == 41 and "There are 41 series at most." in manual
    assert [name for name, _ in emitted if f"`{name}`" not in manual] == []


def test_compare_and_the_alarms_read_what_is_emitted(traffic):
    emitted, asked = traffic
    watched = [RESOURCES[alarm.logical_id]["Properties"] for alarm in alarms()]
    own = [{"Metric": p, "Unit": p["Unit"]} for p in watched if not p["Namespace"].startswith("AWS/")]
    assert own and asked
    for stat in own + asked:
        assert stat["Metric"]["Namespace"] == metrics.NAMESPACE
        assert emitted[series_of(stat["Metric"])] == stat["Unit"]


def test_the_dashboard_shows_every_series_and_no_other(traffic):
    widgets = json.loads(RESOURCES["Dashboard"]["Properties"]["DashboardBody"]["Fn::Sub"])["widgets"]
    entries = [entry for widget in widgets for entry in widget["properties"].get("metrics", [])]
    own = [entry for entry in entries if len(entry) > 1 and not entry[0].startswith("AWS/")]
    assert {entry[0] for entry in own} == {metrics.NAMESPACE}
    assert {series(e[1], dict(zip(e[2:-1:2], e[3:-1:2], strict=True))) for e in own} == set(traffic[0])


def test_every_reference_is_to_a_resource_of_the_stack():
    for name in set(re.findall(r"\$\{(\w+)[.}]", json.dumps(RESOURCES))) - set(RESOURCES):
        assert stack_template.properties(name)
    for mapping, function in CONSUMERS.values():
        assert stack_template.properties(mapping)["FunctionName"] == {"Ref": function}
        assert stack_template.properties(mapping)["MetricsConfig"] == {"Metrics": ["EventCount"]}


def test_each_alarm_tells_the_topic_is_priced_and_has_a_runbook_entry():
    resources = monitoring_resources({"Ref": "Topic"})
    headings = re.findall(r"^## .*", (DOCS / "runbook.md").read_text(encoding="utf-8"), re.MULTILINE)
    for alarm in alarms():
        assert resources[alarm.logical_id]["Properties"]["AlarmActions"] == [{"Ref": "Topic"}]
        assert "AlarmActions" not in RESOURCES[alarm.logical_id]["Properties"]
        assert any(alarm.name in heading for heading in headings)
    assert len(alarms()) == pricing.ALARM_METRICS


def test_only_the_alarms_for_silence_sound_on_missing_data():
    breaching = {name for name, r in RESOURCES.items() if r["Properties"].get("TreatMissingData") == "breaching"}
    assert breaching == {"PollerSilentAlarm", "WritesOffAlarm", "DeletionsOffAlarm"}
