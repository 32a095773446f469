"""python -m benchmarks.calendars: what a calendar adds to a task's requests, and how long a rule takes."""

import argparse
import json
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from benchmarks.meter import Meter
from duetime import InvalidInput
from duetime.local.runtime import Runtime
from duetime.local.virtual import VirtualHost
from duetime.model.preview import plan_of
from duetime.model.request import first_firing
from duetime.model.times import HOUR, MINUTE, iso, parse_instant
from duetime.platform.endpoint import confine_to

START = parse_instant("2031-05-01T07:50:00Z")
OPENING = START + 10 * MINUTE  # This is 09:00 in London.
UK: dict[str, Any] = {"timezone": "Europe/London", "days": "MON-FRI", "hours": "09:00-17:30", "holidays": "GB-ENG"}
NEVER_FIRING = ("FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30", "FREQ=DAILY;BYSETPOS=2", "FREQ=YEARLY;BYWEEKNO=9;BYMONTH=8")


def per_task(tasks: int, *, with_calendar: bool, spread: str = "10m") -> dict[str, float]:
    """From creation to done. With the calendar they are asked for in the night, and it moves them to the opening."""
    when = {"at": iso(START - HOUR), "calendar": "uk"} if with_calendar else {"at": iso(OPENING)}
    with Runtime(VirtualHost(START), skips_idle=True) as runtime:
        scheduler = runtime.scheduler()
        scheduler.calendars.put("uk", **UK)
        meter = Meter(runtime)
        scheduler.schedule_many({"target": "log:", "id": f"task-{n}", "spread": spread} | when for n in range(tasks))
        runtime.host.sleep_until(OPENING + 2 * HOUR)
        figures = {"keys_read": meter.keys_read / tasks, "write_units": meter.task_write_units / tasks}
        figures |= {"requests": meter.requests.total() / tasks, "calendars_read_in_all": meter.calendars_read}
        rows = runtime.services.store.tasks.read([f"task-{n}" for n in range(tasks)])
    if waiting := sum(row.unfinished for row in rows):
        raise RuntimeError(f"{waiting} of {tasks} tasks were not delivered.")
    return {name: round(figure, 3) for name, figure in figures.items()}


def next_firing_us(years_old: int) -> float:
    series = plan_of({"rrule": "FREQ=DAILY;INTERVAL=2", "start": f"{2031 - years_old}-01-06T09:00Z"}).spec.series
    assert series
    return round(min(_seconds(partial(series.next_after, START + n * HOUR)) for n in range(200)) * 10**6)


def refusal_ms(rule: str) -> float:
    def refuse() -> None:
        series = plan_of({"rrule": rule}).spec_for("", START).series
        with suppress(InvalidInput):
            raise RuntimeError(f"{rule} fires at {series and first_firing(series, START)}.")

    return round(_seconds(refuse) * 1000)


def _seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calendars", description=__doc__)
    parser.add_argument("--tasks", type=int, default=100_000)
    tasks = parser.parse_args().tasks
    confine_to("http://127.0.0.1:9")
    figures = {
        "next_firing_us_by_age_in_years": {years: next_firing_us(years) for years in (0, 1, 60)},
        "refusal_ms": {rule: refusal_ms(rule) for rule in NEVER_FIRING},
        "without_calendar": per_task(tasks, with_calendar=False),
        "with_calendar": per_task(tasks, with_calendar=True),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
