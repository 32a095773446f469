"""The stack that an import is checked against."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from boto3 import Session

from duetime.config.settings import Settings
from duetime.errors import AwsError, InvalidInput, StackNotFound
from duetime.model.request import Plan
from duetime.model.state import TaskState
from duetime.model.target import ENDPOINT, HANDLER, parse_target
from duetime.platform.aws import AWS_ERRORS, Aws, as_duetime_error
from duetime.platform.host import Host
from duetime.storage.store import Store
from duetime.tasks.editor import Edit, Editor
from duetime.tasks.placing import placed_after_edit
from duetime.tasks.validate import check_request, require_endpoint
from duetime.transfer.entries import Fields

UNCHECKED = (
    "which targets, handlers, endpoints and calendars the stack has, its default target, and which ids it has already"
)
# This waits for a read that has been started, and gives the task that each id holds.
Lookup = Callable[[], list[TaskState | None]]


class Destination:
    """With no store, it stands in for an empty stack that allows every target and has every handler."""

    def __init__(self, store: Store | None, *, local: bool = False) -> None:
        names = dict.fromkeys(("stack", "tasks_table", "runs_table", "queue_url"), "")
        lenient = {**names, "allow": ["*"], "delivery_timeout": "14m", "local": local}
        self._store, self.settings = store, store.settings if store else Settings.model_validate(lenient)
        self._endpoints: set[str] = set()  # These have been seen to exist.

    def check(self, fields: Fields) -> Plan:
        settings = self.settings
        with suppress(InvalidInput):  # The check below reports it.
            if not self._store and (target := parse_target(str(fields.get("target")))).kind is HANDLER:
                settings = settings.model_copy(update={"handlers": [target.name]})
        plan = check_request(fields, settings)
        if self._store and plan.spec.target.startswith(ENDPOINT.prefixes) and plan.spec.target not in self._endpoints:
            require_endpoint(self._store, plan)
            self._endpoints.add(plan.spec.target)
        return plan

    def placed(self, task: TaskState, now: int) -> TaskState:
        return placed_after_edit(self._store, task, None, now) if self._store and task.options.calendar else task

    def look_up(self, ids: Sequence[str]) -> Lookup:
        if not self._store:
            return lambda: [None] * len(ids)
        editor, reading = Editor(self._store), self._store.host.spawn(self._store.tasks.read, ids)

        def found() -> list[TaskState | None]:
            with suppress(*AWS_ERRORS, AwsError):
                return [*map(editor.task_of, reading.result())]
            # Edits that change nothing are a slower way to read, but one that waits out throttling.
            return [applied.before for applied in editor.apply_all([Edit(id, lambda *_: None) for id in ids])]

        return found


def why_unreachable(stack: str, session: Session, host: Host) -> str | None:
    """This asks only once, because the SDK's retries would make a dry run without AWS wait for seconds."""
    try:
        with as_duetime_error():
            Store.open(stack, Aws(session, attempts=1), host)
    except (AwsError, StackNotFound) as error:
        return str(error)
    return None
