"""The commands that stop, move and repeat tasks."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer

from duetime.cli.common import Cli, DryRun, print_table, refuse_group_pattern
from duetime.cli.flags import time_or_offset
from duetime.cli.schedule import After, AllowPast, At, Timezone, describe
from duetime.errors import InvalidInput
from duetime.model.filters import Filters
from duetime.model.target import WEBHOOK, kinds_matching
from duetime.model.views import Task
from duetime.tasks.bulk import BulkReport
from duetime.tasks.matching import DONE, Matching

Id = Annotated[str | None, typer.Argument(help="One task.")]
Group = Annotated[str | None, typer.Option(help="The tasks of this group.")]
Brake = Annotated[str | None, typer.Option(help="The brake on this target; * matches any text.")]
AllBrake = Annotated[bool, typer.Option("--all", help="The brake on every delivery.")]

_CANCELLED = {
    "cancelled": "Cancelled {id}. Nothing more will be delivered.",
    "in_flight": "Cancelled {id}, but a run had begun and may still be delivered.",
    "already_ran": "Too late: {id} has already run. If it failed, it will not be sent again.",
    "not_found": "No task has the id {id}.",
}


def cancel(cli: Cli, id: Id = None, group: Group = None, dry_run: DryRun = False) -> None:
    _require_one({"an id": id, "--group": group})
    if id is None:
        _change_many(cli, "cancel", partial(cli.scheduler.cancel_group, group or ""), group, dry_run)
    elif not _previewed(cli, id, dry_run):
        cancellation = cli.scheduler.cancel(id)
        cli.result(cancellation, _CANCELLED[cancellation.outcome].format(id=id))
        if cancellation.outcome == "not_found":
            raise typer.Exit(1)


def erase(cli: Cli, id: Id = None, group: Group = None, dry_run: DryRun = False) -> None:
    _require_one({"an id": id, "--group": group})
    if id is None:
        _change_many(cli, "erase", partial(cli.scheduler.erase_group, group or ""), group, dry_run)
    elif not _previewed(cli, id, dry_run):
        erased = cli.scheduler.erase(id)
        running = " A run had begun, and may still be delivered." if erased.outcome == "in_flight" else ""
        cli.result(
            erased, _CANCELLED["not_found"].format(id=id) if erased.outcome == "not_found" else f"Erased {id}.{running}"
        )
        if erased.outcome == "not_found":
            raise typer.Exit(1)


def backfill(
    cli: Cli,
    id: str,
    start: Annotated[str, typer.Option(help="From: a time, or 2d (ago).")],
    end: Annotated[str, typer.Option(help="Until: a time, now, or 2h (ago).")] = "now",
    timezone: Annotated[str | None, typer.Option(help="For times with no zone. By default, the series' own.")] = None,
) -> None:
    start, end = (time_or_offset(value, cli.host.now()) for value in (start, end))
    result = cli.scheduler.backfill(id, start=start, end=end, timezone=timezone)
    left_out = f" {result.left_out:,} had been attempted or are owed already." if result.left_out else ""
    cli.result(result, f"Backfilling {result.added:,} of the occurrences of {id}.{left_out}")


def reschedule(
    cli: Cli, id: str, at: At = None, after: After = None, timezone: Timezone = None, allow_past: AllowPast = False
) -> None:
    _report(cli, "Moved", cli.scheduler.reschedule(id, at=at, after=after, timezone=timezone, allow_past=allow_past))


def pause(
    cli: Cli, id: Id = None, group: Group = None, target: Brake = None, all: AllBrake = False, dry_run: DryRun = False
) -> None:
    _require_one({"an id": id, "--group": group, "--target": target, "--all": all or None})
    if group is not None:
        _change_many(cli, "pause", partial(cli.scheduler.pause_group, group), group, dry_run)
    elif id is None:
        done = "Deliveries to {} stop within seconds, and none is lost. To lift the brake, repeat this with `resume`."
        _change_brake(cli, cli.scheduler.hold, target, done, dry_run)
        if target and not target.endswith("*") and kinds_matching(target) == [WEBHOOK]:
            cli.note("This covers that exact address. End it with /* to cover the paths below it, or * for queries.")
    elif not _previewed(cli, id, dry_run):
        _report(cli, "Paused", cli.scheduler.pause(id))


def resume(
    cli: Cli, id: Id = None, group: Group = None, target: Brake = None, all: AllBrake = False, dry_run: DryRun = False
) -> None:
    _require_one({"an id": id, "--group": group, "--target": target, "--all": all or None})
    if group is not None:
        _change_many(cli, "resume", partial(cli.scheduler.resume_group, group), group, dry_run)
    elif id is None:
        done = "The brake on {} is off. The tasks that it held run within a minute or two."
        _change_brake(cli, cli.scheduler.release, target, done, dry_run)
    elif not _previewed(cli, id, dry_run):
        _report(cli, "Resumed", cli.scheduler.resume(id))


def brakes(cli: Cli) -> None:
    applied = _brakes(cli)
    cli.result(applied, (lambda: print_table(["target", "since"], applied.items())) if applied else "No brake is on.")


def run(cli: Cli, id: str) -> None:
    _report(cli, "Running", cli.scheduler.run_now(id))


def retry(
    cli: Cli,
    id: Id = None,
    all: Annotated[bool, typer.Option("--all", help="Every failed or retrying task.")] = False,
    dry_run: DryRun = False,
    **filters: Annotated[Any, Filters],
) -> None:
    filtered = (filters.keys() - {"timezone"}) or None
    _require_one(
        {"an id": id, "filters (--target, --group, --status, --since, --until)": filtered, "--all": all or None}
    )
    if id is None:
        _change_many(cli, "retry", partial(cli.scheduler.retry_failed, **filters), filters.get("group"), dry_run)
    elif not _previewed(cli, id, dry_run):
        _report(cli, "Retrying", cli.scheduler.retry(id))


def each(
    cli: Cli,
    change: Annotated[Any, typer.Argument(parser=str, metavar="CHANGE", help=f"One of: {', '.join(DONE)}.")],
    all: Annotated[bool, typer.Option("--all", help="Every task.")] = False,
    dry_run: DryRun = False,
    **given: Annotated[Any, Matching],
) -> None:
    filtered = (given.keys() & Filters.model_fields.keys() - {"timezone"}) or None
    _require_one({"filters (such as --target or --status)": filtered, "--all": all or None})
    given |= {name: time_or_offset(given[name], cli.host.now()) for name in given.keys() & {"start", "end"}}
    _change_many(cli, change, partial(cli.scheduler.change_matching, change, **given), given.get("group"), dry_run)


def _require_one(choices: dict[str, Any]) -> None:
    if sum(value is not None for value in choices.values()) != 1:
        raise InvalidInput(f"Give exactly one of: {', '.join(choices)}.")


def _previewed(cli: Cli, id: str, dry_run: bool) -> bool:
    if dry_run:
        task = cli.scheduler.get(id)
        cli.result(task, f"Nothing was changed: {describe(task)}")
    return dry_run


def _report(cli: Cli, verb: str, task: Task) -> None:
    warning = " A run had already begun, and may still be delivered." if task.in_flight else ""
    cli.result(task, f"{verb} {describe(task)}{warning}")


def _change_many(cli: Cli, action: str, change: Callable[..., BulkReport], group: str | None, dry_run: bool) -> None:
    cli.announce()
    with cli.progress() as progress:
        bar = progress.add_task(action.title(), total=None)
        report = change(dry_run=dry_run, on_progress=lambda so_far: progress.update(bar, completed=so_far.matched))
    if not report.matched:
        refuse_group_pattern(cli, group)
    verb, count = (f"Would {action}", report.matched) if dry_run else (DONE[action], report.changed)
    text = f"{verb} {count:,} {'task' if count == 1 else 'tasks'}."
    if action == "retry" and not dry_run and report.changed < report.matched:
        text += f" {report.matched - report.changed:,} had changed, or did not fit into their series yet."
    if report.in_flight:
        text += f" {len(report.in_flight):,} had begun a run, which may still be delivered."
    cli.result(vars(report) | {"dry_run": dry_run}, text)


def _change_brake(cli: Cli, change: Callable[[str], None], target: str | None, done: str, dry_run: bool) -> None:
    pattern = "*" if target is None else target
    kinds_matching(pattern)
    cli.announce()
    if not dry_run:
        change(pattern)
    applied = _brakes(cli)
    text = "Nothing was changed." if dry_run else done.format(target or "all targets")
    cli.result({"brakes": applied, "dry_run": dry_run}, f"{text} Brakes on: {', '.join(applied) or 'none'}.")


def _brakes(cli: Cli) -> dict[str, str]:
    return {pattern: f"{since:%Y-%m-%dT%H:%M:%SZ}" for pattern, since in cli.scheduler.brakes().items()}
