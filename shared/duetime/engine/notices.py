"""Tells the application, at the stack's `notify` target, of runs that fail for good and endpoints that are disabled.

A notice is an ordinary task, so it is retried like any other. It holds no payload, target or error of the failed run,
because erasing that task would not reach it.
"""

from collections.abc import Sequence
from typing import Any

from duetime.engine.services import Services
from duetime.errors import AwsError, InvalidInput
from duetime.model.digest import digest
from duetime.model.endpoint import Endpoint
from duetime.model.outcome import Outcome
from duetime.model.state import TaskState
from duetime.model.times import SECOND, iso
from duetime.tasks.validate import check_request

NOTICE_PREFIX = "duetime-notice#"


def tell_of_failures(services: Services, failures: Sequence[tuple[TaskState, Outcome]]) -> list[bool]:
    """False means that the notice must be tried again. A notice that fails makes no further one."""
    notices = {
        position: _notice(
            (task.id, task.ticket.key),
            outcome.ended,
            type="run.failed",
            id=task.id,
            run_id=task.run_id,
            due_at=iso(task.due),
            attempt=task.ticket.attempt,
            result=outcome.reply.result.value,
        )
        for position, (task, outcome) in enumerate(failures)
        if not (task.id.startswith(NOTICE_PREFIX) and task.spec.target == services.settings.notify)
    }
    stored = dict(zip(notices, _store(services, [*notices.values()]), strict=True))
    return [stored.get(position, True) for position in range(len(failures))]


def disable_endpoint(services: Services, endpoint: Endpoint, reason: str) -> None:
    """The notice is stored first, so that a crash cannot lose it. The endpoint's next failure then disables it."""
    endpoints, name = services.store.endpoints, endpoint.name
    present = endpoints.read([name]).get(name)
    if present is None or present.disabled or present.enabled_at != endpoint.enabled_at:
        return
    at = services.host.now() + SECOND
    if all(
        _store(services, [_notice((name, endpoint.enabled_at), at, type="endpoint.disabled", name=name, reason=reason)])
    ):
        endpoints.disable(name, reason, enabled_at=endpoint.enabled_at)


def _notice(identity: tuple[object, ...], at: int, **payload: Any) -> dict[str, Any]:
    return {"id": NOTICE_PREFIX + digest(*identity, size=16), "at": iso(at), "allow_past": True, "payload": payload}


def _store(services: Services, notices: list[dict[str, Any]]) -> list[bool]:
    if (target := services.settings.notify) is None:
        return [True] * len(notices)
    # Few cold starts need these, and they bring in every view of a task.
    from duetime.tasks.create import creation
    from duetime.tasks.editor import Editor

    try:
        plans = [check_request(notice | {"target": target}, services.settings) for notice in notices]
    except InvalidInput:
        services.log.error("The stack cannot send to its notify target, so notices were dropped", count=len(notices))
        return [True] * len(notices)
    # An endpoint need not exist yet. The notice then fails, visibly, and can be retried.
    results = Editor(services.store).apply([creation(plan, services.host) for plan in plans])
    # A conflict means that another executor has stored the same notice.
    if errors := [result for result in results if isinstance(result, AwsError)]:
        services.log.error("Notices could not be stored", count=len(errors))
    return [not isinstance(result, AwsError) for result in results]
