"""`scheduler.endpoints`: named webhooks, each with its own secrets and limits."""

from collections.abc import Iterator, Mapping
from typing import TypedDict, Unpack

from duetime.client.connection import SETTINGS_MIN_AGE_MS, Connection
from duetime.errors import TargetNotAllowed
from duetime.model.times import Length
from duetime.model.views import EndpointInfo, EndpointPage
from duetime.platform.aws import as_duetime_error
from duetime.tasks import endpoints
from duetime.tasks.endpoints import DEFAULT_OVERLAP, DEFAULT_REASON


class PutKeywords(TypedDict, total=False):
    secret: str | None
    secret_headers: Mapping[str, str] | None
    sigv4: bool | None
    max_per_second: float | None
    max_per_minute: int | None
    max_per_hour: int | None
    max_in_flight: int | None


class Endpoints:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @as_duetime_error()
    def put(self, name: str, url: str, **options: Unpack[PutKeywords]) -> EndpointInfo:
        """Make an endpoint, or change what is given. None removes a limit. Only a new one comes with its `secret`."""
        fields = {"url": url, **options}
        try:
            return endpoints.put(self._connection.store(), name, fields)
        except TargetNotAllowed:  # The URL may have been allowed since the settings were read.
            return endpoints.put(self._connection.store(SETTINGS_MIN_AGE_MS), name, fields)

    @as_duetime_error()
    def get(self, name: str) -> EndpointInfo:
        return endpoints.get(self._connection.store(), name)

    @as_duetime_error()
    def secret(self, name: str) -> str:
        """The present signing secret."""
        return endpoints.secret(self._connection.store(), name)

    @as_duetime_error()
    def rotate(self, name: str, *, secret: str | None = None, overlap: Length = DEFAULT_OVERLAP) -> EndpointInfo:
        """Give it a new `secret`. Requests are signed with the earlier one too, until `overlap` has passed."""
        return endpoints.rotate(self._connection.store(), name, {"secret": secret, "overlap": overlap})

    @as_duetime_error()
    def disable(self, name: str, reason: str = DEFAULT_REASON) -> EndpointInfo:
        """Its tasks wait until it is enabled, or until their retry period ends."""
        return endpoints.disable(self._connection.store(), name, {"reason": reason})

    @as_duetime_error()
    def enable(self, name: str) -> EndpointInfo:
        return endpoints.enable(self._connection.store(), name)

    @as_duetime_error()
    def delete(self, name: str) -> bool:
        """Remove it and its secrets, and say whether it was there. Its tasks fail as they fall due."""
        return endpoints.delete(self._connection.store(), name)

    @as_duetime_error()
    def page(self, *, limit: int = 100, cursor: str | None = None) -> EndpointPage:
        """One page of `list`."""
        return endpoints.page(self._connection.store(), limit, cursor)

    def list(self) -> Iterator[EndpointInfo]:
        """Every endpoint in order of name, fetched as they are consumed."""
        with as_duetime_error():
            yield from endpoints.find(self._connection.store())
