"""JSON in and out, with every number of a payload kept as it was written."""

import json
from typing import Any, NoReturn

from pydantic import BaseModel

from duetime.errors import InvalidInput
from duetime.model.payload import MAX_NESTING, JsonText
from duetime.model.views import Task

# With the tasks that it is answered with, this stays within the 6 MB that Lambda carries.
MAX_BODY_BYTES = 2 * 1024 * 1024

_TOO_DEEP = f"The request is nested too deeply. A payload may have {MAX_NESTING} levels."
_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class TooLarge(InvalidInput):
    """The request is over the limit of size."""


class _Written(float):
    """A number that a float would not write back the same: a float for an option, its own digits in a payload."""

    __slots__ = ("text",)
    text: str


def read(body: bytes) -> dict[str, Any]:
    if len(body) > MAX_BODY_BYTES:
        raise TooLarge(f"The request is {len(body):,} bytes, over the limit of 2 MB. Send fewer tasks at a time.")
    floats_suffice = True

    def number(text: str) -> float:
        nonlocal floats_suffice
        if repr(plain := float(text)) == text:
            return plain
        floats_suffice, written = False, _Written(plain)
        written.text = text
        return written

    try:
        fields = json.loads(body, parse_float=number, parse_constant=_refuse_constant)
    except RecursionError:
        raise InvalidInput(_TOO_DEEP) from None
    except ValueError as error:
        raise InvalidInput(f"The request is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise InvalidInput(f"The request must be a JSON object, not {type(fields).__name__}.")
    if not floats_suffice:
        _keep_digits(fields["tasks"] if isinstance(fields.get("tasks"), list) else [fields])
    return fields


def _keep_digits(requests: list[Any]) -> None:
    try:
        for request in requests:
            if isinstance(request, dict) and "payload" in request:
                request["payload"] = JsonText(write(request["payload"]))
    except RecursionError:
        raise InvalidInput(_TOO_DEEP) from None


def write(value: Any) -> str:
    match value:
        case _Written():
            return value.text
        case dict():
            return "{" + ",".join([f"{_dumps(name)}:{write(member)}" for name, member in value.items()]) + "}"
        case list():
            return "[" + ",".join([write(member) for member in value]) + "]"
        case str() | None | bool():
            return _dumps(value)
        case int() | float():
            return repr(value)
        case Task():
            return f'{value.model_dump_json(exclude={"payload"})[:-1]},"payload":{value.payload_json}}}'
        case BaseModel() if _holds_task(value):
            return write(dict(value))
    return str(value.model_dump_json())


def _holds_task(value: object) -> bool:
    if isinstance(value, BaseModel):
        return isinstance(value, Task) or any(_holds_task(member) for _, member in value)
    return isinstance(value, list) and any(map(_holds_task, value))


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")
