"""python -m benchmarks.console: how soon each of the console's views is usable on `dev`, and its AWS requests.

A view is timed in Chromium, from its address being entered until every part of it is shown.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from playwright.sync_api import sync_playwright

from duetime.config.file import Config
from duetime.console.server import ConsoleServer
from duetime.console.stack import Stack
from duetime.local.dev import Dev
from duetime.local.emulator import Answer, Call, ItemChange
from duetime.local.session import with_transports
from duetime.model.times import DAY, MINUTE, iso
from duetime.storage.attributes import BUCKET, line_of

SIZES = (1000, 100_000)
REPEATS = 5
CHROMIUM_FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)
VIEWS = (
    *("/", "/upcoming", "/upcoming?within=1h", "/upcoming?group=g0&within=7d", "/tasks?group=g0", "/attempts?group=g0"),
    *(
        "/tasks?status=failed",
        "/tasks?scan=1",
        "/task?id=t0",
        "/find?q=g0",
        "/failures",
        "/gates",
        "/endpoints",
        "/calendars",
        "/new",
    ),
)
# Each gives the due time and the group of task number n, of so many, given the time at the start.
LOADS: dict[str, Callable[[int, int, int], tuple[int, str]]] = {
    "spread": lambda n, tasks, now: (now + 10 * MINUTE + n * DAY // tasks, f"g{n % 100}"),
    "one_instant": lambda n, tasks, now: (now + 12 * MINUTE, "g0"),
    "braked": lambda n, tasks, now: (now, "g0"),
}


def measure(load: str, tasks: int, folder: Path) -> dict[str, dict[str, float]]:
    dev = Dev(stack="bench", port=0, config=Config(), project=folder, data=folder, ttl_delay=None, on_attempt=print)
    runtime, requests = dev.runtime, list[Call]()
    _fill(dev, load, tasks)

    def counted(call: Call) -> Answer:
        requests.append(call)
        return runtime.transport(call)

    server = ConsoleServer(0)
    server.start(Stack("bench", lambda: with_transports(runtime.session, lambda _: counted), runtime.host))
    figures: dict[str, dict[str, float]] = {}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS).new_page()

        def seconds_to_show(address: str) -> float:
            began = time.perf_counter()
            page.goto(address)
            page.wait_for_selector("main:not(:has([aria-busy]))")
            return time.perf_counter() - began

        figures["first visit"] = {"ms": round(1000 * seconds_to_show(server.address()))}
        for view in VIEWS:
            times, counts = [], []
            for _ in range(REPEATS):
                page.goto("about:blank")
                requests.clear()
                times.append(1000 * seconds_to_show(server.address().partition("/#")[0] + view))
                counts.append(len(requests))
            figures[view] = {"ms": round(median(times)), "worst_ms": round(max(times)), "requests": median(counts)}
    return figures


def _fill(dev: Dev, load: str, tasks: int) -> None:
    scheduler, host, held = dev.runtime.scheduler(), dev.runtime.host, set[str]()

    def note_held(change: ItemChange) -> None:
        if change.new and line_of(change.new.get(BUCKET, {}).get("S", "")):
            held.add(change.new["id"]["S"])

    if load == "braked":
        dev.runtime.emulator.listeners.append(note_held)
        scheduler.hold()
    now = host.now()
    planned = (LOADS[load](n, tasks, now) for n in range(tasks))
    scheduler.schedule_many(
        {"target": "log:", "payload": {"n": n}, "id": f"t{n}", "at": iso(due), "group": group}
        for n, (due, group) in enumerate(planned)
    )
    while (load == "braked" and len(held) < tasks) or dev.runtime.lambdas.running:
        time.sleep(1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.console", description=__doc__)
    parser.add_argument("--only", choices=LOADS)
    parser.add_argument("--tasks", type=int, help="measure one size of one load, and print JSON")
    options = parser.parse_args()
    if options.tasks:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            print(json.dumps(measure(options.only or "spread", options.tasks, Path(folder))), flush=True)
        os._exit(0)  # `dev`'s threads would keep the process alive.
    for load in [options.only] if options.only else LOADS:
        command = [sys.executable, "-m", "benchmarks.console", "--only", load, "--tasks"]
        results: list[Any] = [json.loads(subprocess.check_output([*command, str(size)])) for size in SIZES]
        print(f"{load}, with {' and '.join(f'{size:,}' for size in SIZES)} tasks. Measured here, not on AWS.")
        for view in results[0]:
            print(f"  {view:32}", *(f"{json.dumps(result[view]):52}" for result in results), flush=True)


if __name__ == "__main__":
    main()
