"""What the API can do to many tasks at once: to a group, to the failed, and with brakes."""

from pydantic import Field

from duetime.api.operation import Fields, Input, Operation
from duetime.model.brakes import EVERYTHING
from duetime.model.filters import Filters
from duetime.model.options import Name
from duetime.model.validation import validate
from duetime.model.views import Timestamp, View
from duetime.storage.store import Store
from duetime.tasks import brakes, bulk, matching


class Group(Input):
    group: Name
    dry_run: bool = False


class Retries(Filters):
    dry_run: bool = False


class Brake(Input):
    # The client's default is everything. Here a request that had lost its body would then stop the whole stack.
    target: Name = Field(description=f"A target, in which * matches any text. {EVERYTHING} alone is everything.")


class Changed(View):
    matched: int
    changed: int
    in_flight: list[str] = Field(description="The ids of tasks whose run had already begun.")


class BrakesOn(View):
    brakes: dict[str, Timestamp] = Field(description="Each pattern that is held, and since when.")


def _on_group(verb: str, edit: bulk.BulkEdit) -> Operation:
    def run(store: Store, fields: Fields) -> Changed:
        given = validate(Group, fields)
        return Changed(**vars(bulk.edit_group(store, edit, given.group, given.dry_run, None)))

    return Operation(f"{verb}_group", "POST", f"/{verb}", f"{verb.title()} every task of a group", Group, Changed, run)


def _retry_failed(store: Store, fields: Fields) -> Changed:
    filters = dict(validate(Retries, fields))
    dry_run = filters.pop("dry_run")
    return Changed(**vars(bulk.retry_all(store, filters, dry_run, None)))


def change_matching(store: Store, fields: Fields, on_progress: bulk.OnProgress | None = None) -> Changed:
    return Changed(**vars(matching.change_matching(store, fields, on_progress)))


def _brakes(store: Store, fields: Fields) -> BrakesOn:
    validate(Input, fields)
    return BrakesOn(brakes=brakes.applied(store))


def _hold(store: Store, fields: Fields) -> BrakesOn:
    brakes.hold(store, validate(Brake, fields).target)
    return _brakes(store, {})


def _release(store: Store, fields: Fields) -> BrakesOn:
    brakes.release(store, validate(Brake, fields).target)
    return _brakes(store, {})


BULK_OPERATIONS = (
    _on_group("cancel", bulk.CANCEL_ALL),
    _on_group("pause", bulk.PAUSE_ALL),
    _on_group("resume", bulk.RESUME_ALL),
    _on_group("erase", bulk.ERASE_ALL),
    Operation("retry_failed", "POST", "/retry", "Retry every failed or retrying task", Retries, Changed, _retry_failed),
    Operation(
        "change_matching",
        "POST",
        "/change",
        "Change every task that matches",
        matching.Matching,
        Changed,
        change_matching,
    ),
    Operation("brakes", "GET", "/brakes", "List the brakes that are on", Input, BrakesOn, _brakes),
    Operation("hold", "POST", "/brakes/hold", "Hold deliveries to the targets that match", Brake, BrakesOn, _hold),
    Operation("release", "POST", "/brakes/release", "Lift a brake", Brake, BrakesOn, _release),
)
