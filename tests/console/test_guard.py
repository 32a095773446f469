"""Who is answered, and what a page may hold."""

import re
from pathlib import Path

import pytest

import duetime.console
from duetime.console.server import ConsoleServer
from duetime.targets.http import Response
from tests.client.aids import HOOK, Tap
from tests.console.visitor import PORT, Visitor
from tests.support import wait

MARKUP = "<img src=x onerror=alert(1)>\"'</textarea><script>&amp;{{7*7}}"


def routes(visitor, method):
    rules = [rule for rule in visitor.app.url_map.iter_rules() if method in rule.methods and rule.endpoint != "static"]
    return [rule.rule.replace("<operation>", "cancel") for rule in rules]


@pytest.mark.parametrize("authorization", [None, "Bearer wrong", "Bearer ", "Bearer é"])
def test_nothing_is_read_or_changed_without_the_token(visitor, runtime, authorization):
    tap = Tap(runtime)
    for method in ("GET", "POST"):
        answers = {
            visitor.request(method, r, {"Authorization": authorization}).status_code for r in routes(visitor, method)
        }
        assert answers == {401}
    assert tap.calls == []


def test_a_browser_with_no_token_gets_a_page_with_no_data(visitor, runtime, scheduler):
    scheduler.schedule("log:", id="private", after="1h")
    tap = Tap(runtime)
    with visitor.request("GET", "/task?id=private", {"Authorization": None, "Accept": "text/html"}) as reply:
        assert reply.status_code == 200 and "/static/main.js" in reply.text
        assert "private" not in reply.text and visitor.guard.token not in reply.text and tap.calls == []


def test_the_token_that_a_browser_is_started_with_works_once_and_only_to_sign_in(visitor):
    once = {"Authorization": f"Bearer {visitor.guard.single_use_token()}"}
    assert visitor.request("GET", "/", once).status_code == 401
    assert visitor.request("POST", "/session", once).json == {"token": visitor.guard.token}
    assert visitor.request("POST", "/session", once).json == {"token": None}
    assert visitor.request("POST", "/session", {"Authorization": None}).json == {"token": None}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": f"localhost:{PORT}", "Origin": f"http://localhost:{PORT}"}, 200),
        ({"Host": f"example.com:{PORT}"}, 403),
        ({"Host": f"127.0.0.1.example.com:{PORT}"}, 403),
        ({"Host": f"127.0.0.1:{PORT + 1}"}, 403),
        ({"Origin": f"http://127.0.0.1:{PORT + 1}"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_only_its_own_host_and_origin_are_answered(visitor, headers, status):
    for method, address in (("GET", "/"), ("HEAD", "/static/main.js"), ("POST", "/session")):
        with visitor.request(method, address, headers) as reply:
            assert reply.status_code == status
            assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
            assert "unsafe" not in reply.headers["Content-Security-Policy"]
            assert reply.headers["Cache-Control"] == "no-store"
            assert not [name for name, _ in reply.headers if name.startswith(("Set-Cookie", "Access-Control"))]


def test_a_read_only_console_refuses_every_change_and_every_secret(runtime, scheduler):
    scheduler.schedule("log:", id="a", every="1h", group="g")
    scheduler.endpoints.put("acme", HOOK)
    visitor = Visitor(runtime, read_only=True)
    changes = [route for route in routes(visitor, "POST") if not route.endswith("/preview")]
    assert len(changes) > 6
    for address in (*changes, "/do/get_endpoint_secret"):
        reply = visitor.request("POST", address, json={"id": "a"})
        assert reply.status_code == 403 and "read-only" in reply.json["problem"]
    assert scheduler.get("a").status == "scheduled"
    for address in ("/task?id=a", "/tasks?group=g", "/endpoint?name=acme", "/gates"):
        page = visitor.get(address)
        assert "read-only" in page.text and 'method="post"' not in page.markup


def test_it_listens_on_loopback_alone():
    with ConsoleServer(0)._socket as listening:
        assert listening.getsockname()[0] == "127.0.0.1"


def test_only_the_listed_operations_can_be_named(visitor):
    assert visitor.request("POST", "/do/prepare", json={"target": "log:", "after": "1h"}).status_code == 404
    assert "JSON object" in visitor.request("POST", "/do/cancel", data={"id": "a"}).json["problem"]


def everything_about(visitor, task_id, group):
    return [
        *(visitor.get(address, id=task_id) for address in ("/task", "/task/edit")),
        *(visitor.get(address, group=group) for address in ("/tasks", "/attempts", "/upcoming")),
        *(visitor.get(address) for address in ("/panels/status", "/panels/next", "/failures", "/gates", "/activity")),
        *(visitor.get(address, name="acme") for address in ("/endpoint", "/endpoint/edit")),
        visitor.get("/endpoints"),
        visitor.get("/new", copy=task_id),
        visitor.get("/find", q=task_id),
    ]


def test_ids_payloads_and_replies_stay_text(visitor, runtime, scheduler, web):
    web.answer = lambda _: Response(503, {}, MARKUP.encode())
    scheduler.endpoints.put("acme", HOOK)
    scheduler.endpoints.disable("acme", MARKUP)
    address = f"{HOOK}/<script>\"'"
    scheduler.schedule(address, {MARKUP: MARKUP}, id=MARKUP, group=MARKUP, after="1s")
    wait(runtime, "3s")
    visitor.post("/do/hold", target=f"{address}2")
    job = visitor.follow_job(visitor.post("/change", change="pause", search=MARKUP))
    problems = [visitor.get("/task", id=f"{MARKUP}?"), visitor.get("/tasks", due_from=MARKUP)]
    pages = [*everything_about(visitor, MARKUP, MARKUP), job, *problems]
    for page in pages:
        assert [tag for tag, given in page.tags if tag == "script" or "onerror" in given] == []
    assert pages[0].text.count(MARKUP) >= 4 and "The reply began: <img" in pages[0].text
    assert pages[1].forms["/task/edit"]["id"] == MARKUP
    [its_link] = {link for link in pages[2].links if link.startswith("/task?")}
    assert visitor.get(its_link).text.count(MARKUP) >= 4


def test_secrets_are_on_no_page_until_one_is_asked_for(visitor, runtime, scheduler, web):
    web.answer = lambda _: Response(401, {}, b"Bearer hush-header is wrong")
    address = f"{HOOK}?tenant=7&token=hush-query"
    secret = scheduler.endpoints.put("acme", address, secret_headers={"X-Key": "hush-endpoint"}).secret
    options = {"headers": {"Authorization": "Bearer hush-header"}}
    scheduler.schedule(address, id="a", group="g", after="1s", target_options=options)
    wait(runtime, "3s")
    visitor.post("/do/hold", target=f"{HOOK}?token=hush-brake")
    pages = everything_about(visitor, "a", "g")
    assert [page.text for page in pages if "hush" in page.markup or secret in page.markup] == []
    assert "tenant=7&token=[hidden]" in pages[0].text
    assert visitor.post("/do/get_endpoint_secret", name="acme")["secret"] == secret
    assert secret not in visitor.get("/activity").markup
    visitor.submit(visitor.get("/gates"), "/do/release")
    assert scheduler.brakes() == {}


def test_no_file_names_another_site_or_holds_inline_code():
    folder = Path(duetime.console.__file__).parent
    files = [*folder.glob("templates/*"), *folder.glob("static/*")]
    outside_or_inline = re.compile(
        r"""(src|href|action)="(https?:)?//|url\(|@import|\sstyle="[^"]*:|\son[a-z]+=|\|\s*safe"""
    )
    assert len(files) > 20 and [file.name for file in files if outside_or_inline.search(file.read_text())] == []
