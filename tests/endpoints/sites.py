"""Stands in for the customers' sites."""

import json
from typing import NamedTuple

from standardwebhooks import Webhook, WebhookVerificationError

from duetime.targets.http import Response

URL = "https://acme.example/hook"


class Request(NamedTuple):
    url: str
    headers: dict[str, str]
    body: bytes
    valid_for: list[str]  # Of the secrets that the sites know, these verified it as it arrived.


class Sites:
    def __init__(self):
        self.secrets, self.requests, self.response = [], [], Response(200, {})

    def request(self, method, url, headers, body, timeout):
        self.requests.append(Request(url, headers, body, [s for s in self.secrets if _verifies(s, body, headers)]))
        return self.response


def _verifies(secret, body, headers):
    try:
        return bool(Webhook(secret).verify(body, headers))
    except WebhookVerificationError:
        return False


def stored(runtime, name):
    table, key = runtime.services.store.endpoints.key(name)
    return json.loads(runtime.emulator.ask("dynamodb", "GetItem", TableName=table, Key=key)["Item"]["value"]["S"])


def overwrite(runtime, name, value):
    """Write an endpoint's item, as someone could who has the table but not the key."""
    table, key = runtime.services.store.endpoints.key(name)
    text = value if isinstance(value, str) else json.dumps(value)
    runtime.emulator.ask("dynamodb", "PutItem", TableName=table, Item=key | {"value": {"S": text}})
