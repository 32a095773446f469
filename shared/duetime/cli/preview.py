"""`duetime next`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import typer

from duetime.cli.common import Cli, print_table
from duetime.errors import InvalidInput
from duetime.model.calendars import Calendar
from duetime.model.preview import MAX_PREVIEWED_RUNS, PREVIEWED, Preview, PreviewedRun, plan_of, preview
from duetime.model.request import TIMINGS, Request
from duetime.model.rule_text import is_rule
from duetime.model.times import is_written_as_duration, iso, parse_instant, parse_zone

_NO_FLAG = ("after", "allow_past", *(name for name in Request.model_fields if name not in PREVIEWED))


def next_(
    cli: Cli,
    expression: Annotated[str | None, typer.Argument(help="Cron, rate(...), at(...), a rule or an interval.")] = None,
    after: Annotated[str | None, typer.Option(help="Start after this time, not now.")] = None,
    count: Annotated[int, typer.Option(min=1, max=MAX_PREVIEWED_RUNS, help="How many firings.")] = 5,
    details: Annotated[bool, typer.Option("--details", help="With --json, give the words and marks too.")] = False,
    **options: Annotated[Any, Request, *_NO_FLAG],
) -> None:
    if (expression is None) == options.keys().isdisjoint(TIMINGS):
        raise InvalidInput("Give one schedule: an expression, or one of --cron, --rrule, --every and --at.")
    if expression is not None:
        options["rrule" if is_rule(expression) else "every" if is_written_as_duration(expression) else "cron"] = (
            expression
        )
    plan = plan_of(options)
    timezone = plan.spec.series.timezone if plan.spec.series else plan.request.timezone or "UTC"
    now = cli.host.now() if after is None else parse_instant(after, timezone)
    calendar = _calendar(cli, name, now) if (name := plan.request.calendar) else None
    found = preview(plan, calendar, now, count, excludes_now=True)
    cli.result(found if details else [_utc(run.at) for run in found.runs], lambda: print_preview(cli, found))


def _calendar(cli: Cli, name: str, now: int) -> Calendar | None:
    """One in duetime.toml needs no stack, so it can be tried before a deploy."""
    from duetime.config.file import CONFIG_FILE, load_config
    from duetime.tasks.calendars import calendar_of

    if not cli.same_stack() and (request := load_config(Path(CONFIG_FILE)).calendars.get(name)):
        cli.note(f"The calendar is read from {CONFIG_FILE}.")
        return calendar_of(name, request, now)
    return cli.store.calendars.look_up([name])[name]


def print_preview(cli: Cli, found: Preview) -> None:
    zone = parse_zone(found.timezone)
    columns = 2 + any(_marks(run, zone) for run in found.runs)
    cli.note(found.words)
    rows = [[_utc(run.at), _local(run.at, zone), _marks(run, zone)][:columns] for run in found.runs]
    print_table(["UTC", found.timezone, "Calendar"][:columns], rows)
    if found.ends_with:
        cli.note(found.ends_with)


def _marks(run: PreviewedRun, zone: ZoneInfo) -> str:
    marks = [f"moved from {_local(run.moved_from, zone)}"] if run.moved_from else []
    marks += [f"one run for {run.merged + 1:,} times"] if run.merged else []
    marks += [f"after {run.skipped_before:,} skipped"] if run.skipped_before else []
    return "; ".join(marks)


def _utc(moment: datetime) -> str:
    return iso(parse_instant(moment)).replace(".000Z", "Z")


def _local(moment: datetime, zone: ZoneInfo) -> str:
    return f"{moment.astimezone(zone):%a %d %b %Y %H:%M:%S %Z}"
