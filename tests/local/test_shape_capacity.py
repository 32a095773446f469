"""The model's row for tables and indexes, as a client sees it. Requests take no time here."""

from collections import Counter

import pytest
from botocore.exceptions import ClientError

from duetime.platform.aws import Aws
from duetime.storage.dynamo import Dynamo, Write, number, text
from tests.support import START, wait

TASKS, RUNS = "duetime-tasks", "duetime-runs"


@pytest.fixture
def table(shaped):
    def make(**limits):
        runtime = shaped(aws_request_ms=(0, 0), slow_request_ms=0, **limits)
        runtime.writes.enable(False)
        return runtime, Aws(runtime.session, attempts=1).client("dynamodb")

    return make


def record(task_id, key="k", **values):
    return Write("insert", RUNS, {"id": text(task_id), "key": text(key)}, values)


def row(task_id, bucket=None):
    values = {"taskDateTime": text(bucket), "taskFireAt": number(1)} if bucket else {"other": number(1)}
    return Write("insert", TASKS, {"id": text(task_id)}, values)


def codes(client, writes):
    found = Counter()
    for start in range(0, len(writes), 25):
        reply = client.batch_execute_statement(Statements=[w.statement() for w in writes[start : start + 25]])
        found.update(response.get("Error", {}).get("Code", "ok") for response in reply["Responses"])
    return found


def reason(call, **request):
    with pytest.raises(ClientError, match="ThrottlingException") as refusal:
        call(**request)
    return refusal.value.response["throttlingReasons"][0]["reason"]


def test_a_table_takes_4000_writes_in_any_second(table):
    runtime, client = table()
    assert codes(client, [record(f"t{n}") for n in range(4010)]) == {"ok": 4000, "ThrottlingError": 10}
    assert "Item" not in client.get_item(TableName=RUNS, Key=record("t4000").key)
    assert codes(client, [row("another table")]) == {"ok": 1}
    wait(runtime, "999ms")
    assert codes(client, [record("late")]) == {"ThrottlingError": 1}
    wait(runtime, "1ms")
    assert codes(client, [record("late")]) == {"ok": 1}


def test_one_key_takes_1000(table):
    _, client = table()
    assert codes(client, [record("hot", str(n)) for n in range(1010)]) == {"ok": 1000, "ThrottlingError": 10}
    assert reason(client.put_item, TableName=RUNS, Item=record("hot").key) == "TableWriteKeyRangeThroughputExceeded"
    assert codes(client, [record("cool")]) == {"ok": 1}


def test_large_items_and_refused_writes_use_capacity(table):
    _, client = table(table_writes_per_second=7)
    large = record("large", payload=text("x" * 2500))
    assert [codes(client, [large]) for _ in range(3)] == [{"ok": 1}, {"DuplicateItem": 1}, {"ThrottlingError": 1}]


def test_a_hot_index_key_throttles_the_tables_writes_to_it(table):
    _, client = table(key_writes_per_second=10)
    assert codes(client, [row(f"t{n}", "hot") for n in range(12)]) == {"ok": 10, "ThrottlingError": 2}
    assert codes(client, [row("elsewhere", "cool"), row("unindexed")]) == {"ok": 2}
    leaving = {"TableName": TASKS, "Key": {"id": text("t0")}, "UpdateExpression": "REMOVE taskDateTime"}
    assert reason(client.update_item, **leaving) == "IndexWriteKeyRangeThroughputExceeded"
    joining = Write("update", TASKS, {"id": text("elsewhere")}, {"taskDateTime": text("hot")})
    assert reason(client.update_item, **joining.transact_item()["Update"]) == "IndexWriteKeyRangeThroughputExceeded"


def test_moving_in_an_index_costs_it_two_writes(table):
    runtime, client = table(table_writes_per_second=10)
    codes(client, [row(f"t{n}", "before") for n in range(10)])
    wait(runtime, "1s")
    moves = [Write("update", TASKS, {"id": text(f"t{n}")}, {"taskDateTime": text("after")}) for n in range(10)]
    assert codes(client, moves) == {"ok": 5, "ThrottlingError": 5}


def test_a_batch_read_leaves_keys_unprocessed_and_fails_only_if_it_serves_none(table):
    _, client = table(table_reads_per_second=6)
    keys = [record(f"t{n}").key for n in range(10)]
    codes(client, [record(f"t{n}") for n in range(10)])
    reply = client.batch_get_item(RequestItems={RUNS: {"Keys": keys, "ConsistentRead": True}})
    assert len(reply["Responses"][RUNS]) == 6
    assert reply["UnprocessedKeys"] == {RUNS: {"Keys": keys[6:], "ConsistentRead": True}}
    assert reason(client.batch_get_item, RequestItems=reply["UnprocessedKeys"]).startswith("TableRead")


def test_a_batch_write_leaves_items_unprocessed(table):
    _, client = table(table_writes_per_second=2)
    puts = [{"PutRequest": {"Item": record(f"t{n}").key}} for n in range(3)]
    assert client.batch_write_item(RequestItems={RUNS: puts})["UnprocessedItems"] == {RUNS: puts[2:]}


def test_a_query_uses_reads_by_its_size(table):
    _, client = table(key_reads_per_second=3)
    codes(client, [record("a", str(n), payload=text("x" * 1000)) for n in range(10)])
    query = {"TableName": RUNS, "KeyConditionExpression": "id = :id", "ExpressionAttributeValues": {":id": text("a")}}
    assert client.query(**query, ConsistentRead=True)["Count"] == 10
    assert reason(client.query, **query) == "TableReadKeyRangeThroughputExceeded"


def test_a_transaction_costs_double_and_is_cancelled_whole(table):
    _, client = table(table_writes_per_second=3)
    with pytest.raises(client.exceptions.TransactionCanceledException) as refusal:
        client.transact_write_items(TransactItems=[record(name).transact_item() for name in "ab"])
    assert [each["Code"] for each in refusal.value.response["CancellationReasons"]] == ["None", "ThrottlingError"]
    assert client.scan(TableName=RUNS)["Count"] == 0


def test_botocore_backs_off_in_virtual_time(table):
    runtime, client = table(table_writes_per_second=1)
    codes(client, [record("first")])
    reply = Aws(runtime.session, attempts=10).client("dynamodb").put_item(TableName=RUNS, Item=record("second").key)
    assert reply["ResponseMetadata"]["RetryAttempts"] >= 1
    assert runtime.host.now() >= START + 1000


def test_throttled_writes_go_again_in_batches(table):
    runtime, _ = table(table_writes_per_second=100)
    operations = Counter()
    runtime.transport = lambda call: operations.update([call.operation]) or runtime.answer(call)
    dynamo = Dynamo(Aws(runtime.session), runtime.host)
    assert all(result.applied for result in dynamo.write([record(f"t{n}") for n in range(100)]))
    wait(runtime, "400ms")
    results = dynamo.write([record("t0"), *(record(f"u{n}") for n in range(49))])
    assert [result.applied for result in results] == [False, *[True] * 49] and results[0].refused
    assert operations["BatchExecuteStatement"] > 6 and operations["PutItem"] == 0
