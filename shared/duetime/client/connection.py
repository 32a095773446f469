"""Finds a client's stack, and notices when a deploy changes its settings."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

from boto3 import Session

from duetime.config.settings import DEFAULT_STACK, SETTINGS_VARIABLE, Settings
from duetime.errors import AwsError, TargetNotAllowed
from duetime.model.request import Plan
from duetime.model.times import MINUTE, SECOND
from duetime.platform.aws import Aws, as_duetime_error
from duetime.platform.host import Host
from duetime.storage.store import Store
from duetime.tasks.validate import check_request

SETTINGS_MAX_AGE_MS = 5 * MINUTE
SETTINGS_MIN_AGE_MS = 2 * SECOND


class Connection:
    # While this is set, every client in the process uses it in place of its own stack. The test kit sets it.
    redirect: ClassVar[Store | None] = None

    def __init__(
        self, stack: str | None, session: Session | None, settings: Settings | None, host: Host | None
    ) -> None:
        if settings is None and stack is None and SETTINGS_VARIABLE in os.environ:
            settings = Settings.model_validate_json(os.environ[SETTINGS_VARIABLE])
        self._stack = stack or os.environ.get("DUETIME_STACK") or DEFAULT_STACK
        self._host = host or Host()
        with as_duetime_error():
            self._aws = Aws(session or Session())
        self._fixed = settings
        self._store: Store | None = None
        self._read_at = 0

    def store(self, max_age_ms: int = SETTINGS_MAX_AGE_MS) -> Store:
        """Nothing is asked of AWS before this is first called, so a Scheduler can be made at import time."""
        if Connection.redirect:
            return Connection.redirect
        now = self._host.now()
        if self._store is None:
            self._store, self._read_at = self._open(), now
        elif self._fixed is None and now - self._read_at > max_age_ms:
            self._read_at = now
            # Trouble with Parameter Store must not stop an application that already knows its stack.
            with suppress(AwsError):
                self._store = self._open()
        return self._store

    def now(self) -> int:
        return (Connection.redirect.host if Connection.redirect else self._host).now()

    def check(self, fields: Mapping[str, Any]) -> Plan:
        try:
            return check_request(fields, self.store().settings)
        except TargetNotAllowed:  # The target may have been allowed since the settings were read.
            return check_request(fields, self.store(SETTINGS_MIN_AGE_MS).settings)

    @as_duetime_error()
    def _open(self) -> Store:
        if self._fixed:
            return Store(self._fixed, self._aws, self._host)
        return Store.open(self._stack, self._aws, self._host)
