"""The `duetime` command. A subcommand's module is imported only when it is run, so that `--help` is quick."""

import json
import sys
from functools import partial
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from duetime.cli.common import printable
from duetime.errors import DuetimeError

# Each command has a function in this package, and a line of help.
COMMANDS = {
    "demo": ("local:demo", "Watch all three precisions run, without AWS."),
    "dev": ("local:dev", "Run a local stack in real time, and print each firing."),
    "console": ("console:console", "Open the web console: watch a stack, and act on it."),
    "schedule": ("schedule:schedule", "Schedule one task."),
    "next": ("preview:next_", "Say a schedule in words, and preview its firings."),
    "show": ("inspect:show", "Show a task and its attempts."),
    "history": ("inspect:history", "List a task's latest attempts."),
    "list": ("inspect:list_", "List tasks."),
    "upcoming": ("inspect:upcoming", "List the runs that will be sent soon."),
    "status": ("status:status", "Show what is due, overdue, waiting and failing."),
    "cancel": ("control:cancel", "Cancel a task or a group."),
    "erase": ("control:erase", "Cancel a task or a group, and remove its payloads and errors."),
    "update": ("schedule:update", "Change a task's payload, target, options or schedule."),
    "reschedule": ("control:reschedule", "Move a task to another time."),
    "pause": ("control:pause", "Pause a task or a group, or brake a target or everything."),
    "resume": ("control:resume", "Resume a task or a group, or lift a brake."),
    "brakes": ("control:brakes", "List the brakes that are on."),
    "run": ("control:run", "Run a task now. A recurring task keeps its schedule."),
    "retry": ("control:retry", "Send failed or retrying tasks now."),
    "backfill": ("control:backfill", "Run a series' occurrences of a past period."),
    "each": ("control:each", "Make one change to every task that matches some filters."),
    "endpoint": ("endpoints", "Manage endpoints: named webhooks with secrets and limits of their own."),
    "calendar": ("calendars", "Manage calendars: working days, open hours and holidays."),
    "import": ("transfer:import_", "Schedule tasks from a file. Safe to run again."),
    "export": ("transfer:export", "Write tasks to a file that `import` reads: by default, the unfinished."),
    "switch-over": (
        "switch:switch_over",
        "Move live schedules from EventBridge Scheduler, or back. Safe to run again.",
    ),
    "compare": ("compare:compare", "Show how punctual each precision has been, from CloudWatch."),
    "probe": ("compare:probe", "Schedule harmless tasks in each mode, to feed `compare`."),
    "deploy": ("deploy:deploy", "Create the stack in your AWS account, or update it in place."),
    "destroy": ("deploy:destroy", "Delete the stack. Its tasks are kept for a later deploy, unless you say otherwise."),
    "doctor": ("deploy:doctor", "Check a live stack, and say how to mend each finding."),
    "recover": ("deploy:recover", "Replay failed stream batches, and take up missed plain rows."),
}
# These commands are groups. Each names a module, in which its own commands have their functions.
SUBCOMMANDS = {
    "endpoint": {
        "put": ("put", "Make an endpoint, or change what is given. A limit of `none` removes it."),
        "get": ("get", "Show an endpoint."),
        "list": ("list_", "List endpoints by name."),
        "secret": ("secret", "Print an endpoint's signing secret."),
        "rotate": ("rotate", "Give an endpoint a new signing secret."),
        "disable": ("disable", "Make an endpoint's tasks wait."),
        "enable": ("enable", "Let an endpoint's tasks go."),
        "delete": ("delete", "Delete an endpoint and its secrets."),
    },
    "calendar": {
        "put": ("put", "Make a calendar, or replace the whole of it."),
        "close": ("close", "Close further dates."),
        "open": ("open_", "Open further dates."),
        "get": ("get", "Show a calendar."),
        "list": ("list_", "List calendars by name."),
        "delete": ("delete", "Delete a calendar that no unfinished task uses."),
    },
}
_SHARED_FLAGS = ("--json", "--local")
_SHARED_WITH_VALUE = ("--stack", "--profile", "--region")


def _name_first(args: list[str]) -> list[str]:
    name = 0
    while name < len(args) and args[name].partition("=")[0] in _SHARED_FLAGS + _SHARED_WITH_VALUE:
        name += 2 if args[name] in _SHARED_WITH_VALUE else 1
    shared, rest = args[:name], args[name:]
    if rest in ([], ["--help"]):
        return rest
    return args if rest[0].startswith("-") else [rest[0], *shared, *rest[1:]]


class _Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """The options that every command takes may also come before its name."""
        ctx.meta["json"] = "--json" in args
        args = _name_first(args)
        if args and args[0] in SUBCOMMANDS:
            args = [args[0], *_name_first(args[1:])]
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if (name := args[0]) in COMMANDS:
            from duetime.cli.flags import with_flags

            function, help = COMMANDS[name]
            loaded = _new_app(name=name, help=help, no_args_is_help=name in SUBCOMMANDS)
            members = {sub: (f"{function}:{own}", line) for sub, (own, line) in SUBCOMMANDS.get(name, {}).items()}
            for member, (path, line) in (members or {name: (function, help)}).items():
                loaded.command(member, help=line)(with_flags(resolve_name(f"duetime.cli.{path}")))
            self.add_command(typer.main.get_command(loaded), name)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:  # Typer goes on to explain this mistake in the usage on stderr.
            if ctx.meta["json"]:
                print(json.dumps({"error": error.format_message()}))
            raise
        except Exception as error:
            if (message := _explain(error)) is None:
                raise
            print(printable(f"Error: {message}"), file=sys.stderr)
            if ctx.meta["json"]:
                print(json.dumps({"error": message}))
            raise typer.Exit(1) from None


_new_app = partial(typer.Typer, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app = _new_app(cls=_Commands, help="Run this at that time, on AWS.", no_args_is_help=True)
for _name, (_, _help) in COMMANDS.items():
    app.command(_name, help=_help)(lambda: None)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"duetime {version('duetime')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    app(prog_name="duetime")


def _explain(error: Exception) -> str | None:
    """The message for an error that the user can act on, or None for any other."""
    if isinstance(error, BrokenPipeError | typer.Exit | typer.Abort):
        return None  # Typer exits quietly.
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}."
    if isinstance(error, DuetimeError | OSError):
        return str(error)
    from duetime.platform.aws import AWS_ERRORS, aws_error

    return str(aws_error(error)) if isinstance(error, AWS_ERRORS) else None
