"""What the local runtime takes from the stack's template, so that it is written once."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pkgutil import resolve_name
from typing import Any

import yaml

from duetime.model.times import SECOND

_TABLE_SHAPE = ("KeySchema", "AttributeDefinitions", "GlobalSecondaryIndexes")


@dataclass(frozen=True)
class Function:
    name: str
    handler: Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Source:
    function: Function
    batch_size: int
    retries: int
    filters: list[dict[str, Any]]


@cache
def template() -> Any:
    text = files("duetime.stacks").joinpath("template.yaml").read_text(encoding="utf-8")
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def properties(resource: str) -> Any:
    return template()["Resources"][resource]["Properties"]


def table_shape(resource: str) -> dict[str, Any]:
    shape = {name: value for name, value in properties(resource).items() if name in _TABLE_SHAPE}
    return json.loads(json.dumps(shape)) | {"BillingMode": "PAY_PER_REQUEST"}  # type: ignore[no-any-return]


def function(resource: str) -> Function:
    module, _, name = properties(resource)["Handler"].rpartition(".")
    return Function(module.split(".")[-2], resolve_name(f"{module}:{name}"))


def source(resource: str) -> Source:
    mapping = properties(resource)
    patterns = [json.loads(entry["Pattern"]) for entry in mapping.get("FilterCriteria", {}).get("Filters", [])]
    retries = mapping.get("MaximumRetryAttempts") or _queue_receives() - 1
    return Source(function(mapping["FunctionName"]["Ref"]), mapping["BatchSize"], retries, patterns)


def visibility_timeout() -> int:
    return int(properties("DelayQueue")["VisibilityTimeout"]) * SECOND


def _queue_receives() -> int:
    return int(properties("DelayQueue").get("RedrivePolicy", {}).get("maxReceiveCount", 5))


def passes(pattern: dict[str, Any], event: Any) -> bool:
    """Lambda's event filtering, as far as the template uses it."""
    for name, wanted in pattern.items():
        value = event.get(name) if isinstance(event, dict) else None
        if not (passes(wanted, value) if isinstance(wanted, dict) else any(_fits(rule, value) for rule in wanted)):
            return False
    return True


def _fits(rule: Any, value: Any) -> bool:
    match rule:
        case {"exists": exists}:
            return bool(exists == (value is not None))
        case {"prefix": prefix}:
            return isinstance(value, str) and value.startswith(prefix)
        case {"anything-but": excluded}:
            return value is not None and value not in excluded
    return bool(rule == value)
