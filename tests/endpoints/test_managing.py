"""Making, changing and listing endpoints."""

import json
from collections import Counter

import pytest

from duetime import EndpointNotFound, InvalidInput, TargetNotAllowed
from duetime.local.emulator import Answer
from duetime.model.endpoint import MAX_OLD_KEYS
from duetime.model.limits import Limits
from duetime.storage.endpoints import SHARDS
from tests.client.aids import Tap
from tests.endpoints.sites import URL, overwrite, stored
from tests.support import START, wait

OWN = "whsec_" + "s3cr3t" * 8


def test_a_secret_is_given_when_it_is_made_or_asked_for_and_at_no_other_time(endpoints):
    made = endpoints.put("acme", URL, secret_headers={"Authorization": "Bearer t0ken"})
    assert made.created and made.secret.startswith("whsec_") and made.target == "endpoint:acme"
    assert endpoints.secret("acme") == made.secret != endpoints.put("other", URL).secret
    others = [endpoints.put("acme", URL), endpoints.get("acme"), endpoints.disable("acme"), endpoints.enable("acme")]
    others += [next(endpoints.list()), endpoints.page().endpoints[0]]
    assert {(e.secret, e.created, *e.secret_headers) for e in others} == {(None, False, "Authorization")}
    assert made.secret not in repr(made)
    assert "t0ken" not in "".join(endpoint.model_dump_json() for endpoint in (made, *others))


def test_put_changes_only_what_is_given(runtime, endpoints):
    endpoints.put("acme", URL, secret=OWN, max_per_second=5, max_in_flight=2, secret_headers={"X-Token": "t"})
    wait(runtime, "1s")
    endpoints.put("acme", URL, max_per_second=None, max_per_hour=9)
    [endpoint] = runtime.services.store.endpoints.read(["acme", "absent"]).values()
    assert (endpoint.limits, endpoint.enabled_at) == (Limits(max_in_flight=2, max_per_hour=9), START)
    moved = endpoints.put("acme", f"{URL}/v2")
    assert (moved.max_in_flight, moved.secret_headers, endpoints.secret("acme")) == (2, ["X-Token"], OWN)
    assert runtime.services.store.endpoints.read(["acme"])["acme"].enabled_at == START + 1000


def test_a_repeated_put_writes_nothing(runtime, endpoints):
    options = {"secret": OWN, "secret_headers": {"X-Token": "t"}, "max_per_second": 5}
    endpoints.put("acme", URL, **options)
    tap = Tap(runtime, lambda call: b"endpoint#" in call.body)
    assert endpoints.put("acme", URL, **options).overlap_until is None
    assert tap.counts == {"BatchGetItem": 1}


@pytest.mark.parametrize("url", ["https://other.example/hook", "https://acme.example:8443/hook"])
def test_secret_headers_do_not_follow_a_url_to_another_host(endpoints, url):
    endpoints.put("acme", URL, secret_headers={"X-Token": "t"})
    with pytest.raises(InvalidInput, match="given for another host"):
        endpoints.put("acme", url)
    assert endpoints.get("acme").url == URL
    assert endpoints.put("acme", url, secret_headers={}).secret_headers == []


@pytest.mark.parametrize(
    ("name", "url", "options", "message"),
    [
        ("", URL, {}, "cannot name an endpoint"),
        ("a b", URL, {}, "cannot name an endpoint"),
        ("a" * 129, URL, {}, "cannot name an endpoint"),
        (7, URL, {}, "cannot name an endpoint"),
        ("endpoint:acme", URL, {}, "cannot name an endpoint"),
        ("a", "log:", {}, "is a web address"),
        ("a", "endpoint:b", {}, "is a web address"),
        ("a", "http://acme.example/", {}, "not encrypted"),
        ("a", "https://127.0.0.1/", {}, "loopback, private or link-local"),
        ("a", "https://u:s3cr3t@acme.example/", {}, "holds a user name"),
        ("a", "https://acme.example/a/../b", {}, "in its path"),
        ("a", "https://acme.example/" + "s3cr3t" * 400, {}, "at most 2048"),
        ("a", "https://acme.test/?s3cr3t", {}, "does not allow"),
        ("a", URL, {"secret": "s3cr3t"}, "24 to 64 random bytes"),
        ("a", URL, {"secret": OWN + "!"}, "24 to 64 random bytes"),
        ("a", URL, {"secret_headers": "X: s3cr3t"}, "valid dictionary"),
        ("a", URL, {"secret_headers": {"X: s3cr3t": "1"}}, "a header's name"),
        ("a", URL, {"secret_headers": {"X": "s3cr3t\n"}}, "a header's value"),
        ("a", URL, {"secret_headers": {"Webhook-Signature": "s3cr3t"}}, "set by duetime"),
        ("a", URL, {"max_per_secnd": 1}, "Did you mean max_per_second"),
        ("a", URL, {"max_in_flight": 0}, "greater than or equal to 1"),
    ],
)
def test_a_bad_put_stores_nothing_and_quotes_no_secret(runtime, endpoints, name, url, options, message):
    runtime.configure({"local": False, "allow": ["https://*.example/*", "https://127.0.0.1/"]})
    with pytest.raises(InvalidInput, match=message) as raised:
        endpoints.put(name, url, **options)
    assert "s3cr3t" not in str(raised.value) and [*endpoints.list()] == []


def test_a_url_that_has_just_been_allowed_is_taken(runtime, endpoints):
    runtime.configure({"local": False})
    with pytest.raises(TargetNotAllowed):
        endpoints.put("acme", URL)
    runtime.configure({"allow": [URL]})
    wait(runtime, "3s")
    assert endpoints.put("acme", URL).created


def test_an_unknown_endpoint_is_named(endpoints):
    for call in (endpoints.get, endpoints.secret, endpoints.rotate, endpoints.disable, endpoints.enable):
        with pytest.raises(EndpointNotFound, match="no endpoint 'acme'"):
            call("acme")
    endpoints.put("acme", URL)
    assert [endpoints.delete("acme"), endpoints.delete("acme")] == [True, False]


def test_every_way_to_schedule_refuses_an_unknown_endpoint(runtime, scheduler, endpoints):
    endpoints.put("acme", URL)
    scheduler.schedule("endpoint:acme", after="1h", id="t")
    for call in (scheduler.schedule, scheduler.prepare):
        with pytest.raises(InvalidInput, match="no endpoint 'acne'"):
            call("endpoint:acne", after=5)
    with pytest.raises(InvalidInput, match="no endpoint 'acne'"):
        scheduler.update("t", target="endpoint:acne")
    tap = Tap(runtime, lambda call: b"endpoint#" in call.body)
    answers = scheduler.schedule_batch([{"target": f"endpoint:{name}", "after": "1h"} for name in ("acme", "acne") * 9])
    assert [isinstance(answer, InvalidInput) for answer in answers] == [False, True] * 9
    assert len(tap.calls) == 1


def test_only_the_call_that_disables_says_so(runtime, endpoints):
    store = runtime.services.store.endpoints
    endpoints.put("acme", URL)
    assert not store.disable("absent", "Gone.") and not store.disable("acme", "Gone.", enabled_at=START - 1)
    assert [store.disable("acme", "HTTP 410. The reply began: ada"), store.disable("acme", "Again.")] == [True, False]
    assert endpoints.put("acme", URL + "2").disabled_reason == "HTTP 410."
    wait(runtime, "5s")
    assert not endpoints.enable("acme").disabled
    assert store.read(["acme"])["acme"].enabled_at == START + 5000


def test_a_write_that_the_sdk_sent_twice_still_gives_its_secret(runtime, endpoints):
    def lose_answer(call, transport):
        transport(call)
        return Answer.error(500, "InternalServerError", "Lost")

    tap = Tap(runtime, lambda call: call.operation in ("PutItem", "UpdateItem") and b"endpoint#" in call.body)
    for call in (lambda: endpoints.put("acme", URL), lambda: endpoints.rotate("acme")):
        tap.script = [lose_answer]
        assert call().secret == endpoints.secret("acme")
    assert len(tap.calls) == 4


def test_changes_that_cross_both_land(runtime, endpoints):
    endpoints.put("acme", URL)

    def disable_first(call, transport):
        runtime.services.store.endpoints.disable("acme", "Gone.")
        return transport(call)

    Tap(runtime, lambda call: call.operation == "UpdateItem" and b"endpoint#" in call.body, [disable_first])
    rotated = endpoints.rotate("acme")
    assert rotated.disabled and endpoints.get("acme").disabled and endpoints.secret("acme") == rotated.secret


def test_two_first_puts_agree_on_one_key(runtime, endpoints):
    def other_goes_first(call, transport):
        runtime.scheduler().endpoints.put("first", URL, secret=OWN)
        return transport(call)

    Tap(runtime, lambda call: call.operation == "PutParameter", [other_goes_first])
    second = endpoints.put("second", URL).secret
    assert [runtime.scheduler().endpoints.secret(name) for name in ("first", "second")] == [OWN, second]


def test_rotations_are_bounded(endpoints):
    endpoints.put("acme", URL)
    for _ in range(MAX_OLD_KEYS):
        endpoints.rotate("acme")
    with pytest.raises(InvalidInput, match="overlap of 0"):
        endpoints.rotate("acme")
    with pytest.raises(InvalidInput, match="from 0 to 7d"):
        endpoints.rotate("acme", overlap="8d")
    assert endpoints.rotate("acme", overlap=0).overlap_until is None


def test_fields_of_a_later_version_are_kept(runtime, endpoints):
    endpoints.put("acme", URL)
    overwrite(runtime, "acme", stored(runtime, "acme") | {"max_per_day": 3})
    endpoints.put("acme", URL, max_per_second=1)
    assert stored(runtime, "acme")["max_per_day"] == 3


def test_ten_thousand_are_spread_evenly_and_listed_in_order_without_a_scan(runtime, endpoints):
    endpoints.put("seed", URL)
    value, names = json.dumps(stored(runtime, "seed")), [f"tenant/{n:05}" for n in range(10_000)]
    endpoints.delete("seed")
    for name in names:
        overwrite(runtime, name, value)
    partitions = Counter(runtime.services.store.endpoints.key(name)[1]["id"]["S"] for name in names)
    assert len(partitions) == SHARDS and max(partitions.values()) < 1.2 * len(names) / SHARDS

    wait(runtime, "1s")  # The first tick is over by then.
    tap = Tap(runtime, lambda call: call.service == "dynamodb")
    first = endpoints.page(limit=100)
    assert tap.counts.keys() == {"Query"} and len(tap.calls) <= SHARDS + 2
    second = endpoints.page(limit=100, cursor=first.cursor)
    assert [endpoint.name for endpoint in first.endpoints + second.endpoints] == names[:200]
    assert endpoints.page(cursor=names[-101]).cursor is None
    assert [endpoint.name for endpoint in endpoints.list()] == names
    assert tap.counts.keys() == {"Query"}
