"""Changing every task that some filters select, a batch at a time, so that memory stays flat."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from duetime.errors import AwsError, DuetimeError, InvalidInput, TaskConflict, TaskNotFound
from duetime.model import edits
from duetime.model.edits import index_marker
from duetime.model.filters import RETRYING, Filters
from duetime.model.options import check_name
from duetime.model.state import TaskState
from duetime.model.status import Status
from duetime.model.times import SECOND
from duetime.platform.aws import AWS_ERRORS, error_code
from duetime.platform.host import batched
from duetime.storage.dynamo import READS_PER_BATCH
from duetime.storage.groups import GroupAction
from duetime.storage.store import Store
from duetime.tasks import change, failed_runs, query
from duetime.tasks.editor import OUTAGE_WAIT_MS, Applied, Edit, Editor, raise_first_error
from duetime.tasks.erase import erase_records
from duetime.tasks.in_flight import has_past, in_flight, records_of
from duetime.tasks.query import Found

# AWS says that an index is normally under a second behind.
INDEX_LAG_MS = 2 * SECOND
PARALLEL_BATCHES = 12


@dataclass
class BulkReport:
    matched: int = 0
    changed: int = 0
    in_flight: list[str] = field(default_factory=list)  # These tasks' runs had already begun.


OnProgress = Callable[[BulkReport], None]


class _PassedOver(DuetimeError):
    """The task has changed since it was listed, and the edit no longer applies to it."""


class BulkEdit(NamedTuple):
    edit_for: Callable[[str], Edit]
    applies: Callable[[TaskState], bool]
    stops: bool = False  # The edit stops a ticket, so the report must say which runs had begun.
    group_action: GroupAction | None = None

    @property
    def erases(self) -> bool:
        return self.group_action == "erase"


CANCEL_ALL = BulkEdit(change.cancellation, edits.can_be_cancelled, stops=True, group_action="cancel")
ERASE_ALL = BulkEdit(change.erasure, lambda _: True, stops=True, group_action="erase")
PAUSE_ALL = BulkEdit(
    change.pausing, lambda task: _usable_status(task) is Status.SCHEDULED, stops=True, group_action="pause"
)
RESUME_ALL = BulkEdit(
    change.resuming,
    lambda task: _usable_status(task) is Status.PAUSED and not task.progress.paused_by_id,
    group_action="resume",
)


def _usable_status(task: TaskState) -> Status:
    """A series that waits for a correction counts as what it will then be."""
    if not edits.awaits_correction(task):
        return task.status
    return Status.SCHEDULED if task.progress.paused_at is None else Status.PAUSED


def edit_group(store: Store, edit: BulkEdit, group: str, dry_run: bool, on_progress: OnProgress | None) -> BulkReport:
    filters, report = Filters(group=check_name(group)), BulkReport()
    caught_up = dry_run or _wait_for_index(store, group)
    # A row may be in the TTL stream at any moment of the listing, so the change is noted on both sides of it.
    _note_for_stream(store, group, None if dry_run else edit.group_action)
    edit_all(store, edit, filters, report, dry_run, on_progress)
    _note_for_stream(store, group, None if dry_run else edit.group_action)
    if not caught_up:
        raise AwsError(
            f"The group's index is over five minutes behind. {report.changed:,} tasks were changed, but newer ones "
            "may have been missed. Run this again."
        )
    return report


def retry_all(store: Store, given: Mapping[str, Any], dry_run: bool, on_progress: OnProgress | None) -> BulkReport:
    report, wanted = BulkReport(), Filters.of(given).status
    if wanted not in (None, RETRYING, Status.FAILED):
        raise InvalidInput(f"A task that is {wanted} cannot be retried. Leave status out, or use failed or retrying.")
    now = store.host.now()
    edit = BulkEdit(change.retrying, lambda task: edits.can_be_retried(task, now))
    # In this order, a failed task is not found again as one that is retrying.
    for status in [wanted] if wanted else [RETRYING, Status.FAILED.value]:
        edit_all(store, edit, Filters.of({**given, "status": status}), report, dry_run, on_progress)
    return report


def edit_all(
    store: Store, edit: BulkEdit, filters: Filters, report: BulkReport, dry_run: bool, on_progress: OnProgress | None
) -> None:
    def wanted(task: TaskState) -> bool:
        return filters.includes(task) and edit.applies(task)

    def edit_batch(batch: list[Found]) -> BulkReport:
        return BulkReport(len(batch)) if dry_run else _edit_batch(store, edit, wanted, batch)

    found = (entry for entry in query.examine(store, filters) if entry.task and wanted(entry.task))
    for done in store.host.stream(edit_batch, batched(found, READS_PER_BATCH), PARALLEL_BATCHES):
        report.matched += done.matched
        report.changed += done.changed
        report.in_flight += done.in_flight
        if on_progress:
            on_progress(report)


def _edit_batch(store: Store, edit: BulkEdit, wanted: Callable[[TaskState], bool], batch: list[Found]) -> BulkReport:
    tasks = [(entry.row, entry.task) for entry in batch if entry.task]
    if edit.erases:
        # An erased row has left its group, so a repeat of this call could not finish the work on its records.
        erase_records(store, records_of(store, [task for _, task in tasks if has_past(task)], all_of_them=True))
    batch_edits = [
        _only_if(wanted, edit.edit_for(task.id))._replace(row=row) for row, task in tasks if not task.origin.run_of
    ]
    results = Editor(store).apply(batch_edits, OUTAGE_WAIT_MS)
    changed = [result for result in results if isinstance(result, Applied) and result.wrote]
    report = BulkReport(len(batch), len(changed))
    if edit.stops:
        before = [applied.before or applied.task for applied in changed]
        records = records_of(store, before, all_of_them=edit.erases)
        report.in_flight = in_flight(store, before, records)
        if edit.erases:
            erase_records(store, records)
    raise_first_error([result for result in results if not isinstance(result, TaskNotFound | _PassedOver)])
    runs = sorted((task for _, task in tasks if task.origin.run_of), key=lambda run: run.origin.run_of or "")
    for series_id, its_runs in groupby(runs, lambda run: run.origin.run_of or ""):
        # A series that was cancelled meanwhile, or that owes all the runs that it can, keeps the rest as they are.
        with suppress(TaskConflict, TaskNotFound):
            for run_ids in batched((run.id for run in its_runs), failed_runs.RUNS_PER_WRITE):
                report.changed += failed_runs.retry(store, series_id, run_ids, OUTAGE_WAIT_MS)[1]
    return report


def _note_for_stream(store: Store, group: str, action: GroupAction | None) -> None:
    try:
        if action:
            store.groups.note(group, action)
    except AWS_ERRORS as error:
        # A stack that has yet to be upgraded neither allows the note nor reads it.
        if error_code(error) != "AccessDeniedException":
            raise


def _only_if(wanted: Callable[[TaskState], bool], edit: Edit) -> Edit:
    def decide(task: TaskState | None, token: str, now: int) -> TaskState | None:
        if task and not wanted(task):
            raise _PassedOver
        return edit.decide(task, token, now)

    return edit._replace(decide=decide)


def _wait_for_index(store: Store, group: str) -> bool:
    """Return whether the index has caught up with the writes that were made before this call.

    A row is written to the group, and looked for there. The index follows each partition of the table
    separately, so the usual lag is waited out as well.
    """
    host, began = store.host, store.host.now()
    marker = index_marker(f"duetime-index-marker#{host.token()}", group, began)
    Editor(store).apply_all([Edit(marker.id, lambda *_: marker, expects_none=True)])
    if not store.settings.local:
        host.sleep_until(began + INDEX_LAG_MS)
    pause_ms = 100
    while not (seen := store.listing.shows(marker)) and host.now() < began + OUTAGE_WAIT_MS:
        host.sleep_until(host.now() + pause_ms)
        pause_ms = min(2 * pause_ms, 5 * SECOND)
    store.tasks.delete([marker.id])  # If this fails, TTL removes it. No listing shows it meanwhile.
    return seen
