"""The Scheduler: every public operation on a stack's tasks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar, Unpack

from boto3 import Session

from duetime.client.calendars import Calendars
from duetime.client.connection import Connection
from duetime.client.endpoints import Endpoints
from duetime.client.keywords import FilterKeywords, PreviewKeywords, ScheduleKeywords, UpdateKeywords
from duetime.config.settings import Settings
from duetime.errors import DuetimeError
from duetime.model.brakes import EVERYTHING
from duetime.model.filters import Filters
from duetime.model.overview import Overview
from duetime.model.preview import Preview
from duetime.model.times import Instant, Length
from duetime.model.views import Attempt, Backfill, Cancellation, Page, Task, Upcoming
from duetime.platform.aws import as_duetime_error
from duetime.platform.host import Host
from duetime.storage.store import Store
from duetime.tasks import brakes, bulk, change, create, matching, query
from duetime.tasks.bulk import BulkReport, OnProgress
from duetime.tasks.create import ScheduleReport
from duetime.tasks.editor import OUTAGE_WAIT_MS, Editor
from duetime.tasks.overview import overview
from duetime.tasks.previews import DEFAULT_PREVIEWED_RUNS, preview_on, preview_update
from duetime.tasks.upcoming import DEFAULT_RUNS, upcoming

P = ParamSpec("P")
T = TypeVar("T")
TransactItems = list[Any]


class Scheduler:
    """A client of one stack. It is safe to share between threads, and worth keeping."""

    def __init__(
        self,
        stack: str | None = None,
        *,
        session: Session | None = None,
        settings: Settings | None = None,
        host: Host | None = None,
    ) -> None:
        self._connection = Connection(stack, session, settings, host)
        self.endpoints = Endpoints(self._connection)
        self.calendars = Calendars(self._connection)

    def schedule(self, target: str, payload: Any = None, **options: Unpack[ScheduleKeywords]) -> Task:
        """Store a task. Give one of `at`, `after`, `cron`, `every` and `rrule`. With an `id`, a repeat is safe."""
        plan = self._connection.check({"target": target, "payload": payload, **options})
        return self._call(create.schedule, plan)

    def schedule_batch(self, requests: Sequence[Mapping[str, Any]]) -> list[Task | DuetimeError]:
        """Store some tasks, and answer for each in turn."""
        return self._call(create.schedule_batch, requests, self._connection.check)

    def schedule_many(
        self, requests: Iterable[Mapping[str, Any]], *, on_progress: Callable[[ScheduleReport], None] | None = None
    ) -> ScheduleReport:
        """Store any number of tasks, each a mapping of `schedule`'s arguments. Throttling is waited out.

        Raises BatchIncomplete: at the end if any was refused, or at once if AWS cannot be used.
        """
        store_batch = partial(create.schedule_batch, check=self._connection.check, wait_ms=OUTAGE_WAIT_MS)
        return create.schedule_many(lambda batch: self._call(store_batch, batch), requests, on_progress)

    def prepare(self, target: str, payload: Any = None, **options: Unpack[ScheduleKeywords]) -> TransactItems:
        """Entries for your own TransactWriteItems that schedule a task. There are none if it is stored already."""
        plan = self._connection.check({"target": target, "payload": payload, **options})
        return self._call(create.prepare, plan)

    def prepare_cancel(self, id: str) -> TransactItems:
        """Entries for your own TransactWriteItems that cancel a task. There are none if it has finished."""
        return self._call(lambda store: Editor(store).transact_items(change.cancellation(id)))

    @as_duetime_error()
    def preview(self, *, count: int = DEFAULT_PREVIEWED_RUNS, **options: Unpack[PreviewKeywords]) -> Preview:
        """A schedule in plain words, and its next runs. Nothing is stored, and only a calendar needs the stack."""
        return preview_on(self._connection.store, self._connection.now(), options, count)

    def get(self, id: str) -> Task:
        return self._call(query.get, id)

    def history(self, id: str, limit: int = 100) -> list[Attempt]:
        """The latest attempts under this id, oldest first."""
        return self._call(query.history, id, limit)

    def page(self, *, limit: int = 100, cursor: str | None = None, **filters: Unpack[FilterKeywords]) -> Page:
        """One page of `list`. A page may be short; only a null cursor is the end."""
        return self._call(query.page, Filters.of(filters), limit, cursor)

    def cancel(self, id: str) -> Cancellation:
        """Unless the outcome is `in_flight`, nothing more is delivered for this id."""
        return self._call(change.cancel, id)

    def erase(self, id: str) -> Cancellation:
        """Cancel a task, finished or not, and remove its payload, target, options and errors from both tables."""
        return self._call(change.erase, id)

    def update(self, id: str, **changes: Unpack[UpdateKeywords]) -> Task:
        """Change what an unfinished task asks for, and nothing else. None puts an option back to its default."""
        return self._call(change.update, id, changes, self._connection.check)

    def preview_update(
        self, id: str, *, count: int = DEFAULT_PREVIEWED_RUNS, **changes: Unpack[UpdateKeywords]
    ) -> Preview:
        """The task's schedule in words, and its next runs, as they would be after this `update`. Nothing is stored."""
        return self._call(preview_update, id, changes, count)

    def reschedule(
        self,
        id: str,
        *,
        at: Instant | None = None,
        after: Length | None = None,
        timezone: str | None = None,
        allow_past: bool = False,
    ) -> Task:
        """Move a task, or a series' next occurrence. Unless `in_flight`, the old time will not fire."""
        return self._call(change.reschedule, id, at=at, after=after, timezone=timezone, allow_past=allow_past)

    def pause(self, id: str) -> Task:
        """Unless `in_flight`, nothing is delivered until the task is resumed."""
        return self._call(change.pause, id)

    def resume(self, id: str) -> Task:
        return self._call(change.resume, id)

    def run_now(self, id: str) -> Task:
        """Run a one-off task now instead of later, or a series once more without moving it."""
        return self._call(change.run_now, id)

    def retry(self, id: str) -> Task:
        """Send now, with the same `run_id`: a failed task, one that is waiting to retry, or a series' failed runs."""
        return self._call(change.retry, id)

    def backfill(self, id: str, *, start: Instant, end: Instant, timezone: str | None = None) -> Backfill:
        """Run a series' occurrences from `start` to `end` that have not been attempted. A repeat is safe."""
        return self._call(change.backfill, id, start=start, end=end, timezone=timezone)

    def upcoming(
        self, within: Length = "1h", *, limit: int = DEFAULT_RUNS, **filters: Unpack[FilterKeywords]
    ) -> Upcoming:
        """The runs that will be sent, in order. Its `unseen` says what it leaves out."""
        return self._call(upcoming, within, Filters.of(filters), limit)

    def erase_group(self, group: str, *, dry_run: bool = False, on_progress: OnProgress | None = None) -> BulkReport:
        return self._call(bulk.edit_group, bulk.ERASE_ALL, group, dry_run, on_progress)

    def cancel_group(self, group: str, *, dry_run: bool = False, on_progress: OnProgress | None = None) -> BulkReport:
        return self._call(bulk.edit_group, bulk.CANCEL_ALL, group, dry_run, on_progress)

    def pause_group(self, group: str, *, dry_run: bool = False, on_progress: OnProgress | None = None) -> BulkReport:
        return self._call(bulk.edit_group, bulk.PAUSE_ALL, group, dry_run, on_progress)

    def resume_group(self, group: str, *, dry_run: bool = False, on_progress: OnProgress | None = None) -> BulkReport:
        return self._call(bulk.edit_group, bulk.RESUME_ALL, group, dry_run, on_progress)

    def retry_failed(
        self, *, dry_run: bool = False, on_progress: OnProgress | None = None, **filters: Unpack[FilterKeywords]
    ) -> BulkReport:
        """Retry every failed or retrying task that the filters select."""
        return self._call(bulk.retry_all, filters, dry_run, on_progress)

    def change_matching(
        self,
        change: matching.ChangeName,
        *,
        at: Instant | None = None,
        after: Length | None = None,
        start: Instant | None = None,
        end: Instant | None = None,
        dry_run: bool = False,
        on_progress: OnProgress | None = None,
        **filters: Unpack[FilterKeywords],
    ) -> BulkReport:
        """Make one change to every task that the filters select and that can take it."""
        given = {"change": change, "at": at, "after": after, "start": start, "end": end, "dry_run": dry_run}
        return self._call(matching.change_matching, {**given, **filters}, on_progress)

    def hold(self, target: str = EVERYTHING) -> None:
        """A brake: within seconds, hold all deliveries to targets that match. No task is lost."""
        self._call(brakes.hold, target)

    def release(self, target: str = EVERYTHING) -> None:
        """Lift a brake. The tasks that it held run from the next tick."""
        self._call(brakes.release, target)

    def brakes(self) -> dict[str, datetime]:
        """The brakes that are on, and since when."""
        return self._call(brakes.applied)

    def status(self) -> Overview:
        """What is due soon, overdue, waiting at each gate, retrying and failed. It reads only indexes."""
        return self._call(overview)

    def list(self, **filters: Unpack[FilterKeywords]) -> Iterator[Task]:
        """Tasks, fetched as they are consumed. A group's and the failed come in due order, without a scan."""
        checked = Filters.of(filters)  # A bad filter must fail at the call, and not at the first task.

        def found() -> Iterator[Task]:
            with as_duetime_error():
                yield from map(Task.of, query.find(self._connection.store(), checked))

        return found()

    def _call(self, operation: Callable[Concatenate[Store, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        with as_duetime_error():
            return operation(self._connection.store(), *args, **kwargs)
