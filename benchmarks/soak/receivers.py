"""The targets: a webhook and an SQS queue. A task's payload says how its target treats it."""

import json
from typing import Any

from benchmarks.soak.evidence import Answer as TargetAnswer
from benchmarks.soak.evidence import Arrival
from benchmarks.soak.world import World
from duetime.local.emulator import Answer, Call
from duetime.model.times import SECOND, parse_instant
from duetime.targets.http import Response

WEBHOOK = "https://receiver.example/hook"
LIMITED_WEBHOOK = "https://receiver.example/limited"
LIMIT_PER_SECOND = 2
CAPPED_WEBHOOK = "https://receiver.example/capped"
MAX_IN_FLIGHT = 2
# These two go down for long enough to close their gates. The endpoint is also disabled for a while.
UNSTEADY_WEBHOOK = "https://unsteady.receiver.example/hook"
ENDPOINT_NAME = "receiver"
ENDPOINT = f"endpoint:{ENDPOINT_NAME}"
QUEUE = "arn:aws:sqs:us-east-1:000000000000:receiver"
DEAD_LETTER_QUEUE = "arn:aws:sqs:us-east-1:000000000000:dead"


class Receivers:
    def __init__(self, world: World) -> None:
        self._world = world
        self.down = self.unsteady_down = False

    def request(self, method: str, url: str, headers: dict[str, str], body: bytes, timeout: float) -> Response:
        world, message, sent_at = self._world, json.loads(body), self._world.host.now()
        temper = message["payload"]["temper"]
        if temper == "poison":
            world.faults["poison_task"] += 1
            world.kill()
        world.sleep(world.dice.randint(1, 40))
        hangs = temper == "hangs" and message["attempt"] == 1
        answer = "unheard" if hangs else self._answer(message, "accepted")
        if self.unsteady_down and url.startswith(UNSTEADY_WEBHOOK):
            answer = "refused"
        arrival = self._take(message, answer, sent_at, url)
        if world.strikes("death_in_burst", 0.01):
            world.kill()
        world.faults["target_hung"] += hangs
        world.sleep(int(timeout * SECOND) if hangs else world.dice.randint(1, 300))
        arrival.answered_at = world.host.now()
        if hangs:
            raise TimeoutError
        return Response(200 if arrival.answer == "accepted" else 410 if _rejects(message) else 503, {})

    def is_for_queue(self, call: Call) -> bool:
        return call.operation == "SendMessageBatch" and b'/receiver"' in call.body

    def send_to_queue(self, call: Call, sent_at: int, *, heard: bool) -> tuple[Answer, list[Arrival]]:
        reply: dict[str, list[Any]] = {"Successful": [], "Failed": []}
        arrivals = []
        for entry in json.loads(call.body)["Entries"]:
            message = json.loads(entry["MessageBody"])
            arrivals.append(self._take(message, self._answer(message, "accepted" if heard else "unheard"), sent_at))
            if arrivals[-1].answer == "refused":
                reply["Failed"].append({"Id": entry["Id"], "Code": "InternalError", "SenderFault": False})
            else:
                reply["Successful"].append({"Id": entry["Id"]})
        return Answer(200, {}, json.dumps(reply).encode()), arrivals

    def turn_away(self, call: Call, sent_at: int) -> None:
        """The request failed before it reached the queue. It was an attempt all the same."""
        for entry in json.loads(call.body)["Entries"]:
            self._take(json.loads(entry["MessageBody"]), "refused", sent_at).answered_at = self._world.host.now()

    def note_dead_letters(self, call: Call) -> None:
        if call.operation == "SendMessageBatch" and b'/dead"' in call.body:
            for letter in (json.loads(entry["MessageBody"]) for entry in json.loads(call.body)["Entries"]):
                self._world.cases[letter["id"]].dead_letters.add(letter["run_id"])
            if self._world.strikes("dead_letters_hung", 0.2):
                self._world.sleep(10 * SECOND)

    def _answer(self, message: dict[str, Any], if_accepted: TargetAnswer) -> TargetAnswer:
        attempt = message["attempt"]
        refused = self.down or _rejects(message) or (message["payload"]["temper"] == "flaky" and attempt < 3)
        self._world.faults["target_failed"] += refused
        self._world.faults["target_recovered"] += not refused and attempt > 1
        return "refused" if refused else if_accepted

    def _take(self, message: dict[str, Any], answer: TargetAnswer, sent_at: int, url: str = "") -> Arrival:
        world, task_id = self._world, message["id"]
        identity = (
            message["payload"]["version"],
            parse_instant(message["due_at"]),
            message["run_id"],
            message["attempt"],
        )
        address, _, revision = url.partition("?")
        world.arrive(
            arrival := Arrival(task_id, world.host.now(), *identity, answer, sent_at, int(revision or 0), address)
        )
        if world.strikes("ttl_mid_run", 0.02):
            world.note(task_id, "fault: TTL strikes in mid-run")
            world.expire_row(task_id)
        return arrival


def _rejects(message: dict[str, Any]) -> bool:
    """A moody target rejects the first attempt at about half of its runs."""
    temper = message["payload"]["temper"]
    return bool(temper == "rejects" or (temper == "moody" and message["attempt"] == 1 and message["run_id"] < "8"))
