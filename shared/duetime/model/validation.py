"""Turns pydantic's findings into one message that names each field and never quotes a payload or a credential."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ValidationError
from pydantic_core import ErrorDetails

from duetime.errors import InvalidInput

Model = TypeVar("Model", bound=BaseModel)

MAX_FINDINGS = 5

# Whatever is given for these may be a credential, in whatever shape it comes.
_MAY_HOLD_SECRETS = {"target_options", "headers", "secret_headers", "secret", "signing_secrets", "url"}
_HEADERS = {"headers", "secret_headers"}
# A key of any other form may be a whole header line, or a token.
_OPTION_NAME = re.compile(r"[a-z_]{1,30}\d?|[A-Z][a-z]{0,15}(-[A-Z][a-z]{0,15}){0,3}")


def validate(model: type[Model], fields: Mapping[str, Any], within: str = "") -> Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        # A finding's traceback leads to this frame. Keeping one in a variable here would make a cycle of garbage.
        message = " ".join(_explain(model, found, within) for found in error.errors(include_url=False)[:MAX_FINDINGS])
    raise InvalidInput(message)


def written_as(pattern: str, words: str) -> AfterValidator:
    """Holds text to a pattern, and explains a refusal in words."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"It must be {words}.")
        return text

    return AfterValidator(check)


def _options_of(model: type[BaseModel], path: list[str]) -> list[str]:
    """The fields of the model, or of an optional one within it."""
    if not path:
        return list(model.model_fields)
    kinds = get_args(model.model_fields[path[0]].annotation) if len(path) == 1 else ()
    return [name for kind in kinds for name in getattr(kind, "model_fields", ())]


def _explain(model: type[BaseModel], finding: ErrorDetails, within: str) -> str:
    location = [str(part)[:80] for part in finding["loc"]]
    path = [within, *location] if within else location
    name, message = ".".join(path), finding["msg"].removeprefix("Value error, ")
    if among_headers := next((n + 1 for n, part in enumerate(path[:-1]) if part in _HEADERS), 0):
        wrong = "a header's name" if path[-1] == "[key]" else "a header's value"
        named = among_headers + bool(_OPTION_NAME.fullmatch(path[among_headers]))
        return f"{'.'.join(path[:named])}: {wrong} cannot be used. {message.rstrip('.')}."
    if finding["type"] in ("extra_forbidden", "invalid_key") and within and not _OPTION_NAME.fullmatch(location[-1]):
        return f"{within} has a key that is not an option. Use {', '.join(model.model_fields)}."
    if finding["type"] == "extra_forbidden":
        known = _options_of(model, location[:-1])
        close = get_close_matches(location[-1], known, n=1)
        hint = f" Did you mean {close[0]}?" if close else f" Use {', '.join(known)}." if known else ""
        return f"{name} is not an option.{hint}"
    if finding["type"] == "missing":
        return f"{name} is required."
    if finding["type"] == "value_error":
        return f"{name.removesuffix('.[key]')}: {message}" if name else message
    if finding["type"] == "model_type":  # pydantic would name one of our classes.
        finding = finding | {"msg": "Input should be an object of options"}
    value = finding["input"]
    is_short = isinstance(value, str | float) or (isinstance(value, int) and value.bit_length() < 256)
    quotable = is_short and _MAY_HOLD_SECRETS.isdisjoint(location)
    if not quotable and finding["type"].startswith("string_") and isinstance(value, str):
        return f"{name}: {finding['msg']}."
    shown = f"{value!r:.80}" if quotable else type(value).__name__
    return f"{name}: {finding['msg']}, not {shown}."
