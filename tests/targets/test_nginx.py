"""The webhook client against a real server, over TLS."""

import time

import pytest
from standardwebhooks import Webhook

from duetime.targets.http import MAX_DRAINED_BYTES, HttpTransport
from tests.support import wait
from tests.targets.nginx import Nginx
from tests.targets.servers import Receiver, write_certificate

CHUNKED = b"HTTP/1.1 %d Status\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def upstream():
    with Receiver() as server:
        yield server


@pytest.fixture
def nginx(tmp_path, monkeypatch, upstream):
    certificate = write_certificate(tmp_path / "own.pem", "127.0.0.1")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    server = Nginx(tmp_path, certificate, upstream.server_port)
    server.start()
    yield server
    server.kill()


@pytest.fixture
def post(nginx):
    transport = HttpTransport(allow_internal=True)
    return lambda path, body=b"{}", timeout=10, **headers: transport.request(
        "POST", nginx.url + path, headers, body, timeout
    )


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def connection(response):
    return response.headers["x-connection"]


def test_a_delivery_to_an_endpoint_verifies_behind_nginx(nginx, upstream, runtime, scheduler):
    secret = scheduler.endpoints.put("acme", f"{nginx.url}/hook", secret_headers={"X-Token": "t"}).secret
    scheduler.schedule("endpoint:acme", {"name": "é" * 50_000}, after=0, id="t")
    wait(runtime, "1s")
    [request] = upstream.received
    assert Webhook(secret).verify(request.body, dict(request.headers))["payload"] == {"name": "é" * 50_000}
    assert (request.headers["x-token"], scheduler.get("t").status) == ("t", "done")


def test_a_100_is_passed_over(post, upstream):
    upstream.answer = lambda handler: handler.reply(201)
    first, second = post("/hook", expect="100-continue"), post("/refuse")
    assert (first.status, second.status, second.body) == (201, 503, b"Down for repairs.")
    assert connection(first) == connection(second)


def test_early_hints_are_passed_over_and_answer_no_later_request(post, upstream):
    def answer(handler):
        handler.wfile.write(b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>; rel=preload\r\n\r\n")
        handler.server.closing.wait(0.2)
        handler.reply(202, b"taken")

    upstream.answer = answer
    replies = [post(path) for path in ("/hints", "/refuse", "/hints")]
    assert [(r.status, r.body) for r in replies] == [(202, b"taken"), (503, b"Down for repairs."), (202, b"taken")]


def test_a_chunked_body_is_read_and_its_connection_used_again(post, upstream):
    def answer(handler):
        handler.wfile.write(CHUNKED % 500)
        for piece in (b"one ", b"two", b""):
            handler.server.closing.wait(0.02)
            handler.wfile.write(chunk(piece))

    upstream.answer = answer
    first, second = post("/hook"), post("/ok")
    assert (first.status, first.headers["transfer-encoding"], first.body) == (500, "chunked", b"one two")
    assert (second.status, second.body, connection(second)) == (200, b"ok", connection(first))


@pytest.mark.parametrize(("size", "pause"), [(8192, 0.001), (1, 0.02)], ids=["flood", "trickle"])
def test_an_endless_body_is_left_long_before_the_timeout(post, upstream, size, pause):
    def answer(handler):
        handler.wfile.write(CHUNKED % 200)
        while not handler.server.closing.wait(pause):
            handler.wfile.write(chunk(b"x" * size))

    upstream.answer = answer
    started = time.monotonic()
    first = post("/hook", timeout=30)
    assert time.monotonic() - started < 10
    assert first.status == 200 and 0 < len(first.body) <= MAX_DRAINED_BYTES
    second = post("/refuse")
    assert (second.status, second.body) == (503, b"Down for repairs.")
    assert connection(second) != connection(first)


@pytest.mark.parametrize(
    "start",
    [b"HTTP/1.1 %d Status\r\nContent-Length: 100\r\n\r\nhalf", CHUNKED + chunk(b"half")],
    ids=["by length", "chunked"],
)
@pytest.mark.parametrize("status", [200, 500])
def test_a_close_in_mid_reply_leaves_the_status_standing(post, upstream, start, status):
    def answer(handler):
        handler.wfile.write(start % status)
        handler.server.closing.wait(0.1)
        handler.close_connection = True

    upstream.answer = answer
    first, second = post("/hook"), post("/ok")
    assert (first.status, first.body, second.status, second.body) == (status, b"half", 200, b"ok")


def test_a_close_before_any_reply_is_an_error_and_is_not_resent(nginx, runtime, scheduler):
    for path in ("ok", "hang-up", "refuse"):
        scheduler.schedule(f"{nginx.url}/{path}", after=0, id=path, retry={"attempts": 2, "backoff": "1h"})
        wait(runtime, "1s")
    [attempt] = scheduler.history("hang-up")
    assert attempt.result == "error" and "RemoteDisconnected" in attempt.error
    assert scheduler.get("refuse").error == "HTTP 503. The reply began: Down for repairs."


def test_a_refusal_that_comes_before_the_request_has_been_read_is_heard(post, upstream):
    assert post("/small", body=bytes(256 * 1024)).status == 413
    assert (post("/ok").status, upstream.received) == (200, [])


def test_a_connection_that_the_server_has_dropped_costs_no_attempt(post, nginx):
    replies = [post("/brief")]
    time.sleep(0.8)
    replies += [post("/last"), post("/ok")]
    assert len({*map(connection, replies)}) == 3
    nginx.kill()  # This leaves it no time for TLS's own farewell.
    nginx.start()
    assert [reply.status for reply in (*replies, post("/ok"))] == [200] * 4
