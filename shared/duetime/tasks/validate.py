"""Every request to schedule, from whatever source, is checked here."""

from collections.abc import Mapping, Sequence
from typing import Any

from duetime.config.settings import Settings
from duetime.errors import AwsError, EndpointNotFound, InvalidInput
from duetime.model.redaction import HIDDEN, holds_mask
from duetime.model.request import Plan, Request, make_plan
from duetime.model.scheduler_definition import SchedulerDefinition
from duetime.model.state import Arming, Spec, TaskState, Ticket
from duetime.model.status import Status
from duetime.model.target import AWS_CALL, ENDPOINT, HANDLER, parse_target
from duetime.model.times import MINUTE
from duetime.model.validation import validate
from duetime.platform.aws import AWS_ERRORS
from duetime.storage.store import Store
from duetime.targets.addresses import check_dead_letter_queue
from duetime.targets.registry import message_for, options_for

_GENERATED_ID = "0" * 32
# A row holds 400 KB, and a series may need 100 of them for the runs that it owes.
MAX_SCHEDULE_BYTES = 290 * 1024


def check_request(fields: Mapping[str, Any], settings: Settings) -> Plan:
    """Check all that does not depend on the time or on the table. Raises InvalidInput."""
    if not isinstance(fields, Mapping):
        raise InvalidInput(f"A task is a mapping of options, not {type(fields).__name__}.")
    given = {name: value for name, value in fields.items() if value is not None}
    if settings.default_target:
        given.setdefault("target", settings.default_target)
    request = validate(Request, given)
    if request.target_options:
        if holds_mask(request.target_options):
            raise InvalidInput(f"A header's value is {HIDDEN}, as it is shown. Give the true value, which export has.")
        # They are kept in one spelling, so that 5, "5s" and a timedelta count as the same request.
        options = options_for(parse_target(request.target).kind, request.target_options)
        request = request.model_copy(update={"target_options": options.model_dump(mode="json", exclude_defaults=True)})
    plan = make_plan(request)
    if request.dead_letter_queue:
        check_dead_letter_queue(request.dead_letter_queue, settings)
    if request.scheduler_definition:
        _check_schedule(plan.spec, request.scheduler_definition)
    # This task's message is as long as the real one's will be.
    task_id, status = request.id or _GENERATED_ID, Status.SCHEDULED
    message_for(
        TaskState(id=task_id, status=status, ticket=Ticket(0, ""), spec=plan.spec, arming=Arming(fire_at=0)), settings
    )
    return plan


def _check_schedule(spec: Spec, definition: SchedulerDefinition) -> None:
    """The task must stay one that GetSchedule can describe, and that could be handed back to Scheduler."""
    if len((definition.model_dump_json() + spec.payload).encode()) > MAX_SCHEDULE_BYTES:
        raise InvalidInput("The schedule is too large. Keep its Input under 256 KB, or 140 KB for an AWS call.")
    series, target = spec.series, parse_target(spec.target)
    faults = {
        "another group": spec.options.group != definition.arn.split("/")[1],
        "a target outside AWS": target.service is None or target.kind is HANDLER,
        "duetime's envelope": not (spec.options.raw or target.kind is AWS_CALL),
        "max_runs": series and series.max_runs,
        "an rrule": series and series.rrule,
        "a calendar": spec.options.calendar,
        "five-field cron": series and series.cron and not series.cron.startswith("cron("),
        "an interval that is not whole minutes": series and (series.every or 0) % MINUTE,
    }
    if fault := next((fault for fault, applies in faults.items() if applies), None):
        raise InvalidInput(
            f"The task stands for a schedule of EventBridge Scheduler, which cannot have {fault}. Unset "
            "scheduler_definition too: scheduler_client then no longer sees it, and its placeholders are not filled in."
        )


def missing_endpoints(store: Store, plans: Sequence[Plan]) -> dict[str, InvalidInput]:
    """A refusal for each target that is an unknown endpoint. It costs one read, and none if no target is one."""
    targets = {target for plan in plans if (target := parse_target(plan.spec.target)).kind is ENDPOINT}
    try:
        found = store.endpoints.read(sorted(target.name for target in targets))
    except (*AWS_ERRORS, AwsError):
        return {}  # The check only catches a mistake early, so it must not be what loses a task.
    return {t.text: InvalidInput(str(EndpointNotFound(t.name))) for t in targets if t.name not in found}


def require_endpoint(store: Store, plan: Plan) -> None:
    if refusal := missing_endpoints(store, [plan]).get(plan.spec.target):
        raise refusal
