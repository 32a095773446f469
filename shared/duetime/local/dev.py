"""`duetime dev`: the local runtime on the real clock, served on loopback."""

import gc
import logging
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

from duetime.config.file import Config
from duetime.errors import DuetimeError
from duetime.local.emulator import ACCOUNT, REGION, Answer, Call, ItemChange
from duetime.local.function_url import FunctionUrl
from duetime.local.handlers import load_handler
from duetime.local.hosts import RealHost
from duetime.local.journal import Journal
from duetime.local.runtime import Runtime
from duetime.local.server import Server
from duetime.model.state import Ticket
from duetime.model.times import SECOND
from duetime.model.views import Attempt
from duetime.platform.endpoint import ENDPOINT_FILE, confine_to
from duetime.run import Handler, Run
from duetime.storage import runs
from duetime.tasks.config_file import apply_file

STOP_TIMEOUT_MS = 3 * SECOND
JOURNAL_FILE = "dev.sqlite"

_BUS_ARN_PREFIX = f"arn:aws:events:{REGION}:{ACCOUNT}:event-bus/".encode()


class Dev:
    def __init__(
        self,
        *,
        stack: str,
        port: int,
        config: Config,
        project: Path,
        data: Path,
        ttl_delay: int | None,
        on_attempt: Callable[[str, Attempt], None],
    ) -> None:
        # The emulator shares the interpreter with executors that are about to wake.
        sys.setswitchinterval(0.0005)
        gc.set_threshold(50_000)  # Every stored row is an object that a full collection would walk.
        host = RealHost()
        try:
            self.server = Server(port, host, self._answer, lambda call: self._api(call))
        except OSError as error:
            raise DuetimeError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
        _set_environment(config)
        confine_to(self.server.url)
        os.environ["DUETIME_STACK"] = stack
        problems = logging.StreamHandler()
        problems.setLevel(logging.WARNING)
        self.runtime = Runtime(
            host,
            stack=stack,
            behaviour=config.behaviour(),
            ttl_delay=None if ttl_delay is None else lambda: ttl_delay,
            log_handler=problems,
        )
        self.runtime.lambdas.on_error = _print_error
        self.runtime.queue.prefers_running_executors = True
        self._journal = Journal(data / JOURNAL_FILE, self.runtime)
        self.runtime.transport = self._answer
        self._on_attempt = on_attempt
        self._api = FunctionUrl(self.runtime.lambdas, self.runtime.writes.source.function)
        # Every row is back before a client is heard. A handler may be one as it loads, and no task runs until it has.
        mappings = self.runtime.writes, self.runtime.deletions, self.runtime.queue
        for mapping in mappings:
            mapping.enable(False)
        self._journal.load()
        self.runtime.emulator.listeners.append(self._notice_attempt)
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        for name, handler in config.handlers.items():
            self.runtime.add_handler(name, partial(_contain_exit, load_handler(name, handler, project)))
        applied = apply_file(self.runtime.services.store, config.schedules, config.calendar_entries)
        for line in (*applied.lines(), *applied.problems):
            print(line, file=sys.stderr)
        for mapping in mappings:
            mapping.enable()
        (data / ENDPOINT_FILE).write_text(self.server.url)
        self.runtime.start()

    def stop(self) -> None:
        """Start nothing new, and give deliveries under way a moment to be recorded."""
        runtime, host = self.runtime, self.runtime.host
        host.close()
        runtime.lambdas.stopping = True
        until = host.now() + STOP_TIMEOUT_MS
        while runtime.lambdas.running > 0 and host.now() < until:
            host.sleep_until(host.now() + 20)
        self.server.shutdown()
        self.server.server_close()

    def _answer(self, call: Call) -> Answer:
        if call.operation == "DescribeEventBus":  # AWS takes a name or an ARN, but the emulator takes only a name.
            call = call._replace(body=call.body.replace(_BUS_ARN_PREFIX, b""))
        with self._journal.one_commit() if call.operation == "BatchExecuteStatement" else nullcontext():
            answer = self.runtime.answer(call)
        self._journal.keep_if_set_up(call, answer)
        return answer

    def _notice_attempt(self, change: ItemChange) -> None:
        if change.table == self.runtime.settings.runs_table and change.new and runs.OUTCOME in change.new:
            record = runs.Record.of(change.new)
            attempt = Attempt.of(record.id, Ticket.from_key(record.ticket), record.outcome, record.takeovers)
            with suppress(OSError):  # A closed pipe must not fail the write that is being reported.
                self._on_attempt(record.id, attempt)


def _set_environment(config: Config) -> None:
    """Here the handlers share a process, and so an environment."""
    merged: dict[str, str] = {}
    for name, handler in config.handlers.items():
        for variable, value in handler.environment.items():
            if merged.setdefault(variable, value) != value:
                print(f"Handlers share one environment here, so {name} does not get its {variable}.", file=sys.stderr)
    os.environ.update(merged)


def _contain_exit(handler: Handler, run: Run) -> object:
    """On Lambda, exiting ends the handler's own process. Here it would end the executor's thread."""
    try:
        return handler(run)
    except SystemExit as error:
        raise RuntimeError(f"The handler called exit({error.code!r}).") from error


def _print_error(function: str, error: Exception) -> None:
    print(f"{function} raised:", "".join(traceback.format_exception(error)), sep="\n", end="", file=sys.stderr)
