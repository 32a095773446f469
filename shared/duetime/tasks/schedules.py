"""Keeps tasks in step with `[schedules.NAME]` in duetime.toml. It is safe to repeat, and to stop half way."""

from dataclasses import dataclass, field

from duetime.config.schedules import Entries
from duetime.config.settings import Settings
from duetime.errors import DuetimeError, InvalidInput, TaskConflict
from duetime.model import file_schedules
from duetime.model.file_schedules import Digests
from duetime.model.request import Plan, first_firing
from duetime.model.state import TaskState
from duetime.model.status import Status
from duetime.storage.notes import FileSchedules, schedules_note
from duetime.storage.store import Store
from duetime.tasks.editor import Applied, Edit, Editor
from duetime.tasks.validate import check_request

ENDED = "ended, with no run left"


@dataclass
class Synced:
    changes: dict[str, str] = field(default_factory=dict)  # Each name is created, updated, removed or ENDED.
    problems: list[str] = field(default_factory=list)


def plan_schedules(entries: Entries, settings: Settings) -> dict[str, Plan]:
    plans = {}
    for name, entry in entries.items():
        try:
            plan = check_request({**entry, "id": name}, settings)
            if (series := plan.spec.series) is None:
                raise InvalidInput("It would run only once. Give it a cron that recurs, every or rrule.")
            first_firing(series, series.start)  # One that has ended may stay in the file, but one that never fires not.
        except InvalidInput as error:
            raise type(error)(f"schedules.{name}: {error}") from None
        plans[name] = file_schedules.marked(plan)
    return plans


def sync_schedules(store: Store, entries: Entries, *, version: str = "", dry_run: bool = False) -> Synced:
    """If all goes well, `version` is noted as that of the file with which the stack is in step."""
    plans, editor, listed = plan_schedules(entries, store.settings), Editor(store), schedules_note(store)
    before = listed.read()
    applied = dict.fromkeys(plans) | before.applied

    def edit(name: str) -> Edit:
        last = Digests(*pair) if (pair := applied[name]) else None
        if name in plans:
            return Edit(name, lambda task, _, now: file_schedules.kept(task, name, plans[name], last, now))
        return Edit(name, lambda task, _, now: file_schedules.dropped(task, name, last, now))

    edits = [*map(edit, applied)]
    if not dry_run and applied != before.applied:
        listed.save(FileSchedules(applied=applied))
    results = _foresee(store, edits) if dry_run else editor.apply(edits)
    synced, after = Synced(), dict(applied)
    for name, result in zip(applied, results, strict=True):
        if isinstance(result, DuetimeError):
            synced.problems.append(f"schedules.{name}: {result}")
            continue
        if name in plans:
            after[name] = file_schedules.digests(plans[name])
        else:
            del after[name]
        if change := _change_in(result, in_file=name in plans, is_edited=after.get(name) != applied[name]):
            synced.changes[name] = change
    outcome = FileSchedules(version="" if synced.problems else version, applied=after)
    if not dry_run and outcome != before:
        listed.save(outcome)
    return synced


def out_of_step(store: Store) -> dict[str, str]:
    """The file's schedules that are not running because of somebody's write, and why."""

    def reason(task: TaskState | None) -> str | None:
        if task and not file_schedules.is_owned(task):
            return "another task has its id"
        return "cancelled" if task and task.status is Status.CANCELLED else None

    rows = store.tasks.read([*schedules_note(store).read().applied])
    return {row.id: why for row in rows if (why := reason(row.state))}


def _change_in(result: Applied, *, in_file: bool, is_edited: bool) -> str | None:
    if not in_file:
        return "removed" if result.wrote else None
    if result.after is None or result.after.status.finished:
        return ENDED if result.wrote or is_edited else None
    goes_on = result.before and not result.before.status.finished
    return ("updated" if goes_on else "created") if result.wrote else None


def _foresee(store: Store, edits: list[Edit]) -> list[Applied | DuetimeError]:
    results: list[Applied | DuetimeError] = []
    for edit, row in zip(edits, store.tasks.read([edit.id for edit in edits]), strict=True):
        try:
            after = edit.decide(before := Editor(store).task_of(row), "", store.host.now())
            results.append(Applied(before, after or before, wrote=after is not None))
        except TaskConflict as error:
            results.append(error)
    return results
