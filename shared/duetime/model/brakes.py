"""Brakes hold deliveries during an incident: to one target, to those matching a pattern, or to all."""

from pydantic import BaseModel, ConfigDict, Field

from duetime.model.gates import Cause, gate_key
from duetime.model.patterns import matches

EVERYTHING = "*"


class Brakes(BaseModel):
    """Patterns, each with the time at which it was applied or lifted. Fields of a later version are kept."""

    model_config = ConfigDict(frozen=True, extra="allow")

    applied: dict[str, int] = Field(default_factory=dict)
    lifted: dict[str, int] = Field(default_factory=dict)  # A pattern stays here until a tick has listed its line.
    # This is read with the brakes, so that an executor learns of a changed calendar with no request of its own.
    calendars_version: str = Field(default="", exclude=True)

    @property
    def keys_applied(self) -> set[str]:
        return set(map(brake_key, self.applied))

    def holding(self, target: str) -> str | None:
        """The key of a brake that holds this target."""
        return next((brake_key(pattern) for pattern in self.applied if matches(pattern, target)), None)

    def apply(self, pattern: str, now: int) -> "Brakes":
        return self._with({pattern: now} | self.applied, _without(self.lifted, pattern))

    def lift(self, pattern: str, now: int) -> "Brakes":
        if pattern not in self.applied:
            return self
        return self._with(_without(self.applied, pattern), self.lifted | {pattern: now})

    def forget(self, pattern: str, lifted_at: int) -> "Brakes":
        if self.lifted.get(pattern) != lifted_at:
            return self
        return self._with(self.applied, _without(self.lifted, pattern))

    def _with(self, applied: dict[str, int], lifted: dict[str, int]) -> "Brakes":
        return self.model_copy(update={"applied": applied, "lifted": lifted})


def brake_key(pattern: str) -> str:
    return gate_key(Cause.BRAKE, pattern)


def _without(patterns: dict[str, int], pattern: str) -> dict[str, int]:
    return {other: at for other, at in patterns.items() if other != pattern}
