"""Time, chance and threads: all that the scheduler takes from the machine it runs on.

The local runtime substitutes a virtual host, on which the same code runs deterministically. For
that to work, no code may hold a lock while it sleeps, waits for a job or makes a request.
"""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import islice
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Item = TypeVar("Item")

# Lambda allows 1,024 threads and as many sockets.
MAX_THREADS = 512


class Job(Protocol[T_co]):
    def result(self, timeout: float | None = None) -> T_co:
        """Wait for the job's value; raise TimeoutError after `timeout` seconds."""


class Signal(Protocol):
    def set(self) -> None: ...

    def wait(self, timeout: float | None = None) -> object:
        """Return once it is set, or after `timeout` seconds."""


class Host:
    """The real machine. Times are epoch milliseconds throughout duetime."""

    def __init__(self, threads: int = MAX_THREADS) -> None:
        self._pool = ThreadPoolExecutor(threads, "duetime")

    def now(self) -> int:
        return time.time_ns() // 1_000_000

    def sleep_until(self, instant: int) -> None:
        while (remaining := instant / 1000 - time.time()) > 0 or self.now() < instant:
            time.sleep(max(remaining, 0))

    def token(self) -> str:
        """A value that no other call, here or elsewhere, returns."""
        return secrets.token_hex(8)

    def spawn(self, work: Callable[..., T], *args: Any) -> Job[T]:
        return self._pool.submit(work, *args)

    def signal(self) -> Signal:
        return threading.Event()

    def lane_to(self, target: str) -> AbstractContextManager[object]:
        """This is held from a send until its result is saved. On Lambda no other invocation shares the machine."""
        return nullcontext()

    def gather(self, work: Callable[[Item], T], items: Iterable[Item], width: int = 16) -> list[T]:
        """Apply `work` to the items, `width` at a time, and return the results in order.

        An error is raised only after all work has stopped: Lambda would freeze a thread left running.
        """
        if len(items := [*items]) <= 1:
            return [work(item) for item in items]
        results: dict[int, T] = {}
        errors: list[Exception] = []
        unstarted = iter(list(enumerate(items)))

        def drain() -> None:
            for position, item in unstarted:
                if errors:
                    return
                try:
                    results[position] = work(item)
                except Exception as error:
                    errors.append(error)

        def share_work(number: int) -> None:
            begun.append(number)
            drain()

        begun: list[int] = []
        jobs = [self.spawn(share_work, number) for number in range(min(width, len(items)) - 1)]
        drain()
        # A job that has not begun has nothing left to do. Waiting for it could take long if all threads are busy.
        for number in begun:
            jobs[number].result()
        if errors:
            raise errors[0]
        return [results[position] for position in range(len(items))]

    def stream(self, work: Callable[[Item], T], items: Iterable[Item], width: int) -> Iterator[T]:
        """Like `gather`, but items are read while the work goes on, and only as they are needed."""
        jobs: deque[Job[T]] = deque()
        try:
            for item in items:
                jobs.append(self.spawn(work, item))
                if len(jobs) >= width:
                    yield jobs.popleft().result()
            while jobs:
                yield jobs.popleft().result()
        finally:
            for job in jobs:
                with suppress(Exception):
                    job.result()


def batched(items: Iterable[Item], size: int = 400) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := [*islice(remaining, size)]:
        yield batch
