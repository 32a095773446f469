"""Requests that are signed as the stack. The signature is checked by a receiver's own working of AWS's steps."""

import hashlib
import hmac
import re
from urllib.parse import quote, unquote_to_bytes

import pytest
from botocore.credentials import Credentials

from duetime import InvalidInput, TargetNotAllowed
from duetime.config.file import Config
from duetime.model.validation import validate
from duetime.platform.aws import bare_session
from duetime.targets.http import Response
from tests.support import wait
from tests.targets.servers import Receiver

API = "arn:aws:execute-api:eu-west-1:123456789012:abc123/prod/POST/hooks/*"
FUNCTION = "arn:aws:lambda:us-east-2:123456789012:function:hooks"
SITE = "https://api.example.com"


def scope_of(request, secret_key="local"):
    """The Region and service of a signature that holds for the request as it arrived."""
    scope, names, signature = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=\w+/(\S+), SignedHeaders=(\S+), Signature=(\w+)", request.headers["authorization"]
    ).groups()
    path, _, query = request.path.partition("?")
    pairs = (pair.partition("=")[::2] for pair in query.split("&") if pair)
    encoded = sorted([quote(unquote_to_bytes(part), safe="") for part in pair] for pair in pairs)
    headers = "".join(f"{name}:{' '.join(request.headers[name].split())}\n" for name in names.split(";"))
    parts = request.method, quote(path), "&".join(map("=".join, encoded)), headers, names
    canonical = "\n".join([*parts, hashlib.sha256(request.body).hexdigest()])
    text = (
        f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
    )
    key = f"AWS4{secret_key}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    assert key.hex() == signature and {"host", "webhook-id"} <= {*names.split(";")}
    return scope.split("/")[1:3]


@pytest.fixture
def server():
    with Receiver() as server:
        yield server


@pytest.mark.parametrize("rest", ["", "/é/a%2fb/./c", "?b=2&a=x+y&a=%2f:é&flag&c=%ff", "/x#part"])
@pytest.mark.parametrize(("arn", "scope"), [(API, ["eu-west-1", "execute-api"]), (FUNCTION, ["us-east-2", "lambda"])])
def test_a_named_address_is_signed_for_its_resource(runtime, scheduler, server, arn, scope, rest):
    runtime.configure({"sigv4": {f"{server.url}*": arn}})
    headers = {"Authorization": "own", "X-Amz-Content-Sha256": "UNSIGNED-PAYLOAD", "X-Team": "a  b"}
    scheduler.schedule(server.url + rest, "é", after=0, target_options={"headers": headers})
    scheduler.schedule(server.url + rest, after=0, target_options={"method": "GET"})
    wait(runtime, "1s")
    assert [scope_of(request) for request in server.received] == [scope] * 2


def test_an_endpoint_is_signed_only_if_it_asks_and_the_stack_names_its_url(runtime, scheduler, server):
    with pytest.raises(TargetNotAllowed, match="Add it to `sigv4`"):
        scheduler.endpoints.put("ours", server.url, sigv4=True)
    runtime.configure({"sigv4": {server.url: FUNCTION}})
    wait(runtime, "3s")
    scheduler.endpoints.put("ours", server.url, sigv4=True)
    scheduler.endpoints.put("theirs", server.url)
    for name in ("ours", "theirs"):
        scheduler.schedule(f"endpoint:{name}", after=0)
        wait(runtime, "1s")
    ours, theirs = server.received
    assert scope_of(ours) == ["us-east-2", "lambda"] and "webhook-signature" in ours.headers
    assert "authorization" not in theirs.headers

    with pytest.raises(TargetNotAllowed):
        scheduler.endpoints.put("ours", "https://elsewhere.example/")
    with pytest.raises(InvalidInput, match="sets the Authorization header"):
        scheduler.endpoints.put("ours", server.url, secret_headers={"authorization": "x"})
    runtime.configure({"sigv4": {}})
    scheduler.schedule("endpoint:ours", after=0, id="t")
    wait(runtime, "1s")
    assert (scheduler.get("t").status, len(server.received)) == ("failed", 2)


def test_a_deployed_stack_signs_with_its_role_for_the_named_host_alone(runtime, scheduler, web, monkeypatch):
    monkeypatch.setattr(runtime.session, "get_credentials", lambda: Credentials("ROLE", "key", "session/t0ken"))
    runtime.configure({"local": False, "allow": ["https://*"], "sigv4": {f"{SITE}/hooks/*": API}})
    web.answer = lambda message: Response(403, {}, b"The canonical string ended with session/t0ken")
    others = [
        f"{SITE}/admin",
        f"{SITE}.example.org/hooks/a",
        f"{SITE}:8443/hooks/a",
        f"https://a.example/{SITE}/hooks/",
    ]
    for position, url in enumerate([f"{SITE}/hooks/a", *others]):
        scheduler.schedule(url, after=position, id=str(position), retry=1)
    wait(runtime, "10s")
    signed, *rest = web.headers
    assert "Credential=ROLE/" in signed["authorization"] and signed["x-amz-security-token"] == "session/t0ken"
    assert [{"authorization", "x-amz-security-token"} & headers.keys() for headers in rest] == [set()] * 4
    assert scheduler.get("0").error.endswith("ended with [hidden]")


def test_the_functions_session_has_its_credentials():
    assert bare_session().get_credentials().access_key == "test"


@pytest.mark.parametrize(
    ("pattern", "arn", "message"),
    [
        ("https://*", API, "spell out its host"),
        ("https://*.execute-api.eu-west-1.amazonaws.com/*", API, "spell out its host"),
        ("https://api.example.com*", API, "spell out its host"),
        ("endpoint:*", API, "spell out its host"),
        (f"{SITE}/*", "arn:aws:s3:::bucket", "not what an address can be signed for"),
        (f"{SITE}/*", FUNCTION + "*", "not what an address can be signed for"),
        ("https://other1.execute-api.eu-west-1.amazonaws.com/*", API, "has the api other1"),
        ("https://abc123.execute-api.eu-west-2.amazonaws.com/*", API, "has the region eu-west-2"),
        ("https://xyz.lambda-url.eu-west-1.on.aws/*", API, "has the service lambda"),
    ],
)
def test_a_grant_that_is_loose_or_mistaken_is_refused(pattern, arn, message):
    with pytest.raises(InvalidInput, match=message):
        validate(Config, {"sigv4": {pattern: arn}})


def test_grants_reach_the_functions_settings():
    grants = {
        "https://abc123.execute-api.eu-west-1.amazonaws.com/prod/hooks/*": API,
        "https://xyz.lambda-url.us-east-2.on.aws/": FUNCTION,
    }
    assert validate(Config, {"sigv4": grants}).behaviour() == {"sigv4": grants}
