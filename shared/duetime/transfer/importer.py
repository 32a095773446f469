"""An import in two passes: check every row against the stack, and only then store those that are new.

Every row gets an id that follows from the file alone, so running an import again is always safe.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import NamedTuple, Self

from duetime.errors import AwsError, DuetimeError, InvalidInput, TaskConflict
from duetime.model import edits
from duetime.model.file_schedules import is_owned
from duetime.model.options import check_name
from duetime.model.request import Plan
from duetime.model.state import TaskState
from duetime.model.status import Status
from duetime.platform.host import Host, batched
from duetime.storage.store import Store
from duetime.tasks.create import schedule_batch
from duetime.tasks.editor import OUTAGE_WAIT_MS
from duetime.transfer.destination import Destination, Lookup
from duetime.transfer.entries import Defaults, Entry, Fields, Place
from duetime.transfer.export import request_for
from duetime.transfer.scratch import IdRegister, Spool

# The shared validation names options as Python does.
_REMEDIES = {
    "set timezone": "pass --timezone",
    "set allow_past": "pass --allow-past",
    "or replace it": "or pass --replace",
    "target is required.": "target is required. Give the row one, or pass --target.",
}

OnTask = Callable[[TaskState, bool], None]  # It is given a task, and whether that would be written.
OnProgress = Callable[[int], None]  # It is given the number of rows so far.


class Finding(NamedTuple):
    place: Place
    message: str


@dataclass(frozen=True, kw_only=True)
class Policy:
    defaults: Defaults = field(default_factory=Defaults)
    dry_run: bool = False
    id_prefix: str = ""
    replace: bool = False  # This overwrites a task that differs or was cancelled, unless this import stored it.


class _Checked(NamedTuple):
    place: Place
    id: str
    fields: Fields
    plan: Plan


_Read = _Checked | Finding | None  # None stands for a row that repeats an earlier one, id and all.


class Import:
    def __init__(self, destination: Destination, host: Host, policy: Policy) -> None:
        self._destination, self._host, self.policy = destination, host, policy
        self._ids = IdRegister()
        self._to_store: Spool[tuple[Place, Fields]] = Spool()
        self.errors: Spool[Finding] = Spool()
        self.warnings: Spool[Finding] = Spool()
        self.new = self.replacing = 0  # These count the rows to store, and those that overwrite a task.
        self.created = self.unchanged = 0

    @property
    def rows(self) -> int:
        """How many have been checked."""
        return self.new + self.unchanged + len(self.errors)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for scratch in (self._ids, self._to_store, self.errors, self.warnings):
            scratch.close()

    def check(self, entries: Iterable[Entry], on_progress: OnProgress, on_task: OnTask) -> None:
        batches = map(self._look_up, batched(map(self._check_entry, entries)))
        # Staying a batch behind lets the table answer while the next batch is read.
        for (rows, stored), _ in pairwise(chain(batches, [self._look_up([])])):
            found, now = iter(stored()), self._host.now()
            for row in rows:
                if isinstance(row, Finding):
                    self.errors.append(row)
                elif row is None:
                    self.unchanged += 1
                else:
                    self._decide(row, next(found), now, on_task)
            on_progress(self.rows)

    def store(self, store: Store, on_progress: OnProgress) -> None:
        """Raises AwsError once AWS has refused a write, or has been out of reach for too long."""
        done = 0
        for batch in batched(self._to_store):
            results = schedule_batch(store, [fields for _, fields in batch], importing=True, wait_ms=OUTAGE_WAIT_MS)
            for (place, _), result in zip(batch, results, strict=True):
                if isinstance(result, DuetimeError):
                    self.errors.append(_finding(place, result))
                elif result.created:
                    self.created += 1
                else:
                    self.unchanged += 1
            if outage := next((result for result in results if isinstance(result, AwsError)), None):
                raise outage
            on_progress(done := done + len(batch))

    def _look_up(self, rows: list[_Read]) -> tuple[list[_Read], Lookup]:
        return rows, self._destination.look_up([row.id for row in rows if isinstance(row, _Checked)])

    def _check_entry(self, entry: Entry) -> _Read:
        place, fields, warnings = entry
        if isinstance(fields, InvalidInput):
            return _finding(place, fields)
        try:
            fields = self.policy.defaults.fill(fields)
            plan = self._destination.check(fields)
            # Rows with no id are named by what they ask for, so their order and spelling do not matter.
            task_id = check_name(self.policy.id_prefix + (plan.request.id or plan.digest))
            copies = self._ids.add(task_id, plan.digest, place)
            if copies > 1 and not plan.request.id:
                task_id = check_name(f"{task_id}-{copies}")
                copies = self._ids.add(task_id, plan.digest, place)
        except InvalidInput as error:
            return _finding(place, error)
        for warning in warnings:
            self.warnings.append(Finding(place, warning))
        return _Checked(place, task_id, fields, plan) if copies == 1 else None

    def _decide(self, row: _Checked, current: TaskState | None, now: int, on_task: OnTask) -> None:
        try:
            task = self._outcome(row, current, now)
            task = task and self._destination.placed(task, now)
        except DuetimeError as error:
            self.errors.append(_finding(row.place, error))
            return
        if task:
            self.new += 1
            self.replacing += current is not None
            if not self.policy.dry_run:
                self._to_store.append((row.place, row.fields | {"id": row.id, "replace": current is not None}))
        else:
            self.unchanged += 1
        if shown := task or current:
            on_task(shown, task is not None)

    def _outcome(self, row: _Checked, current: TaskState | None, now: int) -> TaskState | None:
        """The task that the row would store, if any."""
        if current and is_owned(current) and not (current.status is Status.CANCELLED or current.origin.erased):
            pause = " Pause it, as it was." if row.plan.request.paused and current.status is Status.SCHEDULED else ""
            self.warnings.append(Finding(row.place, f"It is a schedule of duetime.toml, and is left as it is.{pause}"))
            return None
        if current and self.policy.replace and current.status is Status.CANCELLED:
            current = None
        try:
            return edits.create(current, row.plan, row.id, token="", now=now, importing=True)
        except TaskConflict:
            if current and self._is_export_of(current, row.plan, now):
                return None
            if current and (earlier := _before_runs(current, row.plan)) and self._is_export_of(earlier, row.plan, now):
                message = "The series has run since the export, and is left as it is. To change max_runs, use update."
                self.warnings.append(Finding(row.place, message))
                return None
            if not self.policy.replace:
                raise
        return row.plan.state(row.id, "", now)

    def _is_export_of(self, task: TaskState, plan: Plan, now: int) -> bool:
        """An export says `at` where the request said `after`, and is the same task all the same."""
        with suppress(InvalidInput):
            return self._destination.check(request_for(task, now)).digest == plan.digest
        return False


def _before_runs(task: TaskState, plan: Plan) -> TaskState | None:
    """The series as it was when it had as many runs left as the plan asks for."""
    if not (task.series and task.series.max_runs and plan.request.max_runs):
        return None
    runs = task.series.max_runs - plan.request.max_runs
    return replace(task, progress=replace(task.progress, runs=runs)) if 0 <= runs < task.progress.runs else None


def _finding(place: Place, error: DuetimeError) -> Finding:
    message = str(error)
    for python, command_line in _REMEDIES.items():
        message = message.replace(python, command_line)
    return Finding(place, message)
