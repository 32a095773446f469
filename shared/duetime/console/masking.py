"""Hides the credentials in an address. The API's views have hidden those in headers already."""

import re

from duetime.errors import InvalidInput
from duetime.model.redaction import HIDDEN, is_credential_parameter

_PARAMETER = re.compile(r"(?<=[?&])([^=&]*)=([^&]+)")
_USER = re.compile(r"(?<=://)[^/?]*@")
_SITE = re.compile(r"[^/]*//[^/?]*")


def masked_address(address: str) -> str:
    return _PARAMETER.sub(
        lambda found: f"{found[1]}={HIDDEN}" if is_credential_parameter(*found.groups()) else found[0],
        _USER.sub(f"{HIDDEN}@", address),
    )


def unmasked_address(given: str, stored: str) -> str:
    """An edited address keeps the values that were hidden from its editor, unless it now names another site."""
    if HIDDEN not in given:
        return given
    true = dict(_PARAMETER.findall(stored)) if _SITE.findall(given)[:1] == _SITE.findall(stored)[:1] else {}
    restored = _PARAMETER.sub(
        lambda found: f"{found[1]}={true.get(found[1], HIDDEN) if found[2] == HIDDEN else found[2]}", given
    )
    if HIDDEN in restored and HIDDEN not in stored:
        raise InvalidInput(f"A hidden value does not follow to another site, name or task. Type it over {HIDDEN}.")
    return restored
