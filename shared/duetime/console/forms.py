"""Forms whose inputs come from the API's models. An edit sends only the fields whose text was changed.

So a field that was left alone keeps its stored value, even where the form rounds it or hides it.
"""

import json
from collections.abc import Mapping
from datetime import datetime, timedelta, tzinfo
from enum import Enum
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel

from duetime.console.display import compact, indented, wall_time
from duetime.errors import InvalidInput
from duetime.model.digest import digest
from duetime.model.payload import JsonText
from duetime.model.times import format_duration

Kind = Literal["text", "time", "flag", "choice", "json", "payload", "lines"]


class Input(NamedTuple):
    name: str
    label: str
    kind: Kind
    hint: str
    choices: tuple[str, ...] = ()
    example: str = ""


def inputs_of(model: type[BaseModel], wording: Mapping[str, Mapping[str, Any]]) -> dict[str, Input]:
    """An input for each field, so that a new option appears by itself. `wording` overrides what the model says."""
    inputs = {}
    for name, declared in model.model_fields.items():
        kinds = _types_in(declared.annotation)
        choices = [member.value for kind in kinds if issubclass(kind, Enum) for member in kind]
        is_json = any(issubclass(kind, dict | BaseModel) for kind in kinds)
        kind: Kind = "flag" if bool in kinds else "choice" if choices else "json" if is_json else "text"
        label, hint = name.replace("_", " ").capitalize(), (declared.description or "").replace("`", "")
        plain = Input(name, label, kind, hint, tuple(choices))
        inputs[name] = plain._replace(**wording.get(name, {}))
    return inputs


def _types_in(annotation: Any) -> list[type]:
    kind = get_origin(annotation) or annotation
    return [*([kind] if isinstance(kind, type) else []), *(t for part in get_args(annotation) for t in _types_in(part))]


def text_of(value: Any, place: tzinfo | None = None) -> str:
    match value:
        case None | False:
            return ""
        case True:
            return "true"
        case JsonText():
            return "" if value.text == "null" else indented(value.text)
        case datetime():
            return wall_time(value, place)
        case timedelta():
            return format_duration(value)
        case BaseModel():
            return value.model_dump_json(exclude_defaults=True)
        case dict():
            return json.dumps(value, indent=2, ensure_ascii=False) if value else ""
        case list() | tuple():
            return "\n".join(map(str, value))
        case float():
            return str(value).removesuffix(".0")
    return str(value)


def fingerprints(inputs: Mapping[str, Input], texts: Mapping[str, str]) -> str:
    """A form carries these, so that what was changed is judged by what it showed, and not by what is stored now."""
    return " ".join(_fingerprint(its, texts.get(name, "")) for name, its in inputs.items())


def changed(inputs: Mapping[str, Input], form: Mapping[str, str]) -> set[str]:
    shown = form.get("shown", "").split()
    return {name for name, its in inputs.items() if name in form and _fingerprint(its, form[name]) not in shown}


def _fingerprint(its: Input, text: str) -> str:
    if its.kind == "time" and text.count(":") == 1:  # A browser leaves out seconds that are zero.
        text += ":00"
    return digest(its.name, text.encode(errors="backslashreplace").decode())


def values(inputs: Mapping[str, Input], form: Mapping[str, str], names: set[str] | None = None) -> dict[str, Any]:
    """With `names`, these fields, where a blank is None. Without, every field that is not blank."""
    read = {name: _value(its, form[name]) for name, its in inputs.items() if name in form.keys() & (names or inputs)}
    return read if names else {name: value for name, value in read.items() if value is not None}


def _value(its: Input, text: str) -> Any:
    if not text.strip():
        return None
    if its.kind == "flag":
        return True
    if its.kind == "lines":
        return [line.strip() for line in text.splitlines() if line.strip()]
    if its.kind not in ("json", "payload"):
        return text.strip()
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{its.label} is not valid JSON: {error}. Keys and text need double quotes.") from None
    return JsonText(compact(text)) if its.kind == "payload" else value
