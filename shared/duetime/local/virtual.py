"""A host in virtual time. Threads are greenlets that take turns, so one seed gives one history."""

import heapq
import itertools
import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import time_machine
from greenlet import getcurrent, greenlet

from duetime.local.hosts import InvocationDied, LocalHost
from duetime.platform.host import Signal

T = TypeVar("T")


@dataclass(eq=False)
class Process:
    """The threads of one invocation, which die together."""

    name: str
    dead: bool = False
    on_death: Callable[[], None] = lambda: None


class VirtualJob(Generic[T]):
    value: T

    def __init__(self, host: "VirtualHost") -> None:
        self._host = host
        self.done = False
        self.error: Exception | None = None
        self.waiters: list[Callable[[], None]] = []

    def result(self, timeout: float | None = None) -> T:
        if not self.done:
            self._host.wait(None if timeout is None else self._host.now() + int(timeout * 1000), self)
        if not self.done:
            raise TimeoutError
        if self.error:
            raise self.error
        return self.value

    def settle(self, work: Callable[..., T], args: tuple[Any, ...]) -> None:
        """Do the work on the calling thread, and finish with its value or its error."""
        try:
            self.value = work(*args)
        except Exception as error:
            self.finish(error)
        else:
            self.finish()

    def finish(self, error: Exception | None = None) -> None:
        self.done, self.error = True, error
        for wake in self.waiters:
            wake()


class _VirtualSignal:
    def __init__(self, host: "VirtualHost") -> None:
        self._job: VirtualJob[None] = VirtualJob(host)
        self._job.value = None

    def set(self) -> None:
        self._job.finish()

    def wait(self, timeout: float | None = None) -> None:
        with suppress(TimeoutError):
            self._job.result(timeout)


class VirtualHost(LocalHost):
    """Time passes only while the calling thread sleeps or waits. The process's clock follows it.

    Powertools, the emulator and the application under test all read that clock.
    """

    def __init__(self, start: int, seed: int = 0) -> None:
        self._now = start
        self._tokens = random.Random(seed)
        self._events: list[tuple[int, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._driver = getcurrent()
        self._travel = time_machine.travel(_clock_reading(start), tick=False)
        self._clock = self._travel.start()

    def close(self) -> None:
        self._travel.stop()

    def now(self) -> int:
        return self._now

    def token(self) -> str:
        return f"{self._tokens.getrandbits(64):016x}"

    @property
    def process(self) -> Process | None:
        """The invocation that is running, if any."""
        return getattr(getcurrent(), "process", None)

    def sleep_until(self, instant: int) -> None:
        if instant > self._now or not hasattr(getcurrent(), "process"):
            self.wait(instant, None)

    def spawn(self, work: Callable[..., T], *args: Any) -> VirtualJob[T]:
        return self._start(self.process, work, args)

    def signal(self) -> Signal:
        return _VirtualSignal(self)

    def call_at(self, instant: int, work: Callable[..., object], *args: Any) -> None:
        # An error in it surfaces in whoever is driving time.
        self._at(instant, lambda: self._enter(None, lambda: work(*args)))

    def isolate(self, name: str, work: Callable[[], T], deadline: int) -> T:
        process = Process(name)
        job = self._start(process, work, ())
        process.on_death = lambda: job.finish(InvocationDied(f"{name} was killed"))
        try:
            return job.result((deadline - self._now) / 1000)
        except TimeoutError:
            if job.done:
                raise
            raise InvocationDied(f"{name} timed out") from None
        finally:
            process.dead = True

    def kill(self, process: Process) -> None:
        """Stop an invocation where it stands. Called from within it, this does not return."""
        process.dead = True
        process.on_death()
        if process is self.process:
            self._driver.switch()

    def wait(self, until: int | None, job: VirtualJob[Any] | None) -> None:
        """Block until that time or until the job is done, whichever is first."""
        thread = getcurrent()
        if not hasattr(thread, "process"):
            self._drive(until, job)
            return
        waiting = [thread]

        def resume() -> None:
            if waiting and not ((sleeper := waiting.pop()).process and sleeper.process.dead):
                sleeper.switch()

        if until is not None:
            self._at(until, resume)
        if job:
            job.waiters.append(lambda: self._at(self._now, resume))
        self._driver.switch()

    def _drive(self, until: int | None, job: VirtualJob[Any] | None) -> None:
        self._driver = getcurrent()
        while not (job and job.done):
            if not self._events or (until is not None and self._events[0][0] > until):
                if until is None:
                    raise RuntimeError("Waiting for a job that nothing can finish.")
                self._move_to(until)
                return
            instant, _, event = heapq.heappop(self._events)
            self._move_to(instant)
            event()

    def _start(self, process: Process | None, work: Callable[..., T], args: tuple[Any, ...]) -> VirtualJob[T]:
        job: VirtualJob[T] = VirtualJob(self)
        self._at(self._now, lambda: self._enter(process, lambda: job.settle(work, args)))
        return job

    def _enter(self, process: Process | None, run: Callable[[], object]) -> None:
        if not (process and process.dead):
            thread = greenlet(run)
            thread.process = process
            thread.switch()

    def _at(self, instant: int, event: Callable[[], None]) -> None:
        heapq.heappush(self._events, (max(instant, self._now), next(self._order), event))

    def _move_to(self, instant: int) -> None:
        if instant > self._now:
            self._now = instant
            self._clock.move_to(_clock_reading(instant))


def _clock_reading(instant: int) -> float:
    """This adds under a microsecond, so that rounding never gives the millisecond before."""
    return (instant + 0.0003) / 1000
