"""How often and how soon a failed attempt is repeated."""

from datetime import timedelta

from pydantic import BaseModel, ConfigDict, Field

from duetime.model.digest import stable_number
from duetime.model.times import Duration, millis

JITTER_FRACTION = 0.25


class Retry(BaseModel):
    """The defaults wait 5 s, 15 s, 45 s and so on up to 6 h: about 30 hours in all."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    attempts: int = Field(default=13, ge=1, le=1000, description="Attempts in all, the first included.")
    backoff: Duration = Field(default=timedelta(seconds=5), description="The wait after the first failure.")
    factor: float = Field(default=3, ge=1, le=10, description="How much longer each further wait is.")
    max_backoff: Duration = Field(default=timedelta(hours=6), description="The longest wait, before jitter.")

    def wait(self, failures: int, seed: str) -> int:
        """The wait in ms. Jitter comes from the seed, so that every executor reaches the same time."""
        backoff = millis(self.backoff)
        grown = min(backoff * self.factor ** min(failures - 1, 64), max(backoff, millis(self.max_backoff)))
        return int(grown * (1 + JITTER_FRACTION * stable_number(1000, seed, failures) / 1000))

    def period(self, seed: str) -> int:
        """All of the waits together."""
        return sum(self.wait(failures, seed) for failures in range(1, self.attempts))


DEFAULT_RETRY = Retry()
