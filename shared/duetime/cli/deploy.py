"""`deploy`, `destroy`, `doctor` and `recover`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from duetime.cli.common import Cli, DryRun, printable
from duetime.errors import InvalidInput
from duetime.stacks.buckets import Bucket
from duetime.stacks.config_file import ConfigFile
from duetime.stacks.doctor import Check, Doctor
from duetime.stacks.lifecycle import Lifecycle
from duetime.stacks.names import Names
from duetime.stacks.package import write_package
from duetime.stacks.recovery import Recovery
from duetime.stacks.rendering import render


def deploy(
    cli: Cli,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Add a target to duetime.toml first. Repeatable.")
    ] = None,
    config: Annotated[Path, typer.Option(help="The settings. A first deploy writes them.")] = Path("duetime.toml"),
    package: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Only write template.yaml and the zips. Needs no AWS.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    file = ConfigFile(config, allow or [])
    if package:
        if dry_run:
            raise InvalidInput("--package changes nothing in AWS. Drop --dry-run.")
        _package(cli, file, package)
        return
    lifecycle = _lifecycle(cli)
    deployed = lifecycle.deploy(file, dry_run=dry_run)
    outcome = "Nothing was changed." if dry_run else "Deployed." if deployed.changes else "The stack is up to date."
    lines = [outcome, *(f"  {name:<13} {value}" for name, value in deployed.outputs.items())]
    if not dry_run and "log:" in file.config.allow:
        lines += ["", f"Try: duetime schedule log: --in 10s --wait{cli.same_stack()}"]
    cli.result(vars(lifecycle.names) | vars(deployed) | {"dry_run": dry_run}, "\n".join(lines))


def _package(cli: Cli, file: ConfigFile, folder: Path) -> None:
    written = write_package(folder, render(file.config), file.config, file.path.parent, cli.note)
    if file.save():
        cli.note(f"Wrote {file.path}.")
    cli.result({"files": [*map(str, written)]}, "\n".join(map(str, written)))


def destroy(
    cli: Cli,
    delete_data: Annotated[
        bool, typer.Option("--delete-data", help="Delete tasks, history and endpoints too.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    dry_run: DryRun = False,
) -> None:
    lifecycle = _lifecycle(cli)
    waiting = lifecycle.count_waiting()
    fate = "be deleted for good" if delete_data else "be kept, and none will run until the stack is deployed again"
    cli.note(f"Tasks still waiting: {waiting:,}. All tasks will {fate}.")
    if dry_run:
        outcome = "Nothing was changed."
    else:
        if not yes and not sys.stdin.isatty():
            raise InvalidInput("Nothing was destroyed. Pass --yes to confirm.")
        if not yes and not typer.confirm(f"Destroy {cli.stack}?", err=True):
            raise InvalidInput("Nothing was destroyed.")
        lifecycle.destroy(waiting=waiting, delete_data=delete_data)
        kept = f"Destroyed. To delete the data too: duetime destroy --delete-data{cli.same_stack()}"
        outcome = "Destroyed, with its data." if delete_data else kept
    result = {"waiting": waiting, "data_deleted": delete_data and not dry_run, "dry_run": dry_run}
    cli.result(vars(lifecycle.names) | result, outcome)


def doctor(cli: Cli) -> None:
    examiner = Doctor(cli.store)
    checks = examiner.examine()
    healthy = all(check.status != "fail" for check in checks)
    report = {"stack": cli.stack, "tasks_table": examiner.settings.tasks_table, "healthy": healthy, "checks": checks}
    cli.result(report, lambda: _print_checks(checks))
    if not healthy:
        raise typer.Exit(1)


def _print_checks(checks: list[Check]) -> None:
    for check in checks:
        print(printable(f"{check.status:<5} {check.name.replace('_', ' '):<15} {check.detail}"))
        if check.remedy:
            print(printable(f"{'':<21} -> {check.remedy}"))


def recover(
    cli: Cli,
    include_old: Annotated[
        bool, typer.Option("--include-old", help="Replay batches near or past the retention too.")
    ] = False,
    dry_run: DryRun = False,
) -> None:
    cli.announce()
    settings, aws = cli.store.settings, cli.store.aws
    recovery = Recovery(settings, aws, cli.host, dry_run=dry_run)
    if not settings.local:
        names = Names.find(aws, settings.stack)
        recovery.replay_batches(Bucket(aws, names, names.failure_bucket), include_old=include_old)
    recovery.take_up_rows()
    result = recovery.result
    replayed, taken = ("to replay", "to take up") if dry_run else ("replayed", "taken up")
    summary = f"Batches {replayed}: {result.batches:,}. Rows {taken}: {result.rows:,}."
    cli.result(vars(result) | {"dry_run": dry_run}, "\n".join([summary, *result.problems]))
    if result.problems:
        raise typer.Exit(1)


def _lifecycle(cli: Cli) -> Lifecycle:
    if cli.local:
        raise InvalidInput("This command manages a stack in AWS. Drop --local: `duetime dev` needs no deploying.")
    lifecycle = Lifecycle(cli.session, cli.stack, cli.note)
    cli.note(str(lifecycle.names))
    return lifecycle
