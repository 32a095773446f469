"""What a webhook is sent, and what is kept of its answer."""

import json

import pytest
from standardwebhooks import Webhook

from duetime import InvalidInput
from duetime.model.redaction import redacted
from duetime.targets.http import Response
from tests.client.aids import HOOK, Tap, results, rows
from tests.support import wait
from tests.targets.servers import Receiver

KEY = "whsec_" + "A" * 32


@pytest.fixture
def server():
    with Receiver() as server:
        yield server


def store(runtime, name, value):
    runtime.emulator.ask("ssm", "PutParameter", Name=name, Value=value, Type="SecureString", Overwrite=True)


@pytest.mark.parametrize(
    ("content_type", "payload", "raw", "body"),
    [
        ("application/x-www-form-urlencoded", "a=1&b=%22", True, "a=1&b=%22"),
        ("text/plain; charset=utf-8", 'é "x"\n', True, 'é "x"\n'),
        ("application/xml", "<a/>", True, "<a/>"),
        ("application/x-ndjson", '{"a":1}\n{"a":2}\n', True, '{"a":1}\n{"a":2}\n'),
        ("text/plain", "", True, ""),
        ("text/plain", {"a": 1}, True, '{"a":1}'),
        ("application/json; charset=utf-8", "a", True, '"a"'),
        ("application/vnd.api+JSON", "a", True, '"a"'),
        (None, "a", True, '"a"'),
    ],
)
def test_raw_text_goes_as_written_unless_it_is_called_json(
    runtime, scheduler, server, content_type, payload, raw, body
):
    store(runtime, "/key", KEY)
    runtime.configure({"targets": {"*": {"signing_secrets": ["ssm:/key"]}}})
    headers = {"Content-Type": content_type} if content_type else {}
    scheduler.schedule(server.url, payload, after=0, raw=raw, target_options={"headers": headers})
    wait(runtime, "1s")
    [request] = server.received
    assert (request.body.decode(), request.headers["content-type"]) == (body, content_type or "application/json")
    Webhook(KEY).verify(request.body, dict(request.headers), json_parse=False)


def test_text_that_cannot_be_encoded_is_refused(scheduler):
    with pytest.raises(InvalidInput, match="surrogate"):
        scheduler.schedule(HOOK, "\ud800", after=0, raw=True, target_options={"headers": {"content-type": "text/csv"}})


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_get_and_delete_have_a_body_only_if_there_is_a_payload(runtime, scheduler, server, method):
    for payload in (None, {"a": 1}):
        task = scheduler.schedule(server.url, payload, after=0, target_options={"method": method})
        wait(runtime, "1s")
        assert (server.received[-1].method, server.received[-1].headers["webhook-id"]) == (method, task.run_id)
    bare, full = server.received
    assert (bare.body, bare.headers["content-type"], bare.headers["content-length"]) == (b"", None, None)
    assert json.loads(full.body)["payload"] == {"a": 1}


@pytest.mark.parametrize("status", [401, 403, 404, 405])
def test_a_short_bad_deploy_is_outlasted(runtime, scheduler, web, status):
    web.answer = lambda message: status if message["attempt"] < 3 else 200
    scheduler.schedule(HOOK, after=0, id="t")
    wait(runtime, "1m")
    assert results(scheduler, "t") == ["error", "error", "delivered"]


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (b"", "HTTP 503."),
        (b" \r\n", "HTTP 503."),
        (b'{\n  "error": "no\x1b[2J room"\n}', 'HTTP 503. The reply began: { "error": "no [2J room" }'),
        (b"\xff\x00ok", "HTTP 503. The reply began: \ufffd ok"),
        (b"x" * 500_000, "HTTP 503. The reply began: " + "x" * 200),
    ],
    ids=["empty", "blank", "lines", "binary", "long"],
)
def test_the_start_of_a_refusal_is_kept_with_the_attempt(runtime, scheduler, server, body, error):
    server.answer = lambda handler: handler.reply(503, body)
    scheduler.schedule(server.url, after=0, id="t")
    wait(runtime, "1s")
    assert [attempt.error for attempt in scheduler.history("t")] == [scheduler.get("t").error] == [error]


def test_erase_removes_what_a_reply_said(runtime, scheduler, web):
    web.answer = lambda message: Response(500, {}, b"No such user: ada@example.com")
    scheduler.schedule(HOOK, after=0, id="t", retry=2)
    wait(runtime, "1m")

    def stored():
        return str([rows(runtime), runtime.emulator.ask("dynamodb", "Scan", TableName=runtime.settings.runs_table)])

    assert "ada@" in stored()
    scheduler.erase("t")
    assert "ada@" not in stored()


def test_a_reply_that_quotes_a_credential_is_kept_without_it(runtime, scheduler, web):
    store(runtime, "/token", "Bearer stack/t0ken+1")
    runtime.configure({"targets": {HOOK: {"secret_headers": {"X-Plain": "ssm:/token"}}}})
    said = rb"stack/t0ken+1, stack\/t0ken+1, stack%2Ft0ken%2B1 and own-t0ken are wrong for team-one"
    web.answer = lambda message: Response(401, {}, said)
    headers = {"X-Api-Key": "own-t0ken", "X-Team": "team-one"}
    scheduler.schedule(HOOK, after=0, id="t", target_options={"headers": headers})
    wait(runtime, "1s")
    assert scheduler.get("t").error.endswith(": [hidden], [hidden], [hidden] and [hidden] are wrong for team-one")


def test_a_short_credential_is_hidden_only_as_a_word():
    assert (
        redacted("the token t is not valid, nor ab1", ["t", "Bearer ab1"])
        == "the token [hidden] is not valid, nor [hidden]"
    )


@pytest.mark.parametrize("trouble", ["refused", "unusable"])
def test_one_sites_trouble_has_only_its_own_secrets_read_again(runtime, scheduler, web, trouble):
    other = "https://other.example.com/due"
    store(runtime, "/bad", KEY if trouble == "refused" else "!")
    store(runtime, "/good", KEY)
    runtime.configure({"targets": {HOOK: {"signing_secrets": ["ssm:/bad"]}, other: {"signing_secrets": ["ssm:/good"]}}})
    web.answer = lambda message: message["payload"]
    good, bad = (Tap(runtime, lambda call, name=name: name in call.body) for name in (b'"/good"', b'"/bad"'))
    for tenth in range(100):
        scheduler.schedule(HOOK, 401, after=tenth / 10, retry=1)
        scheduler.schedule(other, 200, after=tenth / 10)
    wait(runtime, "11s")
    assert len(good.calls) == 1
    assert 2 <= len(bad.calls) <= 6
