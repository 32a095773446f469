"""Keeps credentials out of what users are shown, and a receiver's words out of logs."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, unquote_plus

HIDDEN = "[hidden]"
MAX_REPLY_CHARACTERS = 200

_REPLY_FOLLOWS = " The reply began: "
_CREDENTIAL_NAME = re.compile(r"auth|token|secret|key|pass|pwd|cred|cookie|session|sig|jwt|hmac|bearer", re.IGNORECASE)
_CREDENTIAL_VALUE = re.compile(r"\s*(bearer|basic|token) ", re.IGNORECASE)
# A shorter part of a header, such as the word Bearer, is no secret by itself.
_LONG_PART = re.compile(r'[^\s,;="]{8,}')


def is_credential(name: str, value: str) -> bool:
    return bool(_CREDENTIAL_NAME.search(name) or _CREDENTIAL_VALUE.match(value))


def is_credential_parameter(name: str, value: str) -> bool:
    return name.lower() == "code" or is_credential(name, value)  # Azure Functions calls its key `code`.


def credentials_in(url: str) -> list[str]:
    """The secret values in an address's query, both as they are sent and as a receiver reads them."""
    pairs = (pair.partition("=") for pair in url.partition("?")[2].split("&"))
    return [
        form
        for name, _, value in pairs
        if is_credential_parameter(name, value)
        for form in (value, unquote_plus(value))
    ]


def masked(target_options: dict[str, Any]) -> dict[str, Any]:
    if not (headers := _headers_of(target_options)):
        return target_options
    shown = {name: HIDDEN if is_credential(name, str(value)) else value for name, value in headers.items()}
    return target_options | {"headers": shown}


def unmasked(given: Any, stored: Mapping[str, Any]) -> Any:
    """Options that were read, changed and handed back keep the values that were hidden from their reader."""
    if not (headers := _headers_of(given)):
        return given
    true = _headers_of(stored)
    return {**given, "headers": {n: true.get(n, value) if value == HIDDEN else value for n, value in headers.items()}}


def holds_mask(target_options: Mapping[str, Any]) -> bool:
    return HIDDEN in _headers_of(target_options).values()


def _headers_of(target_options: Any) -> Mapping[str, Any]:
    headers = target_options.get("headers") if isinstance(target_options, Mapping) else None
    return headers if isinstance(headers, Mapping) else {}


def redacted(text: str, credentials: Iterable[str]) -> str:
    """Receivers often quote the credential that they refuse: whole or in part, and perhaps escaped."""
    parts = {part for value in credentials for part in (value.strip(), *value.split()[-1:], *_LONG_PART.findall(value))}
    in_json = {json.dumps(part)[1:-1] for part in parts}
    forms = parts | in_json | {part.replace("/", "\\/") for part in in_json} | {quote(part, safe="") for part in parts}
    found = sorted((form for form in forms if form and form in text), key=len, reverse=True)
    # A short value may be a part of any word by chance.
    patterns = [re.escape(form) if _LONG_PART.search(form) else rf"(?<!\w){re.escape(form)}(?!\w)" for form in found]
    return re.sub("|".join(patterns), HIDDEN, text) if found else text


def with_reply_text(error: str, text: str) -> str:
    """The error's own sentences come first and never vary, so that errors can be grouped by them."""
    words = "".join(c if c.isprintable() else " " for c in " ".join(text.split())[:MAX_REPLY_CHARACTERS]).strip()
    return f"{error}{_REPLY_FOLLOWS}{words}" if words else error


def without_reply_text(error: str) -> str:
    """A reply may quote the payload. So only this much may be logged, or kept where `erase` does not reach."""
    return error.partition(_REPLY_FOLLOWS)[0]
