"""How late `exact` tasks reach SQS under AWS's shape, sparse and in one instant: `python -m benchmarks.spikes`."""

import argparse
import json

from benchmarks.isolation.figures import percentile
from benchmarks.isolation.stage import ONSET, staged
from duetime.local.emulator import ACCOUNT, REGION, Answer, Call
from duetime.local.shape.limits import Shape
from duetime.model.times import MINUTE, SECOND

INBOX = f"arn:aws:sqs:{REGION}:{ACCOUNT}:inbox"
PATIENCE_MS = 10 * MINUTE
LOADS = {
    "one_a_second": [*range(ONSET, ONSET + 5 * MINUTE, SECOND)],
    "one_every_ten_minutes": [*range(ONSET, ONSET + 60 * MINUTE, 10 * MINUTE)],
    "spike_1k": [ONSET] * 1000,
    "spike_10k": [ONSET] * 10_000,
}


def lateness(shape: Shape, dues: list[int]) -> dict[str, int]:
    """Each task is timed as SQS takes it."""
    late: dict[str, int] = {}
    with staged(shape) as stage:
        runtime, host = stage.runtime, stage.host

        def answer(call: Call) -> Answer:
            request = json.loads(call.body) if call.operation == "SendMessageBatch" else {}
            if not request.get("QueueUrl", "").endswith("/inbox"):
                return runtime.answer(call)
            for envelope in (json.loads(entry["MessageBody"]) for entry in request["Entries"]):
                late.setdefault(envelope["id"], host.now() - envelope["payload"])
            taken = [{"Id": entry["Id"]} for entry in request["Entries"]]
            return Answer(200, {}, json.dumps({"Successful": taken}).encode())

        runtime.transport = answer
        stage.schedule("task", ((INBOX, due) for due in dues))
        while len(late) < len(dues):
            if host.now() > max(dues) + PATIENCE_MS:
                raise RuntimeError(f"{len(late)} of {len(dues)} tasks arrived.")
            host.sleep_until(host.now() + SECOND)
        return {
            "tasks": len(dues),
            "least_ms": min(late.values()),
            "p50_ms": percentile(late.values(), 50),
            "p99_ms": percentile(late.values(), 99),
            "worst_ms": max(late.values()),
            "cold_starts": runtime.lambdas.cold_starts,
            "throttled": runtime.capacity.throttled.total(),
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.spikes", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--account-concurrency", type=int, default=Shape().account_concurrency)
    options = parser.parse_args()
    shape = Shape(account_concurrency=options.account_concurrency)
    results = {name: lateness(shape, dues) for name, dues in LOADS.items()}
    if options.json:
        print(json.dumps({"kind": "simulated", "shape": shape.describe().splitlines(), "loads": results}, indent=2))
        return
    print(shape.describe(), end="\n\n")
    for name, figures in results.items():
        print(f"{name + ' (simulated)':<36}" + "  ".join(f"{key} {value:,}" for key, value in figures.items()))


if __name__ == "__main__":
    main()
