"""A site that is down for hours while its tasks fall due. It should get only probes, and then everything on a ramp."""

from benchmarks.isolation.figures import Figure, counts_in_each
from benchmarks.isolation.stage import ONSET, staged
from duetime.local.shape.limits import Shape
from duetime.model.times import HOUR, MINUTE, SECOND

SHAPE = Shape()
# Failures have to be seen before they can be acted on, so attempts in this first stretch are not held to the target.
NOTICING_MS = 2 * MINUTE
# A probe about once a minute can put two into one minute.
PROBES_PER_MINUTE = 2
RAMP_STEP_MS = 10 * SECOND
# On a ramp, the first step after recovery carries no more than this many, which is 4% of the full scenario.
FIRST_STEP_TASKS = 200
PATIENCE_MS = 10 * MINUTE


def run(quick: bool) -> list[Figure]:
    tasks, duration = (800, 20 * MINUTE) if quick else (5000, 2 * HOUR)
    recovery = ONSET + duration
    with staged(SHAPE) as stage:
        stage.sites.status_of = lambda url: 503 if stage.host.now() < recovery else 200
        dues = stage.schedule("task", (("https://down.example/", due) for due in stage.scattered(tasks, duration)))
        stage.run_until_delivered(dues, recovery + PATIENCE_MS)
        ended = stage.host.now()
        stage.host.sleep_until(ended + 2 * MINUTE)  # A repeat would come after the last first delivery.
        attempts = counts_in_each((arrival.at for arrival in stage.sites.arrivals), ONSET, recovery, MINUTE)
        times = [arrival.at for arrival in stage.sites.delivered.values()]
        last = stage.host.now() if stage.missing(dues) else max(times)
        first = min(times, default=last)
        first_step = sum(at < first + RAMP_STEP_MS for at in times)
        return [
            Figure("tasks", tasks),
            Figure("attempts_while_down", sum(attempts)),
            Figure("attempts_in_each_minute_while_down", attempts),
            Figure("most_attempts_a_minute_once_noticed", max(attempts[NOTICING_MS // MINUTE :]), PROBES_PER_MINUTE),
            Figure("undelivered", stage.missing(dues), at_most=0),
            Figure("delivered_again", stage.sites.repeats(), at_most=0),
            Figure("recovery_to_last_delivery_s", round((last - recovery) / SECOND, 1), at_most=5 * MINUTE // SECOND),
            Figure("in_first_10_s_of_deliveries", first_step, at_most=FIRST_STEP_TASKS),
            Figure("deliveries_in_each_10_s", counts_in_each(times, recovery, last + 1, RAMP_STEP_MS)),
            Figure("failed_invocations", dict(stage.errors)),
        ]
