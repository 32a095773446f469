"""Receives tickets from the delay queue a little early, and runs each at its time."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from duetime.engine.on_message import MessageRunner
from duetime.engine.services import current


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    services = current()
    # The event is read as a dict. Powertools' event classes would add 15 ms to a cold start that a task waits on.
    bodies = {record["messageId"]: record["body"] for record in event["Records"]}
    with services.metrics() as recorder:
        failed = MessageRunner(services, context, recorder).run(bodies)
    return {"batchItemFailures": [{"itemIdentifier": message_id} for message_id in failed]}
