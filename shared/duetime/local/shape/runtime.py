"""The local runtime with AWS's shape. The handlers, their requests and botocore's retries are the real ones."""

import random
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from duetime.config.settings import Behaviour
from duetime.engine import services
from duetime.engine.services import Services
from duetime.local import stack_template
from duetime.local.emulator import Answer, Call, Transport
from duetime.local.mappings import QueueMapping, StreamMapping
from duetime.local.runtime import Runtime
from duetime.local.session import with_transports
from duetime.local.shape.capacity import Capacity
from duetime.local.shape.environment import Environment
from duetime.local.shape.lambdas import ShapedLambdas
from duetime.local.shape.limits import Shape
from duetime.local.shape.mappings import RampedQueueMapping, ShardedStreamMapping
from duetime.local.shape.network import AwsLink, Network, SiteLink
from duetime.local.shape.throttling import Throttling
from duetime.local.stack_template import Source
from duetime.local.virtual import VirtualHost
from duetime.model.times import SECOND
from duetime.platform.aws import Aws
from duetime.targets.http import Http, Response


class _NoSites:
    def request(self, method: str, url: str, headers: dict[str, str], body: bytes, timeout: float) -> Response:
        raise ConnectionRefusedError("The simulation was given no `http` to play the sites.")


class ShapedRuntime(Runtime):
    """`transport` sees each request as it reaches AWS. `http` plays the sites, and may sleep on the host."""

    lambdas: ShapedLambdas

    def __init__(
        self,
        host: VirtualHost,
        shape: Shape | None = None,
        *,
        seed: int = 0,
        behaviour: Mapping[str, Any] | None = None,
        http: Http | None = None,
        **options: Any,
    ) -> None:
        self.shape = shape or Shape()
        self.network = Network(host, self.shape, seed)
        self._sites = http or _NoSites()
        behaviour = {
            "shards": Behaviour().shards,
            "queue_concurrency": self.shape.queue_invocations,
            **(behaviour or {}),
        }
        super().__init__(host, behaviour=behaviour, http=self._sites, **options)
        tables = {
            self.settings.tasks_table: stack_template.table_shape("TasksTable"),
            self.settings.runs_table: stack_template.table_shape("RunsTable"),
        }
        self.capacity = Capacity(host, self.shape, tables)
        self.emulator.listeners.append(self.capacity.watch)
        self._throttling = Throttling(self.capacity, super().answer)
        # botocore draws its waits from the module `random`, and sleeps on the real clock.
        self._undo = ExitStack()
        self._undo.callback(random.setstate, random.getstate())
        random.seed(seed)
        clock = SimpleNamespace(sleep=lambda seconds: self.network.pause(round(seconds * SECOND)))
        self._undo.enter_context(patch("botocore.endpoint.time", clock))

    def configure(self, fields: Mapping[str, Any]) -> None:
        super().configure(fields)
        services.install(lambda: self.lambdas.services() or self.services)
        if hasattr(self, "lambdas"):  # The first settings are made before any function.
            self.lambdas.deploy()

    def answer(self, call: Call) -> Answer:
        return self._throttling(call) if call.service == "dynamodb" else super().answer(call)

    def close(self) -> None:
        self._undo.close()
        super().close()

    def _send(self, call: Call) -> Answer:
        """An application's request takes its time on the wire. Its CPU and its connections are its own affair."""
        return self.network.carry(self.transport, call)

    def _new_lambdas(self, timeout: int) -> ShapedLambdas:
        return ShapedLambdas(self.network, timeout, self._initialise)

    def _new_stream_mapping(self, source: Source, delay: int) -> StreamMapping:
        return ShardedStreamMapping(self.host, self.lambdas, source, self.shape)

    def _new_queue_mapping(self, source: Source, url: str) -> QueueMapping:
        return RampedQueueMapping(self.host, self.lambdas, source, self.emulator, url, self.shape)

    def _initialise(self, environment: Environment) -> Services:
        to_aws: Transport = super()._send
        session = with_transports(self.session, partial(AwsLink, self.network, environment, to_aws))
        return self._new_services(Aws(session), environment, SiteLink(self.network, environment, self._sites))
