"""What one executor knows of the gates: what it last read, and its own changes that it has yet to save."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import reduce

from duetime.engine.services import Services
from duetime.model.gates import Gate
from duetime.model.times import SECOND
from duetime.platform.aws import describe
from duetime.storage.gates import OPEN

MAX_AGE_MS = 2 * SECOND

Change = Callable[[Gate], Gate]


class KnownGates:
    def __init__(self, services: Services) -> None:
        self._services, self._store = services, services.store.control.gates
        self._lock = threading.Lock()
        self._gates: dict[str, Gate] = {}
        self._read_at: dict[str, int] = {}
        self._unsaved: dict[str, list[Change]] = defaultdict(list)
        self._unsent: dict[str, list[Change]] = defaultdict(list)  # No thread has begun to save these.

    def __getitem__(self, key: str) -> Gate:
        return self._gates.get(key, OPEN)

    def refresh(self, keys: Iterable[str]) -> None:
        """A gate that cannot be read is taken to be as it was, because that must not stop a delivery."""
        now = self._services.host.now()
        if stale := [key for key in keys if now - self._read_at.get(key, 0) > MAX_AGE_MS]:
            try:
                self.learn(self._store.read(stale, consistent=False))
            except Exception as error:
                self._services.log.error("Gates could not be read", error=describe(error))

    def learn(self, stored: dict[str, Gate]) -> None:
        now = self._services.host.now()
        with self._lock:
            for key, gate in stored.items():
                self._gates[key], self._read_at[key] = _changed(gate, self._unsaved.get(key, ())), now

    def change(self, key: str, change: Change) -> Gate:
        """Make a change whose result the caller needs, now."""
        self.learn({key: (gate := self._store.change(key, change))})
        return gate

    def note(self, key: str, change: Change, *, always: bool = False) -> None:
        """This executor acts on the change at once. Others learn of it after `save`.

        A change that seems to change nothing is dropped, unless `always` is set. What is known may be out of date.
        """
        with self._lock:
            if (gate := change(self[key])) != self[key] or always:
                self._gates[key] = gate
                self._unsaved[key].append(change)
                self._unsent[key].append(change)

    def save(self) -> None:
        """A change that is lost costs only time: a permit lapses, and the next failure is noted again."""
        with self._lock:
            unsent, self._unsent = self._unsent, defaultdict(list)
        self._services.host.gather(lambda key: self._save(key, unsent[key]), unsent)

    def _save(self, key: str, changes: list[Change]) -> None:
        stored = {}
        try:
            stored[key] = self._store.change(key, lambda gate: _changed(gate, changes))
        except Exception as error:
            self._services.log.error("A gate could not be saved", error=describe(error))
        with self._lock:
            self._unsaved[key] = [change for change in self._unsaved[key] if change not in changes]
        self.learn(stored)


def _changed(gate: Gate, changes: Iterable[Change]) -> Gate:
    return reduce(lambda changed, change: change(changed), changes, gate)
