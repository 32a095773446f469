"""What every command shares: its connection to a stack, and its output."""

import json
import os
import re
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import typer

from duetime.errors import InvalidInput

if TYPE_CHECKING:
    from boto3 import Session
    from rich.progress import Progress

    from duetime.client.scheduler import Scheduler
    from duetime.platform.host import Host
    from duetime.storage.store import Store

DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")]

MAX_FOLDED_ROWS = 500

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass
class Cli:
    """One run of a command. Results go to stdout; progress and notes go to stderr."""

    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON value.")] = False
    stack: Annotated[str, typer.Option(envvar="DUETIME_STACK", help="The stack's name.")] = "duetime"
    profile: Annotated[str | None, typer.Option(help="An AWS profile.")] = None
    region: Annotated[str | None, typer.Option(help="An AWS Region.")] = None
    local: Annotated[bool, typer.Option("--local", help="Use `duetime dev`, not AWS.")] = False

    @cached_property
    def session(self) -> "Session":
        import boto3

        from duetime.platform.endpoint import confine_to, find_local_endpoint

        if self.local:
            confine_to(find_local_endpoint())
            return boto3.Session()
        return boto3.Session(profile_name=self.profile, region_name=self.region or os.environ.get("AWS_REGION"))

    @cached_property
    def host(self) -> "Host":
        from duetime.platform.host import Host

        return Host()

    @cached_property
    def scheduler(self) -> "Scheduler":
        from duetime.client.scheduler import Scheduler

        return Scheduler(self.stack, session=self.session, host=self.host)

    @cached_property
    def store(self) -> "Store":
        from duetime.platform.aws import Aws
        from duetime.storage.store import Store

        return Store.open(self.stack, Aws(self.session), self.host)

    def same_stack(self) -> str:
        """The options that point another command at this stack."""
        given = {"stack": self.stack != Cli.stack and self.stack, "profile": self.profile, "region": self.region}
        options = "".join(f" --{name} {shlex.quote(value)}" for name, value in given.items() if value)
        return options + " --local" * self.local

    def result(self, value: Any, text: str | Callable[[], None]) -> None:
        """Print `value` under --json. Otherwise print the text, or call the function that does."""
        if self.as_json:
            print(json.dumps(value, default=_jsonable, indent=2 if sys.stdout.isatty() else None), flush=True)
        elif callable(text):
            text()
        else:
            print(printable(text), flush=True)

    def note(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    def announce(self) -> None:
        """Say where a command that changes many things is about to act."""
        self.note(f"Stack {self.stack}, account {self.store.settings.account}, Region {self.session.region_name}")

    def progress(self) -> "Progress":
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        console = Console(stderr=True)
        columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
        return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def until_interrupted() -> Callable[[], None]:
    """From now on, Ctrl-C and SIGTERM only end the wait that this returns."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())

    def wait() -> None:
        while not stopping.wait(0.5):
            pass

    return wait


def refuse_group_pattern(cli: Cli, group: str | None) -> None:
    """A group's name may hold a `*`, so this is asked only once nothing has matched."""
    if group and "*" in group and not cli.store.listing.ids_in(group):
        raise InvalidInput(f"No task is in a group named {group!r}. A group is named in full, and takes no *.")


def printable(text: str) -> str:
    """Users' text stays text: a control character is shown, not sent to the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, numbers: bool = False) -> None:
    """With `numbers`, every column but the first is set to the right."""
    lines = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    if not sys.stdout.isatty() or len(lines) > MAX_FOLDED_ROWS:
        _print_plainly(headings, lines, numbers)
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_header=any(headings), show_edge=False, pad_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(Text(heading), justify="right" if numbers and position else "left", overflow="fold")
    for line in lines:
        table.add_row(*map(Text, line))
    Console().print(table)


def _print_plainly(headings: Sequence[str], lines: list[list[str]], numbers: bool) -> None:
    """One line for each row suits grep, and is many times faster than fitting a table to the terminal."""
    widths = [max(map(len, column)) for column in zip(headings, *lines, strict=True)]
    for line in [headings, ["─" * width for width in widths], *lines] if any(headings) else lines:
        cells = enumerate(zip(line, widths, strict=True))
        print(
            "   ".join(cell.rjust(width) if numbers and n else cell.ljust(width) for n, (cell, width) in cells).rstrip()
        )


def _jsonable(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else vars(value)
