"""The runs table: one idempotency record for each ticket. The records are also the task's history.

Each record carries its holder's token, so a resent write is recognised and nobody can erase another's record.
A claim that a dead executor leaves behind lapses with its lease, and is then taken over. That is the one
way in which a delivery can repeat.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from duetime.config.settings import Settings
from duetime.model.outcome import Outcome
from duetime.model.state import Hint
from duetime.model.times import SECOND, millis
from duetime.storage.dynamo import (
    URGENT_WAITS_MS,
    Dynamo,
    Item,
    Key,
    Value,
    Write,
    WriteResult,
    number,
    require_no_error,
    text,
)

ID = "id"
SORT = "key"
TTL = "ttl"
OWNER = "owner"
LEASE = "lease"
TAKEOVERS = "takeovers"
OUTCOME = "outcome"
ERASED = "erased"
ALONE = "alone"
READS_AT = "readsAt"

OUTCOME_JSON = TypeAdapter(Outcome)
# This covers a request that is still on the wire when Lambda stops the holder, and skew between executors.
LEASE_MARGIN_MS = 2 * SECOND
# The clocks of DynamoDB and of the executors are taken to agree this well.
CLOCK_MARGIN_MS = 500
# Ticket keys start with a digit; the table's other items start with a letter.
_AFTER_TICKETS = ":"


@dataclass(frozen=True)
class Record:
    id: str
    ticket: str
    owner: str
    lease: int
    takeovers: int
    alone: int
    outcome: Outcome | None  # This is None until the record is completed.
    reads_at: int = 0  # The holder of a claim that was made ahead reads the row no earlier than this.

    def reads_after(self, aws_time: int) -> bool:
        """Whether its holder is sure to see what had been written to the row by that time."""
        return self.outcome is None and self.reads_at > aws_time + CLOCK_MARGIN_MS

    @classmethod
    def of(cls, item: Item) -> "Record":
        return cls(
            id=item[ID]["S"],
            ticket=item[SORT]["S"],
            owner=item[OWNER]["S"],
            lease=int(item[LEASE]["N"]) if LEASE in item else 0,
            takeovers=int(item[TAKEOVERS]["N"]) if TAKEOVERS in item else 0,
            alone=int(item[ALONE]["N"]) if ALONE in item else 0,
            outcome=OUTCOME_JSON.validate_json(item[OUTCOME]["S"]) if OUTCOME in item else None,
            reads_at=int(item[READS_AT]["N"]) if READS_AT in item else 0,
        )


class Claim(NamedTuple):
    hint: Hint
    owner: str
    takeovers: int = 0
    died_alone: int = 0  # So many executors died while they were running nothing but this ticket.


@dataclass
class ClaimResults:
    won: list[Claim] = field(default_factory=list)
    completed: list[tuple[Hint, Outcome]] = field(default_factory=list)
    lapsed: list[tuple[Hint, Record]] = field(default_factory=list)
    taken: list[Hint] = field(default_factory=list)  # Another executor holds these.
    failed: list[tuple[Hint, Exception]] = field(default_factory=list)


class RunStore:
    def __init__(self, dynamo: Dynamo, settings: Settings) -> None:
        self._dynamo = dynamo
        self._table, self._retention_ms = settings.runs_table, millis(settings.retention)

    def items_after(self, partition: str, sort: str, page_size: int) -> Iterator[Item]:
        """The items of one of the scheduler's own partitions whose sort keys follow this one, in order."""
        table, start = self.key(partition, sort)
        return self._dynamo.query(
            TableName=table,
            ConsistentRead=True,
            KeyConditionExpression="#id = :id AND #key > :after",
            ExpressionAttributeNames={"#id": ID, "#key": SORT},
            ExpressionAttributeValues={":id": start[ID], ":after": start[SORT]},
            Limit=page_size,
        )

    def key(self, task_id: str, sort_key: str) -> Key:
        return self._table, {ID: text(task_id), SORT: text(sort_key)}

    def expiry(self, counted_from: int = 0) -> Item:
        return {TTL: number((max(self._dynamo.host.now(), counted_from) + self._retention_ms) // SECOND)}

    def deletion_mark(self, task_id: str, position: str) -> Key:
        return self.key(task_id, f"deletion#{position}")

    def marking(self, task_id: str, position: str) -> Write:
        return Write("insert", *self.deletion_mark(task_id, position), self.expiry())

    def read(self, tickets: Sequence[tuple[str, str]], *, consistent: bool = True) -> list[Record | None]:
        items = self._dynamo.read([self.key(task_id, ticket) for task_id, ticket in tickets], consistent=consistent)
        return [Record.of(item) if item else None for item in items]

    def history(self, task_id: str, limit: int) -> list[Record]:
        """The latest records, oldest first."""
        return [*islice(self._query(task_id, 0, ScanIndexForward=False, Limit=limit), limit)][::-1]

    def since(self, task_id: str, due_from: int) -> Iterator[Record]:
        return self._query(task_id, due_from)

    def without_unread(self, records: Sequence[Record]) -> list[Record]:
        """Leave out the claims whose holders have yet to read their rows. The caller's clock may be wrong."""
        ahead = next((record for record in records if record.reads_after(0)), None)
        now = self._dynamo.latest_time(self.key(ahead.id, ahead.ticket)) if ahead else None
        return [record for record in records if not (now and record.reads_after(now))]

    def take(self, hints: Sequence[Hint], until: int) -> ClaimResults:
        """`until` is when Lambda will stop the caller at the latest."""
        owner = self._dynamo.host.token()
        claims = [Claim(hint, owner) for hint in hints]
        writes = [
            Write("insert", *self._key_of(claim), self._lease(claim, until) | _reading_time(claim.hint))
            for claim in claims
        ]
        return self._acquire(claims, writes)

    def take_over(self, lapsed: Sequence[tuple[Hint, Record]], until: int, *, alone: bool) -> ClaimResults:
        owner, claims, writes = self._dynamo.host.token(), [], []
        for hint, record in lapsed:
            claims.append(claim := Claim(hint, owner, record.takeovers + 1, record.alone))
            values = self._lease(claim, until) | {
                TAKEOVERS: number(claim.takeovers),
                ALONE: number(record.alone + alone),
            }
            writes.append(Write("update", *self._key_of(claim), values, expect=_held_by(record.owner)))
        return self._acquire(claims, writes)

    def complete(self, outcomes: Sequence[tuple[Claim, Outcome, int]]) -> list[WriteResult]:
        """Each comes with the time from which its retention counts. An erased task's record refuses any text."""

        def write(claim: Claim, outcome: Outcome, kept_from: int) -> Write:
            values = {OUTCOME: text(OUTCOME_JSON.dump_json(outcome, exclude_defaults=True).decode())}
            guard = _held_by(claim.owner) | ({ERASED: None} if outcome.holds_text else {})
            return Write("update", *self._key_of(claim), values | self.expiry(kept_from), [LEASE], guard)

        return self._dynamo.write([write(*entry) for entry in outcomes])

    def erase(self, records: Sequence[Record]) -> None:
        """Delete the records that hold a user's text, and mark claims so that they cannot come to hold any.

        A claim itself stays, because a later cancel must still see that a run is in flight.
        """
        claims = [(record.id, record.ticket) for record in records if record.outcome is None]
        require_no_error(
            self._dynamo.write([Write("update", *self.key(*claim), {ERASED: number(1)}) for claim in claims])
        )
        # A claim may have been completed just before its mark.
        with_text = [r for r in (*records, *self.read(claims)) if r and r.outcome and r.outcome.holds_text]
        require_no_error(self._dynamo.write([Write("delete", *self.key(r.id, r.ticket)) for r in with_text]))

    def release(self, claims: Sequence[Claim], *, keeps_deaths: bool = False) -> list[WriteResult]:
        """With `keeps_deaths`, a claim that was taken over is lapsed again. So a deadly task in a line still fails."""

        def write(claim: Claim) -> Write:
            if not (keeps_deaths and claim.takeovers):
                return Write("delete", *self._key_of(claim), expect=_held_by(claim.owner))
            before = {LEASE: number(0), TAKEOVERS: number(claim.takeovers - 1), ALONE: number(claim.died_alone)}
            return Write("update", *self._key_of(claim), before, expect=_held_by(claim.owner))

        return self._dynamo.write([*map(write, claims)])

    def _query(self, task_id: str, due_from: int, **options: Any) -> Iterator[Record]:
        items = self._dynamo.query(
            TableName=self._table,
            ConsistentRead=True,
            KeyConditionExpression="#id = :id AND #key BETWEEN :from AND :to",
            ExpressionAttributeNames={"#id": ID, "#key": SORT},
            ExpressionAttributeValues={
                ":id": text(task_id),
                ":from": text(f"{due_from:014d}"),
                ":to": text(_AFTER_TICKETS),
            },
            **options,
        )
        return map(Record.of, items)

    def _key_of(self, claim: Claim) -> Key:
        return self.key(claim.hint.id, claim.hint.ticket)

    def _lease(self, claim: Claim, until: int) -> Item:
        lease = max(until, self._dynamo.host.now()) + LEASE_MARGIN_MS
        return {OWNER: text(claim.owner), LEASE: number(lease)} | self.expiry()

    def _acquire(self, claims: list[Claim], writes: list[Write]) -> ClaimResults:
        written = list(zip(claims, self._dynamo.write(writes, URGENT_WAITS_MS), strict=True))
        results = ClaimResults(won=[claim for claim, write in written if write.applied])
        # A write that was refused, or that failed, may have landed all the same. Only the record can tell.
        doubtful = [(claim, write) for claim, write in written if not write.applied]
        try:
            records = self.read([(claim.hint.id, claim.hint.ticket) for claim, _ in doubtful])
        except Exception as error:
            results.failed = [(claim.hint, error) for claim, _ in doubtful]
            return results
        for (claim, write), record in zip(doubtful, records, strict=True):
            if record is None and write.error:
                results.failed.append((claim.hint, write.error))
            elif record and record.outcome:
                results.completed.append((claim.hint, record.outcome))
            elif record and record.owner == claim.owner:
                results.won.append(claim)
            elif record and record.lease < self._dynamo.host.now():
                results.lapsed.append((claim.hint, record))
            else:  # Where there is no record, its holder released it a moment ago.
                results.taken.append(claim.hint)
        return results


def _reading_time(hint: Hint) -> Item:
    return {READS_AT: number(hint.read_at)} if hint.read_at else {}


def _held_by(owner: str) -> dict[str, Value | None]:
    return {OWNER: text(owner), OUTCOME: None}
