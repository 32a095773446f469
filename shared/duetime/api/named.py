"""What the operations on endpoints and on calendars share: each thing has a name, which is in the path."""

from collections.abc import Callable

from pydantic import BaseModel, Field

from duetime.api.operation import Fields, Input, Operation
from duetime.errors import InvalidInput
from duetime.model.validation import validate
from duetime.model.views import View
from duetime.storage.store import Store


class NameListing(Input):
    limit: int = Field(default=100, ge=1, le=1000)
    cursor: str | None = Field(default=None, description="From the page before.")


class Deletion(View):
    name: str
    deleted: bool = Field(description="False if nothing had this name.")


def listing(kind: str, page: Callable[[Store, int, str | None], BaseModel], gives: type[BaseModel]) -> Operation:
    def run(store: Store, fields: Fields) -> BaseModel:
        given = validate(NameListing, fields)
        return page(store, given.limit, given.cursor)

    return Operation(f"list_{kind}s", "GET", f"/{kind}s", f"List {kind}s by name", NameListing, gives, run)


def deleting(delete: Callable[[Store, str], bool]) -> Callable[[Store, str], Deletion]:
    return lambda store, name: Deletion(deleted=delete(store, name), name=name)


def on_named(
    folder: str,
    action: str,
    route: str,
    summary: str,
    call: Callable[..., BaseModel],
    takes: type[BaseModel] = Input,
    *,
    gives: type[BaseModel],
) -> Operation:
    def run(store: Store, fields: Fields) -> BaseModel:
        if "name" not in fields:
            raise InvalidInput(f"name is required for {action}.")
        options = {key: value for key, value in fields.items() if key != "name"}
        if takes is not Input:
            return call(store, fields["name"], options)
        validate(Input, options)
        return call(store, fields["name"])

    method, path = route.split()
    return Operation(action, method, folder + path, summary, takes, gives, run)
