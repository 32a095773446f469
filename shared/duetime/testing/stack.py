"""The stack that a user's test holds."""

import math
import traceback
from contextlib import ExitStack, closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

from boto3 import Session

from duetime.client.scheduler import Scheduler
from duetime.config.file import Config, load_config
from duetime.errors import InvalidInput
from duetime.local.handlers import load_handler
from duetime.local.virtual import VirtualHost
from duetime.model.status import Status
from duetime.model.target import parse_target
from duetime.model.times import Instant, Length, iso, millis, parse_duration, parse_instant, to_datetime
from duetime.model.validation import validate
from duetime.model.views import Task
from duetime.run import Handler
from duetime.targets.driver import failure
from duetime.tasks.config_file import apply_file
from duetime.testing.capture import Capture, Delivery, Fault
from duetime.testing.expectations import Criteria, listing, select, wording
from duetime.testing.wiring import CapturingRuntime, with_own_loop

DEFAULT_START = "2030-01-07T09:00:00Z"  # This is a Monday.


class VirtualStack:
    """The real scheduler on an emulator. From its making to `close`, the process's clock is its clock.

    `config` is a duetime.toml, and `settings` are keys of that file, which win over it. Every target is allowed
    unless `allow` is among them: a list of patterns, or True for those of the file.
    """

    def __init__(self, *, start: Instant = DEFAULT_START, config: Path | str | None = None, **settings: Any) -> None:
        if config is not None and not Path(config).is_file():
            raise InvalidInput(f"There is no file {config}. Give the path of a duetime.toml, or None.")
        self._project = Path(config or "").parent
        in_file = load_config(Path(config)).model_dump(exclude_unset=True) if config else {}
        applies_allow = settings.get("allow", False) is not False
        if isinstance(settings.get("allow"), bool):
            del settings["allow"]
        self._config = validate(Config, in_file | settings | {"shards": 1})  # A shard costs a query a tick.
        behaviour = self._config.behaviour() | {"applies_allow": applies_allow}
        self._capture = Capture()
        self._last_crash: Exception | None = None
        with ExitStack() as undo:
            self._host = undo.enter_context(closing(VirtualHost(parse_instant(start))))
            self._runtime = CapturingRuntime(self._host, self._capture, behaviour)
            undo.pop_all()  # The runtime closes its host.
            undo.enter_context(self._runtime)
            self._runtime.lambdas.on_error = self._note_crash
            # The application's handlers may do real work, so they run only when a test asks.
            for name in self._runtime.settings.handlers:
                self.handle(name, lambda run: None)
            if self._config.schedules or self._config.calendars:
                store, calendars = self._runtime.services.store, self._config.calendar_entries
                if problems := apply_file(store, self._config.schedules, calendars).problems:
                    raise InvalidInput(" ".join(problems))
            self.scheduler: Scheduler = self._runtime.scheduler()
            self.session: Session = self._runtime.session
            self.tasks_table: str = self._runtime.settings.tasks_table
            self.close = undo.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def now(self) -> datetime:
        return to_datetime(self._host.now())

    @property
    def attempts(self) -> list[Delivery]:
        """Everything that was sent, failures included, oldest first."""
        return [*self._capture.attempts]

    @property
    def deliveries(self) -> list[Delivery]:
        """The attempts that succeeded."""
        return [attempt for attempt in self._capture.attempts if attempt.error is None]

    def advance(self, duration: Length = 0) -> list[Delivery]:
        """Let time pass, running each task at its time. Returns what was delivered meanwhile."""
        return self._run_until(self._host.now() + millis(parse_duration(duration)))

    def advance_to(self, time: Instant) -> list[Delivery]:
        if (instant := parse_instant(time)) < self._host.now():
            raise InvalidInput(f"{iso(instant)} is past: it is {iso(self._host.now())}. Set an earlier start.")
        return self._run_until(instant)

    def handle(self, name: str, handler: Handler | None = None) -> None:
        """Run this function for `handler:NAME`; with none, the one that duetime.toml names."""
        if handler is None:
            if name not in self._config.handlers:
                raise InvalidInput(f"No duetime.toml names the handler {name!r}. Pass the function too.")
            handler = load_handler(name, self._config.handlers[name], self._project)
        self._runtime.add_handler(name, partial(with_own_loop, handler))

    def fail(
        self, target: str = "*", *, times: int | None = None, lasting: bool = False, error: str = "Made to fail."
    ) -> None:
        """Make targets that match fail, `times` times or until `heal`. A lasting failure is not retried."""
        if "*" not in target:
            parse_target(target)  # A mistyped target would fail nothing.
        remaining = math.inf if times is None else times
        self._capture.faults.append(Fault(target, failure(error, lasting=lasting), remaining))

    def heal(self) -> None:
        self._capture.faults.clear()

    def assert_delivered(self, *, times: int = 1, **criteria: Unpack[Criteria]) -> list[Delivery]:
        """Exactly `times` deliveries match. Returns them."""
        __tracebackhide__ = True
        if len(found := select(self.deliveries, criteria)) != times:
            expected = "1 delivery" if times == 1 else f"{times or 'no'} deliveries"
            raise AssertionError(self._account(expected, len(found), criteria))
        return found

    def assert_not_delivered(self, **criteria: Unpack[Criteria]) -> None:
        __tracebackhide__ = True
        self.assert_delivered(times=0, **criteria)

    def assert_scheduled(self, *, times: int = 1, **criteria: Unpack[Criteria]) -> list[Task]:
        """Exactly `times` tasks that are waiting to run match. Returns them."""
        __tracebackhide__ = True
        if len(found := select([*self.scheduler.list(status=Status.SCHEDULED)], criteria)) != times:
            expected = "1 scheduled task" if times == 1 else f"{times or 'no'} scheduled tasks"
            raise AssertionError(self._account(expected, len(found), criteria))
        return found

    def _run_until(self, instant: int) -> list[Delivery]:
        before = len(self._capture.attempts)
        self._host.sleep_until(instant)
        return [attempt for attempt in self._capture.attempts[before:] if attempt.error is None]

    def _note_crash(self, _function: str, error: Exception) -> None:
        self._last_crash = error

    def _account(self, expected: str, found: int, criteria: Criteria) -> str:
        undelivered = [task for task in self.scheduler.list() if task.status is not Status.DONE]
        lines = [
            f"Expected {expected}{wording(criteria)}; found {found}. It is now {iso(self._host.now())}.",
            *listing("Attempts", self.attempts, criteria),
            *listing("Tasks not done", undelivered, criteria),
        ]
        if self._last_crash:
            lines += [
                "The last exception in a function:",
                "".join(traceback.format_exception(self._last_crash, limit=-3)),
            ]
        return "\n".join(lines)
