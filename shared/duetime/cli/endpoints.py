"""`duetime endpoint …`."""

from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from duetime.cli.common import Cli, print_table
from duetime.errors import EndpointNotFound, InvalidInput
from duetime.model.limits import Limits
from duetime.model.views import EndpointInfo
from duetime.tasks.endpoints import DEFAULT_REASON

Name = Annotated[str, typer.Argument(help="The endpoint's name.")]
Secret = Annotated[str | None, typer.Option(help="Your own whsec_ secret, or @FILE. By default one is made.")]

MAX_SECRET_FILE_CHARACTERS = 100_000


def put(
    cli: Cli,
    name: Name,
    url: Annotated[str, typer.Argument(help="Where its tasks are sent.")],
    secret: Secret = None,
    secret_header: Annotated[
        list[str] | None, typer.Option(help="'Name: value', or @FILE with one on each line. They replace all it has.")
    ] = None,
    no_secret_headers: Annotated[bool, typer.Option("--no-secret-headers", help="Remove them all.")] = False,
    sigv4: Annotated[bool | None, typer.Option("--sigv4/--no-sigv4", help="Sign requests as the stack.")] = None,
    **limits: Annotated[Any, Limits],
) -> None:
    if secret_header and no_secret_headers:
        raise InvalidInput("Give --secret-header or --no-secret-headers, not both.")
    endpoint = cli.scheduler.endpoints.put(
        name,
        url,
        secret=_text_or_file(secret) if secret is not None else None,
        secret_headers=_headers(secret_header) if secret_header else {} if no_secret_headers else None,
        sigv4=sigv4,
        **{limit: None if value == "none" else value for limit, value in limits.items()},
    )
    made = f"Made {endpoint.target}. Its signing secret is {endpoint.secret}"
    cli.result(endpoint, made if endpoint.created else f"Stored {endpoint.target}.")
    if endpoint.disabled:
        cli.note(f"It is still disabled. To send its tasks: duetime endpoint enable {name}{cli.same_stack()}")


def get(cli: Cli, name: Name) -> None:
    fields = _shown(cli.scheduler.endpoints.get(name))
    rows = [(key, ", ".join(value) if isinstance(value, list) else value) for key, value in fields.items() if value]
    cli.result(fields, partial(print_table, ["", ""], rows))


def list_(
    cli: Cli,
    limit: Annotated[int | None, typer.Option(min=1, help="How many at most.")] = None,
    disabled: Annotated[bool, typer.Option("--disabled", help="Only those that are disabled.")] = False,
) -> None:
    wanted = (endpoint for endpoint in cli.scheduler.endpoints.list() if endpoint.disabled or not disabled)
    found = [*map(_shown, islice(wanted, limit))]
    columns = ["name", "url", *Limits.model_fields, "disabled_at", "disabled_reason"]
    columns = [column for column in columns if any(endpoint[column] for endpoint in found)]
    table = partial(print_table, columns, ([endpoint[column] for column in columns] for endpoint in found))
    cli.result(found, table if found else "No endpoints.")


def secret(cli: Cli, name: Name) -> None:
    key = cli.scheduler.endpoints.secret(name)
    cli.result({"name": name, "secret": key}, key)


def rotate(
    cli: Cli,
    name: Name,
    secret: Secret = None,
    overlap: Annotated[str, typer.Option(help="How long the earlier secret signs too; 0s if it has leaked.")] = "1d",
) -> None:
    given = _text_or_file(secret) if secret is not None else None
    endpoint = cli.scheduler.endpoints.rotate(name, secret=given, overlap=overlap)
    cli.result(endpoint, f"The signing secret of {endpoint.target} is now {endpoint.secret}")
    until = _shown(endpoint)["overlap_until"]
    cli.note(f"The earlier one signs too until {until}." if until else "No earlier one signs any more.")


def disable(
    cli: Cli, name: Name, reason: Annotated[str, typer.Option(help="Kept with the endpoint.")] = DEFAULT_REASON
) -> None:
    endpoint = cli.scheduler.endpoints.disable(name, reason)
    cli.result(_shown(endpoint), f"Disabled {endpoint.target}. Its tasks wait until it is enabled.")


def enable(cli: Cli, name: Name) -> None:
    endpoint = cli.scheduler.endpoints.enable(name)
    cli.result(_shown(endpoint), f"Enabled {endpoint.target}.")


def delete(cli: Cli, name: Name) -> None:
    if not cli.scheduler.endpoints.delete(name):
        raise EndpointNotFound(name)
    cli.result({"name": name, "deleted": True}, f"Deleted endpoint:{name}. Its tasks will fail as they fall due.")


def _shown(endpoint: EndpointInfo) -> dict[str, Any]:
    return endpoint.model_dump(mode="json", exclude={"created", "secret"})


def _headers(given: list[str]) -> dict[str, str]:
    parts = [line.partition(":") for text in given for line in _text_or_file(text).splitlines() if line.strip()]
    if not parts or not all(colon for _, colon, _ in parts):
        raise InvalidInput("Write each secret header as 'Name: value'.")
    return {name.strip(): value.strip() for name, _, value in parts}


def _text_or_file(given: str) -> str:
    """A file keeps a secret out of the shell's history and the list of processes."""
    if not given.startswith("@"):
        return given
    with Path(given[1:]).open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(MAX_SECRET_FILE_CHARACTERS).strip()
