"""Sites that hang until the timeout, on a stack with four executors. Other tenants' tasks should not wait for them."""

from benchmarks.isolation.figures import Figure, percentile
from benchmarks.isolation.stage import HANG, ONSET, staged
from duetime.local.shape.limits import Shape
from duetime.model.times import MINUTE, SECOND

SHAPE = Shape(queue_concurrency=4)
OTHER_TENANTS = 20
OTHERS_PER_SECOND = 2
TRICKLE_PER_SECOND = 5
SHORT_NOTICE_MS = 5 * SECOND
# Other tenants' tasks are waited for this long after the last is due.
PATIENCE_MS = 2 * MINUTE


def burst(sites: int, quick: bool) -> list[Figure]:
    return _run(sites, [ONSET] * (5000 if quick else 20_000), quick)


def trickle(quick: bool, *, short_notice: bool = False) -> list[Figure]:
    """At short notice, the hanging tasks come through the stream, in many small messages of their own."""
    dues = [*range(ONSET, ONSET + _duration_ms(quick), SECOND // TRICKLE_PER_SECOND)]
    return _run(1, dues, quick, short_notice=short_notice)


def _duration_ms(quick: bool) -> int:
    return (2 if quick else 5) * MINUTE


def _run(sites: int, hanging_dues: list[int], quick: bool, *, short_notice: bool = False) -> list[Figure]:
    duration = _duration_ms(quick)
    with staged(SHAPE) as stage:
        stage.sites.status_of = lambda url: HANG if url.startswith("https://hangs-") else 200
        hanging = [(f"https://hangs-{n % sites}.example/", due) for n, due in enumerate(hanging_dues)]
        if short_notice:
            for number, (url, due) in enumerate(hanging):
                stage.host.call_at(due - SHORT_NOTICE_MS, stage.schedule, f"hangs-{number}", [(url, due)])
        else:
            stage.schedule("hangs", hanging)
        times = stage.scattered(OTHERS_PER_SECOND * duration // SECOND, duration)
        dues = stage.schedule(
            "other", ((f"https://tenant-{stage.dice.randrange(OTHER_TENANTS)}.example/", due) for due in times)
        )
        stage.run_until_delivered(dues, ONSET + duration + PATIENCE_MS)
        lateness = stage.lateness(dues)
        settled = [late for task_id, late in lateness.items() if dues[task_id] >= ONSET + MINUTE]
        return [
            Figure("hanging_tasks", len(hanging_dues)),
            Figure("hanging_attempts", sum(arrival.status == HANG for arrival in stage.sites.arrivals)),
            Figure("other_tasks", len(dues)),
            Figure("others_undelivered", stage.missing(dues), at_most=0),
            Figure("others_early", sum(late < 0 for late in lateness.values()), at_most=0),
            Figure("others_worst_ms", max(lateness.values()), at_most=20 * SECOND),
            Figure("others_p50_after_a_minute_ms", percentile(settled, 50)),
            Figure("others_p99_after_a_minute_ms", percentile(settled, 99), under=SECOND),
            Figure("failed_invocations", dict(stage.errors)),
        ]
