"""The attributes of a plain row that belong to the application that wrote it.

A fingerprint records them as duetime last saw them. A row that no longer matches its fingerprint has been
edited, and is not run until it has been taken up again.
"""

import json
import re
from typing import NamedTuple

from duetime.errors import InvalidInput
from duetime.model.digest import digest
from duetime.model.request import NAMES_IN_ROWS, TIMINGS
from duetime.storage.attributes import BUCKET, FINGERPRINT, ID, TTL
from duetime.storage.dynamo import Item, Value

# This gives the option that each attribute holds.
OPTION_ATTRIBUTES = {name: option for option, name in NAMES_IN_ROWS.items() if option not in (ID, "replace")}
TIMING_ATTRIBUTES = [NAMES_IN_ROWS[option] for option in TIMINGS]

_OUR_BUCKET = re.compile(r"(\d{4}-\d\d-\d\d#\d\d:\d\d|held#\w+)#\d\d")


class Fingerprint(NamedTuple):
    time: str
    options: str
    ttl: str

    @classmethod
    def of(cls, item: Item) -> "Fingerprint":
        options = [name for name in OPTION_ATTRIBUTES if name not in TIMING_ATTRIBUTES]
        return cls(_digest(item, TIMING_ATTRIBUTES), _digest(item, [ID, *options]), _digest(item, [TTL]))

    @classmethod
    def stored_in(cls, item: Item) -> "Fingerprint":
        time, _, rest = item.get(FINGERPRINT, {}).get("S", "").partition(".")
        options, _, ttl = rest.partition(".")
        return cls(time, options, ttl)

    def __str__(self) -> str:
        return ".".join(self)


def writers_bucket(item: Item) -> str | None:
    """`taskDateTime` if the application set it. Ours ends in a shard."""
    bucket: str | None = item.get(BUCKET, {}).get("S")
    return None if bucket is None or _OUR_BUCKET.fullmatch(bucket) else bucket


def to_json(value: Value, *, binary: bool = False) -> str:
    """A DynamoDB value as JSON text. Numbers keep every digit, and sets become sorted arrays."""
    [(kind, content)] = value.items()
    if kind in ("B", "BS") and not binary:
        raise InvalidInput("A binary value has no JSON form. Store it as base64 text.")
    match kind:
        case "N":
            return str(content)
        case "NULL":
            return "null"
        case "M":
            pairs = (f"{json.dumps(name)}:{to_json(content[name], binary=binary)}" for name in sorted(content))
            return "{" + ",".join(pairs) + "}"
        case "L":
            return "[" + ",".join(to_json(member, binary=binary) for member in content) + "]"
        case "NS":
            return "[" + ",".join(sorted(content, key=float)) + "]"
        case "SS" | "BS":
            return json.dumps(sorted(content), ensure_ascii=False)
    return json.dumps(content, ensure_ascii=False)


def _digest(item: Item, names: list[str]) -> str:
    return digest(*(f"{name}={to_json(item[name], binary=True)}" for name in names if name in item), size=6)
