"""Gives each message for `endpoint:NAME` the endpoint as it is now, and its secrets. The send then needs no I/O."""

from collections.abc import Sequence
from dataclasses import replace

from duetime.engine.decisions import Complete, Decision, Leave, Send
from duetime.engine.services import Services
from duetime.errors import InvalidInput, SecretsUnreadable
from duetime.model.endpoint import Endpoint, Secrets
from duetime.model.outcome import Reply
from duetime.model.target import ENDPOINT
from duetime.targets.addresses import check_endpoint
from duetime.targets.driver import failure

Found = tuple[Endpoint, Secrets] | Reply | Exception


def with_endpoints(services: Services, decisions: Sequence[Decision]) -> list[Decision]:
    """The decisions keep their order. Whether an endpoint is disabled is not looked at here."""
    names = [_name_needed(decision) for decision in decisions]
    if not any(names):
        return [*decisions]
    found, now = _look_up(services, [*dict.fromkeys(filter(None, names))]), services.host.now()
    return [
        _decide(decision, found[name], now) if name and isinstance(decision, Send) else decision
        for decision, name in zip(decisions, names, strict=True)
    ]


def _name_needed(decision: Decision) -> str | None:
    return (
        decision.message.target.name
        if isinstance(decision, Send) and decision.message.target.kind is ENDPOINT
        else None
    )


def _look_up(services: Services, names: list[str]) -> dict[str, Found]:
    try:
        endpoints = services.store.endpoints.read(names)
        return {name: _with_secrets(services, name, endpoints.get(name)) for name in names}
    except Exception as error:
        return dict.fromkeys(names, error)


def _with_secrets(services: Services, name: str, endpoint: Endpoint | None) -> Found:
    if endpoint is None:
        return failure(f"There is no endpoint {name!r}. Put it, and retry the task.", lasting=True)
    try:
        secrets = services.store.endpoint_key.cipher().decrypt(endpoint)
        check_endpoint(endpoint, services.settings)
    except SecretsUnreadable as error:
        return failure(str(error), lasting=False)
    except InvalidInput as error:
        return failure(str(error), lasting=True)
    return endpoint, secrets


def _decide(send: Send, found: Found, now: int) -> Decision:
    if isinstance(found, Exception):
        return Leave(send.claimed, found)
    if isinstance(found, Reply):
        return Complete(send.claimed, found, now, now)
    endpoint, secrets = found
    return send._replace(message=replace(send.message, endpoint=endpoint, secrets=secrets))
