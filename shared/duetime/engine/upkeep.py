"""What the poller of a deployed stack does beside its tick. None of it may hold the tick up, or stop it."""

from collections.abc import Callable

from duetime.config.bundled import SCHEDULES_FILE, read_bundled
from duetime.engine.services import Services
from duetime.engine.stream_checks import check_stream
from duetime.platform import metrics
from duetime.platform.aws import describe
from duetime.storage.notes import schedules_note


def keep_up(services: Services, recorder: metrics.Recorder, schedules_version: str) -> None:
    def attempt(what: str, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            services.log.error(f"{what} failed", error=describe(error))

    attempt("Applying the schedules", lambda: _apply_schedules(services, schedules_version))
    attempt("Checking the stream", lambda: check_stream(services, recorder))


def _apply_schedules(services: Services, version: str) -> None:
    """The rule names the version, and a deploy updates the rule last. So no task precedes its target's grant."""
    bundled = read_bundled(SCHEDULES_FILE)
    if version == bundled["version"] and schedules_note(services.store).read().version != version:
        from duetime.tasks.config_file import apply_file  # Few cold starts need this.

        for problem in apply_file(services.store, bundled["schedules"], bundled["calendars"]).problems:
            services.log.error("A schedule could not be applied", problem=problem)
