"""`schedule` and `update`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from duetime.cli.common import Cli, DryRun, printable
from duetime.cli.preview import print_preview
from duetime.errors import InvalidInput, TaskNotFound
from duetime.model.payload import MAX_PAYLOAD_BYTES, JsonText
from duetime.model.redaction import without_reply_text
from duetime.model.request import Request
from duetime.model.times import MINUTE, format_ms, parse_instant
from duetime.model.views import Attempt, Task

At = Annotated[str | None, typer.Option(help="A time: ISO 8601 or epoch seconds.")]
After = Annotated[str | None, typer.Option("--in", "--after", help="A delay, such as 90s or 1h30m.")]
Timezone = Annotated[str | None, typer.Option(help="An IANA zone, for cron and for times with none.")]
Payload = Annotated[str | None, typer.Option(help="JSON, or @FILE.")]
AllowPast = Annotated[bool, typer.Option("--allow-past", help="Accept a time more than a day ago.")]

WAIT_INTERVAL_MS = 250
SLOW_WAIT_INTERVAL_MS = 5000


def schedule(
    cli: Cli,
    target: Annotated[str, typer.Argument(help="An ARN, an https:// address, endpoint:NAME, handler:NAME or log:")],
    payload: Payload = None,
    wait: Annotated[bool, typer.Option("--wait", help="Stay to show its first attempt.")] = False,
    **options: Annotated[Any, Request],
) -> None:
    task = cli.scheduler.schedule(target, None if payload is None else _payload(payload), **options)
    summary = f"{'Scheduled' if task.created else 'Already scheduled:'} {describe(task)}"
    if not wait or task.status == "paused":
        cli.result(task, summary)
        return
    cli.note(summary if task.status.finished else f"{summary} Waiting; Ctrl-C leaves it scheduled.")
    after_wait = _await_attempt(cli, task)
    made = [a for a in cli.scheduler.history(task.id) if (a.run_id, a.attempt) == (task.run_id, task.attempt)]
    cli.result(
        after_wait.model_dump(mode="json") | {"created": task.created, "history": made},
        firing_line(task.id, made[0]) if made else f"It did not run: {describe(after_wait)}",
    )
    if not made or made[0].result != "delivered":
        raise typer.Exit(1)


def update(
    cli: Cli,
    id: str,
    payload: Payload = None,
    unset: Annotated[list[str] | None, typer.Option(metavar="OPTION", help="Put it back to its default.")] = None,
    dry_run: DryRun = False,
    **changes: Annotated[Any, Request, "replace", "paused"],
) -> None:
    changes |= {} if payload is None else {"payload": _payload(payload)}
    defaults = dict.fromkeys(name.removeprefix("--").replace("-", "_") for name in unset or ())
    if both := changes.keys() & defaults.keys():
        raise InvalidInput(f"{min(both)} is both given and unset. Leave one of the two out.")
    changes |= defaults
    if dry_run:
        found = cli.scheduler.preview_update(id, **changes)
        cli.result(found, lambda: print_preview(cli, found))
        return
    task = cli.scheduler.update(id, **changes)
    cli.result(
        task, f"Updated {describe(task)}{' A run had already begun, and may not have the change.' * task.in_flight}"
    )


def describe(task: Task) -> str:
    times = task.model_dump(mode="json", include={"due_at", "moved_from", "next_attempt_at"})
    summary = f"{task.id} ({task.status}, due {times['due_at']}, {task.precision})."
    if task.calendar and task.next_attempt_at not in (None, task.due_at):
        return (
            f"{summary} Its next attempt is at {times['next_attempt_at']}, when the calendar {task.calendar} is open."
        )
    return f"{summary} The calendar moved it from {times['moved_from']}." if task.moved_from else summary


def _await_attempt(cli: Cli, task: Task) -> Task:
    """The task once its pending attempt has been made, or once it has been stopped or moved."""
    host, current = cli.host, task
    fires_at = parse_instant(task.next_attempt_at or task.due_at)
    while (current.status, current.run_id, current.attempt) == ("scheduled", task.run_id, task.attempt):
        soon = abs(host.now() - fires_at) < MINUTE
        host.sleep_until(host.now() + (WAIT_INTERVAL_MS if soon else SLOW_WAIT_INTERVAL_MS))
        with suppress(TaskNotFound):  # It is gone for a moment between its deletion by TTL and its restore.
            current = cli.scheduler.get(task.id)
    return current


def _payload(given: str) -> JsonText:
    return JsonText(_read_payload(Path(given[1:])) if given.startswith("@") else given)


def _read_payload(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_PAYLOAD_BYTES)
            if file.read(MAX_PAYLOAD_BYTES).strip() or file.read(1):
                raise InvalidInput(f"{path} is over a payload's limit of 256 KB. Store it elsewhere and send its key.")
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return text


def firing_line(task_id: str, attempt: Attempt) -> str:
    """These lines are `dev`'s log, so what a receiver said is left to `show`."""
    started = f"{attempt.started_at:%H:%M:%S.%f}"[:-3] if attempt.started_at else ""
    return printable(
        f"{started}Z {attempt.result} {task_id} (attempt {attempt.attempt}, by {attempt.path}, "
        f"{format_ms(attempt.lateness_ms)} late) {without_reply_text(attempt.error or '')}".rstrip()
    )
