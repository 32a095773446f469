"""A boto3 session whose requests are answered in this process."""

import os
from collections.abc import Callable
from copy import copy
from io import BytesIO
from typing import Any, cast

import boto3
import botocore.session
from botocore import UNSIGNED
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.loaders import create_loader

from duetime.local.emulator import REGION, Call, Transport

# Requests are answered before they are sent. Were one ever sent, it would go nowhere.
_NOWHERE = "http://127.0.0.1:9"
_LOADER = create_loader()


class _Body(BytesIO):
    def stream(self) -> list[bytes]:
        return [self.read()]


class _LocalSession(boto3.Session):
    transport_for: Callable[[Any], Transport]  # It is given each new client.

    def client(self, service_name: Any, region_name: str | None = None, **options: Any) -> Any:  # type: ignore[override]
        options["endpoint_url"] = _NOWHERE
        client = super().client(service_name, region_name, **options)
        service = client.meta.service_model.signing_name
        transport = self.transport_for(client)

        def answer(request: Any, **_: Any) -> AWSResponse:
            headers = {name.lower(): _text(value) for name, value in request.headers.items()}
            body = request.body.encode() if isinstance(request.body, str) else request.body or b""
            reply = transport(Call(service, request.method, request.url.removeprefix(_NOWHERE), headers, body))
            return AWSResponse(request.url, reply.status, cast(Any, reply.headers), _Body(reply.body))

        client.meta.events.register("before-send", answer)
        return client


def local_session(transport: Transport) -> boto3.Session:
    """A boto3 session that reads no profile, holds no keys and opens no connection."""
    nothing = (None, None, os.devnull, None)
    core = botocore.session.Session({"profile": (None,) * 4, "config_file": nothing, "credentials_file": nothing})
    core.register_component("data_loader", _LOADER)
    core.set_default_client_config(Config(signature_version=UNSIGNED))
    session = _LocalSession(botocore_session=core, region_name=REGION)
    session.transport_for = lambda _client: transport
    return session


def with_transports(session: boto3.Session, transport_for: Callable[[Any], Transport]) -> boto3.Session:
    """A copy of a local session, which gives each client a transport of its own."""
    twin = cast(_LocalSession, copy(session))
    twin.transport_for = transport_for
    return twin


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
