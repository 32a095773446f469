"""One execution environment's machine: a single interpreter on part of a core, a pool of threads, and sockets."""

from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from duetime.local.shape import costs
from duetime.local.shape.limits import Shape
from duetime.local.virtual import VirtualHost, VirtualJob
from duetime.platform.host import Host, Signal

T = TypeVar("T")


class Environment(Host):
    def __init__(self, host: VirtualHost, shape: Shape) -> None:
        self._host, self._shape = host, shape
        self._ms_per_cpu_us = 1 / 1000 / shape.core_share
        self._cpu_free_at = 0.0  # It keeps the fractions of a millisecond that the clock cannot show.
        self._queued: deque[tuple[VirtualJob[Any], Callable[..., Any], tuple[Any, ...]]] = deque()
        self._threads_busy = self._threads_started = 0
        self.sockets_busy = self.sockets_idle = 0

    def now(self) -> int:
        return self._host.now()

    def token(self) -> str:
        return self._host.token()

    def signal(self) -> Signal:
        return self._host.signal()

    def sleep_until(self, instant: int) -> None:
        """A thread that wakes has to wait for its turn at the interpreter."""
        if instant > self.now():
            self._host.sleep_until(instant)
            self._host.sleep_until(int(self._cpu_free_at))

    def compute(self, cpu_us: float) -> None:
        """Take turns at the interpreter until the work is done. Each turn goes to the back of the line."""
        remaining = cpu_us * self._ms_per_cpu_us
        while remaining > 0:
            turn = min(remaining, self._shape.switch_interval_ms)
            remaining -= turn
            self._cpu_free_at = max(self._cpu_free_at, self.now()) + turn
            self._host.sleep_until(int(self._cpu_free_at) if remaining else round(self._cpu_free_at))

    def occupy(self, cpu_us: float) -> None:
        """This is for work done under a lock, where a thread may not wait. Whatever computes next waits for it."""
        self._cpu_free_at = max(self._cpu_free_at, self.now()) + cpu_us * self._ms_per_cpu_us

    def spawn(self, work: Callable[..., T], *args: Any) -> VirtualJob[T]:
        job: VirtualJob[T] = VirtualJob(self._host)
        self._queued.append((job, work, args))
        if self._threads_busy < self._shape.threads:
            self._threads_busy += 1
            if self._threads_busy > self._threads_started:
                self._threads_started += 1
                self.occupy(costs.THREAD_US)
            self._host.spawn(self._work_through_queue)
        return job

    def end_invocation(self) -> None:
        """The host has ended any thread that was left running, so what it held is free."""
        self._queued.clear()
        self._threads_busy = self.sockets_busy = 0

    def _work_through_queue(self) -> None:
        while self._queued:
            job, work, args = self._queued.popleft()
            job.settle(work, args)
        self._threads_busy -= 1
