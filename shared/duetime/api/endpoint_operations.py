"""What the API can do to endpoints."""

from collections.abc import Callable

from pydantic import BaseModel, Field

from duetime.api.operation import Fields, Input, Operation
from duetime.errors import InvalidInput
from duetime.model.validation import validate
from duetime.model.views import EndpointInfo, EndpointPage, View
from duetime.storage.store import Store
from duetime.tasks import endpoints
from duetime.tasks.endpoints import MAX_PAGE_ENDPOINTS, Disable, Put, Rotate


class EndpointListing(Input):
    limit: int = Field(default=100, ge=1, le=MAX_PAGE_ENDPOINTS)
    cursor: str | None = Field(default=None, description="From the page before.")


class EndpointSecret(View):
    name: str
    secret: str = Field(repr=False)


class EndpointDeletion(View):
    name: str
    deleted: bool = Field(description="False if there was no such endpoint.")


def _list(store: Store, fields: Fields) -> EndpointPage:
    listing = validate(EndpointListing, fields)
    return endpoints.page(store, listing.limit, listing.cursor)


def _secret(store: Store, name: str) -> EndpointSecret:
    return EndpointSecret(secret=endpoints.secret(store, name), name=name)


def _delete(store: Store, name: str) -> EndpointDeletion:
    return EndpointDeletion(deleted=endpoints.delete(store, name), name=name)


def _on_endpoint(
    action: str,
    route: str,
    summary: str,
    call: Callable[..., BaseModel],
    takes: type[BaseModel] = Input,
    gives: type[BaseModel] = EndpointInfo,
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
    return Operation(action, method, f"/endpoints{path}", summary, takes, gives, run)


ENDPOINT_OPERATIONS = (
    Operation("list_endpoints", "GET", "/endpoints", "List endpoints by name", EndpointListing, EndpointPage, _list),
    _on_endpoint("put_endpoint", "PUT /{name}", "Make or change an endpoint", endpoints.put, Put),
    _on_endpoint("get_endpoint", "GET /{name}", "Read an endpoint", endpoints.get),
    _on_endpoint("get_endpoint_secret", "GET /{name}/secret", "Read its signing secret", _secret, gives=EndpointSecret),
    _on_endpoint("rotate_endpoint", "POST /{name}/rotate", "Give it a new signing secret", endpoints.rotate, Rotate),
    _on_endpoint("disable_endpoint", "POST /{name}/disable", "Make its tasks wait", endpoints.disable, Disable),
    _on_endpoint("enable_endpoint", "POST /{name}/enable", "Let its tasks go", endpoints.enable),
    _on_endpoint("delete_endpoint", "DELETE /{name}", "Delete an endpoint", _delete, gives=EndpointDeletion),
)
