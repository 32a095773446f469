"""What the API can do to endpoints."""

from functools import partial

from pydantic import Field

from duetime.api.named import Deletion, deleting, listing, on_named
from duetime.model.views import EndpointInfo, EndpointPage, View
from duetime.storage.store import Store
from duetime.tasks import endpoints
from duetime.tasks.endpoints import Disable, Put, Rotate


class EndpointSecret(View):
    name: str
    secret: str = Field(repr=False)


def _secret(store: Store, name: str) -> EndpointSecret:
    return EndpointSecret(secret=endpoints.secret(store, name), name=name)


_on_endpoint = partial(on_named, "/endpoints", gives=EndpointInfo)

ENDPOINT_OPERATIONS = (
    listing("endpoint", endpoints.page, EndpointPage),
    _on_endpoint("put_endpoint", "PUT /{name}", "Make or change an endpoint", endpoints.put, Put),
    _on_endpoint("get_endpoint", "GET /{name}", "Read an endpoint", endpoints.get),
    _on_endpoint("get_endpoint_secret", "GET /{name}/secret", "Read its signing secret", _secret, gives=EndpointSecret),
    _on_endpoint("rotate_endpoint", "POST /{name}/rotate", "Give it a new signing secret", endpoints.rotate, Rotate),
    _on_endpoint("disable_endpoint", "POST /{name}/disable", "Make its tasks wait", endpoints.disable, Disable),
    _on_endpoint("enable_endpoint", "POST /{name}/enable", "Let its tasks go", endpoints.enable),
    _on_endpoint("delete_endpoint", "DELETE /{name}", "Delete an endpoint", deleting(endpoints.delete), gives=Deletion),
)
