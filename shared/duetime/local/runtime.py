"""A whole stack in one process: the real handlers and requests, on the emulator and a chosen host."""

import itertools
import json
import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

from aws_lambda_powertools import Logger

from duetime.client.scheduler import Scheduler
from duetime.config.settings import DEFAULT_STACK, Settings, for_clients, parameter_name
from duetime.engine import services
from duetime.engine.services import Services
from duetime.local import stack_template
from duetime.local.cloudwatch import LogMetrics
from duetime.local.emulator import Answer, Call, Emulator, ItemChange, Transport
from duetime.local.hosts import LocalHost
from duetime.local.lambdas import Lambdas
from duetime.local.mappings import QueueMapping, StreamMapping, stream_record
from duetime.local.session import local_session
from duetime.local.stack_template import Function, Source
from duetime.local.stream import TARGET_PREFIX, StreamApi
from duetime.local.ticker import Ticker
from duetime.local.ttl import TtlService, published_delay
from duetime.model.times import MINUTE, SECOND, millis
from duetime.model.validation import validate
from duetime.platform.aws import Aws
from duetime.platform.host import Host
from duetime.run import Handler, serve
from duetime.targets.http import Http

_loggers = itertools.count()


class Runtime:
    """Nothing fires until `start`, or entering it as a context manager. A process has one at a time."""

    def __init__(
        self,
        host: LocalHost,
        *,
        stack: str = DEFAULT_STACK,
        behaviour: Mapping[str, Any] | None = None,
        handlers: Mapping[str, Handler] | None = None,
        http: Http | None = None,
        ttl_delay: Callable[[], int] | None = None,
        stream_delay: int = 0,
        skips_idle: bool = False,
        log_handler: logging.Handler | None = None,
    ) -> None:
        self.host, self.emulator = host, Emulator()
        self.transport: Transport = self.answer  # Replace it to add latency or faults.
        self._log_metrics = LogMetrics(self.emulator)
        # Each is given every EMF line. The first keeps them for CloudWatch: clear the list to keep nothing.
        self.metric_sinks: list[Callable[[str], None]] = [self._log_metrics.note]
        self.session = local_session(self._send)
        self._aws, self._http = Aws(self.session), http
        self._log = Logger(f"duetime-{next(_loggers)}", logger_handler=log_handler or logging.NullHandler())
        logging.getLogger(self._log.name).propagate = False
        self._sequence = itertools.count(host.now() * 1_000_000)  # It goes on rising after a restart.

        names = {"tasks_table": f"{stack}-tasks", "runs_table": f"{stack}-runs"}
        keys = {
            names["tasks_table"]: self._create_table("TasksTable", names["tasks_table"]),
            names["runs_table"]: self._create_table("RunsTable", names["runs_table"]),
        }
        visibility = {"VisibilityTimeout": str(stack_template.visibility_timeout() // SECOND)}
        queue = self.emulator.ask("sqs", "CreateQueue", QueueName=f"{stack}-delay", Attributes=visibility)
        # One shard is enough, because no partition limit applies here and each shard costs a query a tick.
        self._fields = {"stack": stack, "queue_url": queue["QueueUrl"], "local": True, "shards": 1, **names}
        self.configure({"handlers": [*(handlers or {})], **(behaviour or {})})

        self.lambdas = self._new_lambdas(millis(self.settings.delivery_timeout) + MINUTE)
        self.writes = self._new_stream_mapping(stack_template.source("WritesMapping"), stream_delay)
        self.deletions = self._new_stream_mapping(stack_template.source("DeletionsMapping"), stream_delay)
        self.queue = self._new_queue_mapping(stack_template.source("QueueMapping"), queue["QueueUrl"])
        self.stream = StreamApi(host, names["tasks_table"])
        self.ttl = TtlService(host, self.emulator, keys, ttl_delay or published_delay())
        self.ticker = Ticker(host, self.lambdas, stack_template.function("PollProcessor"), self.services, skips_idle)
        self.emulator.listeners += [self.ttl.watch, self.ticker.watch, self._on_change]
        self.lambdas.by_name[f"{stack}-task-scheduler"] = self.writes.source.function
        self.lambdas.by_name[f"{stack}-poll-processor"] = stack_template.function("PollProcessor")
        for name, handler in (handlers or {}).items():
            self.add_handler(name, handler)

    def configure(self, fields: Mapping[str, Any]) -> None:
        """Change settings as a deploy would. Invocations under way keep the old ones."""
        self._fields |= fields
        self.settings = validate(Settings, self._fields)
        self.services = self._new_services(self._aws, self.host, self._http)
        services.install(self.services)
        published = json.dumps(for_clients(self.settings.model_dump(mode="json")))
        name = parameter_name(self.settings.stack)
        self.emulator.ask("ssm", "PutParameter", Name=name, Value=published, Type="String", Overwrite=True)

    def add_handler(self, name: str, handler: Handler) -> None:
        function_name = self.settings.handler_function(name)
        self.lambdas.by_name[function_name] = Function(function_name, partial(_serve, handler))
        if name not in self.settings.handlers:
            self.configure({"handlers": [*self.settings.handlers, name]})

    def scheduler(self) -> Scheduler:
        return Scheduler(self.settings.stack, session=self.session, host=self.host)

    def answer(self, call: Call) -> Answer:
        """Carry out one AWS request."""
        if call.service == "lambda":
            return self.lambdas.handle(call)
        if call.headers.get("x-amz-target", "").startswith(TARGET_PREFIX):
            with self.emulator.lock:
                return self.stream.handle(call)
        if call.service == "monitoring":
            self._log_metrics.publish()
        return self.queue.handle(call) if call.service == "sqs" else self.emulator.handle(call)

    def start(self) -> None:
        self.ticker.start()

    def close(self) -> None:
        self.host.close()
        self.emulator.close()
        services.install(None)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, call: Call) -> Answer:
        return self.transport(call)

    def _new_services(self, aws: Aws, host: Host, http: Http | None) -> Services:
        return Services(self.settings, aws, host, self._log, self._emit, http)

    def _new_lambdas(self, timeout: int) -> Lambdas:
        return Lambdas(self.host, timeout)

    def _new_stream_mapping(self, source: Source, delay: int) -> StreamMapping:
        return StreamMapping(self.host, self.lambdas, source, delay)

    def _new_queue_mapping(self, source: Source, url: str) -> QueueMapping:
        return QueueMapping(self.host, self.lambdas, source, self.emulator, url)

    def _create_table(self, resource: str, name: str) -> list[str]:
        shape = stack_template.table_shape(resource)
        self.emulator.ask("dynamodb", "CreateTable", TableName=name, **shape)
        self.emulator.index_order.keep(name, shape)
        return [key["AttributeName"] for key in shape["KeySchema"]]

    def _on_change(self, change: ItemChange) -> None:
        if change.table == self.settings.tasks_table:
            record = stream_record(change, next(self._sequence), self.host.now())
            self.stream.note(record)
            self.writes.offer(record)
            self.deletions.offer(record)

    def _emit(self, line: str) -> None:
        for sink in self.metric_sinks:
            sink(line)


def _serve(handler: Handler, event: Any, _context: object) -> Any:
    return serve(handler, event)
