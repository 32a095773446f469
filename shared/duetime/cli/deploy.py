"""`deploy`, `destroy`, `doctor` and `recover`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from duetime.cli.common import Cli, DryRun
from duetime.errors import InvalidInput
from duetime.stacks.buckets import Bucket
from duetime.stacks.config_file import ConfigFile
from duetime.stacks.doctor import Doctor
from duetime.stacks.findings import Check, healthy
from duetime.stacks.lifecycle import Lifecycle
from duetime.stacks.names import Names
from duetime.stacks.package import write_package
from duetime.stacks.recovery import Recovery
from duetime.stacks.regions import check_region
from duetime.stacks.rendering import render
from duetime.stacks.self_test import SelfTest
from duetime.tasks.config_file import FileChanges


def deploy(
    cli: Cli,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Add a target to duetime.toml first. Repeatable.")
    ] = None,
    config: Annotated[Path, typer.Option(help="The settings. A first deploy writes them.")] = Path("duetime.toml"),
    package: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Only write template.yaml and the zips. Needs no AWS.")
    ] = None,
    code_url: Annotated[
        str | None, typer.Option(metavar="S3_URL", help="With --package: where you will upload the zips.")
    ] = None,
    self_test: Annotated[bool, typer.Option(help="End by running tasks through the stack.")] = True,
    dry_run: DryRun = False,
) -> None:
    file = ConfigFile(config, allow or [])
    if package:
        if dry_run:
            raise InvalidInput("--package changes nothing in AWS. Drop --dry-run.")
        _package(cli, file, package, code_url)
        return
    if code_url:
        raise InvalidInput("--code-url is for a package. Add --package DIR, or drop it.")
    lifecycle = _lifecycle(cli)
    deployed = lifecycle.deploy(file, dry_run=dry_run)
    changed = deployed.changes or deployed.schedules or deployed.calendars
    outcome = "Nothing was changed." if dry_run else "Deployed." if changed else "The stack is up to date."
    lines = [outcome, *(f"  {name:<13} {value}" for name, value in deployed.outputs.items())]
    lines += FileChanges(deployed.schedules, deployed.calendars).lines(dry_run=dry_run)
    checks = []
    if self_test and not dry_run:
        checks = _with_self_test(cli, Doctor(cli.store).examine_triggers(), just_changed=bool(deployed.changes))
        lines += ["", "Self-test:" if healthy(checks) else "The stack is deployed, but its self-test failed:"]
        lines += _lines_of(cli, checks)
    if not dry_run and healthy(checks) and "log:" in file.config.allow:
        lines += ["", f"Try: duetime schedule log: --in 10s --wait{cli.same_stack()}"]
    cli.result(vars(lifecycle.names) | vars(deployed) | {"self_test": checks, "dry_run": dry_run}, "\n".join(lines))
    if not healthy(checks):
        raise typer.Exit(1)


def _package(cli: Cli, file: ConfigFile, folder: Path, code_url: str | None) -> None:
    check_region(file.config, cli.region or "")
    written = write_package(folder, render(file.config), file.config, file.path.parent, cli.note, code_url)
    if file.save():
        cli.note(f"Wrote {file.path}.")
    cli.result({"files": [*map(str, written)]}, "\n".join(map(str, written)))


def destroy(
    cli: Cli,
    delete_data: Annotated[
        bool, typer.Option("--delete-data", help="Delete tasks, history and endpoints too.")
    ] = False,
    detach: Annotated[
        bool, typer.Option("--detach", help="First detach the stack's policies from roles outside it.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    dry_run: DryRun = False,
) -> None:
    lifecycle = _lifecycle(cli)
    waiting = lifecycle.count_waiting()
    for attachment in lifecycle.attachments(detach=detach):
        cli.note(f"The {attachment.kind} {attachment.name} will lose {attachment.policy}.")
    fate = "be deleted for good" if delete_data else "be kept, and none will run until the stack is deployed again"
    cli.note(f"Tasks still waiting: {waiting:,}. All tasks will {fate}.")
    if dry_run:
        outcome = "Nothing was changed."
    else:
        if not yes and not sys.stdin.isatty():
            raise InvalidInput("Nothing was destroyed. Pass --yes to confirm.")
        if not yes and not typer.confirm(f"Destroy {cli.stack}?", err=True):
            raise InvalidInput("Nothing was destroyed.")
        lifecycle.destroy(waiting=waiting, delete_data=delete_data, detach=detach)
        kept = f"Destroyed. To delete the data too: duetime destroy --delete-data{cli.same_stack()}"
        outcome = "Destroyed, with its data." if delete_data else kept
    result = {"waiting": waiting, "data_deleted": delete_data and not dry_run, "dry_run": dry_run}
    cli.result(vars(lifecycle.names) | result, outcome)


def doctor(
    cli: Cli, live: Annotated[bool, typer.Option("--live", help="Run the self-test too, as a deploy does.")] = False
) -> None:
    examiner = Doctor(cli.store)
    checks = _with_self_test(cli, examiner.examine()) if live else examiner.examine()
    report = {"stack": cli.stack, "tasks_table": examiner.settings.tasks_table, "healthy": healthy(checks)}
    cli.result(report | {"checks": checks}, "\n".join(_lines_of(cli, checks)))
    if not healthy(checks):
        raise typer.Exit(1)


def _with_self_test(cli: Cli, checks: list[Check], *, just_changed: bool = False) -> list[Check]:
    if not healthy([check for check in checks if check.name in ("tables", "rule", "mappings")]):
        cli.note("No task was tried, since the finding below would stop it.")
        return checks
    return checks + SelfTest(cli.store, cli.note, just_changed=just_changed).run()


def _lines_of(cli: Cli, checks: list[Check]) -> list[str]:
    lines = []
    for check in checks:
        lines.append(f"{check.status:<5} {check.name.replace('_', ' '):<15} {check.detail}")
        lines += [f"{'':<21} -> {check.remedy}"] if check.remedy else []
    if cli.same_stack() and any("duetime " in (check.remedy or "") for check in checks):
        lines.append(f"For this stack, add to each of duetime's commands:{cli.same_stack()}")
    return lines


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
