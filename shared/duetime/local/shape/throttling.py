"""Carries out what capacity allows of each DynamoDB request, and reports the rest as DynamoDB does."""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from duetime.local.emulator import Answer, Call, Transport
from duetime.local.shape.capacity import Capacity, Limit
from duetime.storage.dynamo import Value

_MESSAGE = "Throughput exceeds the current capacity of your table or index."
_HEADERS = {"content-type": "application/x-amz-json-1.0"}
_STATEMENT_TABLE = re.compile(r'(?:INTO|UPDATE|FROM)\s+"?([\w.-]+)', re.IGNORECASE)
_NAME_OR_PARAMETER = re.compile(r"""["']([^"']*)["']|\?""")
_EQUALITY = re.compile(r"(#?\w+)\s*=\s*(:\w+)")


class Throttling:
    def __init__(self, capacity: Capacity, carry_out: Transport) -> None:
        self._capacity, self._carry_out = capacity, carry_out
        self._operations: dict[str, Callable[[Call, Any], Answer]] = {
            "PutItem": self._write,
            "UpdateItem": self._write,
            "DeleteItem": self._write,
            "TransactWriteItems": self._transact,
            "BatchWriteItem": self._batch_write,
            "ExecuteStatement": self._statement,
            "BatchExecuteStatement": self._statements,
            "GetItem": self._read,
            "BatchGetItem": self._batch_read,
            "Query": self._page,
            "Scan": self._page,
        }

    def __call__(self, call: Call) -> Answer:
        if call.operation not in self._operations:
            return self._carry_out(call)
        try:
            return self._operations[call.operation](call, json.loads(call.body))
        finally:
            self._capacity.end_request()

    def _write(self, call: Call, request: Any) -> Answer:
        return self._unless(self._admit_write(request), call)

    def _statement(self, call: Call, request: Any) -> Answer:
        return self._unless(self._admit_statement(request), call)

    def _read(self, call: Call, request: Any) -> Answer:
        return self._unless(self._admit_read(request["TableName"], request["Key"], request), call)

    def _transact(self, call: Call, request: Any) -> Answer:
        """One throttled item cancels the whole transaction, which botocore does not resend."""
        refusals = [self._admit_write(write, 2) for item in request["TransactItems"] for write in item.values()]
        if not any(refusals):
            return self._carry_out(call)
        reasons = [{"Code": "ThrottlingError", "Message": _MESSAGE} if r else {"Code": "None"} for r in refusals]
        return _error("TransactionCanceledException", CancellationReasons=reasons)

    def _statements(self, call: Call, request: Any) -> Answer:
        refusals = [self._admit_statement(statement) for statement in request["Statements"]]
        if not any(refusals):
            return self._carry_out(call)
        responses = []
        if admitted := [each for each, refusal in zip(request["Statements"], refusals, strict=True) if not refusal]:
            answer = self._carry_out(_with_body(call, request | {"Statements": admitted}))
            if answer.status != 200:
                return answer
            responses = json.loads(answer.body)["Responses"]
        results, throttled = iter(responses), {"Error": {"Code": "ThrottlingError", "Message": _MESSAGE}}
        return _reply({"Responses": [throttled if refusal else next(results) for refusal in refusals]})

    def _batch_read(self, call: Call, request: Any) -> Answer:
        parts: tuple[dict[str, Any], dict[str, Any]] = {}, {}
        refusal = None
        for table, asked in request["RequestItems"].items():
            for key in asked["Keys"]:
                refusal = (refused := self._admit_read(table, key, asked)) or refusal
                parts[bool(refused)].setdefault(table, asked | {"Keys": []})["Keys"].append(key)
        return self._in_part(call, request, refusal, parts, "UnprocessedKeys")

    def _batch_write(self, call: Call, request: Any) -> Answer:
        parts: tuple[dict[str, Any], dict[str, Any]] = {}, {}
        refusal = None
        for table, entries in request["RequestItems"].items():
            for entry in entries:
                [write] = entry.values()
                refusal = (refused := self._admit_write(write | {"TableName": table})) or refusal
                parts[bool(refused)].setdefault(table, []).append(entry)
        return self._in_part(call, request, refusal, parts, "UnprocessedItems")

    def _in_part(self, call: Call, request: Any, refusal: Limit | None, parts: tuple[Any, Any], field: str) -> Answer:
        """These batches raise an error only if nothing in them can be served."""
        admitted, left = parts
        if not (refusal and admitted):
            return self._unless(refusal, call)
        answer = self._carry_out(_with_body(call, request | {"RequestItems": admitted}))
        return _reply(json.loads(answer.body) | {field: left}) if answer.status == 200 else answer

    def _page(self, call: Call, request: Any) -> Answer:
        table, index = request["TableName"], request.get("IndexName")
        if table not in self._capacity.key_names:
            return self._carry_out(call)
        key = dict(_equalities(request, "KeyConditionExpression")).get(self._capacity.partition_key_name(table, index))
        page = table, index, key, bool(request.get("ConsistentRead"))
        answer = self._unless(self._capacity.admit_page(*page), call)
        self._capacity.charge_page(*page, json.loads(answer.body).get("Items", []))
        return answer

    def _admit_read(self, table: str, key: Any, options: Any) -> Limit | None:
        known = table in self._capacity.key_names
        return self._capacity.admit_read(table, key, bool(options.get("ConsistentRead"))) if known else None

    def _admit_write(self, write: Any, weight: int = 1) -> Limit | None:
        if write["TableName"] not in self._capacity.key_names:
            return None
        item = write.get("Item", {})
        values = [*item.items(), *_equalities(write, "UpdateExpression")]
        return self._capacity.admit_write(write["TableName"], write.get("Key", item), values, weight)

    def _admit_statement(self, statement: Any) -> Limit | None:
        table, names = _parameter_names(statement["Statement"])
        if table not in self._capacity.key_names:
            return None
        values = [*zip(names, statement.get("Parameters", []), strict=False)]
        if statement["Statement"].upper().startswith("SELECT"):
            return self._admit_read(table, dict(values), statement)
        return self._capacity.admit_write(table, dict(values), values)

    def _unless(self, refusal: Limit | None, call: Call) -> Answer:
        if not refusal:
            return self._carry_out(call)
        resource = refusal.table + (f"/index/{refusal.index_name}" if refusal.index_name else "")
        return _error("ThrottlingException", throttlingReasons=[{"reason": refusal.reason, "resource": resource}])


@lru_cache(maxsize=1024)
def _parameter_names(statement: str) -> tuple[str, list[str]]:
    """The statement's table, and for each parameter the quoted name that comes last before it."""
    names, latest = [], ""
    for found in _NAME_OR_PARAMETER.finditer(statement):
        if found[1] is None:
            names.append(latest)
        else:
            latest = found[1]
    table = _STATEMENT_TABLE.search(statement)
    return table[1] if table else "", names


def _equalities(request: Any, expression: str) -> list[tuple[str, Value]]:
    names, values = request.get("ExpressionAttributeNames", {}), request.get("ExpressionAttributeValues", {})
    pairs = _EQUALITY.findall(request.get(expression, ""))
    return [(names.get(name, name), values.get(value, {})) for name, value in pairs]


def _with_body(call: Call, request: Any) -> Call:
    return call._replace(body=json.dumps(request).encode())


def _reply(body: Any) -> Answer:
    return Answer(200, _HEADERS, json.dumps(body).encode())


def _error(code: str, **details: Any) -> Answer:
    return Answer(400, _HEADERS, json.dumps({"__type": code, "message": _MESSAGE, **details}).encode())
