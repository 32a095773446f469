"""The stack that a console shows. Every read and change of a task goes through one of the API's operations."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from boto3 import Session

from duetime.api.bulk_operations import change_matching
from duetime.api.operation import Fields
from duetime.api.operations import OPERATIONS
from duetime.client.connection import Connection
from duetime.errors import AwsError
from duetime.platform.aws import as_duetime_error, error_code
from duetime.platform.host import Host
from duetime.reports.source import Query, Source
from duetime.reports.window import Window
from duetime.storage.store import Store
from duetime.tasks.bulk import OnProgress

# A view reads about this many tasks at most, unless it is asked for more. So it is as quick on any stack.
MAX_READ = 500

_BY_NAME = {operation.name: operation for operation in OPERATIONS}
_BAD_CREDENTIALS = re.compile(r"Expired|Credential|Token|UnrecognizedClient|InvalidSignature|Login|ProfileNotFound")


class CredentialsProblem(AwsError):
    """AWS credentials are missing, expired or refused."""


class _UntilNow(Source):
    """The console's windows end now, so a period that reaches past their end takes in nothing more."""

    def totals(self, queries: Sequence[Query], window: Window) -> dict[Query, float]:
        if not self.local:
            return super().totals(queries, window)
        # The emulator's periods count from 1970, which the general way takes a request to find out.
        found = self.read(queries, window, window.whole_period)
        return {query: value for query, points in found.items() for value in points.values()}


class Stack:
    def __init__(self, name: str, new_session: Callable[[], Session], host: Host) -> None:
        self.name, self.host = name, host
        self.account: str | None = None
        self.region: str | None = None
        self.place: Literal["aws", "local", "demo"] = "aws"
        self._new_session, self._connecting = new_session, threading.Lock()
        self._connection: Connection | None = None
        self._source: Source | None = None

    def perform(self, operation: str, /, **fields: Any) -> Any:
        with self.reached() as store:
            return _BY_NAME[operation].run(store, fields)

    def change_matching(self, fields: Fields, on_progress: OnProgress) -> Any:
        with self.reached() as store:
            return change_matching(store, fields, on_progress)

    @contextmanager
    def metrics(self) -> Iterator[Source]:
        with self.reached() as store:
            with self._connecting:
                source = self._source = self._source or _UntilNow(store.aws.session, self.name)
            yield source

    @contextmanager
    def reached(self) -> Iterator[Store]:
        try:
            with as_duetime_error():
                yield self._store()
        except AwsError as error:
            if not _BAD_CREDENTIALS.search(error_code(error.__cause__ or error)):
                raise
            # A session reads its keys once. The next request makes another, and so sees a new sign-in.
            self._connection = self._source = None
            raise CredentialsProblem(str(error)) from error

    def _store(self) -> Store:
        with self._connecting:
            if (connection := self._connection) is None:
                session = self._new_session()
                self.region = session.region_name
                connection = self._connection = Connection(self.name, session, None, self.host)
        store = connection.store()
        self.account = store.settings.account
        if store.settings.local and self.place == "aws":
            self.place = "local"
        return store
