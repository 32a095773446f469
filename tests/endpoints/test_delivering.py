"""Deliveries to endpoints."""

import subprocess
import sys

import pytest

from duetime import SecretsUnreadable
from duetime.config.settings import endpoint_key_name
from duetime.local.emulator import Answer
from duetime.targets.http import Response
from duetime.targets.webhook import GONE
from tests.client.aids import Tap, each_precision, results, settle
from tests.endpoints.sites import URL, overwrite, stored
from tests.support import wait


@pytest.fixture
def deliver(runtime, scheduler):
    def deliver(name="acme", **options):
        task = scheduler.schedule(f"endpoint:{name}", after=0, **options)
        wait(runtime, "1s")
        return scheduler.get(task.id)

    return deliver


@each_precision
def test_each_request_verifies_with_its_own_secret_and_no_other(runtime, scheduler, endpoints, sites, precision):
    expected = {}
    for n in range(30):
        made = endpoints.put(f"t{n}", f"{URL}/{n}", secret_headers={"X-Token": f"token-{n}"})
        sites.secrets.append(made.secret)
        expected[made.url] = [made.secret], f"token-{n}"
        scheduler.schedule(made.target, after="5m", precision=precision, target_options={"headers": {"x-token": "own"}})
    settle(runtime)
    assert len(sites.requests) == 30
    assert {request.url: (request.valid_for, request.headers["x-token"]) for request in sites.requests} == expected


def test_a_wave_costs_one_read_and_other_targets_none(runtime, scheduler, endpoints, sites):
    for n in range(10):
        endpoints.put(f"t{n}", URL)
    scheduler.schedule(URL, after="5s")
    scheduler.schedule_many({"target": f"endpoint:t{n % 10}", "after": "10s"} for n in range(40))
    tap = Tap(runtime, lambda call: b"endpoint#" in call.body or b"endpoint-key" in call.body)
    wait(runtime, "7s")
    assert (len(sites.requests), tap.counts) == (1, {})
    wait(runtime, "1m")
    assert (len(sites.requests), tap.counts) == (41, {"BatchGetItem": 1, "GetParameter": 1})


def test_after_a_rotation_both_secrets_sign_for_a_day(runtime, endpoints, sites, deliver):
    first, second = endpoints.put("acme", URL).secret, endpoints.rotate("acme").secret
    wait(runtime, "12h")
    third = endpoints.rotate("acme").secret
    sites.secrets = [first, second, third]
    for pause in ("11h59m", "2m", "12h"):
        wait(runtime, pause)
        deliver()
    sites.secrets.append(fourth := endpoints.rotate("acme", overlap=0).secret)
    deliver()
    assert [r.valid_for for r in sites.requests] == [[first, second, third], [second, third], [third], [fourth]]


def test_a_new_url_redirects_the_tasks_that_wait(runtime, scheduler, endpoints, sites):
    sites.secrets = [endpoints.put("acme", URL, secret_headers={"X-Token": "old"}).secret]
    scheduler.schedule("endpoint:acme", after="1h")
    endpoints.put("acme", "https://new.example/", secret_headers={"X-Other": "new"})
    wait(runtime, "2h")
    [request] = sites.requests
    assert (request.url, request.valid_for) == ("https://new.example/", sites.secrets)
    assert "x-token" not in request.headers


def test_an_endpoint_is_sent_none_of_the_stacks_secrets(runtime, endpoints, sites, deliver):
    runtime.emulator.ask("ssm", "PutParameter", Name="/key", Value="whsec_AAAA", Type="SecureString")
    runtime.configure({"targets": {"*": {"signing_secrets": ["ssm:/key"], "secret_headers": {"X-Stack": "ssm:/key"}}}})
    sites.secrets = ["whsec_AAAA", endpoints.put("acme", URL).secret]
    deliver()
    [request] = sites.requests
    assert request.valid_for == sites.secrets[1:] and "x-stack" not in request.headers


def test_a_task_of_a_deleted_endpoint_fails_and_can_be_retried(runtime, scheduler, endpoints, sites):
    endpoints.put("acme", URL)
    scheduler.schedule("endpoint:acme", after="1m", id="t")
    endpoints.delete("acme")
    wait(runtime, "2m")
    [failed] = scheduler.list(status="failed")
    assert failed.error.startswith("There is no endpoint 'acme'.") and sites.requests == []
    endpoints.put("acme", URL)
    scheduler.retry("t")
    wait(runtime, "1s")
    assert results(scheduler, "t") == ["rejected", "delivered"]


@pytest.mark.parametrize(("url", "error"), [(URL, "does not allow"), ("https://127.0.0.1:9/", "loopback")])
def test_the_url_is_checked_again_when_it_is_sent_to(runtime, endpoints, sites, deliver, url, error):
    endpoints.put("acme", url)
    runtime.configure({"local": False, "allow": ["https://127.0.0.1:9/"]})
    task = deliver()
    assert (task.status, sites.requests) == ("failed", []) and error in task.error


def test_a_410_passes_for_an_endpoint_and_lasts_for_an_address(runtime, scheduler, endpoints, sites, deliver):
    endpoints.put("acme", URL, secret_headers={"X-Plain": "t0ken"})
    sites.response = Response(410, {}, b"t0ken is closed")
    scheduler.schedule(URL, after=0, id="plain")
    task = deliver()
    assert (results(scheduler, task.id), results(scheduler, "plain")) == (["error"], ["rejected"])
    assert task.error == f"{GONE} The reply began: [hidden] is closed"


def test_the_table_holds_no_secret(runtime, endpoints, sites, deliver):
    secrets = [endpoints.put("acme", URL, secret_headers={"X": "t0ken"}).secret, endpoints.rotate("acme").secret]
    deliver()
    tables = runtime.settings.tasks_table, runtime.settings.runs_table
    items = str([runtime.emulator.ask("dynamodb", "Scan", TableName=table) for table in tables])
    assert [secret for secret in (*secrets, "t0ken") if secret.removeprefix("whsec_") in items] == []
    key = runtime.emulator.ask("ssm", "GetParameter", Name=endpoint_key_name("duetime"))["Parameter"]
    assert key["Type"] == "SecureString"


@pytest.mark.parametrize("change", ["url", "sigv4", "another's secrets", "no secrets", "not JSON"])
def test_an_endpoint_that_was_changed_in_the_table_is_sent_nothing(runtime, endpoints, sites, deliver, change):
    for name in ("acme", "other"):
        endpoints.put(name, URL)
    changed = {
        "url": stored(runtime, "acme") | {"url": "https://elsewhere.example/"},
        "sigv4": stored(runtime, "acme") | {"sigv4": True},
        "another's secrets": stored(runtime, "other"),
        "no secrets": stored(runtime, "acme") | {"encrypted": "é"},
        "not JSON": "{",
    }
    overwrite(runtime, "acme", changed[change])
    assert "cannot be decrypted" in deliver(retry=1).error and sites.requests == []
    assert deliver("other").status == "done"
    for call in (endpoints.rotate, endpoints.secret, lambda name: endpoints.put(name, URL, sigv4=False)):
        with pytest.raises(SecretsUnreadable):
            call("acme")
    endpoints.put("acme", URL, secret=endpoints.secret("other"), sigv4=False)
    assert deliver().status == "done"


def test_tasks_outlast_a_missing_key(runtime, scheduler, endpoints, sites, deliver):
    endpoints.put("acme", URL)
    name = endpoint_key_name("duetime")
    key = runtime.emulator.ask("ssm", "GetParameter", Name=name, WithDecryption=True)["Parameter"]["Value"]
    runtime.emulator.ask("ssm", "DeleteParameter", Name=name)
    task = deliver()
    assert name in task.error
    runtime.emulator.ask("ssm", "PutParameter", Name=name, Value=key, Type="SecureString")
    wait(runtime, "10s")
    assert results(scheduler, task.id) == ["error", "delivered"]


@pytest.mark.parametrize("part", [b"endpoint#", b"endpoint-key"])
def test_trouble_with_aws_spends_no_attempt(runtime, scheduler, endpoints, sites, part):
    endpoints.put("acme", URL)
    scheduler.schedule("endpoint:acme", after="5s", id="t", retry=1)
    tap = Tap(runtime, lambda call: part in call.body, [Answer.error(400, "AccessDeniedException", "Not yet")])
    settle(runtime)
    assert (results(scheduler, "t"), len(tap.calls)) == (["delivered"], 2)


def test_a_process_that_has_the_key_outlasts_trouble_with_parameter_store(runtime, endpoints, sites, deliver):
    endpoints.put("acme", URL)
    deliver()
    wait(runtime, "5m")
    tap = Tap(runtime, lambda call: b"endpoint-key" in call.body, [Answer.error(400, "AccessDeniedException", "No")])
    assert (deliver().status, len(tap.calls)) == ("done", 1)


def test_a_slow_parameter_store_delays_no_delivery_once_the_key_is_known(runtime, scheduler, endpoints, sites, deliver):
    endpoints.put("acme", URL)
    deliver()
    scheduler.schedule("endpoint:acme", after="5m", id="t")
    slow = [lambda call, transport: wait(runtime, "4s") or transport(call)]
    tap = Tap(runtime, lambda call: b"endpoint-key" in call.body, slow)
    wait(runtime, "6m")
    assert ([attempt.lateness_ms for attempt in scheduler.history("t")], len(tap.calls)) == ([0], 1)


def test_a_cold_start_does_not_load_the_cipher():
    program = "import sys, duetime.functions.queue_executor.handler; print('cryptography' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "False\n"
