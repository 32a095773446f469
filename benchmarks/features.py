"""python -m benchmarks.features: each later feature through each interface, small and large, against `duetime dev`."""

import argparse
import asyncio
import json
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import urllib3
from openpyxl import Workbook

from benchmarks.dev_process import running_dev
from benchmarks.interfaces import NOWHERE, Trial, cli, measure
from duetime import AsyncScheduler, Scheduler
from duetime.model.times import iso
from duetime.testing import VirtualStack

SMALL = 37
WEDNESDAY = "2041-03-06"
RULE = "FREQ=MONTHLY;INTERVAL=3;BYDAY=TU,TH;BYSETPOS=-2;BYHOUR=7"


class Use(NamedTuple):
    """One call, as each interface spells it. The Python form serves the plain client and the async one."""

    python: Callable[[Any], Any]
    command: list[object]
    route: str
    body: dict[str, Any] | None = None


class Feature(NamedTuple):
    name: str
    large: int
    prepare: Callable[[Scheduler, int, str], Use]  # It is given the size, and a name that is new each time.


def _fill(scheduler: Scheduler, size: int, name: str, **options: Any) -> None:
    scheduler.schedule_many({"target": "log:", "id": f"{name}-{n}", "group": name} | options for n in range(size))


def _fail(scheduler: Scheduler, size: int, name: str) -> None:
    _fill(scheduler, size, name, target=f"{NOWHERE}/{name}", after=0, retry=1)
    while any(scheduler.list(group=name, status="scheduled")):
        time.sleep(0.5)


def update(scheduler: Scheduler, size: int, name: str) -> Use:
    scheduler.schedule("log:", id=name, every="1d", paused=True)
    payload = "x" * size
    command: list[object] = ["update", name, "--payload", json.dumps(payload)]
    return Use(lambda s: s.update(name, payload=payload), command, f"POST /tasks/{name}/update", {"payload": payload})


def erase_group(scheduler: Scheduler, size: int, name: str) -> Use:
    _fill(scheduler, size, name, after="3d", payload="text")
    return Use(lambda s: s.erase_group(name), ["erase", "--group", name], "POST /erase", {"group": name})


def retry_failed(scheduler: Scheduler, size: int, name: str) -> Use:
    _fail(scheduler, size, name)
    scheduler.hold(f"{NOWHERE}/{name}")
    return Use(lambda s: s.retry_failed(group=name), ["retry", "--group", name], "POST /retry", {"group": name})


def upcoming(scheduler: Scheduler, size: int, name: str) -> Use:
    if not scheduler.upcoming(limit=1):
        _fill(scheduler, size, name, after="10m", spread="45m")
    return Use(lambda s: s.upcoming(limit=1000), ["upcoming", "--limit", 1000], "GET /upcoming?limit=1000")


def status(scheduler: Scheduler, size: int, name: str) -> Use:
    if not scheduler.status().failed:
        _fail(scheduler, size, name)
    return Use(lambda s: s.status(), ["status"], "GET /status")


def backfill(scheduler: Scheduler, size: int, name: str) -> Use:
    scheduler.schedule("log:", id=name, cron="7 * * * *", timezone="Asia/Kolkata", paused=True)
    period = {"start": iso(int(time.time() - size * 3600) * 1000), "end": iso(int(time.time()) * 1000)}
    command: list[object] = ["backfill", name, "--start", period["start"], "--end", period["end"]]
    return Use(lambda s: s.backfill(name, **period), command, f"POST /tasks/{name}/backfill", period)


def put_endpoint(scheduler: Scheduler, size: int, name: str) -> Use:
    _have_endpoints(scheduler, size)
    command: list[object] = ["endpoint", "put", name, NOWHERE]
    return Use(lambda s: s.endpoints.put(name, NOWHERE), command, f"PUT /endpoints/{name}", {"url": NOWHERE})


def list_endpoints(scheduler: Scheduler, size: int, _name: str) -> Use:
    _have_endpoints(scheduler, size)
    return Use(lambda s: s.endpoints.list(), ["endpoint", "list"], "GET /endpoints?limit=1000")


def _have_endpoints(scheduler: Scheduler, size: int) -> None:
    for number in range(len([*scheduler.endpoints.list()]), size):
        scheduler.endpoints.put(f"tenant-{number}", NOWHERE)


def put_calendar(_scheduler: Scheduler, size: int, name: str) -> Use:
    fields = {"holidays": "DE-BY", "closed": ",".join(iso(n * 3 * 86_400_000)[:10] for n in range(8000, 8000 + size))}
    command: list[object] = ["calendar", "put", name, "--holidays", fields["holidays"], "--closed", fields["closed"]]
    return Use(lambda s: s.calendars.put(name, **fields), command, f"PUT /calendars/{name}", fields)


def close_calendar(scheduler: Scheduler, size: int, name: str) -> Use:
    scheduler.calendars.put(name, days="MON-FRI", hours="09:00-17:00")
    _fill(scheduler, size, name, at=f"{WEDNESDAY}T10:00Z", calendar=name, spread="2h")
    command: list[object] = ["calendar", "close", name, WEDNESDAY]
    return Use(
        lambda s: s.calendars.close(name, WEDNESDAY), command, f"POST /calendars/{name}/close", {"dates": WEDNESDAY}
    )


def preview(scheduler: Scheduler, size: int, name: str) -> Use:
    scheduler.calendars.put(name, days="SUN-THU", hours="08:00-16:00", holidays="IL")
    options = {"cron": "0 7,12 * * *", "timezone": "Asia/Jerusalem", "calendar": name, "count": size}
    command: list[object] = ["next", *(f"--{option}={value}" for option, value in options.items())]
    return Use(lambda s: s.preview(**options), command, "POST /preview", options)


def schedule_rules(scheduler: Scheduler, size: int, name: str) -> Use:
    scheduler.calendars.put(name, days="MON-FRI", hours="09:00-17:00", holidays="CA-ON")
    task = {"target": "log:", "rrule": RULE, "calendar": name, "timezone": "America/Toronto", "spread": "1h"}
    tasks = [task | {"id": f"{name}-{n}", "start": iso((1_700_000_000 + 97 * n) * 1000)} for n in range(size)]
    Path(file := f"{name}.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in tasks))
    return Use(lambda s: s.schedule_many(tasks), ["import", file], "POST /batch", {"tasks": tasks})


FEATURES = [
    Feature("update, bytes of payload", 110_000, update),
    Feature("erase_group, tasks", 3700, erase_group),
    Feature("retry_failed, tasks", 1300, retry_failed),
    Feature("upcoming, tasks within the hour", 7300, upcoming),
    Feature("status, failed tasks", 2300, status),
    Feature("backfill, occurrences", 73_000, backfill),
    Feature("endpoint put, endpoints", 930, put_endpoint),
    Feature("endpoint list, endpoints", 930, list_endpoints),
    Feature("calendar put, closed dates", 3700, put_calendar),
    Feature("calendar close, tasks moved", 3700, close_calendar),
    Feature("preview with a calendar, runs", 930, preview),
    Feature("schedule with a rule and a calendar, tasks", 470, schedule_rules),
]


def trials(feature: Feature, size: int, endpoint: str) -> Iterator[Trial]:
    scheduler, async_scheduler = Scheduler(), AsyncScheduler()

    def plainly(use: Use) -> object:
        return [*result] if isinstance(result := use.python(scheduler), Iterator) else result

    async def awaiting(use: Use) -> object:
        return await use.python(async_scheduler)

    def by_http(use: Use) -> None:
        method, path = use.route.split()
        if (reply := urllib3.request(method, endpoint + path, json=use.body, timeout=120)).status >= 300:
            raise RuntimeError(f"{use.route} answered {reply.data!r}.")

    asyncio.run(async_scheduler.brakes())  # A client's first call reads the stack's settings.
    interfaces: dict[str, Callable[[Use], object]] = {
        "Python": plainly,
        "async": lambda use: asyncio.run(awaiting(use)),
        "command": lambda use: cli(*use.command)(),
        "HTTP": by_http,
    }
    for interface, call in interfaces.items():
        yield f"{feature.name}: {size:,}, {interface}", partial(call, feature.prepare(scheduler, size, interface)), 1


def commands_alone() -> Iterator[Trial]:
    for rows in (SMALL, 37_000):
        workbook = Workbook(write_only=True)
        sheet = workbook.create_sheet()
        for row in [["id", "target", "after", "name"], *([f"r{n}", "log:", "3d", f"Name {n}"] for n in range(rows))]:
            sheet.append(row)
        workbook.save("tasks.xlsx")
        yield f"import --dry-run of a workbook, rows: {rows:,}", cli("import", "tasks.xlsx", "--dry-run"), 1
    yield "doctor", cli("doctor"), 1
    for count in (SMALL, 1900):
        entries = (f'[schedules.s{n}]\ntarget = "log:"\nrrule = "{RULE}"\n' for n in range(count))
        Path("duetime.toml").write_text("".join(entries))
        yield f"test kit start, schedules in the file: {count:,}", _start_kit, 1
    yield "deploy --package, with those", cli("deploy", "--package", "package"), 1


def _start_kit() -> None:
    VirtualStack(config="duetime.toml").close()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("--only", default="", help="the features whose names start so")
    only, results = parser.parse_args().only, list[dict[str, Any]]()
    with TemporaryDirectory() as scratch, chdir(scratch):
        for feature in (feature for feature in FEATURES if feature.name.startswith(only)):
            for size in (SMALL, feature.large):
                with running_dev() as endpoint:
                    results += measure(trials(feature, size, endpoint))
        if "commands".startswith(only):
            with running_dev():
                results += measure(commands_alone())
    print(json.dumps(results))


if __name__ == "__main__":
    main()
