"""Signs a request as the stack, with AWS Signature Version 4."""

from urllib.parse import parse_qsl, quote, urlencode

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import ReadOnlyCredentials
from urllib3.util import parse_url


def signed(
    method: str, url: str, headers: dict[str, str], body: bytes, resource: str, credentials: ReadOnlyCredentials
) -> tuple[str, dict[str, str]]:
    """Return the address and the headers to send. The ARN of the resource gives the service and the Region."""
    _, _, service, region, _ = resource.split(":", 4)
    # AWS checks the address as it arrives, so it is signed and sent in one spelling that nothing rewrites.
    parsed = parse_url(url)._replace(fragment=None)
    query = parse_qsl(parsed.query or "", keep_blank_values=True, encoding="latin-1")
    pairs = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in query]
    url = parsed._replace(query=urlencode(pairs, quote_via=quote) or None).url
    # A task's own headers must not steer the signature.
    own = {name: value for name, value in headers.items() if name != "authorization" and not name.startswith("x-amz-")}
    request = AWSRequest(method, url, own, body)
    SigV4Auth(credentials, service, region).add_auth(request)
    return url, {name.lower(): value for name, value in request.headers.items()}
