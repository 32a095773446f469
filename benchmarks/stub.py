"""Stands in for AWS and for targets on loopback, with fixed latencies and next to no work of its own.

Emulators are slower than AWS, so their cost would hide ours. This runs in another process, and
answers real boto3 requests with canned replies.
"""

import asyncio
import json
import re
import ssl
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import urllib3

DYNAMODB_SECONDS = 0.005
TARGET_SECONDS = 0.020  # for SQS too, the delay queue included

_LENGTH = re.compile(rb"(?i)content-length: *(\d+)")
_OPERATION = re.compile(rb"(?i)x-amz-target: *(\w+)\.(\w+)")


@dataclass(frozen=True)
class Script:
    """What the stub's tables hold."""

    rows: dict[str, Any]  # a row for each id prefix, up to the first dash
    pages: dict[str, list[list[Any]]]  # index pages by bucket
    certificate: Path | None = None  # also serve TLS, with this key and chain
    cursor: str | None = None  # the poller's


class _Answers:
    def __init__(self, script: Script) -> None:
        self._rows, self._cursor = script.rows, script.cursor
        self.counts: Counter[str] = Counter()
        self._pages = {
            (bucket, number): json.dumps(
                {"Items": page}
                | ({"LastEvaluatedKey": {"id": {"S": str(number + 1)}}} if number + 1 < len(pages) else {})
            ).encode()
            for bucket, pages in script.pages.items()
            for number, page in enumerate(pages)
        }

    def to(self, head: bytes, body: bytes) -> tuple[float, bytes]:
        named = _OPERATION.search(head)
        if named is None:
            if head.startswith(b"GET /counts"):
                counts, self.counts = self.counts, Counter()
                return 0, json.dumps(counts).encode()
            self.counts["delivered"] += 1  # a webhook, or a handler's Invoke
            return TARGET_SECONDS, b"{}"
        operation = named[2].decode()
        self.counts[operation] += 1
        delay = DYNAMODB_SECONDS if named[1].startswith(b"DynamoDB") else TARGET_SECONDS
        return delay, self._reply(operation, json.loads(body))

    def _reply(self, operation: str, request: Any) -> bytes:
        reply: Any = {}
        match operation:
            case "Query":
                bucket = request["ExpressionAttributeValues"].get(":bucket", {}).get("S")  # The list of lines has none.
                number = int(request.get("ExclusiveStartKey", {"id": {"S": "0"}})["id"]["S"])
                return self._pages.get((bucket, number), b'{"Items":[]}')
            case "BatchExecuteStatement":
                self.counts["written"] += len(request["Statements"])
                reply = {"Responses": [{}] * len(request["Statements"])}
            case "PutItem" | "UpdateItem":
                self.counts["written"] += 1
            case "BatchGetItem":
                keys = request["RequestItems"].get("tasks", {"Keys": []})["Keys"]
                reply = {"Responses": {"tasks": [self._rows[key["id"]["S"].partition("-")[0]] | key for key in keys]}}
                control = request["RequestItems"].get("runs", {"Keys": []})["Keys"]
                cursors = [key | {"value": {"S": self._cursor}} for key in control if key["key"]["S"] == "cursor"]
                reply["Responses"]["runs"] = cursors
            case "SendMessage":
                self.counts["delivered"] += 1
            case "SendMessageBatch":
                entries = request["Entries"]
                if request["QueueUrl"].endswith("/delay"):
                    self.counts["queued"] += sum(entry["MessageBody"].count("],[") + 1 for entry in entries)
                else:
                    self.counts["delivered"] += len(entries)
                reply = {"Successful": [{"Id": entry["Id"], "MessageId": "m"} for entry in entries]}
            case "GetQueueAttributes":
                reply = {"Attributes": {"ApproximateNumberOfMessages": "0"}}
        return json.dumps(reply).encode()


class _Http(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, answers: _Answers) -> None:
        self._answers, self._received = answers, bytearray()

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        if (head_ends := self._received.find(b"\r\n\r\n")) < 0:
            return
        head = bytes(self._received[:head_ends])
        length = _LENGTH.search(head)
        if len(self._received) < head_ends + 4 + int(length[1] if length else 0):
            return
        delay, body = self._answers.to(head, bytes(self._received[head_ends + 4 :]))
        self._received.clear()
        reply = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
        asyncio.get_running_loop().call_later(delay, self.transport.write, reply)


def _serve(script: Script, ports: Connection) -> None:
    async def serve() -> None:
        answers, loop = _Answers(script), asyncio.get_running_loop()
        tls = None
        if script.certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(script.certificate)
        servers = [
            await loop.create_server(lambda: _Http(answers), "127.0.0.1", 0, ssl=context, backlog=1024)
            for context in (None, tls)
        ]
        ports.send([server.sockets[0].getsockname()[1] for server in servers])
        # Until the benchmark closes its end, or dies.
        await loop.run_in_executor(None, ports.poll, None)

    asyncio.run(serve())


@dataclass(frozen=True)
class Stub:
    url: str
    tls_url: str

    def take_counts(self) -> Counter[str]:
        """What has been asked of it since the last call."""
        return Counter(urllib3.request("GET", f"{self.url}/counts").json())


@contextmanager
def running(script: Script) -> Iterator[Stub]:
    processes = get_context("spawn")
    ours, theirs = processes.Pipe()
    process = processes.Process(target=_serve, args=(script, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        plain, tls = ours.recv()
        yield Stub(f"http://127.0.0.1:{plain}", f"https://127.0.0.1:{tls}")
    finally:
        ours.close()
        process.join()
