"""Lambda with execution environments: cold starts, a process for each, and the account's concurrency."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from duetime.engine.services import Services
from duetime.local import stack_template
from duetime.local.emulator import Answer, Call
from duetime.local.hosts import InvocationDied
from duetime.local.lambdas import Lambdas
from duetime.local.shape import costs
from duetime.local.shape.environment import Environment
from duetime.local.shape.network import Network
from duetime.local.stack_template import Function
from duetime.local.virtual import Process
from duetime.model.times import HOUR, MINUTE, SECOND

MAX_THROTTLED_WAIT_MS = MINUTE
# An asynchronous invoke that is throttled is kept for this long.
EVENT_AGE_MS = 6 * HOUR


class Throttled(Exception):
    """The account had no room for an invocation, for as long as its event was kept."""


@dataclass(eq=False)
class _Instance:
    environment: Environment
    services: Services
    deployment: int
    idle_since: int = 0


class ShapedLambdas(Lambdas):
    def __init__(self, network: Network, timeout: int, initialise: Callable[[Environment], Services]) -> None:
        super().__init__(network.host, timeout)
        self._network, self._shape, self._initialise = network, network.shape, initialise
        self._idle: dict[str, list[_Instance]] = defaultdict(list)
        self._in_process: dict[Process | None, _Instance] = {}
        self._deployment = 0
        self._tick_age_ms = stack_template.properties("PollProcessorRetries")["MaximumEventAgeInSeconds"] * SECOND
        self.concurrent = self.cold_starts = self.throttles = 0

    def deploy(self) -> None:
        """New invocations start cold. Those under way finish in their old environments."""
        self._deployment += 1
        self._idle.clear()

    def services(self) -> Services | None:
        """Those of the invocation that is running, if any."""
        instance = self._in_process.get(self._network.host.process)
        return instance.services if instance else None

    def handle(self, call: Call) -> Answer:
        if call.headers.get("x-amz-invocation-type") != "Event" and self._is_full():
            self.throttles += 1
            return Answer.error(429, "TooManyRequestsException", "Rate Exceeded.")
        return super().handle(call)

    def invoke(self, function: Function, event: Any) -> Any:
        self._wait_for_room(function)
        self.concurrent += 1
        try:
            self._network.pause(self._network.round_trip_ms(self._shape.aws_request_ms))
            return self._invoke_in(self._warm_instance(function) or self._cold_instance(), function, event)
        finally:
            self.concurrent -= 1

    def _is_full(self) -> bool:
        return self.concurrent >= self._shape.account_concurrency

    def _wait_for_room(self, function: Function) -> None:
        """A mapping's batch is kept as long as a tick is. It then fails, and its source delivers it again."""
        is_users = function.name in self.by_name
        gives_up_at = self._host.now() + (EVENT_AGE_MS if is_users else self._tick_age_ms)
        wait_ms = self._shape.throttled_invoke_retry_ms
        while self._is_full():
            self.throttles += 1
            if self._host.now() + wait_ms > gives_up_at:
                self.on_error(function.name, error := Throttled(f"{function.name} was throttled"))
                raise error
            self._network.pause(wait_ms)
            wait_ms = min(2 * wait_ms, MAX_THROTTLED_WAIT_MS)

    def _warm_instance(self, function: Function) -> _Instance | None:
        idle = self._idle[function.name]
        if idle and self._host.now() - idle[-1].idle_since >= self._shape.cold_after_ms:
            idle.clear()  # The others have been idle for longer still.
        return idle.pop() if idle else None

    def _cold_instance(self) -> _Instance:
        self.cold_starts += 1
        environment = Environment(self._network.host, self._shape)
        instance = _Instance(environment, self._initialise(environment), self._deployment)
        self._network.pause(self._shape.cold_start_ms)
        # The real webhook client loads these ahead of its first due time. The model cannot see that moment.
        environment.occupy(costs.CERTIFICATES_US)
        return instance

    def _invoke_in(self, instance: _Instance, function: Function, event: Any) -> Any:
        processes: list[Process | None] = []

        def handler(event: Any, context: Any) -> Any:
            processes.append(self._network.host.process)
            self._in_process[processes[0]] = instance
            instance.environment.compute(costs.event_us(event))
            return function.handler(event, context)

        survives = True
        try:
            return super().invoke(Function(function.name, handler), event)
        except InvocationDied:
            survives = False
            raise
        finally:
            for process in processes:
                del self._in_process[process]
            if survives and instance.deployment == self._deployment:
                instance.environment.end_invocation()
                instance.idle_since = self._host.now()
                self._idle[function.name].append(instance)
