"""Measures the constants of duetime/local/shape/costs.py: `python -m benchmarks.isolation.cpu_costs`.

Each is a median of process time, for real code that speaks TLS to the stub with a full CA bundle.
"""

import io
import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from statistics import median
from typing import Any

from botocore.httpsession import get_cert_path

from benchmarks import stub
from benchmarks.stub import Script, Stub
from benchmarks.throughput import HOST, QUEUE, SETTINGS, _certificate, _invoker, _row, _task, handoff_rate, memory_mb
from duetime.config.settings import SETTINGS_VARIABLE
from duetime.engine import services
from duetime.local.shape.limits import MB_PER_CORE
from duetime.model.state import TaskState
from duetime.model.times import MINUTE, SECOND
from duetime.platform.aws import Aws, bare_session
from duetime.platform.endpoint import confine_to
from duetime.platform.host import Host
from duetime.storage.dynamo import WRITES_PER_BATCH, Write, number, text
from duetime.targets.http import HttpTransport

REPEATS = 9
WARM_UPS = 4
ROUNDS = 3
THREADS = 4
WAVE_TASKS = 99
INDEX_ENTRIES = 50_000
NOTICE_MS = 600


def measure() -> dict[str, float]:
    with _certificate() as certificate:
        bundle = Path(os.environ["SSL_CERT_FILE"])
        bundle.write_text(Path(str(get_cert_path(True))).read_text() + bundle.read_text())
        with _stub(Script({}, {}, certificate)) as aws:
            costs = _single_steps(aws)
        with stub.running(Script({}, {}, certificate)) as site:
            sqs_before, sqs_after = _wave(QUEUE, certificate, costs["request"])
            _, webhook_after = _wave(f"{site.tls_url}/hook", certificate, costs["request"])
    costs["row_read"] = sqs_before - costs["insert"]
    costs["update"] = (sqs_after - costs["message"]) / 2  # A task's record is completed, and its row advanced.
    costs["webhook"] = webhook_after - 2 * costs["update"]
    costs["index_entry"] = 1e6 * memory_mb() / MB_PER_CORE / handoff_rate(INDEX_ENTRIES, 3).cpu_bound
    return costs


def _single_steps(aws: Stub) -> dict[str, float]:
    dynamo = services.current().store.dynamo
    sqs = Aws(bare_session()).client("sqs")
    values = {"owner": text(HOST.token()), "lease": number(HOST.now()), "ttl": number(HOST.now() // SECOND)}
    row = _row(_task(QUEUE, HOST.now() + MINUTE)) | {"id": text("t")}
    change = {"Keys": {"id": text("t")}, "NewImage": row, "SequenceNumber": "1", "ApproximateCreationDateTime": 0}
    http = HttpTransport(allow_internal=True)

    def insert(count: int) -> object:
        return dynamo.write([Write("insert", "runs", {"id": text(f"{n:032}")}, values) for n in range(count)])

    def send(count: int) -> object:
        entries: Any = [{"Id": str(n), "MessageBody": "x" * 300} for n in range(count)]
        return sqs.send_message_batch(QueueUrl=f"{aws.tls_url}/0/inbox", Entries=entries)

    def stream(count: int) -> object:
        return _invoker("TaskScheduler", {"Records": [{"eventName": "INSERT", "dynamodb": change}] * count})()

    def post() -> object:
        return http.request("POST", f"{aws.tls_url}/hook", {}, b"{}", 5)

    def reconnect() -> object:
        dynamo.client.close()
        return insert(1)

    def post_anew() -> object:
        http._pools.clear()
        return post()

    def new_client() -> float:
        fresh = Aws(bare_session())
        fresh.client("dynamodb")
        return _once(lambda: fresh.client("sqs"))

    def busy(step: Callable[[], object]) -> float:
        """The cost among other threads, as in a wave."""
        return _microseconds(lambda: HOST.gather(lambda _: step(), range(4 * THREADS), THREADS)) / (4 * THREADS)

    request = busy(lambda: insert(1))
    return {
        "request": request,
        "insert": (busy(lambda: insert(WRITES_PER_BATCH)) - request) / WRITES_PER_BATCH,
        "message": (busy(lambda: send(10)) - busy(lambda: send(1))) / 9,
        "stream_record": (_microseconds(lambda: stream(100)) - _microseconds(lambda: stream(1))) / 99,
        "aws_connection": _microseconds(reconnect) - request,
        "site_connection": _microseconds(post_anew) - _microseconds(post),
        "certificates": _microseconds(lambda: HttpTransport(allow_internal=True)),
        "aws_client": median(new_client() for _ in range(REPEATS)),
        "thread": _microseconds(lambda: Host().spawn(int).result()),
    }


def _wave(target: str, certificate: Path, request: float) -> tuple[float, float]:
    """A task's CPU before its due time and after it, less that of the requests to AWS themselves."""
    # A row's due time is fixed in the stub, so each sample has a row of its own.
    first = HOST.now() + 6 * SECOND
    tasks = {f"t{n}": _task(target, first + n * 2 * NOTICE_MS) for n in range(WARM_UPS + REPEATS)}
    with _stub(Script({name: _row(task) for name, task in tasks.items()}, {}, certificate)) as aws:
        samples = [_split_at_due_time(aws, name, task, request) for name, task in tasks.items()][WARM_UPS:]
    return median(before for before, _ in samples), median(after for _, after in samples)


def _split_at_due_time(aws: Stub, name: str, task: TaskState, request: float) -> tuple[float, float]:
    # The hints are early, so the claims and the read are over long before the rows' own due time.
    hints = [task.hint._replace(id=f"{name}-{n:028d}", fire_at=HOST.now()) for n in range(WAVE_TASKS)]
    invoke = _invoker("QueueExecutor", {"Records": [{"messageId": "0", "body": json.dumps(hints)}]})
    HOST.sleep_until(task.due - NOTICE_MS)
    aws.take_counts()
    marks = [time.process_time()]
    threading.Timer((task.due - 5 - HOST.now()) / SECOND, lambda: marks.append(time.process_time())).start()
    with redirect_stdout(io.StringIO()):
        invoke()
    started, due, ended = *marks, time.process_time()
    requests = sum(count for operation, count in aws.take_counts().items() if operation[0].isupper())
    early_requests = -(-WAVE_TASKS // WRITES_PER_BATCH) + 1  # These are the claims and the read.
    before = (due - started) * 1e6 - early_requests * request
    after = (ended - due) * 1e6 - (requests - early_requests) * request
    return before / WAVE_TASKS, after / WAVE_TASKS


def _microseconds(step: Callable[[], object]) -> float:
    return median([_once(step) for _ in range(3 * REPEATS)][REPEATS:])


def _once(step: Callable[[], object]) -> float:
    started = time.process_time()
    with redirect_stdout(io.StringIO()):
        step()
    return (time.process_time() - started) * 1e6


@contextmanager
def _stub(script: Script) -> Iterator[Stub]:
    with stub.running(script) as aws:
        confine_to(aws.tls_url)
        os.environ.update({"AWS_CA_BUNDLE": os.environ["SSL_CERT_FILE"], SETTINGS_VARIABLE: SETTINGS.model_dump_json()})
        try:
            yield aws
        finally:
            services.install(None)


if __name__ == "__main__":
    with redirect_stdout(io.StringIO()):
        rounds = [measure() for _ in range(ROUNDS)]
    for step_name in rounds[0]:
        found = sorted(round(costs[step_name]) for costs in rounds)
        print(f"{step_name.upper()}_US = {median(found):_}  # from {found[0]:,} to {found[-1]:,}")
