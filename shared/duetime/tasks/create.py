"""Storing new tasks: one, a list, or a stream of any length."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from duetime.errors import AwsError, DuetimeError, InvalidInput
from duetime.model import edits
from duetime.model.request import Plan
from duetime.model.state import TaskState
from duetime.model.views import Task
from duetime.platform.host import Host, batched
from duetime.storage.store import Store
from duetime.tasks.editor import Applied, Edit, Editor
from duetime.tasks.validate import check_request, missing_endpoints, require_endpoint

CheckRequest = Callable[[Mapping[str, Any]], Plan]


@dataclass
class ScheduleReport:
    created: int = 0
    unchanged: int = 0
    errors: list[tuple[int, DuetimeError]] = field(default_factory=list)  # Each comes with its request's position.

    @property
    def seen(self) -> int:
        return self.created + self.unchanged + len(self.errors)

    def count(self, result: Task | DuetimeError) -> None:
        if isinstance(result, DuetimeError):
            result.__context__ = None  # This and the traceback would keep the request in memory.
            self.errors.append((self.seen, result.with_traceback(None)))
        elif result.created:
            self.created += 1
        else:
            self.unchanged += 1


class BatchIncomplete(DuetimeError):
    """Some requests were not stored, and `report` says which. With `stopped`, the later ones were never read."""

    def __init__(self, report: ScheduleReport, stopped: AwsError | None = None) -> None:
        super().__init__(report, stopped)
        self.report, self.stopped = report, stopped

    def __str__(self) -> str:
        report = self.report
        counts = f"{report.created:,} stored, {report.unchanged:,} there already, {len(report.errors):,} refused"
        if self.stopped:
            return f"Stopped after {report.seen:,} requests ({counts}). {self.stopped}"
        position, first = report.errors[0]
        return f"Of {report.seen:,} requests: {counts}. The first, at position {position}: {first}"


def creation(plan: Plan, host: Host, *, importing: bool = False) -> Edit:
    """An import never reuses the id of a finished task."""
    task_id = plan.request.id or host.token() + host.token()

    def decide(current: TaskState | None, token: str, now: int) -> TaskState | None:
        return edits.create(current, plan, task_id, token=token, now=now, importing=importing)

    replaces = plan.request.replace and plan.request.id is not None
    edit = Edit(task_id, decide, expects_none=not replaces, new_id=plan.request.id is None, overrides=replaces)
    return edit._replace(calendar=plan.request.calendar)


def schedule(store: Store, plan: Plan) -> Task:
    require_endpoint(store, plan)
    return _task_of(Editor(store).apply_one(creation(plan, store.host)))


def prepare(store: Store, plan: Plan) -> list[Any]:
    require_endpoint(store, plan)
    return Editor(store).transact_items(creation(plan, store.host))


def schedule_batch(
    store: Store,
    requests: Sequence[Mapping[str, Any]],
    check: CheckRequest | None = None,
    *,
    importing: bool = False,
    wait_ms: int = 0,
) -> list[Task | DuetimeError]:
    """Store some tasks, and answer for each in turn."""
    check = check or partial(check_request, settings=store.settings)
    plans: list[Plan | DuetimeError] = []
    for request in requests:
        try:
            plans.append(check(request))
        except InvalidInput as error:
            plans.append(error)
    missing = missing_endpoints(store, [plan for plan in plans if isinstance(plan, Plan)])
    checked = [
        missing.get(plan.spec.target) or creation(plan, store.host, importing=importing)
        if isinstance(plan, Plan)
        else plan
        for plan in plans
    ]
    applied = iter(Editor(store).apply([edit for edit in checked if isinstance(edit, Edit)], wait_ms))
    results = (next(applied) if isinstance(edit, Edit) else edit for edit in checked)
    return [result if isinstance(result, DuetimeError) else _task_of(result) for result in results]


def schedule_many(
    store_batch: Callable[[Sequence[Mapping[str, Any]]], list[Task | DuetimeError]],
    requests: Iterable[Mapping[str, Any]],
    on_progress: Callable[[ScheduleReport], None] | None,
) -> ScheduleReport:
    if isinstance(requests, Mapping):
        raise InvalidInput("schedule_many takes a list or other iterable of tasks. Use schedule for one.")
    report = ScheduleReport()
    for batch in batched(requests):
        results = store_batch(batch)
        for result in results:
            report.count(result)
        if on_progress:
            on_progress(report)
        if outage := next((result for result in results if isinstance(result, AwsError)), None):
            raise BatchIncomplete(report, outage)
    if report.errors:
        raise BatchIncomplete(report)
    return report


def _task_of(applied: Applied) -> Task:
    return Task.of(applied.task, created=applied.wrote)
