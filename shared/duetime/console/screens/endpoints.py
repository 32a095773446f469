"""Endpoints: the list, one endpoint, and its form."""

from contextlib import suppress

from flask import Blueprint, Response, request

from duetime.console import forms
from duetime.console.context import asked, console, done, link, page, perform, typed
from duetime.console.masking import masked_address, unmasked_address
from duetime.console.stack import MAX_READ
from duetime.errors import EndpointNotFound, InvalidInput
from duetime.model.limits import Limits
from duetime.tasks.endpoints import Put

PAGE_ENDPOINTS, TROUBLED_TASKS = 100, 10

INPUTS = forms.inputs_of(
    Put,
    {
        "url": {"label": "URL", "example": "https://acme.example/hooks"},
        "secret": {
            "label": "Signing secret",
            "hint": "Your own, as whsec_ and base64. Leave it blank to have one made.",
        },
        "secret_headers": {
            "hint": "JSON. They replace all that it has. A blank keeps those, and {} removes them.",
            "example": '{"Authorization": "Bearer …"}',
        },
        "sigv4": {"label": "Sign with SigV4"},
    },
)

screens = Blueprint("endpoints", __name__)


@screens.get("/endpoints")
def listing() -> Response:
    return page("endpoints", found=perform("list_endpoints", limit=PAGE_ENDPOINTS, **asked("cursor")))


@screens.get("/endpoint")
def endpoint() -> Response:
    found = perform("get_endpoint", name=request.args.get("name", ""))
    latest = {"target": found.target, "limit": TROUBLED_TASKS, "max_read": MAX_READ, "latest_first": True}
    troubled = {status: perform("list", status=status, **latest) for status in ("retrying", "failed")}
    return page("endpoint", endpoint=found, troubled=troubled)


@screens.get("/endpoint/edit")
def form() -> Response:
    texts, name = {}, request.args.get("name")
    if name:
        found = perform("get_endpoint", name=name)
        texts = {field: forms.text_of(getattr(found, field)) for field in (*Limits.model_fields, "sigv4")}
        texts["url"] = masked_address(found.url)
    with console().stack.reached():
        return page("endpoint_form", name=name, inputs=INPUTS, texts=texts, shown=forms.fingerprints(INPUTS, texts))


@screens.post("/endpoint/new")
def create() -> Response:
    form = typed()
    name = form.get("name", "").strip()
    with suppress(EndpointNotFound):
        perform("get_endpoint", name=name)
        raise InvalidInput(f"There is an endpoint {name!r} already. Edit that one, or choose another name.")
    made = perform("put_endpoint", name=name, **forms.values(INPUTS, form))
    return done(f"Made the endpoint {name}.", go=link("/endpoint", name=name), secret=made.secret)


@screens.post("/endpoint/edit")
def update() -> Response:
    form = typed()
    stored = perform("get_endpoint", name=form.get("name", ""))
    if not (names := forms.changed(INPUTS, form)):
        raise InvalidInput("Nothing was changed.")
    changes = forms.values(INPUTS, form, names)
    changes["url"] = unmasked_address(changes["url"] or "", stored.url) if "url" in names else stored.url
    if "sigv4" in names:
        changes["sigv4"] = bool(changes["sigv4"])
    perform("put_endpoint", name=stored.name, **changes)
    return done(f"Changed the endpoint {stored.name}.", go=link("/endpoint", name=stored.name))
