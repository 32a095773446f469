"""`demo` and `dev`: the scheduler without AWS."""

import json
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from duetime.cli.common import Cli, print_table, until_interrupted
from duetime.cli.compare import Html, write_page
from duetime.cli.schedule import firing_line
from duetime.config.file import load_config
from duetime.errors import InvalidInput
from duetime.local.demo import REMARKS, run_demo
from duetime.local.dev import Dev
from duetime.local.ttl import PUBLISHED_DELAY_NOTE
from duetime.model.times import format_ms, millis, parse_duration
from duetime.platform.endpoint import DATA_FOLDER, DEFAULT_PORT
from duetime.reports.wording import ON_TIME, table
from duetime.stacks.names import check_stack_name

DEFAULT_CONFIG = Path("duetime.toml")

_COUNTS = {
    "scheduled": "Scheduled",
    "delivered": "Delivered",
    "duplicates": "Delivered twice",
    "early": "Delivered early",
    "caught_by_ttl": "Run from the TTL stream",
}
_LATENESS = {
    "steady_p50_ms": "Lateness, median",
    "steady_p99_ms": "Lateness, p99",
    "outage_max_ms": "Worst in the outage",
}


def demo(cli: Cli, html: Html = None) -> None:
    cli.note("Running the real handlers on an emulator, in virtual time...")
    report = run_demo(on_page=partial(write_page, cli, html) if html else None)
    cli.result(report, lambda: _print_demo(report))


def _print_demo(report: dict[str, Any]) -> None:
    modes = report["modes"]
    rows = [[label, *(mode[key] for mode in modes.values())] for key, label in _COUNTS.items()]
    rows += [[label, *(format_ms(mode[key]) for mode in modes.values())] for key, label in _LATENESS.items()]
    print_table(["", *modes], rows + table(report["compare"]["modes"], ON_TIME), numbers=True)
    print(
        "\nCounted at the receiving queue; the median and p99 are of the tasks before the outage.",
        "The shares are of all tasks, read from the metrics as `duetime compare` reads them.",
        *REMARKS,
        sep="\n",
    )


def dev(
    cli: Cli,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1; 0 picks a free one.")] = DEFAULT_PORT,
    config: Annotated[Path, typer.Option(help="Settings and handlers.")] = DEFAULT_CONFIG,
    data: Annotated[Path, typer.Option(help="Where tasks are kept between runs.")] = DATA_FOLDER,
    ttl_delay: Annotated[str | None, typer.Option(help="How late TTL deletes, such as 5s.")] = None,
    console_port: Annotated[int, typer.Option(min=0, max=65535, help="For the web console; 0 picks a free one.")] = 0,
) -> None:
    check_stack_name(cli.stack)
    if config != DEFAULT_CONFIG and not config.exists():
        raise InvalidInput(f"There is no file {config}. Correct --config, or leave it out.")
    from duetime.console.server import ConsoleServer  # `demo` has no use for a web framework.
    from duetime.console.stack import Stack

    console, wait = ConsoleServer(console_port, option="--console-port"), until_interrupted()
    log = sys.stderr if cli.as_json else sys.stdout
    stack = Dev(
        stack=cli.stack,
        port=port,
        config=load_config(config),
        project=config.parent,
        data=data,
        ttl_delay=None if ttl_delay is None else millis(parse_duration(ttl_delay)),
        on_attempt=lambda task_id, attempt: print(firing_line(task_id, attempt), file=log, flush=True),
    )
    if ttl_delay is None:
        cli.note(f"{PUBLISHED_DELAY_NOTE} Shorten them with --ttl-delay.")
    url, table = stack.server.url, stack.runtime.settings.tasks_table
    console.start(Stack(cli.stack, lambda: stack.runtime.session, stack.runtime.host))
    ready = f"ready on {url} (table {table}). Try: duetime schedule log: --in 3s --local"
    print(f"{ready}\nThe console is at {console.address()}", file=log, flush=True)
    if cli.as_json:
        where = {"endpoint": url, "stack": cli.stack, "tasks_table": table, "console": console.address()}
        print(json.dumps(where), flush=True)
    wait()
    stack.stop()
    # A delivery that hangs must not keep the process alive. Every write is in the journal already.
    os._exit(0)
