"""Webhooks, to an address or to an endpoint, signed as Standard Webhooks describes."""

import json
import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Literal, NamedTuple

from pydantic import Field
from standardwebhooks import Webhook

from duetime.config.settings import HeaderName, Settings
from duetime.errors import InvalidInput
from duetime.model.outcome import Reply
from duetime.model.redaction import credentials_in, is_credential
from duetime.model.target import WEBHOOK, Target
from duetime.model.times import SECOND, Duration, format_duration, to_datetime
from duetime.model.validation import written_as
from duetime.targets import sigv4
from duetime.targets.addresses import check_address
from duetime.targets.connections import Connections, UnusableSecret
from duetime.targets.driver import Driver, Message, TargetOptions, failure
from duetime.targets.http import AddressRefused
from duetime.targets.webhook_replies import reply_for

# The error of a 410 starts with this.
GONE = "HTTP 410."

RESERVED_HEADERS = re.compile(r"host|content-length|transfer-encoding|connection|webhook-.*", re.IGNORECASE)
SIGNING_KEY = re.compile(r"(whsec_)?([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2,3}={0,2})?")
_HEADER_VALUE = r"^[\x20-\x7e]{1,4096}$"
_JSON_TYPE = re.compile(r"\s*[^/]+/([^;]*\+|x-)?json\s*(;.*)?", re.IGNORECASE)
_SURROGATE = re.compile(r"[\ud800-\udfff]")

Headers = Annotated[
    dict[HeaderName, Annotated[str, written_as(_HEADER_VALUE, "one line of ASCII text")]], Field(max_length=16)
]


class WebhookOptions(TargetOptions):
    method: Literal["POST", "PUT", "PATCH", "GET", "DELETE"] = "POST"
    headers: Headers = Field(default={})
    timeout: Duration = timedelta(seconds=15)


class _Access(NamedTuple):
    """Where a message goes, and what it is authenticated with."""

    url: str
    signing_keys: list[str]
    secret_headers: dict[str, str]
    sigv4_resource: str | None


def body_of(message: Message[WebhookOptions]) -> str:
    options, payload = message.options, message.task.spec.payload
    if options.method in ("GET", "DELETE") and payload == "null":
        return ""  # Many servers refuse these with a body.
    types = [value for name, value in options.headers.items() if name.lower() == "content-type"]
    is_text = message.task.options.raw and payload.startswith('"') and types and not _JSON_TYPE.fullmatch(types[-1])
    if is_text and _SURROGATE.search(text := json.loads(payload)):
        raise InvalidInput("The payload holds half of a surrogate pair, which UTF-8 cannot carry. Remove it.")
    return str(text) if is_text else message.body


def check(message: Message[WebhookOptions], settings: Settings) -> None:
    if message.target.kind is WEBHOOK:
        check_address(message.target.text, settings.local)
    if reserved := next(filter(RESERVED_HEADERS.fullmatch, message.options.headers), None):
        raise InvalidInput(f"The header {reserved!r} is set by duetime. Remove it from target_options.")
    if not timedelta(0) < message.options.timeout <= settings.delivery_timeout:
        longest = format_duration(settings.delivery_timeout)
        raise InvalidInput(f"target_options.timeout must be above 0 and at most delivery_timeout, {longest}.")


def send(connections: Connections, target: Target, messages: Sequence[Message[WebhookOptions]]) -> list[Reply]:
    [message] = messages
    body, options = message.body.encode(), message.options
    try:
        access = _by_pattern(connections, target) if target.kind is WEBHOOK else _of_endpoint(connections, message)
    except UnusableSecret as error:
        _doubt_secrets(connections, target)  # The next attempt then sees a mended secret.
        return [failure(str(error), lasting=False)]
    url, headers = access.url, _headers(message, access, connections.host.now())
    if access.sigv4_resource:
        url, headers = sigv4.signed(
            options.method, url, headers, body, access.sigv4_resource, connections.credentials()
        )
    try:
        response = connections.http.request(options.method, url, headers, body, options.timeout.total_seconds())
    except AddressRefused as refusal:
        return [failure(str(refusal), lasting=True)]
    except TimeoutError:
        return [failure(f"No answer within {format_duration(options.timeout)}.", lasting=False)]
    except OSError as error:
        return [failure(f"{type(error).__name__}: {error}", lasting=False)]
    if response.status in (401, 403):
        _doubt_secrets(connections, target)  # They may just have been rotated.
    credentials = [*access.secret_headers.values(), *(v for name, v in headers.items() if is_credential(name, v))]
    return [reply_for(target.kind, response, [*credentials, *credentials_in(url)], connections.host.now())]


def endpoint_headers(connections: Connections, message: Message[WebhookOptions]) -> dict[str, str]:
    """What a request to an endpoint would carry if it were sent now, less any SigV4 signature."""
    return _headers(message, _of_endpoint(connections, message), connections.host.now())


def _of_endpoint(connections: Connections, message: Message[WebhookOptions]) -> _Access:
    """A customer may choose the URL, so an endpoint gets none of the stack's secrets, and SigV4 only by request."""
    endpoint, secrets = message.endpoint, message.secrets
    if endpoint is None or secrets is None:
        raise UnusableSecret("The endpoint was not read before its delivery.")
    resource = connections.settings.sigv4_resource(endpoint.url) if endpoint.sigv4 else None
    return _Access(endpoint.url, secrets.signing_keys(connections.host.now()), secrets.headers, resource)


def _by_pattern(connections: Connections, target: Target) -> _Access:
    _, stack = connections.settings.for_target(target.text)
    headers = {name: _header_value(connections, reference) for name, reference in stack.secret_headers.items()}
    keys = [key for reference in stack.signing_secrets for key in _signing_keys(connections, reference)]
    return _Access(target.text, keys, headers, connections.settings.sigv4_resource(target.text))


def _doubt_secrets(connections: Connections, target: Target) -> None:
    if target.kind is WEBHOOK:
        _, stack = connections.settings.for_target(target.text)
        connections.expire_secrets([*stack.signing_secrets, *stack.secret_headers.values()])


def _headers(message: Message[WebhookOptions], access: _Access, now: int) -> dict[str, str]:
    run_id, given = message.task.run_id, (*message.options.headers.items(), *access.secret_headers.items())
    headers = ({"content-type": "application/json"} if message.body else {}) | {"user-agent": "duetime"}
    headers |= {name.lower(): value for name, value in given}
    headers |= {"webhook-id": run_id, "webhook-timestamp": str(now // SECOND)}
    # During a rotation there are several keys, and the receiver accepts any one signature.
    if signatures := [Webhook(key).sign(run_id, to_datetime(now), message.body) for key in access.signing_keys]:
        headers["webhook-signature"] = " ".join(signatures)
    return headers


def _header_value(connections: Connections, reference: str) -> str:
    if not re.fullmatch(_HEADER_VALUE, value := connections.secret(reference)):
        raise UnusableSecret(f"The secret {reference} cannot be a header. Store one line of ASCII text.")
    return value


def _signing_keys(connections: Connections, reference: str) -> list[str]:
    """The library would drop what is not base64, and sign with what remains."""
    keys = connections.secret(reference).split()
    if not (keys and all(map(SIGNING_KEY.fullmatch, keys))):
        raise UnusableSecret(f"The secret {reference} is not a signing key. Store whsec_ and the key in base64.")
    return keys


DRIVER = Driver(options=WebhookOptions, send=send, check=check, body=body_of)
