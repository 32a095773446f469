"""The API's previews: of a schedule, and of an update."""

from pydantic import Field

from duetime.api.operation import Fields, Input, Operation, some_options
from duetime.errors import InvalidInput
from duetime.model.preview import PREVIEWED, Preview
from duetime.model.request import NOT_UPDATED, Request
from duetime.model.validation import validate
from duetime.storage.store import Store
from duetime.tasks.previews import DEFAULT_PREVIEWED_RUNS, preview_on, preview_update


class Count(Input):
    count: int = Field(default=DEFAULT_PREVIEWED_RUNS, ge=1, le=1000, description="How many runs to give.")


Timing = some_options("Timing", "The options that decide when a task runs.", PREVIEWED, Count)
Trial = some_options(
    "Trial", "Changes, as for update. There may be none.", Request.model_fields.keys() - NOT_UPDATED, Count
)


def _options_and_count(fields: Fields) -> tuple[Fields, int]:
    options = dict(fields)
    return options, validate(Count, {"count": options.pop("count", DEFAULT_PREVIEWED_RUNS)}).count


def _preview(store: Store, fields: Fields) -> Preview:
    return preview_on(lambda: store, store.host.now(), *_options_and_count(fields))


def _preview_update(store: Store, fields: Fields) -> Preview:
    changes, count = _options_and_count(fields)
    if "id" not in changes:
        raise InvalidInput("id is required to preview an update.")
    return preview_update(store, changes.pop("id"), changes, count)


PREVIEW_OPERATIONS = (
    Operation("preview", "POST", "/preview", "Say a schedule in words, with its next runs", Timing, Preview, _preview),
    Operation(
        "preview_update", "POST", "/tasks/{id}/preview", "The same, after an update", Trial, Preview, _preview_update
    ),
)
