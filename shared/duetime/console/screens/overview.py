"""The stack as a whole: its health, its failures, its gates, and what is about to fire."""

from dataclasses import dataclass

from flask import Blueprint, Response, request

from duetime.console.context import asked, console, page, perform, zone
from duetime.console.health import ON_TIME_MS, WINDOWS, read_health
from duetime.console.stack import MAX_READ
from duetime.errors import InvalidInput
from duetime.model.overview import Overview
from duetime.tasks.overview import MAX_EXAMINED_TASKS

NEXT_RUNS, UPCOMING_RUNS = 8, 99
HORIZONS = ("15m", "1h", "6h", "24h")

screens = Blueprint("overview", __name__)


@dataclass
class Failure:
    destination: str
    error: str
    retrying: int = 0
    failed: int = 0


@screens.get("/")
def overview() -> Response:
    """Its panels are fetched side by side, so that a slow or refused one holds up no other."""
    with console().stack.reached():
        return page("overview", since=_since(), windows=WINDOWS)


@screens.get("/panels/health")
def health_panel() -> Response:
    health = read_health(console().stack, _since())
    charts = {}
    for mode, bars in health.bars.items():
        if any(bar.on_time or bar.other for bar in bars):
            from duetime.console.charts import runs_chart  # Matplotlib is slow to import, and `dev` may never need it.

            charts[mode] = runs_chart(mode, tuple(bars), health.bar_ms, zone())
    return page("panel_health", health=health, charts=charts, bounds=ON_TIME_MS, since=_since())


@screens.get("/panels/status")
def status_panel() -> Response:
    return _status_page("panel_status")


@screens.get("/panels/next")
def next_panel() -> Response:
    found = perform("upcoming", within=HORIZONS[0], limit=NEXT_RUNS, max_read=MAX_READ, at_gates=False)
    return page("panel_next", found=found)


@screens.get("/failures")
def failures() -> Response:
    return _status_page("failures")


@screens.get("/gates")
def gates() -> Response:
    return _status_page("gates")


@screens.get("/upcoming")
def upcoming() -> Response:
    fields = {"within": HORIZONS[0], "at_gates": "false"} | asked("within", "group", "target", "at_gates")
    found = problem = None
    try:
        found = perform("upcoming", **fields, limit=UPCOMING_RUNS, max_read=_max_read())
    except InvalidInput as error:
        problem = str(error)
    return page("upcoming", found=found, problem=problem, fields=fields, horizons=HORIZONS, most=_max_read())


def _status_page(template: str) -> Response:
    status = perform("status", max_read=_max_read())
    return page(template, status=status, failures=_failures(status), most=_max_read())


def _failures(status: Overview) -> list[Failure]:
    rows: dict[tuple[str, str], Failure] = {}
    for column, counts in (("retrying", status.retrying), ("failed", status.failed)):
        for count in counts:
            key = count.destination, count.error
            setattr(rows.setdefault(key, Failure(*key)), column, count.tasks)
    return sorted(rows.values(), key=lambda row: -row.retrying - row.failed)


def _max_read() -> int:
    return MAX_EXAMINED_TASKS if asked("more") else MAX_READ


def _since() -> str:
    if (since := request.args.get("since", "1h")) not in WINDOWS:
        raise InvalidInput(f"{since!r:.40} is not a window. Use {', '.join(WINDOWS)}.")
    return since
