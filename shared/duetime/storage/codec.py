"""Between a task and the attributes that hold it. docs/format.md describes the result.

The first release rewrites `taskState` without the fields that it does not know, and leaves other attributes
alone. So `taskState` has a fixed list of fields, and every later field goes into `taskAdded`.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json

from duetime.errors import InvalidInput
from duetime.model import first_release
from duetime.model.options import Options
from duetime.model.payload import JsonText, loose_json, payload_text
from duetime.model.retry import Retry
from duetime.model.series import Series
from duetime.model.state import Arming, OneOff, Origin, Progress, Spec, TaskState, Ticket
from duetime.model.status import Status
from duetime.model.times import MAX_EPOCH_SECONDS, SECOND, millis, parse_zone
from duetime.storage import attributes as a
from duetime.storage.dynamo import Item, number, text
from duetime.storage.plain_attributes import to_json

Fields = dict[str, Any]
# The names of an object's fields. A field that is itself an object has its own names.
Shape = Mapping[str, Collection[str]]

_TASK_STATE: Shape = dict.fromkeys(
    (
        *("request", "precision", "group", "raw", "options", "expires_after"),
        *("fire_at", "timer", "has_slot", "waited", "held_by"),
        *("first_attempt", "runs", "skipped", "resume_at", "error", "finished"),
        *("created", "changed", "writer", "follows", "restored_from", "moved_to"),
        *("plain", "plain_time", "unusable", "tombstone"),
    ),
    (),
) | {
    "retry": ("attempts", "backoff", "factor", "max_backoff"),
    "series": ("start", "cron", "every", "timezone", "end", "max_runs", "missed", "spread", "offset"),
}
# Any other field is stored under the name that it has in the model.
_STORED_NAMES = {
    "request_digest": "request",
    "target_options": "options",
    "waited_ms": "waited",
    "finished_at": "finished",
    "created_at": "created",
    "changed_at": "changed",
    "replaced_tickets": "follows",
}
# The parts are converted side by side. Within a task, pydantic would build each one's default and compare the two.
_PARTS = TypeAdapter(tuple[str, Series | None, OneOff | None, Options, Arming, Progress, Origin])
_NAMES = (
    ("request_digest", "series", "one_off"),
    Options.model_fields,
    *([field.name for field in fields(part)] for part in (Arming, Progress, Origin)),
)
_PLACES = {_STORED_NAMES.get(name, name): (part, name) for part, names in enumerate(_NAMES) for name in names}
_KNOWN: Shape = dict.fromkeys(_PLACES, ()) | {
    "retry": tuple(Retry.model_fields),
    "series": tuple(field.name for field in fields(Series)),
}
_NO_OPTIONS, _NO_PROGRESS = Options(), Progress()
_INSTANTS = range(2 * MAX_EPOCH_SECONDS * SECOND)
_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def encode(task: TaskState) -> Item:
    state, added = _split(_fields_of(task), _TASK_STATE)
    if task.series and task.series.rrule:
        state["series"]["cron"] = first_release.STAND_IN_CRON
    item = {
        a.FORMAT: number(a.FORMAT_VERSION),
        a.STATUS: text(task.status),
        a.TICKET: text(task.ticket.key),
        a.TARGET: text(task.spec.target),
        a.PAYLOAD: text(task.spec.payload),
        a.STATE: text(_dumps(_merge(state, task.unknown.get(a.STATE)))),
    }
    if note := first_release.note_of(task):
        added[first_release.NOTE] = note
    if added := _merge(added, task.unknown.get(a.ADDED), within=state):
        item[a.ADDED] = text(_dumps({_identity(state): added}))
    return item


def decode(task_id: str, item: Item) -> tuple[TaskState, bool]:
    """The task, and whether its row needs rewriting. Raises LookupError, TypeError or ValueError if damaged."""
    if int(item[a.FORMAT]["N"]) != a.FORMAT_VERSION:
        raise ValueError
    state = _object(from_json(item[a.STATE]["S"]))
    resume_at = state.pop("resume_at", None)
    stored, unknown_state = _split(state, _KNOWN)
    unknown, note = {a.STATE: unknown_state}, None
    if a.ADDED in item:
        added = _object(from_json(item[a.ADDED]["S"])).get(_identity(state), {})
        note = _object(added).pop(first_release.NOTE, None)
        known, unknown[a.ADDED] = _split(added, _KNOWN)
        stored = _merge(stored, known)
        if "rrule" in stored.get("series", ()):
            stored["series"].pop("cron", None)
    task = _task_of(task_id, item, stored, unknown)
    times = task.due, task.ticket.due, task.arming.fire_at
    if not all(time in _INSTANTS for time in times) or task.ticket.key != item[a.TICKET]["S"]:
        raise ValueError
    if task.spec.one_off:
        parse_zone(task.spec.one_off.timezone or "UTC")
    if task.series:
        task.series.check()
        return first_release.series_of(task, note, resume_at), first_release.was_edited(task, note)
    return task, False


def read_payload(item: Item) -> str:
    value = item.get(a.PAYLOAD, {"NULL": True})
    return payload_text(loose_json(value["S"]) if "S" in value else JsonText(to_json(value)))


def target_and_payload(item: Item) -> Fields:
    """As much of the two as can be read, for showing a row that is not a usable task."""
    try:
        payload = read_payload(item)
    except InvalidInput:
        payload = "null"
    return {"target": item.get(a.TARGET, {}).get("S", ""), "payload": payload}


def _fields_of(task: TaskState) -> Fields:
    """Fields at their defaults are left out, because every byte of a row is billed."""
    spec = task.spec
    given = spec.request_digest, spec.series, spec.one_off, spec.options, task.arming, task.progress, task.origin
    request_digest, series, one_off, *parts = _PARTS.serializer.to_python(given, mode="json", exclude_defaults=True)
    asked = {name: value for name, value in (("request_digest", request_digest), ("series", series)) if value}
    asked |= {} if one_off is None else {"one_off": one_off}
    stored = {_STORED_NAMES.get(name, name): value for part in (asked, *parts) for name, value in part.items()}
    if spec.options.expires_after:
        stored["expires_after"] = millis(spec.options.expires_after)
    return stored


def _task_of(task_id: str, item: Item, stored: Fields, unknown: dict[str, Fields]) -> TaskState:
    if stored.get("expires_after") is not None:
        stored["expires_after"] /= SECOND
    parts: list[Any] = [{}, {}, {}, {}, {}]
    for stored_name, value in stored.items():
        part, name = _PLACES[stored_name]
        parts[part][name] = value
    # A bad edit to a plain row is reported later, when the edit is taken up.
    lenient = stored.get("plain") or stored.get("unusable")
    message = target_and_payload(item) if lenient else {"target": item[a.TARGET]["S"], "payload": read_payload(item)}
    ticket, status = Ticket.from_key(item[a.TICKET]["S"]), Status(item[a.STATUS]["S"])
    asked, options, arming, progress, origin = parts
    options, progress = options or _NO_OPTIONS, progress or _NO_PROGRESS
    given = (
        asked.get("request_digest", ""),
        asked.get("series"),
        asked.get("one_off"),
        options,
        arming,
        progress,
        origin,
    )
    request_digest, series, one_off, options, arming, progress, origin = _PARTS.validator.validate_python(given)
    spec = Spec(**message, options=options, series=series, one_off=one_off, request_digest=request_digest)
    return TaskState(
        id=task_id,
        status=status,
        ticket=ticket,
        spec=spec,
        arming=arming,
        progress=progress,
        origin=origin,
        unknown=unknown,
    )


def _identity(state: Fields) -> str:
    """The first release leaves `taskAdded` behind when it replaces a task. This tells whose it is."""
    return f"{state.get('request', '')}#{state.get('created', 0)}"


def _object(value: object) -> Fields:
    if not isinstance(value, dict):
        raise TypeError
    return value


def _split(given: Fields, shape: Shape) -> tuple[Fields, Fields]:
    """The fields that the shape names, and the rest."""
    named, rest = {}, {}
    for name, value in given.items():
        if name not in shape:
            rest[name] = value
        elif shape[name] and isinstance(value, dict):
            named[name], inner_rest = _split(value, dict.fromkeys(shape[name], ()))
            rest |= {name: inner_rest} if inner_rest else {}
        else:
            named[name] = value
    return named, rest


def _merge(named: Fields, rest: Fields | None, within: Fields | None = None) -> Fields:
    """The reverse of `_split`. The rest of an object is dropped if the task no longer has that object."""
    merged = dict(named)
    for name, value in (rest or {}).items():
        if not _KNOWN.get(name):
            merged[name] = value
        elif name in (within or named):
            merged[name] = merged.get(name, {}) | value
    return merged
