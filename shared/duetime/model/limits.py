"""How fast, and how many at once, deliveries may go. A task, a stack's target and an endpoint all take these."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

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
