"""When a destination counts as failing, and when it may be probed. Any answer but a passing error ends its trouble."""

from dataclasses import dataclass, field, replace

from duetime.model.times import DAY, HOUR, MINUTE, SECOND

# This many different tasks must fail in a row, so that a few bad ones cannot close a gate.
FAILURES_TO_CLOSE = 10
# A slow failure holds an executor up, and so counts for more. Three of them are enough.
SLOW_FAILURE_MS, SLOW_FAILURE_WEIGHT = 3 * SECOND, 4
# Errors come back sooner than successes, so the first moments of a burst prove nothing.
MIN_TROUBLE_MS = 5 * SECOND
# The gap grows with the outage. The longest is under a minute, so that each tick finds a probe due.
FIRST_PROBE_GAP_MS, MAX_PROBE_GAP_MS = 5 * SECOND, 45 * SECOND
# A probe that has not been heard of for this long is taken to have died with its executor.
PROBE_LEASE_MS = MINUTE
# A few failures with days of quiet between them prove little.
DISABLE_AFTER_MS, DISABLE_AFTER_HOURS = 5 * DAY, 12


@dataclass(frozen=True, kw_only=True)
class Trouble:
    """A destination's failures since its last success."""

    since: int
    hours: tuple[int, ...] = ()  # These are the latest hours in which something failed.
    weights: dict[str, int] = field(default_factory=dict)  # This has a hash of each task or address that failed.
    closed_at: int | None = None
    probe: str | None = None  # This names the probe that is under way.
    probed_at: int = 0
    probe_at: int = 0

    def after_failure(self, member: str, started: int, ended: int, probe: str) -> "Trouble":
        trouble = replace(self, hours=tuple(sorted({*self.hours, ended // HOUR}))[-DISABLE_AFTER_HOURS:])
        if self.closed_at is not None:
            gap = min(max(started - self.closed_at, FIRST_PROBE_GAP_MS), MAX_PROBE_GAP_MS)
            return replace(trouble, probe=None, probe_at=started + gap) if probe == self.probe else trouble
        weights = self.weights
        if sum(weights.values()) < FAILURES_TO_CLOSE:
            weight = SLOW_FAILURE_WEIGHT if ended - started >= SLOW_FAILURE_MS else 1
            weights = weights | {member: max(weight, weights.get(member, 0))}
        if sum(weights.values()) < FAILURES_TO_CLOSE or ended - self.since < MIN_TROUBLE_MS:
            return replace(trouble, weights=weights)
        return replace(trouble, weights={}, closed_at=ended, probed_at=ended, probe_at=ended + FIRST_PROBE_GAP_MS)

    def probing(self, probe: str, now: int) -> "Trouble":
        return replace(self, probe=probe, probed_at=now, probe_at=now + PROBE_LEASE_MS)

    def lapsed(self) -> "Trouble":
        """Nothing has waited for the destination for a long while, so the next tasks may all try it."""
        return Trouble(since=self.since, hours=self.hours)

    def is_hopeless(self, now: int) -> bool:
        return len(self.hours) >= DISABLE_AFTER_HOURS and now - self.since >= DISABLE_AFTER_MS
