"""MiniStack's services, called in this process, one request at a time.

There is one account and one Region, whatever a caller's keys say. MiniStack keeps its state in
module globals, so a process has one emulator at a time. It has no public interface for this, so only this
module imports it, and tests/test_library_internals.py holds what is used.
"""

import json
import logging
import pickle
import threading
from collections.abc import Callable
from email.utils import formatdate
from functools import lru_cache
from html import escape
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from ministack.services import dynamodb

from duetime.local import statements
from duetime.local.index_order import IndexOrder
from duetime.storage.dynamo import Item

REGION = "us-east-1"
ACCOUNT = "000000000000"

# Each key is the name that requests are signed for. The runtime plays Lambda, as MiniStack would run uploaded code.
_MODULES = {
    "dynamodb": "dynamodb",
    "sqs": "sqs",
    "sns": "sns",
    "ssm": "ssm",
    "sts": "sts",
    "events": "eventbridge",
    "states": "stepfunctions",
    "monitoring": "cloudwatch",
    "scheduler": "scheduler",
    "secretsmanager": "secretsmanager",
}
_TARGET_PREFIXES = {"dynamodb": "DynamoDB_20120810", "sqs": "AmazonSQS", "ssm": "AmazonSSM"}
_SET_ITEM, _REMOVE_ITEM = dynamodb._set_item, dynamodb._remove_item
# Each of these names in MiniStack is wrapped in something that gives the same results sooner.
_SPEED_UPS: dict[str, Callable[[Any], Any]] = {
    # It parses an expression anew for every item that it meets. These functions are pure.
    "_tokenize": lru_cache(maxsize=256),
    "_condition_syntax_error": lru_cache(maxsize=256),
    "parse_partiql_statement": statements.cached,
    "_parse_partiql": statements.remembering_last,
    # It copies an item twice for each update. Only its own data is unpickled.
    "copy": lambda _: SimpleNamespace(deepcopy=lambda value: pickle.loads(pickle.dumps(value))),
}
_ORIGINALS = {name: vars(dynamodb)[name] for name in (*_SPEED_UPS, "_query")}


class Call(NamedTuple):
    service: str
    method: str
    path: str  # It includes the query string.
    headers: dict[str, str]  # Their names are in lower case.
    body: bytes

    @property
    def operation(self) -> str:
        return self.headers.get("x-amz-target", "").rpartition(".")[2]


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes

    @classmethod
    def error(cls, status: int, code: str, message: str) -> "Answer":
        body = json.dumps({"__type": code, "message": message}).encode()
        return cls(status, {"content-type": "application/x-amz-json-1.0", "x-amzn-errortype": code}, body)


class ItemChange(NamedTuple):
    table: str
    old: Item | None
    new: Item | None
    expired: bool = False


Transport = Callable[[Call], Answer]


class Emulator:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        # Called in order, under the lock, so they must not block.
        self.listeners: list[Callable[[ItemChange], None]] = []
        self._modules: dict[str, Any] = {}
        self._expiring = False
        _import_gateway()
        # MiniStack's own stream leaves out PartiQL writes and TTL deletions, so changes are taken at the source.
        dynamodb._set_item, dynamodb._remove_item = self._set_item, self._remove_item
        vars(dynamodb).update({name: wrap(_ORIGINALS[name]) for name, wrap in _SPEED_UPS.items()})
        self.index_order = IndexOrder(dynamodb, _ORIGINALS["_query"])
        dynamodb._query = self.index_order.query

    def close(self) -> None:
        dynamodb._set_item, dynamodb._remove_item = _SET_ITEM, _REMOVE_ITEM
        vars(dynamodb).update(_ORIGINALS)
        for module in self._modules.values():
            getattr(module, "reset", lambda: None)()

    def handle(self, call: Call) -> Answer:
        if call.service not in _MODULES:
            return _unknown_service(call)
        url = urlsplit(call.path)
        headers = {name: value for name, value in call.headers.items() if name != "authorization"}
        with self.lock:
            if call.service not in self._modules:
                self._modules[call.service] = import_module(f"ministack.services.{_MODULES[call.service]}")
            handler = self._modules[call.service].handle_request
            # These coroutines finish without waiting, unless asked for a long poll.
            try:
                handler(call.method, url.path or "/", headers, call.body, parse_qs(url.query)).send(None)
            except StopIteration as finished:
                status, reply_headers, body = finished.value
                reply_headers = reply_headers | {"date": formatdate(usegmt=True)}
                return Answer(status, reply_headers, body if isinstance(body, bytes) else body.encode())
        return Answer.error(400, "UnsupportedOperation", "The local runtime cannot hold a request open.")

    def ask(self, service: str, operation: str, **request: Any) -> Any:
        """A request of the runtime's own, as AWS would make it: unseen by faults, counters and boto3."""
        headers = {"x-amz-target": f"{_TARGET_PREFIXES[service]}.{operation}"}
        answer = self.handle(Call(service, "POST", "/", headers, json.dumps(request).encode()))
        if answer.status != 200:
            raise RuntimeError(f"{operation} failed in the emulator: {answer.body.decode()}")
        return json.loads(answer.body or b"{}")

    def expire(self, table: str, key: Item, ttl: Item) -> None:
        """Delete an item as TTL does, if its TTL attribute is still the one given."""
        with self.lock:
            item = self.ask("dynamodb", "GetItem", TableName=table, Key=key).get("Item", {})
            if all(item.get(name) == value for name, value in ttl.items()):
                self._expiring = True
                try:
                    self.ask("dynamodb", "DeleteItem", TableName=table, Key=key)
                finally:
                    self._expiring = False

    def _set_item(self, table: dict[str, Any], partition: str, sort: str, item: Item) -> Item | None:
        old: Item | None = _SET_ITEM(table, partition, sort, item)
        self._publish(ItemChange(table["TableName"], old, item))
        return old

    def _remove_item(self, table: dict[str, Any], partition: str, sort: str) -> Item | None:
        old: Item | None = _REMOVE_ITEM(table, partition, sort)
        self._publish(ItemChange(table["TableName"], old, None, self._expiring))
        return old

    def _publish(self, change: ItemChange) -> None:
        if change.old != change.new:  # A write that changes nothing makes no record.
            self.index_order.follow(change.table, change.old, change.new)
            for listener in self.listeners:
                listener(change)


def _unknown_service(call: Call) -> Answer:
    message = f"The local runtime does not play {call.service or 'this'}."
    if not call.body.startswith(b"Action="):
        return Answer.error(400, "UnknownService", message)
    # These services answer in XML, which EC2 nests one level deeper.
    error = f"<Error><Code>UnknownService</Code><Message>{escape(message)}</Message></Error>"
    return Answer(
        400, {}, f"<Response>{f'<Errors>{error}</Errors>' if call.service == 'ec2' else error}</Response>".encode()
    )


def _import_gateway() -> None:
    """Services import MiniStack's gateway for one flag, and it would set up the root logger as it loads."""
    occupant = logging.NullHandler()
    logging.root.addHandler(occupant)
    import_module("ministack.app").AUTH = False  # type: ignore[attr-defined]
    logging.root.removeHandler(occupant)
