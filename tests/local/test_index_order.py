"""The order that is kept of a large index partition gives the pages that MiniStack would."""

import random

import pytest

from duetime.local import index_order

KEY = {"S": "bucket"}


@pytest.mark.parametrize("forward", [True, False])
@pytest.mark.parametrize("bounds", [None, (3, 14)])
def test_pages_are_the_same_while_rows_come_move_and_go(runtime, monkeypatch, forward, bounds):
    table, draws = runtime.settings.tasks_table, random.Random(1)
    runtime.emulator.listeners.clear()  # These rows are not tasks.

    order, shown = runtime.emulator.index_order, []
    narrowed = order._narrowed

    def noting(request):
        shown.append(len((found := narrowed(request))[2]))
        return found

    monkeypatch.setattr(order, "_narrowed", noting)

    def ask(operation, **request):
        return runtime.emulator.ask("dynamodb", operation, TableName=table, **request)

    def pages(min_entries):
        monkeypatch.setattr(index_order, "MIN_ENTRIES", min_entries)
        request = {"IndexName": "taskDateTime", "Limit": 7, "ScanIndexForward": forward}
        request |= {"KeyConditionExpression": "taskDateTime = :key", "ExpressionAttributeValues": {":key": KEY}}
        if bounds:
            request["KeyConditionExpression"] += " AND taskFireAt BETWEEN :low AND :high"
            request["ExpressionAttributeValues"] |= {":low": {"N": str(bounds[0])}, ":high": {"N": str(bounds[1])}}
        found = [ask("Query", **request)]
        while "LastEvaluatedKey" in found[-1]:
            found.append(ask("Query", **request, ExclusiveStartKey=found[-1]["LastEvaluatedKey"]))
        return found

    for _ in range(8):
        for _ in range(60):
            key = {"id": {"S": f"row-{draws.randrange(80)}"}}
            if draws.random() < 0.2:
                ask("DeleteItem", Key=key)
            else:
                bucket = draws.choice([KEY, KEY, {"S": "other"}])
                ask("PutItem", Item=key | {"taskDateTime": bucket, "taskFireAt": {"N": str(draws.randrange(20))}})
        shown.clear()
        kept = pages(min_entries=1)
        assert len(shown) == len(kept) > 1 and kept == pages(min_entries=10**9)
    assert 0 < max(shown) <= 7
