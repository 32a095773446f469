"""Every error that duetime raises. Each message names the value and the remedy."""


class DuetimeError(Exception):
    """The base of all duetime errors."""


class InvalidInput(DuetimeError, ValueError):
    """A request or setting cannot be used. Nothing was stored."""


class TargetNotAllowed(InvalidInput):
    """The stack's settings do not allow this target."""


class TaskNotFound(DuetimeError):
    """No task has this id."""

    def __init__(self, task_id: str) -> None:
        super().__init__(task_id)
        self.task_id = task_id

    def __str__(self) -> str:
        return f"No task has the id {self.task_id!r}. Check the id and the stack, or schedule it anew."


class EndpointNotFound(DuetimeError):
    """No endpoint has this name."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name

    def __str__(self) -> str:
        return f"There is no endpoint {self.name!r}. Check the name and the stack, or put it first."


class CalendarNotFound(DuetimeError):
    """No calendar has this name."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name

    def __str__(self) -> str:
        return f"There is no calendar {self.name!r}. Check the name and the stack, or put it first."


class CalendarInUse(DuetimeError):
    """An unfinished task names the calendar, so it was not deleted."""


class SecretsUnreadable(DuetimeError):
    """An endpoint's secrets cannot be decrypted with the stack's key."""


class TaskConflict(DuetimeError):
    """The task's present state does not permit the change."""


class NewerFormat(DuetimeError):
    """A later version of duetime stored this, in a form that this version cannot read. Nothing was written."""


class StackNotFound(DuetimeError):
    """The stack is not deployed in this account and Region."""


class AwsError(DuetimeError):
    """AWS refused a request or could not be reached. A write may or may not have landed."""
