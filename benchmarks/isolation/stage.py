"""What every scenario stands on: a shaped stack, its public client, and the sites that it calls."""

import json
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from duetime.local.shape.limits import Shape
from duetime.local.shape.runtime import ShapedRuntime
from duetime.local.virtual import VirtualHost
from duetime.model.times import SECOND, iso, parse_instant
from duetime.targets.http import Response

# The minute rule ticks at this second of each minute.
START = parse_instant("2031-05-01T08:55:20Z")
# Trouble begins here, which is beyond the first tick's look-ahead.
ONSET = parse_instant("2031-05-01T09:00:00Z")
SEED = 1
HANG = 0  # A site that answers with this status does not answer.


class Arrival(NamedTuple):
    at: int
    url: str
    id: str
    due: int
    status: int

    @property
    def lateness(self) -> int:
        return self.at - self.due


class Sites:
    """Each task's payload is its due time, so that lateness does not rest on the scheduler's word."""

    def __init__(self, host: VirtualHost) -> None:
        self._host = host
        self.status_of: Callable[[str], int] = lambda url: 200
        self.inspect: Callable[[str, dict[str, str], bytes], None] = lambda url, headers, body: None
        self.arrivals: list[Arrival] = []
        self.delivered: dict[str, Arrival] = {}  # This has each task's first delivery.

    def request(self, method: str, url: str, headers: dict[str, str], body: bytes, timeout: float) -> Response:
        envelope, now = json.loads(body), self._host.now()
        self.inspect(url, headers, body)
        self.arrivals.append(arrival := Arrival(now, url, envelope["id"], envelope["payload"], self.status_of(url)))
        if arrival.status == HANG:
            self._host.sleep_until(now + round(timeout * SECOND))
            raise TimeoutError
        if arrival.status == 200:
            self.delivered.setdefault(arrival.id, arrival)
        return Response(arrival.status, {})

    def repeats(self) -> int:
        return sum(arrival.status == 200 for arrival in self.arrivals) - len(self.delivered)


class Stage:
    def __init__(self, runtime: ShapedRuntime, sites: Sites) -> None:
        self.runtime, self.sites, self.host = runtime, sites, runtime.host
        self.scheduler = runtime.scheduler()
        self.dice = random.Random(SEED)
        self.errors: Counter[str] = Counter()
        runtime.lambdas.on_error = lambda name, error: self.errors.update([f"{name}: {type(error).__name__}"])

    def schedule(self, prefix: str, tasks: Iterable[tuple[str, int]], **options: Any) -> dict[str, int]:
        """Schedule a task for each target and due time. Return the due times by id."""
        by_id = {f"{prefix}-{number}": task for number, task in enumerate(tasks)}
        self.scheduler.schedule_many(
            {"id": task_id, "target": target, "payload": due, "at": iso(due), **options}
            for task_id, (target, due) in by_id.items()
        )
        if self.host.now() > min(due for _, due in by_id.values()):
            raise RuntimeError("The tasks fell due while they were still being scheduled.")
        return {task_id: due for task_id, (_, due) in by_id.items()}

    def scattered(self, count: int, duration_ms: int) -> list[int]:
        return sorted(ONSET + self.dice.randrange(duration_ms) for _ in range(count))

    def run_until_delivered(self, dues: Mapping[str, int], give_up_at: int) -> None:
        while self.host.now() < give_up_at and not dues.keys() <= self.sites.delivered.keys():
            self.host.sleep_until(min(give_up_at, self.host.now() + 5 * SECOND))

    def lateness(self, dues: Mapping[str, int]) -> dict[str, int]:
        """A task that has not arrived is at least as late as the time now."""
        delivered = self.sites.delivered
        return {id: delivered[id].lateness if id in delivered else self.host.now() - due for id, due in dues.items()}

    def missing(self, dues: Mapping[str, int]) -> int:
        return len(dues.keys() - self.sites.delivered.keys())


@contextmanager
def staged(shape: Shape, behaviour: Mapping[str, Any] | None = None) -> Iterator[Stage]:
    host = VirtualHost(START, SEED)
    sites = Sites(host)
    with ShapedRuntime(host, shape, seed=SEED, behaviour=behaviour, http=sites) as runtime:
        runtime.metric_sinks.clear()
        yield Stage(runtime, sites)
