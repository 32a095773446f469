"""What has been done through this console. A change to many tasks is counted first, and runs in the background."""

import threading
from collections import deque
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from duetime.api.operation import Fields
from duetime.console.stack import Stack
from duetime.errors import DuetimeError, InvalidInput
from duetime.model.times import MINUTE
from duetime.platform.aws import describe
from duetime.tasks.bulk import BulkReport
from duetime.tasks.matching import DONE

MAX_ENTRIES = 200
# An older count says too little about what would now be changed.
COUNT_LASTS_MS = 10 * MINUTE


class Entry(NamedTuple):
    at: int
    sentence: str
    job: str | None


class _Stopped(Exception):
    pass


@dataclass
class Job:
    id: str
    fields: Fields
    state: Literal["counting", "counted", "running", "done", "stopped", "failed"] = "counting"
    count: int = 0
    counted_at: int = 0
    confirmed: bool = False
    stopping: bool = False
    report: BulkReport = field(default_factory=BulkReport)
    problem: str | None = None

    @property
    def busy(self) -> bool:
        return self.state in ("counting", "running")


class Activity:
    def __init__(self, stack: Stack) -> None:
        self.entries: deque[Entry] = deque(maxlen=MAX_ENTRIES)
        self.jobs: dict[str, Job] = {}
        self._stack, self._lock = stack, threading.Lock()

    def note(self, sentence: str, job: Job | None = None) -> None:
        self.entries.appendleft(Entry(self._stack.host.now(), sentence, job.id if job else None))

    def job(self, job_id: str) -> Job:
        if job_id not in self.jobs:
            raise InvalidInput("This console knows of no such change. It forgets them when it stops.")
        return self.jobs[job_id]

    def count(self, fields: Fields) -> Job:
        job = Job(self._stack.host.token(), fields)
        with self._lock:
            idle = [old.id for old in self.jobs.values() if not old.busy][:-MAX_ENTRIES]
            self.jobs = {id: old for id, old in self.jobs.items() if id not in idle} | {job.id: job}
        self._stack.host.spawn(self._work, job)
        return job

    def confirm(self, job: Job) -> None:
        with self._lock:  # A second click must not run it twice.
            if job.state != "counted":
                raise InvalidInput(f"This change is {job.state}, so it cannot be started.")
            if self._stack.host.now() - job.counted_at > COUNT_LASTS_MS:
                raise InvalidInput("The count is over ten minutes old. Count again.")
            job.state, job.confirmed, job.stopping = "running", True, False
        self._stack.host.spawn(self._work, job)

    def _work(self, job: Job) -> None:
        def on_progress(report: BulkReport) -> None:
            if job.confirmed:
                job.report = report
            else:
                job.count = report.matched
            if job.stopping:
                raise _Stopped

        try:
            self._stack.change_matching(job.fields | {"dry_run": not job.confirmed}, on_progress)
        except _Stopped:
            job.state = "stopped"
        except Exception as error:
            job.problem = str(error) if isinstance(error, DuetimeError) else f"The console failed: {describe(error)}."
            job.state = "failed"
        else:
            job.counted_at = self._stack.host.now()
            job.state = "done" if job.confirmed else "counted"
        if job.confirmed:
            changed, ending = job.report.changed, "" if job.state == "done" else f" or more, and then {job.state}"
            self.note(f"{DONE[job.fields['change']]} {changed:,} task{'s' * (changed != 1)}{ending}.", job)
