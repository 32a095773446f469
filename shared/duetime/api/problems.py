"""Errors as problem details (RFC 9457)."""

from http import HTTPStatus

from pydantic import Field

from duetime.api.wire import TooLarge
from duetime.errors import (
    AwsError,
    CalendarInUse,
    CalendarNotFound,
    DuetimeError,
    EndpointNotFound,
    InvalidInput,
    NewerFormat,
    SecretsUnreadable,
    TargetNotAllowed,
    TaskConflict,
    TaskNotFound,
)
from duetime.model.views import View

MEDIA_TYPE = "application/problem+json"


class NoSuchRoute(DuetimeError):
    """No operation has this path."""


class MethodNotAllowed(DuetimeError):
    """The path has operations, but none with this method."""


# The first that fits is taken.
STATUSES: dict[type[DuetimeError], HTTPStatus] = {
    TooLarge: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    TargetNotAllowed: HTTPStatus.FORBIDDEN,
    InvalidInput: HTTPStatus.BAD_REQUEST,
    TaskNotFound: HTTPStatus.NOT_FOUND,
    EndpointNotFound: HTTPStatus.NOT_FOUND,
    CalendarNotFound: HTTPStatus.NOT_FOUND,
    NoSuchRoute: HTTPStatus.NOT_FOUND,
    MethodNotAllowed: HTTPStatus.METHOD_NOT_ALLOWED,
    TaskConflict: HTTPStatus.CONFLICT,
    CalendarInUse: HTTPStatus.CONFLICT,
    NewerFormat: HTTPStatus.CONFLICT,
    SecretsUnreadable: HTTPStatus.CONFLICT,
    AwsError: HTTPStatus.SERVICE_UNAVAILABLE,
    DuetimeError: HTTPStatus.INTERNAL_SERVER_ERROR,
}


class Problem(View):
    """Problem details, as in RFC 9457."""

    status: int
    title: str
    code: str = Field(description="The name of the error, as in the Python client.")
    detail: str = Field(description="The value at fault, and the remedy.")

    @classmethod
    def of(cls, error: DuetimeError) -> "Problem":
        status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
        # The message may quote a lone surrogate, which has no UTF-8 form.
        detail = str(error).encode(errors="backslashreplace").decode()
        return cls(status=status.value, title=status.phrase, code=type(error).__name__, detail=detail)
