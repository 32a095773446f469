"""An endpoint: a named webhook with secrets and limits of its own, which is made at run time."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from duetime.errors import InvalidInput
from duetime.model.limits import Limits

# Each adds a signature to every request.
MAX_OLD_KEYS = 9


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    name: str
    url: str = field(repr=False)  # Its path may hold a token.
    limits: Limits
    created_at: int
    enabled_at: int  # It was made, last enabled or given a new URL then.
    disabled_at: int | None = None
    disabled_reason: str | None = None
    sigv4: bool = False
    encrypted: str = field(default="", repr=False)  # This holds its `Secrets`.
    # These two describe the secrets, so that a listing needs no key.
    header_names: tuple[str, ...] = ()
    old_keys_until: int = 0

    @property
    def disabled(self) -> bool:
        return self.disabled_at is not None


class OldKey(NamedTuple):
    key: str
    until: int


@dataclass(frozen=True, repr=False)
class Secrets:
    key: str
    old_keys: tuple[OldKey, ...] = ()
    headers: dict[str, str] = field(default_factory=dict)

    def signing_keys(self, now: int) -> list[str]:
        return [self.key, *(old.key for old in self.old_keys if old.until > now)]

    def rotated(self, key: str, now: int, overlap: int) -> "Secrets":
        """Earlier keys keep their time, so that a repeated rotation does not cut off a receiver that has the first."""
        earlier = (OldKey(self.key, now + overlap), *self.old_keys)
        kept = [OldKey(k, min(until, now + overlap)) for k, until in earlier if k != key and overlap and until > now]
        if len(kept) > MAX_OLD_KEYS:
            raise InvalidInput(f"{MAX_OLD_KEYS} earlier secrets still sign. Wait, or end them with an overlap of 0.")
        return replace(self, key=key, old_keys=tuple(kept))


def disabled(endpoint: Endpoint, reason: str, now: int) -> Endpoint:
    return endpoint if endpoint.disabled else replace(endpoint, disabled_at=now, disabled_reason=reason)


def enabled(endpoint: Endpoint, now: int) -> Endpoint:
    return replace(endpoint, disabled_at=None, disabled_reason=None, enabled_at=now) if endpoint.disabled else endpoint
