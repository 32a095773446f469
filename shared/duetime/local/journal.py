"""Keeps `dev`'s two tables in a SQLite file, write by write, so that even a killed process loses nothing.

The queues, topics and other targets that users set up are kept as the requests that made them.
"""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from urllib.parse import parse_qs

from duetime.errors import DuetimeError
from duetime.local.emulator import Answer, Call, ItemChange
from duetime.local.runtime import Runtime
from duetime.storage import runs
from duetime.storage.dynamo import number
from duetime.storage.rows import read_row

_SET_UP_SERVICES = ("sqs", "sns", "events", "states", "ssm", "secretsmanager")
_SETS_UP = re.compile(r"(Create|Delete|Update|Put|Set|Remove|Enable|Disable|Subscribe|Unsubscribe)(?!Message|Events)")
_UUID = re.compile(rb"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_Changes = dict[tuple[str, str, str], str | None]  # Each key has its item as JSON, or None if it was deleted.


class Journal:
    def __init__(self, path: Path, runtime: Runtime) -> None:
        self._runtime = runtime
        self._tables = runtime.settings.tasks_table, runtime.settings.runs_table
        self._unsaved: _Changes | None = None
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False)
            self._file.executescript(
                "PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
                "PRAGMA secure_delete=ON;"
                "BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS items (name, id, sort, item, PRIMARY KEY (name, id, sort));"
                "CREATE TABLE IF NOT EXISTS set_up (service, headers, body, answer);"
                "COMMIT"
            )
        except (sqlite3.Error, OSError) as error:
            raise DuetimeError(
                f"Cannot use {path}: {error}. If another `duetime dev` is running here, stop it or pass --data."
            ) from None

    def load(self) -> None:
        """Put the kept items back, and keep every change from now on."""
        emulator = self._runtime.emulator
        self._set_up_again()
        # Records go first, so that no task that is put back can run without its history.
        for table in reversed(self._tables):
            for (text,) in self._file.execute("SELECT item FROM items WHERE name = ?", (table,)).fetchall():
                item = json.loads(text)
                if table == self._runtime.settings.runs_table and runs.LEASE in item:
                    item[runs.LEASE] = number(0)  # Its holder ended with the last process.
                emulator.ask("dynamodb", "PutItem", TableName=table, Item=item)
        emulator.listeners.append(self._keep)

    def close(self) -> None:
        self._file.close()

    @contextmanager
    def one_commit(self) -> Iterator[None]:
        """The writes made within reach the file before any other request can see them."""
        with self._runtime.emulator.lock:
            self._unsaved = {}
            try:
                yield
            finally:
                changes, self._unsaved = self._unsaved, None
                self._save(changes)

    def keep_if_set_up(self, call: Call, answer: Answer) -> None:
        if call.service not in _SET_UP_SERVICES or answer.status != 200:
            return
        if _SETS_UP.match(call.operation or parse_qs(call.body.decode()).get("Action", [""])[0]):
            headers = {name: call.headers[name] for name in ("content-type", "x-amz-target") if name in call.headers}
            with self._runtime.emulator.lock:
                row = call.service, json.dumps(headers), call.body, answer.body
                self._file.execute("INSERT INTO set_up VALUES (?, ?, ?, ?)", row)

    def _set_up_again(self) -> None:
        # A subscription's ARN ends in a random id, by which later requests name it.
        renamed: dict[bytes, bytes] = {}
        for service, headers, body, first_answer in self._file.execute("SELECT * FROM set_up ORDER BY rowid"):
            request = _UUID.sub(lambda found: renamed.get(found[0], found[0]), body)
            answer = self._runtime.emulator.handle(Call(service, "POST", "/", json.loads(headers), request))
            if service == "sns" and (old := _UUID.search(first_answer)) and (new := _UUID.search(answer.body)):
                renamed[old[0]] = new[0]

    def _keep(self, change: ItemChange) -> None:
        if change.table not in self._tables:
            return
        item = change.new or change.old or {}
        is_task = change.table == self._runtime.settings.tasks_table
        key = change.table, item[runs.ID]["S"], "" if is_task else item[runs.SORT]["S"]
        # The stream is not kept, so an unfinished row that TTL deletes stays, to expire again after a restart.
        if change.expired and is_task and read_row(key[1], item).unfinished:
            return
        changes = {key: json.dumps(item) if change.new else None}
        if self._unsaved is None:
            self._save(changes)
        else:
            self._unsaved |= changes

    def _save(self, changes: _Changes) -> None:
        """Each statement lets other threads run while the emulator is locked, so all the rows go in one."""
        if written := [(*key, text) for key, text in changes.items() if text]:
            self._file.execute(
                f"REPLACE INTO items VALUES {','.join(['(?,?,?,?)'] * len(written))}", [*chain(*written)]
            )
        if deleted := [key for key, text in changes.items() if not text]:
            matching = " OR ".join(["name = ? AND id = ? AND sort = ?"] * len(deleted))
            self._file.execute(f"DELETE FROM items WHERE {matching}", [*chain(*deleted)])
