"""The model's rows for the queue's mapping and the stream."""

from dataclasses import replace

from duetime.local.stack_template import Function
from tests.support import wait


def standing_in(mapping, handler):
    def function(event, context):
        handler(event["Records"])
        return {"batchItemFailures": []}

    mapping.source = replace(mapping.source, function=Function("stand-in", function))


def fill_queue(runtime, invocations):
    entries = [{"Id": str(n), "MessageBody": "x"} for n in range(10)]
    for _ in range(invocations):
        runtime.emulator.ask("sqs", "SendMessageBatch", QueueUrl=runtime.queue.url, Entries=entries)
    runtime.queue.enable()


def concurrency_each_second(runtime, seconds):
    wait(runtime, "50ms")
    counts = []
    for _ in range(seconds):
        counts.append(runtime.lambdas.concurrent)
        wait(runtime, "1s")
    return counts


def test_the_queue_ramps_up_to_its_concurrency_and_starts_again_once_idle(shaped):
    runtime = shaped(queue_concurrency=18)
    standing_in(runtime.queue, lambda _: wait(runtime, "10s"))
    for _ in range(2):
        fill_queue(runtime, 30)
        assert concurrency_each_second(runtime, 5) == [5, 10, 15, 18, 18]
        wait(runtime, "1m")


def test_the_queue_does_not_ramp_up_while_no_message_waits(shaped):
    runtime = shaped()
    standing_in(runtime.queue, lambda _: wait(runtime, "30s"))
    fill_queue(runtime, 5)
    wait(runtime, "10s")
    fill_queue(runtime, 20)
    assert concurrency_each_second(runtime, 2) == [5, 10]


def test_the_stream_has_four_shards_that_are_each_read_every_250_ms(shaped):
    runtime = shaped(cold_start_ms=0)
    batches = [[] for _ in runtime.writes.shards]
    for shard, seen in zip(runtime.writes.shards, batches, strict=True):
        standing_in(shard, lambda records, seen=seen: seen.append((runtime.host.now(), records)))
    for step in range(200):
        item = {"id": {"S": f"t{step % 20}"}, "step": {"N": str(step)}}
        runtime.emulator.ask("dynamodb", "PutItem", TableName="duetime-tasks", Item=item)
        wait(runtime, "10ms")
    wait(runtime, "1s")
    assert len(batches) == 4
    steps = []
    for seen in batches:
        warm = [at for at, _ in seen[1:]]
        assert len(warm) >= 6
        assert all((at - warm[0] + 2) % 250 <= 4 for at in warm)  # A larger batch takes a little longer to parse.
        its_steps = [int(record["dynamodb"]["NewImage"]["step"]["N"]) for _, records in seen for record in records]
        assert its_steps == sorted(its_steps)
        assert len(its_steps) == 10 * len({step % 20 for step in its_steps})
        steps += its_steps
    assert sorted(steps) == [*range(200)]
