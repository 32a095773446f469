"""The attribute and index names of the tasks table, and how a row's timers are keyed."""

from datetime import UTC, datetime
from functools import lru_cache

from duetime.model.digest import digest, stable_number
from duetime.model.gates import Cause, cause_of
from duetime.model.times import MINUTE, to_datetime

FORMAT_VERSION = 1

ID = "id"
TARGET = "target"
PAYLOAD = "payload"
TTL = "ttl"
BUCKET = "taskDateTime"
FIRE_AT = "taskFireAt"
TIMER = "taskTimer"
KILOBYTES = "taskKilobytes"
TICKET = "taskTicket"
STATUS = "taskStatus"
FORMAT = "taskFormat"
STATE = "taskState"
ADDED = "taskAdded"
REVISION = "taskRevision"
FINGERPRINT = "taskSource"
GROUP = "taskGroup"
FAILED = "taskFailed"
ORDER = "taskOrder"
UNREADABLE = "taskUnreadable"

DUE_INDEX = "taskDateTime"
GROUP_INDEX = "taskGroup"
FAILED_INDEX = "taskFailed"

# This number is fixed, unlike that of the due index's shards, because a listing must find rows of any age.
LISTING_SHARDS = 8

# Together these take as many writes as a new table does.
LINE_SHARDS = 4

_MINUTE_FORMAT = "%Y-%m-%d#%H:%M"


@lru_cache(maxsize=4096)
def minute_prefix(minute: int) -> str:
    """`2031-12-31#12:00`, for a count of minutes since 1970."""
    return to_datetime(minute * MINUTE).strftime(_MINUTE_FORMAT)


def calendar_listing(name: str) -> str:
    """The failed index also lists the unfinished tasks of each calendar, apart from those that are retrying."""
    return f"calendar#{digest(name)}"


def held_prefix(gate_key: str) -> str:
    return f"held#{gate_key}"


def line_of(bucket: str) -> str | None:
    """The key of the gate whose line this bucket is a part of."""
    return bucket.split("#")[1] if bucket.startswith("held#") else None


def line_shards(gate_key: str, shards: int) -> int:
    """There may be thousands of lines to read, so they have few shards. A brake's may hold every task."""
    return shards if cause_of(gate_key) is Cause.BRAKE else LINE_SHARDS


def partition(prefix: str, shard: int) -> str:
    return f"{prefix}#{shard:02d}"


def partition_of(prefix: str, task_id: str, shards: int) -> str:
    return partition(prefix, stable_number(shards, task_id))


def shard_of(bucket: str) -> int:
    """A value that names no shard gives 0."""
    suffix = bucket.rpartition("#")[2]
    return int(suffix) if len(suffix) == 2 and suffix.isdecimal() else 0


@lru_cache(maxsize=4096)
def bucket_minute(bucket: str) -> int | None:
    """The minute of a sharded bucket key; None for any other value."""
    try:
        start = datetime.strptime(bucket.rpartition("#")[0], _MINUTE_FORMAT).replace(tzinfo=UTC)
    except ValueError:
        return None
    return int(start.timestamp()) // 60
