"""`status`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from duetime.cli.common import Cli, print_table
from duetime.model.overview import Overview
from duetime.model.views import View


def status(cli: Cli, limit: Annotated[int, typer.Option(min=1, help="How many rows of each table.")] = 8) -> None:
    found = cli.scheduler.status()
    cli.result(found, lambda: _print(found, limit))
    for sentence in found.unseen:
        cli.note(sentence)


def _print(found: Overview, limit: int) -> None:
    print(f"Due in the next 15 minutes: {found.due_soon:,}")
    print(f"Overdue: {found.overdue:,}")
    _print_part("Waiting at gates", sum(line.waiting for line in found.lines), found.lines, limit)
    _print_part("Retrying", sum(count.tasks for count in found.retrying), found.retrying, limit)
    _print_part("Failed", sum(count.tasks for count in found.failed), found.failed, limit)


def _print_part(title: str, tasks: int, rows: Sequence[View], limit: int) -> None:
    print(f"\n{title}: {tasks:,}")
    if shown := [row.model_dump(mode="json") for row in rows[:limit]]:
        print_table([*shown[0]], ([*row.values()] for row in shown))
    if len(rows) > limit:
        print(f"{len(rows) - limit:,} more rows are left out. Raise --limit to see them.")
