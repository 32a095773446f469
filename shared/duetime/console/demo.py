"""`duetime console --demo`: a local stack with made-up tenants, whose webhooks go to a site of its own.

Its last hour is first run in virtual time, so that it opens with a history. It then goes on as `dev` does.
"""

import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from duetime.client.scheduler import Scheduler
from duetime.config.file import Config
from duetime.console.demo_site import DemoSite
from duetime.local.demo import REQUEST_MS
from duetime.local.dev import JOURNAL_FILE, Dev
from duetime.local.emulator import Answer, Call
from duetime.local.journal import Journal
from duetime.local.runtime import Runtime
from duetime.local.virtual import VirtualHost
from duetime.model.times import HOUR, MINUTE, SECOND, to_datetime
from duetime.platform.host import Host

STACK = "demo"
HISTORY_MS, OUTAGE_MS, AHEAD_MS = HOUR - 25 * SECOND, 14 * MINUTE, 3 * HOUR
TENANTS = ("acme", "globex", "initech", "umbrella", "hooli")
# Each kind of task has its precision, and how many of it fall due in an hour.
ONE_OFFS = {"reminder": ("exact", 200), "invoice": ("poll", 100), "cleanup": ("ttl", 60)}


def start_demo(folder: Path) -> Dev:
    site = DemoSite()
    metric_lines = _run_history(folder, site, Host().now())
    dev = Dev(
        stack=STACK, port=0, config=Config(), project=folder, data=folder, ttl_delay=None, on_attempt=lambda *_: None
    )
    for sink in dev.runtime.metric_sinks:
        for line in metric_lines:
            sink(line)
    scheduler = dev.runtime.scheduler()
    scheduler.schedule("endpoint:acme", {"check": "stock"}, id="acme/stock-sync", every="30s", group="acme")
    scheduler.schedule_many(
        {
            "target": "endpoint:umbrella",
            "payload": {"newsletter": "spring", "reader": n},
            "id": f"umbrella/newsletter-{n}",
            "after": "1s",
            "group": "umbrella",
        }
        for n in range(120)
    )
    return dev


def _run_history(folder: Path, site: DemoSite, now: int) -> list[str]:
    """Leave the stack's tables in the folder, and return the metrics that its functions wrote."""
    host, draws, metric_lines = VirtualHost(now - HISTORY_MS), random.Random(1), list[str]()
    began = time.monotonic()
    with Runtime(host, stack=STACK, stream_delay=250) as runtime:
        journal = Journal(folder / JOURNAL_FILE, runtime)
        journal.load()

        def with_latency(call: Call) -> Answer:
            if host.process:
                host.sleep_until(host.now() + draws.randint(*REQUEST_MS))
            journal.keep_if_set_up(call, answer := runtime.answer(call))
            return answer

        runtime.transport, runtime.metric_sinks[:] = with_latency, [metric_lines.append]
        scheduler = runtime.scheduler()
        _set_up(scheduler, site.url)
        scheduler.schedule_many(_one_offs(draws, host.now(), site.url))
        host.sleep_until(now - OUTAGE_MS)
        site.down.add("/initech")
        host.sleep_until(now - OUTAGE_MS // 2)
        scheduler.endpoints.disable("hooli", "The customer is moving to a new host.")
        host.sleep_until(now)
        host.sleep_until(now + int((time.monotonic() - began) * SECOND))  # The real clock has moved on meanwhile.
        journal.close()
    return metric_lines


def _set_up(scheduler: Scheduler, site: str) -> None:
    for tenant in TENANTS:
        scheduler.endpoints.put(tenant, f"{site}/{tenant}", max_per_minute=12 if tenant == "umbrella" else None)
    scheduler.calendars.put("uk", timezone="Europe/London", days="MON-FRI", hours="09:00-17:30", holidays="GB-ENG")
    series: list[tuple[str, str, dict[str, Any]]] = [
        ("acme", "usage-report", {"cron": "*/10 * * * *", "timezone": "America/New_York"}),
        ("acme", "morning-digest", {"cron": "0 9 * * MON-FRI", "timezone": "Europe/London"}),
        ("globex", "price-feed", {"every": "2m", "target_options": {"headers": {"Authorization": "Bearer demo-only"}}}),
        ("globex", "monthly-statement", {"cron": "0 10 1 * *", "timezone": "Europe/London", "calendar": "uk"}),
        ("globex", "payroll", {"rrule": "FREQ=WEEKLY;INTERVAL=2;BYDAY=FR;BYHOUR=12", "precision": "poll"}),
        ("initech", "status-check", {"every": "5m", "retry": 3}),
        ("umbrella", "archive", {"every": "20m", "precision": "ttl"}),
        ("hooli", "weekly-summary", {"cron": "0 8 * * MON", "paused": True}),
    ]
    for tenant, name, options in series:
        scheduler.schedule(f"endpoint:{tenant}", {"job": name}, id=f"{tenant}/{name}", group=tenant, **options)


def _one_offs(draws: random.Random, start: int, site: str) -> Iterator[dict[str, Any]]:
    for kind, (precision, per_hour) in ONE_OFFS.items():
        for number in range(4000, 4000 + per_hour * (HISTORY_MS + AHEAD_MS) // HOUR):
            [tenant] = draws.choices(TENANTS, (4, 3, 5, 1, 2))
            targets = {"reminder": f"endpoint:{tenant}", "invoice": f"{site}/billing", "cleanup": f"{site}/cleanup"}
            yield {
                "target": targets[kind],
                "payload": {"tenant": tenant, kind: number, "user": f"user-{draws.randrange(900)}"},
                "id": f"{tenant}/{kind}-{number}",
                "at": to_datetime(start + draws.randrange(10, (HISTORY_MS + AHEAD_MS) // SECOND) * SECOND),
                "precision": precision,
                "group": tenant,
            }
