"""`import` and `export`."""

import gc
import io
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

import typer

from duetime.cli.common import Cli, DryRun, printable
from duetime.cli.schedule import AllowPast, Timezone
from duetime.errors import AwsError, InvalidInput
from duetime.model.filters import Filters
from duetime.model.state import TaskState
from duetime.tasks import query
from duetime.tasks.event_bridge import groups
from duetime.transfer import report
from duetime.transfer.columns import Choices
from duetime.transfer.dates import with_iso_times
from duetime.transfer.destination import UNCHECKED, Destination, why_unreachable
from duetime.transfer.entries import Defaults, Entry, Fields
from duetime.transfer.event_bridge import read_schedules
from duetime.transfer.export import json_text, request_for, write_csv, write_json_lines
from duetime.transfer.files import JSON_SUFFIXES, Reading, TaskFile
from duetime.transfer.importer import Import, Policy
from duetime.transfer.report import preview
from duetime.transfer.scratch import Spool

SHOWN_ERRORS = 20
SHOWN_TASKS = 3


def _headings(help: str) -> Any:
    return typer.Option(metavar="HEADING", help=f"{help} May be repeated.")


def import_(
    cli: Cli,
    file: Annotated[Path | None, typer.Argument(help="CSV, JSON Lines or .xlsx; - is standard input.")] = None,
    from_scheduler: Annotated[bool, typer.Option("--from-scheduler", help="Copy from EventBridge Scheduler.")] = False,
    dry_run: DryRun = False,
    skip_invalid: Annotated[bool, typer.Option("--skip-invalid", help="Store the good rows all the same.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite tasks that differ or were cancelled.")] = False,
    target: Annotated[str | None, typer.Option(help="For rows with no target.")] = None,
    at: Annotated[str | None, typer.Option(help="For rows with no time.")] = None,
    after: Annotated[str | None, typer.Option("--in", "--after", help="A delay, for rows with no time.")] = None,
    timezone: Timezone = None,
    group: Annotated[str | None, typer.Option(help="For rows with no group; or the Scheduler group to copy.")] = None,
    precision: Annotated[str | None, typer.Option(help="For rows with no precision.")] = None,
    spread: Annotated[str | None, typer.Option(help="Spread the tasks over this window.")] = None,
    calendar: Annotated[str | None, typer.Option(help="For rows with no calendar.")] = None,
    if_closed: Annotated[str | None, typer.Option(help="For rows with no if_closed.")] = None,
    paused: Annotated[bool, typer.Option("--paused", help="Store the tasks paused.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Send each payload alone.")] = False,
    allow_past: AllowPast = False,
    id_prefix: Annotated[str, typer.Option(help="Put in front of every id.")] = "",
    column: Annotated[
        list[str] | None, typer.Option(metavar="OPTION=HEADING", help="Read an option from this column.")
    ] = None,
    payload_column: Annotated[list[str] | None, _headings("Put it in the payload, under this spelling.")] = None,
    json_column: Annotated[list[str] | None, _headings("Put it in the payload as JSON, not as text.")] = None,
    ignore_column: Annotated[list[str] | None, _headings("Leave it out.")] = None,
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="How to read 03/04/2031.")] = None,
    delimiter: Annotated[str | None, typer.Option(help="The separator, or tab. Found if not given.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Of a workbook that has several.")] = None,
    encoding: Annotated[str, typer.Option(help="Such as cp1252 or utf-16.")] = "utf-8",
) -> None:
    if from_scheduler == (file is not None):
        raise InvalidInput("Give a file to import, or --from-scheduler, but not both.")
    if at is not None and after is not None:
        raise InvalidInput("Give --at or --in, not both.")
    options = _given(target=target, timezone=timezone, group=group, precision=precision, spread=spread)
    options |= _given(calendar=calendar, if_closed=if_closed, paused=paused, raw=raw, allow_past=allow_past)
    defaults = Defaults(options, with_iso_times(_given(at=at, after=after), date_order))
    with ExitStack() as opened:
        # Rows are freed a batch at a time. Searching each batch for cycles took a tenth of the time.
        opened.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(50_000)
        entries: Iterable[Entry]
        facts: dict[str, Any] = {}
        if file is not None:
            choices = Choices(_pairs(column or []), payload_column or (), json_column or (), ignore_column or ())
            reading = Reading(
                encoding=encoding, delimiter=delimiter, date_order=date_order, sheet=sheet, choices=choices
            )
            stream = sys.stdin.buffer if str(file) == "-" else opened.enter_context(file.open("rb"))
            entries = source = TaskFile(stream, file.name, reading, defaults)
            facts["columns"] = source.mapping
            for note in source.notes:
                cli.note(note)
        destination, facts["unchecked"] = _destination(cli, dry_run)
        if file is None:
            entries = read_schedules(cli.session, cli.host, destination.settings, group)
        policy = Policy(defaults=defaults, dry_run=dry_run, id_prefix=id_prefix, replace=replace)
        job = opened.enter_context(Import(destination, cli.host, policy))
        previews = opened.enter_context(closing(Spool[str]()))
        in_groups: set[str] = set()
        # A schedule that cannot carry over holds up no other: they all arrive paused.
        refused = _check(cli, job, entries, previews, in_groups, skipping=skip_invalid or from_scheduler)
        for name in sorted(in_groups) if not (dry_run or refused) else ():
            groups.create(cli.store, name, {}, exists_ok=True)
        failed = refused or not (dry_run or _store(cli, job))
        failed |= from_scheduler and bool(job.errors) and not skip_invalid
        with _output(None) as out:
            if cli.as_json:
                out.writelines(report.as_json(job, facts, previews))
            else:
                for line in report.findings(job, limit=None if from_scheduler else SHOWN_ERRORS):
                    cli.note(line)
                print(*map(printable, previews), report.summary(job, refused=refused), sep="\n", file=out)
    if from_scheduler and job.created:
        cli.note("The copies are paused. `duetime switch-over` disables each original, and arms its copy.")
    if failed:
        raise typer.Exit(1)


def export(
    cli: Cli,
    file: Annotated[Path, typer.Argument(help="Where to write; - is standard output.")] = Path("-"),
    format: Annotated[Literal["csv", "jsonl"] | None, typer.Option(help="By default, as the file's name says.")] = None,
    bom: Annotated[bool, typer.Option("--bom", help="Add the mark by which Excel knows UTF-8.")] = False,
    **filters: Annotated[Any, Filters],
) -> None:
    selected, exported = Filters.of(filters), 0

    def requests(advance: Callable[[int], None]) -> Iterator[Fields]:
        nonlocal exported
        for task in query.find(cli.store, selected):
            if selected.status or not task.status.finished:
                advance(exported := exported + 1)
                yield request_for(task, cli.host.now())

    as_lines = format == "jsonl" if format else file.suffix.lower() in JSON_SUFFIXES
    write = write_json_lines if as_lines else write_csv
    to_stdout = str(file) == "-"
    with _output(None if to_stdout else file, bom=bom) as out, _bar(cli, "Reading", hidden=to_stdout) as bar:
        if to_stdout and cli.as_json:
            out.writelines(report.json_array(map(json_text, requests(bar))))
        else:
            write(requests(bar), out)
    if to_stdout:
        cli.note(f"Exported {report.counted(exported, 'task')}.")
    else:
        cli.result({"exported": exported, "file": str(file)}, f"Exported {report.counted(exported, 'task')} to {file}.")


def _given(**options: str | bool | None) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, False)}


def _pairs(columns: list[str]) -> dict[str, str]:
    if lone := [pair for pair in columns if "=" not in pair]:
        raise InvalidInput(f"--column {lone[0]} names no heading. Write it as --column 'at=Send date'.")
    return {heading: option for option, _, heading in (pair.partition("=") for pair in columns)}


def _destination(cli: Cli, dry_run: bool) -> tuple[Destination, str | None]:
    """The second value says what could not be checked, if anything."""
    if dry_run and (reason := why_unreachable(cli.stack, cli.session, cli.host)):
        cli.note(f"The stack could not be read: {reason}\nNot checked: {UNCHECKED}.")
        return Destination(None, local=cli.local), UNCHECKED
    cli.announce()
    return Destination(cli.store), None


def _check(
    cli: Cli, job: Import, entries: Iterable[Entry], previews: Spool[str], in_groups: set[str], *, skipping: bool
) -> bool:
    """Return whether the import is refused as a whole."""

    def keep(task: TaskState, created: bool) -> None:
        if task.options.scheduler_definition and task.options.group:
            in_groups.add(task.options.group)
        if job.policy.dry_run and (cli.as_json or len(previews) < SHOWN_TASKS):
            previews.append(preview(task, created))

    with _bar(cli, "Checking") as bar:
        job.check(entries, bar, keep)
    return bool(job.errors) and not (skipping and (job.new or job.unchanged))


def _store(cli: Cli, job: Import) -> bool:
    """Return whether every checked row was stored."""
    errors = len(job.errors)
    again = "Run the same command again to store the rest; no task will be stored twice."
    try:
        with _bar(cli, "Storing", total=job.new) as bar:
            job.store(cli.store, bar)
    except AwsError as error:
        cli.note(f"Stopped: {error} {again}")
        return False
    except KeyboardInterrupt:
        cli.note(f"Interrupted. {again}")
        raise
    return len(job.errors) == errors


@contextmanager
def _bar(cli: Cli, label: str, *, total: int | None = None, hidden: bool = False) -> Iterator[Callable[[int], None]]:
    progress = cli.progress()
    progress.disable |= hidden
    with progress:
        bar = progress.add_task(label, total=total)
        yield lambda done: progress.update(bar, completed=done)


@contextmanager
def _output(path: Path | None, *, bom: bool = False) -> Iterator[TextIO]:
    """Output is UTF-8, whatever the locale. A file is replaced only once its successor is whole."""
    encoding = "utf-8-sig" if bom else "utf-8"
    if path is None:
        out = io.TextIOWrapper(sys.stdout.buffer, encoding, "backslashreplace", newline="")
        try:
            yield out
        finally:
            out.detach()
    elif path.exists() and not path.is_file():  # It is a pipe or a device.
        with path.open("w", encoding=encoding, newline="") as out:
            yield out
    else:
        path = path.resolve()
        if not path.parent.is_dir():
            raise InvalidInput(f"There is no folder {path.parent}. Create it, or write elsewhere.")
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
            draft = Path(folder, path.name)
            draft.touch(path.stat().st_mode if path.exists() else 0o666)
            with draft.open("w", encoding=encoding, newline="") as out:
                yield out
            draft.replace(path)
