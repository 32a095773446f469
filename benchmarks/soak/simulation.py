"""One run: users and faults for a few hours, then calm, then the verdict."""

import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any
from unittest import mock

from benchmarks.soak.calendar_judge import sent_while_closed, uncounted
from benchmarks.soak.calendar_users import CalendarUser
from benchmarks.soak.judge import EXPLAINED, Finding, judge_arrivals, judge_calls_in_flight, judge_ending, judge_limit
from benchmarks.soak.lasting_faults import LastingFaults
from benchmarks.soak.network import Network
from benchmarks.soak.receivers import (
    CAPPED_WEBHOOK,
    DEAD_LETTER_QUEUE,
    ENDPOINT_NAME,
    LIMIT_PER_SECOND,
    LIMITED_WEBHOOK,
    MAX_IN_FLIGHT,
    UNSTEADY_WEBHOOK,
    Receivers,
)
from benchmarks.soak.series_users import SeriesUser
from benchmarks.soak.shortcut import Shortcut
from benchmarks.soak.users import User
from benchmarks.soak.world import World
from benchmarks.soak.writers import PlainWriter, Vandal
from duetime import AwsError, Scheduler, Task, TaskNotFound
from duetime.local.hosts import InvocationDied
from duetime.local.runtime import Runtime
from duetime.local.virtual import VirtualHost
from duetime.model import spikes
from duetime.model.digest import digest
from duetime.model.options import Precision
from duetime.model.times import DAY, HOUR, MINUTE, SECOND, iso, parse_instant
from duetime.platform.aws import AWS_ERRORS, describe

START = parse_instant("2031-12-31T22:00:20Z")
HOSTILE_TIME_MS = 3 * HOUR + 10 * MINUTE
# Once the faults have stopped and the last task has fallen due.
SETTLING_TIME_MS = 30 * MINUTE
LATEST_DUE_MS = 30 * MINUTE
AUDIT_TIME_MS = 4 * HOUR
TTL_SETTLING_TIME_MS = 6 * DAY
CLOCK_SKEWS_MS = (-14 * MINUTE, -3 * MINUTE, 3 * MINUTE, 14 * MINUTE)
MAX_HISTORIES = 3
# A busy second has some twenty tasks. With these sizes it is a spike, claimed up to seven seconds ahead.
SMALL_SPIKES: dict[str, Any] = {"MIN_SPIKE": 4, "USUAL_SHARE": 3, "START_EVERY_MS": 2 * SECOND, "READS_PER_SECOND": 15}


@dataclass
class Report:
    tasks: int = 0
    deliveries: int = 0
    series: int = 0
    series_unclear: int = 0  # Their calls do not tell what they owed, so their counts are not judged.
    faults: Counter[str] = field(default_factory=Counter)
    findings: Counter[str] = field(default_factory=Counter)
    histories: list[str] = field(default_factory=list)
    fingerprint: str = ""  # of every arrival and answer, to show that a seed replays exactly

    def add(self, other: "Report") -> None:
        self.tasks += other.tasks
        self.deliveries += other.deliveries
        self.series += other.series
        self.series_unclear += other.series_unclear
        self.faults.update(other.faults)
        self.findings.update(other.findings)
        self.histories += other.histories
        self.fingerprint = digest(self.fingerprint, other.fingerprint)


@contextmanager
def running(seed: int) -> Iterator[tuple[World, Receivers, LastingFaults]]:
    """The stack and its surroundings, with no user and no lasting fault yet."""
    world = World(VirtualHost(START, seed), seed)
    receivers = Receivers(world)
    limits = {f"{LIMITED_WEBHOOK}*": {"max_per_second": LIMIT_PER_SECOND}}
    limits[f"{CAPPED_WEBHOOK}*"] = {"max_in_flight": MAX_IN_FLIGHT}
    behaviour = {"shards": 2, "targets": limits, "dead_letter_queue": DEAD_LETTER_QUEUE}
    runtime = world.runtime = Runtime(world.host, behaviour=behaviour, http=receivers, stream_delay=250)
    defects: list[Exception] = []
    with runtime, _virtual_backoff(world, seed), mock.patch.multiple(spikes, **SMALL_SPIKES):
        runtime.metric_sinks.clear()
        runtime.emulator.ask("sqs", "CreateQueue", QueueName=DEAD_LETTER_QUEUE.rpartition(":")[2])
        runtime.scheduler().endpoints.put(ENDPOINT_NAME, UNSTEADY_WEBHOOK, max_per_second=3)
        runtime.transport = Shortcut(runtime, network := Network(world, receivers))
        lasting = LastingFaults(world, network, receivers)
        runtime.emulator.listeners += [
            world.watch_records,
            world.watch_rows,
            network.watch_index,
            lasting.watch_rescues,
        ]
        runtime.lambdas.on_error = lambda _, error: defects.append(error)
        yield world, receivers, lasting
    for error in defects:
        if not isinstance(error, (InvocationDied, AwsError, *AWS_ERRORS)):
            raise RuntimeError(f"Seed {seed}: a function raised {describe(error)}") from error


def simulate(seed: int, tasks: int) -> Report:
    with running(seed) as (world, _, lasting):
        lasting.plan(START, START + HOSTILE_TIME_MS)
        _populate(world, tasks)
        if findings := [*_calm_down(world)]:
            # The run has failed, and tasks that never settle would make the days of TTL take hours to simulate.
            findings += [*_judge_deliveries(world)]
        else:
            _wait_for_ttl(world)
            findings = [*_needless_rescues(world, lasting), *judge_all(world)]
    return _report(world, findings, f"--seed {seed} --tasks {tasks}")


def judge_all(world: World) -> Iterator[Finding]:
    scheduler, failed = world.scheduler(), defaultdict(list)
    for task in scheduler.list(status="failed"):
        failed[task.run_of or task.id].append(task)
    for case in world.cases.values():
        ended = _final_state(scheduler, case.id)
        yield from judge_ending(case, ended, failed[case.id])
        if asked := case.on_calendar:
            details = uncounted(case, asked, world.hours[asked.calendar], ended, failed[case.id])
            yield from (Finding("unaccounted", case, detail) for detail in details)
    yield from _judge_deliveries(world)
    for table in (world.runtime.settings.tasks_table, world.runtime.settings.runs_table):
        for item in world.runtime.services.store.dynamo.scan(TableName=table):
            erased = world.cases.get(item["id"]["S"].partition("@")[0])
            # Every payload, target and error of the simulation has one of these in it.
            if erased and erased.erased and re.search(r"temper|receiver|error\\\":", json.dumps(item)):
                yield Finding("not_erased", erased, f"{table} still holds {item}")


def _final_state(scheduler: Scheduler, task_id: str) -> Task | None:
    try:
        return scheduler.get(task_id)
    except TaskNotFound:
        return None


def _judge_deliveries(world: World) -> Iterator[Finding]:
    for case in world.cases.values():
        yield from judge_arrivals(case)
        if case.on_calendar:
            details = sent_while_closed(case, world.hours[case.on_calendar.calendar])
            yield from (Finding("while_closed", case, detail) for detail in details)
    yield from (*judge_limit(world.cases.values()), *judge_calls_in_flight(world.cases.values()))


@contextmanager
def _virtual_backoff(world: World, seed: int) -> Iterator[None]:
    """botocore's own retries are part of the test, so their sleeps and jitter must be the simulation's."""
    state = random.getstate()
    random.seed(seed)
    with mock.patch("botocore.endpoint.time", SimpleNamespace(sleep=lambda s: world.sleep(int(s * SECOND)))):
        yield
    random.setstate(state)


def _populate(world: World, tasks: int) -> None:
    """Returns when every user is done."""
    host, dice = world.host, world.dice
    busy_seconds = [
        second - second % SECOND for second in range(START, START + HOSTILE_TIME_MS, 4 * MINUTE + 7 * SECOND)
    ]

    def live(number: int, begins: int) -> None:
        host.sleep_until(begins)
        skew = dice.choice(CLOCK_SKEWS_MS) if world.strikes("writer_clock_off", 0.1) else 0
        [kind] = dice.choices([User, SeriesUser, CalendarUser, PlainWriter, Vandal], [62, 12, 8, 17, 1])
        kind(world, skew, f"task-{number}", busy_seconds).live()

    jobs = [host.spawn(live, n, START + dice.randrange(HOSTILE_TIME_MS - 20 * MINUTE)) for n in range(tasks)]
    host.sleep_until(START + HOSTILE_TIME_MS)
    world.hostile = False
    for job in jobs:
        job.result()


def _calm_down(world: World) -> Iterator[Finding]:
    runtime = world.runtime
    for mapping in (runtime.writes, runtime.deletions):
        mapping.rewind(mapping.abandoned)  # as `duetime recover` would
    world.sleep(LATEST_DUE_MS + SETTLING_TIME_MS)
    for task in runtime.scheduler().list(status="scheduled"):
        # A series may still be working through a long backlog, one retry to a tick.
        arrivals = world.cases[task.id].arrivals if task.recurrence else []
        if task.precision is not Precision.TTL and not any(a.at > world.host.now() - 3 * MINUTE for a in arrivals):
            yield Finding("unsettled", world.cases[task.id], f"still waiting at {iso(world.host.now())}")


def _wait_for_ttl(world: World) -> None:
    runtime = world.runtime
    # The audit needs ticks until the stream's last shard has closed. One in ten minutes is enough for it.
    runtime.ticker.enabled = False
    for _ in range(AUDIT_TIME_MS // (10 * MINUTE)):
        world.sleep(10 * MINUTE)
        runtime.ticker.tick()
    for task in runtime.scheduler().list(status="paused"):
        if world.cases[task.id].to_resume and not task.recurrence:
            runtime.scheduler().resume(task.id)
    runtime.ticker.enabled = runtime.ticker.skips_idle = True
    world.sleep(TTL_SETTLING_TIME_MS)


def _needless_rescues(world: World, lasting: LastingFaults) -> Iterator[Finding]:
    for task_id, fire_at, deleted_at in lasting.rescues:
        if not any(
            start < deleted_at and end > fire_at and end - start > 20 * MINUTE for start, end in lasting.tick_outages
        ):
            yield Finding("saved_only_by_ttl", world.cases[task_id], "the poller never ran it")


def _report(world: World, findings: list[Finding], arguments: str) -> Report:
    cases = world.cases.values()
    failures = [finding for finding in findings if finding.kind != EXPLAINED]
    return Report(
        tasks=len(cases),
        deliveries=sum(len(case.arrivals) for case in cases),
        series=sum(bool(case.series) for case in cases),
        series_unclear=sum(bool(case.series) and case.unclear for case in cases),
        faults=world.faults,
        findings=Counter(finding.kind for finding in findings),
        histories=[
            f"{kind}: {case.id}: {detail}. Replay with {arguments}\n{case.history()}"
            for kind, case, detail in failures[:MAX_HISTORIES]
        ],
        fingerprint=digest(*(case.history() for case in cases)),
    )
