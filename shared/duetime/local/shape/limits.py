"""Every delay and limit of the model. They come from AWS's documents or are assumed; none was measured on AWS."""

from dataclasses import dataclass, field

from duetime.config.file import Config
from duetime.local import stack_template
from duetime.model.times import MINUTE, SECOND
from duetime.platform.host import MAX_THREADS
from duetime.stacks import rendering

# Lambda gives a whole core at this size, and less in proportion.
MB_PER_CORE = 1769


def _template_memory_mb() -> int:
    return int(stack_template.template()["Globals"]["Function"]["MemorySize"])


@dataclass(frozen=True, kw_only=True)
class Shape:
    aws_request_ms: tuple[int, int] = (4, 12)
    site_request_ms: tuple[int, int] = (4, 12)  # A site's own work comes on top.
    slow_request_ms: int = 100
    slow_one_in: int = 200
    connect_ms: int = 15
    connection_dropped_after_ms: int = 350 * SECOND  # AWS names no time.

    cold_start_ms: int = 800
    cold_after_ms: int = 5 * MINUTE
    memory_mb: int = field(default_factory=_template_memory_mb)
    switch_interval_ms: int = 5
    threads: int = MAX_THREADS
    sockets: int = 1024

    queue_starts_with: int = 5
    queue_adds_per_second: int = 5
    queue_concurrency: int | None = None  # By default it is what a deploy would choose for the account.
    account_concurrency: int = 1000
    throttled_invoke_retry_ms: int = SECOND  # It doubles each time. AWS documents that only for asynchronous invokes.

    table_writes_per_second: int = 4000
    table_reads_per_second: int = 12_000
    key_writes_per_second: int = 1000
    key_reads_per_second: int = 3000

    stream_shards: int = 4
    stream_read_every_ms: int = 250

    @property
    def core_share(self) -> float:
        """One interpreter cannot use a second core."""
        return min(1, self.memory_mb / MB_PER_CORE)

    @property
    def queue_invocations(self) -> int:
        return self.queue_concurrency or rendering.queue_concurrency(Config(), self.account_concurrency) or 0

    def describe(self) -> str:
        rows = {
            "A request": f"{_span(self.aws_request_ms)} to AWS, {_span(self.site_request_ms)} to a site; one in "
            f"{self.slow_one_in} takes at least {self.slow_request_ms} ms. A new connection adds {self.connect_ms} ms "
            "and its measured CPU.",
            "An idle connection": f"Silently dropped after {self.connection_dropped_after_ms // SECOND} s",
            "An invocation": f"{self.cold_start_ms} ms to start cold, and cold again after "
            f"{self.cold_after_ms / MINUTE:g} idle minutes; {self.core_share:.2f} of a core ({self.memory_mb:,} MB) at "
            f"measured costs, in turns of {self.switch_interval_ms} ms; "
            f"{self.threads} threads and {self.sockets:,} sockets",
            "The queue mapping": f"{self.queue_starts_with} invocations at once, {self.queue_adds_per_second} more "
            f"each second, up to {self.queue_invocations}; back to {self.queue_starts_with} when idle",
            "The account": f"Concurrency of {self.account_concurrency:,}",
            "Each table and index": f"{self.table_writes_per_second:,} writes and {self.table_reads_per_second:,} "
            f"reads in any second; {self.key_writes_per_second:,} and {self.key_reads_per_second:,} for one key. "
            "The excess is throttled.",
            "The stream": f"{self.stream_shards} shards, read every {self.stream_read_every_ms} ms",
        }
        lines = [f"  {name:<22}{limit}" for name, limit in rows.items()]
        return "\n".join(["Simulated in virtual time, under this model of AWS. Nothing ran on AWS.", *lines])


def _span(milliseconds: tuple[int, int]) -> str:
    least, most = milliseconds
    return f"{least} ms" if least == most else f"{least} to {most} ms"
