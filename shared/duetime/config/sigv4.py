"""Checks the `sigv4` table of duetime.toml, which names the addresses that the stack signs its requests to."""

import re

from duetime.errors import InvalidInput

_PLACE = r"(?P<region>[a-z]+(-[a-z]+)+-\d+):\d{12}"
_RESOURCES = (
    re.compile(rf"arn:aws[a-z-]*:(?P<service>execute-api):{_PLACE}:(?P<api>[a-z0-9]+)/[!-~]+"),
    re.compile(rf"arn:aws[a-z-]*:(?P<service>lambda):{_PLACE}:function:[\w-]{{1,64}}(:[\w-]{{1,128}})?", re.ASCII),
)
# A signature carries the role's session token, and can be replayed for minutes. So the host is never a pattern.
_ADDRESS = re.compile(r"https?://(?P<host>[a-z0-9.-]+)(:\d+)?(/\S*)?", re.IGNORECASE)
_AWS_HOST = re.compile(r"(?P<api>[a-z0-9]+)\.(?P<service>execute-api|lambda)(-url)?\.(?P<region>[a-z0-9-]+)\..+")


def check_grants(grants: dict[str, str]) -> dict[str, str]:
    for pattern, arn in grants.items():
        if not (address := _ADDRESS.fullmatch(pattern)):
            raise InvalidInput(
                f"{pattern!r:.120} must spell out its host. Write it as https://api.example.com/hooks/*, with * only "
                "in the path."
            )
        if not (resource := next(filter(None, (form.fullmatch(arn) for form in _RESOURCES)), None)):
            raise InvalidInput(
                f"{arn!r:.120} is not what an address can be signed for. Use a function's ARN, or "
                "arn:aws:execute-api:REGION:ACCOUNT:API/STAGE/METHOD/PATH."
            )
        if host := _AWS_HOST.fullmatch(address["host"].lower()):
            for part, value in resource.groupdict().items():
                if host[part] != value:
                    raise InvalidInput(
                        f"{pattern!r:.120} has the {part} {host[part]}, and its ARN {value}. Correct one."
                    )
    return grants
