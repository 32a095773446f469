"""The scheduler with one of its rules taken out, or with a fault planted. The simulation must fail on each."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

from duetime.engine import audit, rate_limits
from duetime.engine.executor import Executor
from duetime.engine.results import Results
from duetime.model import edits, restoring, runs, series_edits, sweeps
from duetime.model.digest import digest
from duetime.model.gates import Gate
from duetime.model.outcome import DELIVERED, Outcome, Path
from duetime.model.request import Plan
from duetime.model.state import Ticket
from duetime.model.times import MINUTE, SECOND
from duetime.storage import runs as run_storage
from duetime.storage.calendars import CalendarStore
from duetime.storage.gates import GateStore
from duetime.storage.runs import Claim, ClaimResults, RunStore
from duetime.storage.store import Store
from duetime.targets.sender import Sender
from duetime.tasks import in_flight

# The owner of an attribute, its name, and what makes a replacement from the original.
Swap = tuple[Any, str, Callable[[Any], Any]]


def _record() -> list[Swap]:
    return [
        (RunStore, "take", lambda _: lambda self, hints, until: ClaimResults(won=[Claim(h, "nobody") for h in hints]))
    ]


def _generation() -> list[Swap]:
    return [(Plan, "state", lambda state: lambda self, task_id, generation, now: state(self, task_id, "same", now))]


def _read_after_claim() -> list[Swap]:
    earlier: dict[tuple[str, ...], Any] = {}

    def read_first(run_wave: Any) -> Any:
        def mutant(self: Executor, wave: Any) -> Any:
            task_ids = [hint.id for hint in wave]
            earlier[tuple(task_ids)] = self._store.rows_and_brakes(task_ids, self.in_stream)
            return run_wave(self, wave)

        return mutant

    def reuse(read: Any) -> Any:
        return lambda self, task_ids, *rest: earlier.pop(tuple(task_ids), None) or read(self, task_ids, *rest)

    return [(Executor, "_run_wave", read_first), (Store, "rows_and_brakes", reuse)]


def _any_claim() -> list[Swap]:
    def own_ticket_only(look: Any) -> Any:
        return lambda records, task, now: look([r for r in records if task and r.ticket == task.ticket.key], task, now)

    return [(in_flight, "_runs_among", own_ticket_only)]


def _no_verdict_on_stale() -> list[Swap]:
    verdict = Outcome(reply=DELIVERED, path=Path.QUEUE, started=0, ended=0, lateness=0)

    def complete_stale(settle: Any) -> Any:
        def mutant(self: Executor, wave: Any) -> None:
            stale = [claim for claim in wave.stale if claim.hint.ticket[0].isdigit() and wave.rows]
            self._store.runs.complete([(claim, verdict, 0) for claim in stale])
            settle(self, wave._replace(stale=[claim for claim in wave.stale if claim not in stale]))

        return mutant

    return [(Executor, "_settle_unsent", complete_stale)]


def _guarded_advance() -> list[Swap]:
    def save_blindly(self: Results, changes: Any) -> Any:
        store = self._services.store
        return store.dynamo.write([replace(store.tasks.write_for(row, state), expect={}) for row, state in changes])

    return [(Results, "save", lambda _: save_blindly)]


def _tombstone() -> list[Swap]:
    return [(edits, "cancel", lambda cancel: lambda current, *rest: current and cancel(current, *rest))]


def _newer_deletion_wins() -> list[Swap]:
    def over_nothing_only(restored: Any) -> Any:
        return lambda task, position, over, now: None if over else restored(task, position, over, now)

    return [(restoring, "restored", over_nothing_only)]


def _restore_once() -> list[Swap]:
    def forgetful(key: Any) -> Any:
        def mutant(self: RunStore, task_id: str, sort_key: str) -> Any:
            unique = self._dynamo.host.token() if sort_key.startswith("deletion#") else ""
            return key(self, task_id, sort_key + unique)

        return mutant

    return [(RunStore, "key", forgetful)]


def _rereading() -> list[Swap]:
    """The textbook poller: it reads the present minute and the one before, and never looks back."""
    return [(sweeps, "minutes_to_read", lambda _: lambda cursors, now: ([now // MINUTE - 1, now // MINUTE], []))]


def _silent_resend() -> list[Swap]:
    def resending(send: Any) -> Any:
        def mutant(self: Sender, target: Any, messages: Any) -> Any:
            replies = send(self, target, messages)
            return send(self, target, messages) if "No answer" in (replies[0].error or "") else replies

        return mutant

    return [(Sender, "send", resending)]


def _one_run_id() -> list[Swap]:
    return [(Ticket, "run_id", lambda _: lambda self, task_id: digest(task_id, size=16))]


def _no_rate_limit() -> list[Swap]:
    return [(rate_limits, "limit_of", lambda _: lambda *_: None)]


def _no_cap_on_calls() -> list[Swap]:
    return [(Gate, "_live_calls", lambda _: lambda *_: {})]


def _unlisted_lines() -> list[Swap]:
    """The tick does not learn of lines, so one whose drainer is lost stands still."""
    return [(GateStore, "list_lines", lambda _: lambda *_: None)]


def _late_save() -> list[Swap]:
    def dawdling(record: Any) -> Any:
        def mutant(self: Results, results: Any, more_to_come: bool) -> Any:
            host = self._services.host
            host.sleep_until(host.now() + 10 * SECOND * bool(results))
            return record(self, results, more_to_come)

        return mutant

    return [(Results, "record", dawdling)]


def _dropped_retry() -> list[Swap]:
    """An edit that adds a run drops the one that was in mid-retry."""

    def forgetful(with_runs: Any) -> Any:
        def mutant(task: Any, owed: Any, *rest: Any, **options: Any) -> Any:
            owed = [run for run in owed if run]
            return with_runs(
                task, [run for run in owed if run.ticket.attempt == 1 or run is owed[-1]], *rest, **options
            )

        return mutant

    return [(runs, "with_runs", forgetful)]


def _uncounted_pause() -> list[Swap]:
    """The occurrences of a pause are skipped, but not counted."""

    def uncounted(skip_pause: Any) -> Any:
        return lambda task, now: (task, skip_pause(task, now)[1])

    return [(series_edits, "skip_pause", uncounted)]


def _no_audit() -> list[Swap]:
    return [(audit, "unhandled", lambda _: lambda *_: [])]


def _early_read() -> list[Swap]:
    """A claim that is made ahead promises a later read than its holder makes."""

    def overstating(reading_time: Any) -> Any:
        return lambda hint: reading_time(hint._replace(read_at=hint.read_at and hint.read_at + 5 * SECOND))

    return [(run_storage, "_reading_time", overstating)]


def _stale_calendar() -> list[Swap]:
    """Executors are not told that a calendar has changed."""
    return [(CalendarStore, "announce_change", lambda _: lambda *_: None)]


RULES = {
    "record": _record,
    "generation": _generation,
    "read-after-claim": _read_after_claim,
    "any-claim": _any_claim,
    "no-verdict-on-stale": _no_verdict_on_stale,
    "guarded-advance": _guarded_advance,
    "tombstone": _tombstone,
    "newer-deletion-wins": _newer_deletion_wins,
    "restore-once": _restore_once,
    "re-reading": _rereading,
}
MUTANTS = RULES | {
    "silent-resend": _silent_resend,
    "one-run-id": _one_run_id,
    "no-rate-limit": _no_rate_limit,
    "no-cap-on-calls": _no_cap_on_calls,
    "unlisted-lines": _unlisted_lines,
    "late-save": _late_save,
    "dropped-retry": _dropped_retry,
    "uncounted-pause": _uncounted_pause,
    "no-audit": _no_audit,
    "early-read": _early_read,
    "stale-calendar": _stale_calendar,
}


@contextmanager
def without(rule: str | None) -> Iterator[None]:
    with ExitStack() as patches:
        for owner, name, mutate in MUTANTS[rule]() if rule else []:
            patches.enter_context(patch.object(owner, name, mutate(getattr(owner, name))))
        yield
