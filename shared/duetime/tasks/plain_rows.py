"""Makes a task of a row that another application wrote or edited, or of one that is damaged."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from duetime.config.settings import Settings
from duetime.errors import InvalidInput, NewerFormat
from duetime.model import edits, plain_edits
from duetime.model.options import Options, check_name
from duetime.model.payload import JsonText
from duetime.model.request import JSON_OPTIONS, TIMINGS, Plan
from duetime.model.state import Spec, TaskState
from duetime.storage import attributes as a
from duetime.storage.codec import read_payload, target_and_payload
from duetime.storage.dynamo import Item
from duetime.storage.plain_attributes import OPTION_ATTRIBUTES, TIMING_ATTRIBUTES, Fingerprint, to_json, writers_bucket
from duetime.storage.rows import Condition, Row
from duetime.storage.store import Store
from duetime.tasks.placing import placed_after_edit
from duetime.tasks.validate import check_request

# This asks the stack's time handler when a task with no time should run. It may raise InvalidInput.
PickTime = Callable[[TaskState], int]

# DynamoDB takes 400 KB, and the timers need some of that.
MAX_ROW_BYTES = 380 * 1024

_MINUTE = re.compile(r"\d{4}-\d\d-\d\d#\d\d:\d\d")


def as_task(
    row: Row,
    store: Store,
    written_at: int,
    pick_time: PickTime,
    *,
    overwritten: TaskState | None = None,
    allow_past: bool = False,
) -> TaskState | None:
    """The task that a row stands for. One that cannot run is failed, and one in a newer format raises NewerFormat.

    `overwritten` is the task that a PutItem of the row wiped out, as the stream shows it.
    """
    if row.item is None or row.condition in (Condition.VALID, Condition.MISFILED):
        return row.state
    if row.condition is Condition.NEWER:
        raise NewerFormat(row.problem)
    item, settings = row.item, store.settings
    edited, overwritten = (task and store.calendars.given_to(task) for task in (row.state, overwritten))
    if row.condition is Condition.MALFORMED:
        return edits.unusable(row.id, _readable_spec(item), row.problem, written_at)
    own_time = _own_time(item, edited)
    try:
        _check_room(item)
        fields = _fields(row.id, item, own_time) | ({"allow_past": True} if allow_past else {})
        if not edited or edited.origin.unusable or _moved(item, edited, own_time):
            task = _new(row.id, fields, store, written_at, pick_time, edited, overwritten)
        elif edited.status.finished:
            task = edited  # An edit that leaves the time alone does not revive a task.
        else:
            plan = _plan(fields | {"allow_past": True}, settings)
            task = plain_edits.amended(edited, plan, written_at, sets_paused="paused" in fields)
        task = placed_after_edit(store, task, edited or overwritten or task, written_at)
    except InvalidInput as error:
        task = plain_edits.refused(row.id, _readable_spec(item), str(error), written_at, previous=edited or overwritten)
    return replace(task, origin=replace(task.origin, plain=True, plain_time=own_time))


def _readable_spec(item: Item) -> Spec:
    """A row that cannot be used stays in its group, so that erasing the group covers it."""
    spec = Spec(**target_and_payload(item))
    with suppress(InvalidInput):
        return replace(spec, options=Options(group=check_name(item.get("group", {}).get("S", ""))))
    return spec


def _check_room(item: Item) -> None:
    values = (value["S"] if "S" in value else to_json(value, binary=True) for value in item.values())
    if sum(len(value.encode()) for value in (*item, *values)) > MAX_ROW_BYTES:
        raise InvalidInput("The row is over 380 KB, which leaves no room for its timers. Make it smaller.")


def _new(
    task_id: str,
    fields: dict[str, Any],
    store: Store,
    written_at: int,
    pick_time: PickTime,
    edited: TaskState | None,
    overwritten: TaskState | None,
) -> TaskState:
    plan = _plan(fields, store.settings)
    if finished := plain_edits.corrects_finished(edited or overwritten, plan, written_at):
        return finished
    if overwritten and plain_edits.repeats(plan, overwritten):
        return edits.as_never_restored(overwritten)
    if series := plain_edits.continued(edited or overwritten, plan, written_at, sets_paused="paused" in fields):
        return series if edited else edits.as_never_restored(series)
    task = plain_edits.put(plan, task_id, written_at, edited=edited, overwritten=overwritten)
    if store.settings.time_handler and not _has_time(fields):
        due = pick_time(task)
        task = replace(task, ticket=task.ticket._replace(due=due), arming=replace(task.arming, fire_at=due))
    if edited:
        task = plain_edits.moved(task, edited, written_at, sets_paused="paused" in fields)
    task = placed_after_edit(store, task, None, written_at)
    return edits.as_users_write(task, edited or overwritten, "", written_at)


def _plan(fields: dict[str, Any], settings: Settings) -> Plan:
    if _has_time(fields):
        return check_request(fields, settings)
    if settings.default_delay is None and settings.time_handler is None:
        raise InvalidInput(
            "The row has no time. Give it at, taskDateTime or ttl, or set default_delay in duetime.toml."
        )
    return check_request(fields | {"after": settings.default_delay or 0}, settings)


def _has_time(fields: dict[str, Any]) -> bool:
    return any(name in fields for name in TIMINGS)


def _own_time(item: Item, edited: TaskState | None) -> str | None:
    """The time that the writer gave in `taskDateTime` or `ttl`, both of which duetime overwrites."""
    present, stored = Fingerprint.of(item), Fingerprint.stored_in(item)
    has_time = any("NULL" not in item[name] for name in TIMING_ATTRIBUTES if name in item)
    if has_time and (edited is None or present.time != stored.time):
        return None
    if bucket := writers_bucket(item):
        return bucket
    if a.TTL in item and not has_time and (edited is None or present.ttl != stored.ttl):
        return to_json(item[a.TTL], binary=True).strip('"')[:80]
    return edited.origin.plain_time if edited else None


def _moved(item: Item, edited: TaskState, own_time: str | None) -> bool:
    return Fingerprint.of(item).time != Fingerprint.stored_in(item).time or own_time != edited.origin.plain_time


def _fields(task_id: str, item: Item, own_time: str | None) -> dict[str, Any]:
    fields: dict[str, Any] = {"id": task_id, "payload": JsonText(read_payload(item))}
    for name, option in OPTION_ATTRIBUTES.items():
        if name in item and name != a.PAYLOAD and (value := json.loads(to_json(item[name]))) not in (None, ""):
            fields[option] = _nested(name, value) if option in JSON_OPTIONS else value
    if own_time is not None:
        fields = {name: value for name, value in fields.items() if name not in TIMINGS}
        fields["at"] = f"{own_time.replace('#', 'T')}Z" if _MINUTE.fullmatch(own_time) else own_time
    return fields


def _nested(name: str, value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise InvalidInput(f"{name} is neither a map nor JSON text.") from None
