"""What an import prints. Lists are streamed from disk, however long they are."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from duetime.model.redaction import masked
from duetime.model.state import TaskState
from duetime.model.times import iso
from duetime.transfer.export import json_text, request_for
from duetime.transfer.importer import Finding, Import


def preview(task: TaskState, created: bool) -> str:
    """A task as `export` would write it, with its state and no credentials. One file always gives one preview."""
    options = request_for(task, now=0)
    if "target_options" in options:
        options["target_options"] = masked(options["target_options"])
    if task.series and task.series.start == task.origin.created_at:
        del options["start"]
    return json_text({"id": task.id, "status": task.status, "due_at": iso(task.due), "created": created, **options})


def summary(job: Import, *, refused: bool) -> str:
    dry_run = job.policy.dry_run
    if refused:
        remedy = " --skip-invalid stores the rest." if job.new else ""
        rows = counted(job.rows, "row")
        verb = "would be" if dry_run else "was"
        return f"Nothing {verb} stored: {len(job.errors):,} of {rows} cannot be used.{remedy}"
    stored = f"Would store {counted(job.new, 'task')}" if dry_run else f"Stored {counted(job.created, 'task')}"
    stored += f", {job.replacing:,} of them over another" if dry_run and job.replacing else ""
    others = {"there already": job.unchanged, "left out": len(job.errors)}
    return "; ".join([stored, *(f"{count:,} {label}" for label, count in others.items() if count)]) + "."


def findings(job: Import, limit: int | None) -> Iterator[str]:
    for found in (job.warnings, job.errors):
        yield from (f"{place}: {message}" for place, message in islice(found, limit))
        if limit is not None and len(found) > limit:
            yield f"... and {len(found) - limit:,} more. --json lists them all."


def as_json(job: Import, facts: Mapping[str, Any], previews: Iterable[str]) -> Iterator[str]:
    """The pieces of one JSON object."""
    dry_run = job.policy.dry_run
    counts = {"created": job.new if dry_run else job.created, "unchanged": job.unchanged, "dry_run": dry_run}
    yield json.dumps({**counts, **facts})[:-1]
    lists = {"errors": map(_finding, job.errors), "warnings": map(_finding, job.warnings)}
    for name, items in {**lists, **({"tasks": previews} if dry_run else {})}.items():
        yield f', "{name}": '
        yield from json_array(items)
    yield "}\n"


def json_array(items: Iterable[str]) -> Iterator[str]:
    yield "["
    for position, item in enumerate(items):
        yield f",\n{item}" if position else f"\n{item}"
    yield "]"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _finding(finding: Finding) -> str:
    (line, schedule), message = finding
    return json.dumps({"line": line, **({"schedule": schedule} if schedule else {}), "message": message})
