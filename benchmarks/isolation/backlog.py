"""A backlog behind a rate limit. It should drain close to the limit, in due order, and never above it."""

import json
from typing import NamedTuple

from benchmarks.isolation.figures import Figure, most_in_any_window, overtaken
from benchmarks.isolation.stage import ONSET, staged
from duetime.local.shape.limits import Shape
from duetime.model.times import MINUTE, SECOND

SHAPE = Shape()
SLOW_SHAPE = Shape(aws_request_ms=(200, 200))
# Tasks fall due this many times faster than the limit lets them out.
OVERLOAD = 20
# Tasks that are let through together go out on several threads, so their order is held only to this.
ORDER_TOLERANCE_MS = SECOND
# Cold executors bring tasks to the gate in any order. By this long after the last is due, all have joined the line.
JOINING_MS = 15 * SECOND


class Rate(NamedTuple):
    limit: int
    period: str

    @property
    def window_ms(self) -> int:
        return {"second": SECOND, "minute": MINUTE}[self.period]


RATES = [Rate(1, "second"), Rate(10, "second"), Rate(100, "second"), Rate(30, "minute")]


def run(shape: Shape, quick: bool) -> list[Figure]:
    return [figure for rate in RATES for figure in _drain(shape, rate, quick)]


def _drain(shape: Shape, rate: Rate, quick: bool) -> list[Figure]:
    name = f"{rate.limit}_a_{rate.period}"
    duration = max((30 if quick else 150) * SECOND, (3 if quick else 10) * rate.window_ms)
    tasks = rate.limit * duration // rate.window_ms
    sends: list[tuple[int, int]] = []
    with staged(shape) as stage:
        stage.runtime.network.webhook_listeners.append(
            lambda _, body: sends.append((stage.host.now(), json.loads(body)["payload"]))
        )
        target, options = "https://limited.example/", {f"max_per_{rate.period}": rate.limit}
        times = stage.scattered(tasks, duration // OVERLOAD)
        stage.dice.shuffle(times)  # The order of the ids then tells nothing.
        dues = stage.schedule("task", ((target, due) for due in times), target_options=options)
        stage.run_until_delivered(dues, ONSET + 3 * duration)
        sent = sorted(at for at, _ in sends)
        arrived = [arrival.at for arrival in stage.sites.arrivals]
        ended = stage.host.now() if stage.missing(dues) else sent[-1]
        # The clock starts once the first window's tasks are out, because those need not wait for the limit.
        first_window, later = sent[: rate.limit], sent[rate.limit :]
        share = len(later) * rate.window_ms / rate.limit / max(1, ended - first_window[-1]) if later else 0
        from_line = [(at, due) for at, due in sends if at > max(times) + JOINING_MS]
        return [
            Figure(f"{name}_undelivered", stage.missing(dues), at_most=0),
            Figure(f"{name}_delivered_again", stage.sites.repeats(), at_most=0),
            Figure(f"{name}_percent_of_limit", round(100 * share, 1), at_least=97),
            Figure(f"{name}_most_sent_in_a_window", most_in_any_window(sent, rate.window_ms), at_most=rate.limit),
            Figure(f"{name}_most_arrived_in_a_window", most_in_any_window(arrived, rate.window_ms)),
            Figure(f"{name}_overtaken", overtaken(sends, 0)),
            Figure(f"{name}_overtaken_in_the_line", overtaken(from_line, ORDER_TOLERANCE_MS), at_most=0),
            Figure(f"{name}_whole_drain_s", round((ended - min(times)) / SECOND, 1)),
        ]
