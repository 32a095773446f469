"""Writing tasks as the rows that would schedule them again."""

import csv
import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TextIO

from duetime.model.payload import JsonText
from duetime.model.request import NAMES_IN_ROWS
from duetime.model.restating import request_of
from duetime.model.runs import has_runs_left
from duetime.model.state import TaskState
from duetime.model.status import Status
from duetime.transfer.cells import write_cell
from duetime.transfer.entries import Fields

# Exports have had these columns, in this order, since format 1. Those of later options follow them.
_FIRST_COLUMNS = (
    *("id", "target", "at", "cron", "every", "timezone", "group", "precision", "paused", "payload", "raw"),
    *("target_options", "retry", "expires_after", "spread", "start", "end", "max_runs", "missed", "allow_past"),
)
COLUMNS = (*_FIRST_COLUMNS, *(name for option, name in NAMES_IN_ROWS.items() if name != option))

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def request_for(task: TaskState, now: int) -> Fields:
    """The options that would give what is left of this task. Of a series with no runs left, that is its last run."""
    if not has_runs_left(task):
        task = replace(task, spec=replace(task.spec, series=None))
    fields: Fields = request_of(task) | {"precision": task.options.precision.value}
    if "max_runs" in fields:
        fields["max_runs"] -= task.progress.runs
    if task.status is Status.PAUSED:
        fields["paused"] = True
    if not task.series and not task.status.finished and task.ticket.due < now:  # An overdue task's time is no typo.
        fields["allow_past"] = True
    return fields


def write_csv(requests: Iterable[Fields], out: TextIO) -> None:
    writer = csv.DictWriter(out, COLUMNS)
    writer.writeheader()
    writer.writerows({NAMES_IN_ROWS[name]: _cell(value) for name, value in request.items()} for request in requests)


def write_json_lines(requests: Iterable[Fields], out: TextIO) -> None:
    out.writelines(f"{json_text(request)}\n" for request in requests)


def json_text(request: Fields) -> str:
    """One line. The payload's own text is spliced in; a line break in it can only be spacing."""
    options = dict(request)
    payload = options.pop("payload").text.replace("\r", " ").replace("\n", " ")
    return f'{_compact(options)[:-1]},"payload":{payload}}}'


def _cell(value: Any) -> str:
    if isinstance(value, JsonText):
        value = None if value.text == "null" else value.text
    return "" if value is None else write_cell(value if isinstance(value, str) else _compact(value))
