"""How fast, and how many at once, deliveries may go. A task, a stack's target and an endpoint all take these."""

from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from duetime.model.times import HOUR, MINUTE, SECOND

# A backlog drains up to this much slower than its limit, which leaves room for a delivery to start a little late.
RATE_MARGIN = 0.025
MAX_TOLERANCE_MS = 2 * SECOND

Count = Annotated[int, Field(ge=1, le=10_000_000)]


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    max_per_second: Annotated[float, Field(ge=1, le=100_000)] | None = Field(
        default=None, description="The most deliveries that start in any second."
    )
    max_per_minute: Count | None = Field(default=None, description="The most that start in any minute.")
    max_per_hour: Count | None = Field(default=None, description="The most that start in any hour.")
    max_in_flight: Annotated[int, Field(ge=1, le=1000)] | None = Field(
        default=None, description="The most calls that are under way at once."
    )

    @property
    def pace(self) -> "Pace | None":
        counts = {SECOND: self.max_per_second, MINUTE: self.max_per_minute, HOUR: self.max_per_hour}
        rates = {period: int(count) for period, count in counts.items() if count}
        if not (rates or self.max_in_flight):
            return None
        margins = {period: min(round(period * RATE_MARGIN), MAX_TOLERANCE_MS) for period in rates}
        return Pace(
            interval_ms=max(((period + margins[period]) / count for period, count in rates.items()), default=0),
            tolerance_ms=min([MAX_TOLERANCE_MS, *margins.values()]) - 1,
            width=self.max_in_flight,
        )


class Pace(NamedTuple):
    """Deliveries start `interval_ms` apart. The limits hold even if each is up to `tolerance_ms` late."""

    interval_ms: float
    tolerance_ms: int
    width: int | None
