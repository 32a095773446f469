"""The CPU that each step takes on a whole core, in microseconds. They are constants, so that a seed replays exactly.

`python -m benchmarks.isolation.cpu_costs` measured them by process time, on a shared AMD EPYC core with Python 3.11,
over TLS with botocore's whole CA bundle. They are medians, and rounds differ by up to a half. Measure them again
after changing what a step does.

Single steps were timed by themselves. The engine's own work was timed in a wave of 99 tasks, before and after its due
time, and is charged to the reads and writes that it goes with. So it follows the engine's requests, not its code.
"""

import json
from typing import Any

from duetime.local.emulator import Answer, Call

REQUEST_US = 2_183  # It covers botocore, signing and TLS, for a small request on an open connection.
INSERT_US = 22
UPDATE_US = 141  # It includes working out what to write, such as an outcome or a task's next state.
ROW_READ_US = 97  # It includes parsing the row, screening the task and building its message.
INDEX_ENTRY_US = 20  # It includes the hand-off.
MESSAGE_US = 8  # This is smaller than the noise in its measurement.
WEBHOOK_US = 1_025
STREAM_RECORD_US = 56

AWS_CLIENT_US = 6_775
AWS_CONNECTION_US = 8_208
CERTIFICATES_US = 26_850  # Each client loads the CA bundle once.
SITE_CONNECTION_US = 5_246
THREAD_US = 144


def to_send_us(call: Call) -> float:
    """Half of a request's own cost comes before it is sent, and half after."""
    items_us = 0
    match call.operation:
        case "BatchExecuteStatement":
            texts = (statement["Statement"] for statement in json.loads(call.body)["Statements"])
            items_us = sum(INSERT_US if text.startswith("INSERT") else UPDATE_US for text in texts)
        case "TransactWriteItems":
            items_us = UPDATE_US * len(json.loads(call.body)["TransactItems"])
        case "BatchWriteItem":
            items_us = UPDATE_US * sum(map(len, json.loads(call.body)["RequestItems"].values()))
        case "UpdateItem" | "DeleteItem" | "ExecuteStatement":
            items_us = UPDATE_US
        case "SendMessageBatch" | "PutEvents":
            items_us = MESSAGE_US * len(json.loads(call.body)["Entries"])
    return REQUEST_US / 2 + items_us


def to_receive_us(call: Call, answer: Answer) -> float:
    items_us = 0
    match call.operation:
        case "BatchGetItem":
            items_us = ROW_READ_US * sum(map(len, json.loads(answer.body).get("Responses", {}).values()))
        case "GetItem":
            items_us = ROW_READ_US
        case "Query" | "Scan":
            each_us = INDEX_ENTRY_US if "IndexName" in json.loads(call.body) else ROW_READ_US
            items_us = each_us * len(json.loads(answer.body).get("Items", []))
    return REQUEST_US / 2 + items_us


def event_us(event: Any) -> float:
    records = event.get("Records", []) if isinstance(event, dict) else []
    return STREAM_RECORD_US * sum("dynamodb" in record for record in records)
