"""What each screen says, and what it asks of AWS."""

import re

import pytest

from duetime.local.emulator import Answer
from duetime.model.times import DAY, MINUTE, iso
from tests.client.aids import HOOK, Tap
from tests.console.visitor import Page, Visitor
from tests.support import wait

VIEWS = (
    *("/", "/panels/health", "/panels/status", "/panels/next", "/upcoming", "/upcoming?group=g&within=7d", "/tasks"),
    *("/tasks?group=g", "/tasks?status=failed", "/tasks?target=log:", "/attempts?group=g", "/find?q=g", "/failures"),
    *("/gates", "/endpoints", "/activity", "/new", "/endpoint/edit", "/calendars", "/calendar/edit"),
)


def ids_on(page):
    return re.findall(r'href="/task\?id=([^"]+)"', page.markup)


def test_every_screen_of_an_empty_stack_names_the_stack_and_none_scans(visitor, runtime):
    tap = Tap(runtime)
    for view in VIEWS:
        text = visitor.get(view).text
        assert "cannot be shown" not in text
        assert view.startswith("/panels") or "Stack duetime Account 000000000000 Region us-east-1" in text
    assert tap.counts["Query"] and not tap.counts["Scan"]


@pytest.mark.parametrize("load", ["spread", "one instant", "braked"])
def test_no_view_makes_more_requests_of_a_larger_stack(visitor, runtime, scheduler, load):
    now = runtime.host.now()
    if load == "braked":
        scheduler.hold()

    def requests_with(numbers):
        due = {"spread": lambda n: now + 10 * MINUTE + n * 7919 % 700 * DAY // 700, "braked": lambda _: now}
        at = due.get(load, lambda _: now + 10 * MINUTE)
        scheduler.schedule_many({"target": "log:", "id": f"t{n}", "at": iso(at(n)), "group": "g"} for n in numbers)
        wait(runtime, "5s")
        tap, counts = Tap(runtime), {}
        for view in (*VIEWS, "/task?id=t1", "/tasks?scan=1", "/tasks?scan=1&search=nothing"):
            tap.calls.clear()
            visitor.get(view)
            counts[view] = len(tap.calls)
        return counts

    small, large = requests_with(range(700)), requests_with(range(700, 2000))
    assert {view: (small[view], count) for view, count in large.items() if count > small[view]} == {}
    assert re.search(r"\d\+", visitor.get("/panels/status").text) or load == "spread"


def test_a_scan_waits_to_be_asked_for_and_then_says_so(visitor, runtime, scheduler):
    scheduler.schedule_many({"target": "log:", "id": f"t{n}", "after": "1h", "payload": f"Order-{n}"} for n in range(3))
    tap = Tap(runtime)
    asking = visitor.get("/tasks", search="order-2")
    assert "takes a scan" in asking.text and not tap.counts["Scan"]
    found = visitor.get(next(link for link in asking.links if "scan=1" in link))
    assert "This is a scan" in found.text and ids_on(found) == ["t2"]
    assert 'id="tasks" class="card" aria-label="Tasks" data-every="0"' in found.markup


@pytest.mark.parametrize("order", ["earliest", "latest"])
def test_pages_cover_a_group_in_order(visitor, scheduler, order):
    ids = [f"t{n}" for n in range(120)]
    scheduler.schedule_many({"target": "log:", "id": id, "after": 600 + n, "group": "g"} for n, id in enumerate(ids))
    address, seen = f"/tasks?group=g&order={order}", []
    while address:
        seen += ids_on(page := visitor.get(address))
        address = next((link for link in page.links if "cursor=" in link), None)
    assert seen == (ids if order == "earliest" else ids[::-1])


def test_health_is_by_precision_and_counts_a_failure_against_it(visitor, runtime, scheduler, web):
    web.answer = lambda message: 400 if message["id"] == "t0" else 200
    scheduler.schedule_many({"target": HOOK, "id": f"t{n}", "after": "1m"} for n in range(4))
    scheduler.schedule(HOOK, after="1m", precision="poll")
    wait(runtime, "3m")
    page = visitor.get("/panels/health")
    assert "The scheduler is healthy" in page.text
    assert (
        "exact 4 runs 75% delivered within 1 s" in page.text and "poll 1 run 100% delivered within 1 min" in page.text
    )
    assert "ttl 0 runs Nothing ran in the last 1h" in page.text and "3 on time, 1 late or failed" in page.text
    assert "style" not in page.markup
    for since in ("6h", "24h", "7d"):
        assert "3 on time, 1 late or failed" in visitor.get("/panels/health", since=since).text
    runtime.ticker.enabled = False
    wait(runtime, "10m")
    assert "The poller is silent" in visitor.get("/panels/health").text


def test_on_aws_health_names_the_alarms_that_sound(runtime):
    runtime.configure({"local": False})
    runtime.ticker.tick()
    cloudwatch, visitor = runtime.session.client("cloudwatch"), Visitor(runtime)
    assert "No alarm is sounding" in visitor.get("/panels/health").text
    states = {"dead-letters": "ALARM", "writes-off": "INSUFFICIENT_DATA", "failed-ttl": "INSUFFICIENT_DATA"}
    for name, state in (*states.items(), ("of-another-stack", "ALARM")):
        metric = {"Namespace": "n", "MetricName": "m", "Statistic": "Sum", "Period": 60, "EvaluationPeriods": 1}
        rule = {"Threshold": 1, "ComparisonOperator": "GreaterThanThreshold", "TreatMissingData": "ignore"}
        cloudwatch.put_metric_alarm(AlarmName=f"duetime-{name}", **metric, **rule)
        cloudwatch.set_alarm_state(AlarmName=f"duetime-{name}", StateValue=state, StateReason="For the test.")
    text = visitor.get("/panels/health").text
    assert sorted(re.findall(r"Alarm: ([\w-]+)", text)) == ["dead-letters", "writes-off"] and "healthy" not in text


def test_failures_are_grouped_and_each_count_leads_to_its_tasks(visitor, runtime, scheduler, web):
    web.answer = lambda message: message["payload"]
    for id, status in {"a": 400, "b": 400, "c": 422, "d": 503}.items():
        scheduler.schedule(HOOK, status, id=id, after="1s")
    scheduler.schedule("https://other.example.com/", 400, id="e", after="1s")
    wait(runtime, "3s")
    page = visitor.get("/failures")
    assert "https://hooks.example.com HTTP 400 2" in page.text
    groups = [sorted(ids_on(visitor.get(link))) for link in page.links if "destination=" in link]
    assert sorted(groups) == [["a", "b"], ["c"], ["d"], ["e"]]


def test_a_count_that_was_cut_short_says_so_and_can_be_finished(visitor, runtime, scheduler, web, monkeypatch):
    monkeypatch.setattr("duetime.console.screens.overview.MAX_READ", 10)
    visitor.app.jinja_env.globals["MAX_READ"] = 10
    web.answer = lambda _: 400
    scheduler.schedule_many({"target": HOOK, "after": "1s"} for _ in range(12))
    for name in ("a", "b"):
        scheduler.hold(f"https://{name}.example.com/*")
    wait(runtime, "5s")
    assert "Waiting 0+ Retrying 0 Failed 10+" in visitor.get("/panels/status").text
    assert "Only 1 of 2 gates" in visitor.get("/gates").text
    page = visitor.get("/failures")
    assert "Only the latest 10 failed tasks" in page.text
    assert "HTTP 400 12" in visitor.get(next(link for link in page.links if "more=" in link)).text


def test_a_gate_leads_to_the_tasks_that_wait_at_it_and_they_are_not_about_to_fire(visitor, runtime, scheduler, web):
    scheduler.endpoints.put("acme", HOOK)
    scheduler.endpoints.disable("acme")
    scheduler.schedule("endpoint:acme", id="waits", after="1s")
    scheduler.schedule("log:", id="goes", after="5m")
    wait(runtime, "5s")
    page = visitor.get("/gates")
    assert "endpoint:acme Waiting until it is enabled disabled 1" in page.text
    assert ids_on(visitor.get(next(link for link in page.links if "at_gates" in link))) == ["waits"]
    assert ids_on(visitor.get("/panels/next")) == ["goes"]
    assert "waits for its endpoint" in visitor.get("/task?id=waits").text


def test_a_groups_attempts_are_in_one_list_with_the_latest_first(visitor, runtime, scheduler, web):
    web.answer = lambda message: 500 if (message["id"], message["attempt"]) == ("once", 1) else 200
    scheduler.schedule(HOOK, id="once", after="90s", group="g")
    scheduler.schedule(HOOK, id="series", every="1m", group="g")
    scheduler.schedule(HOOK, id="other", after="90s", group="h")
    wait(runtime, "150s")
    page = visitor.get("/attempts?group=g")
    assert ids_on(page) == ["series", "once", "once", "series", "series"]
    assert re.findall("delivered|error", page.text) == ["delivered", "delivered", "error", "delivered", "delivered"]


def test_the_search_box_goes_straight_to_the_only_thing_of_that_name(visitor, scheduler):
    scheduler.endpoints.put("acme", HOOK)
    scheduler.schedule("log:", id="../a b", after="1h", group="acme")
    assert "No attempts yet" in visitor.get("/find", q=" ../a b ").text
    assert {"/tasks?group=acme", "/endpoint?name=acme"} <= {*visitor.get("/find", q="acme").links}
    assert "No task, group or endpoint" in visitor.get("/find", q="x" * 600).text


def test_times_are_in_the_readers_zone_with_utc_beside_them(visitor, scheduler):
    scheduler.schedule("log:", id="a", at="2031-05-01T23:30Z")
    zones = {"Duetime-Zone": "Asia/Tokyo", "Duetime-Local-Zone": "Asia/Tokyo"}
    page = Page(visitor.request("GET", "/task?id=a", zones).text)
    assert "Due 2 May, 08:30:00" in page.text
    assert "Fri 2 May 2031, 08:30:00 JST\nThu 1 May 2031, 23:30:00 UTC" in page.markup
    assert "Due 23:30:00" in Page(visitor.request("GET", "/task?id=a", {"Duetime-Zone": "Nowhere"}).text).text


def test_a_bad_filter_is_explained_and_stays_in_its_form(visitor):
    page = visitor.get("/tasks", group="g", due_from="soon")
    assert "'soon' is not a time" in page.text
    assert page.forms["/tasks"].items() >= {"group": "g", "due_from": "soon"}.items()


def test_a_missing_stack_is_explained(runtime):
    text = Visitor(runtime, stack="absent").get("/").text
    assert "There is no stack here" in text and "duetime deploy" in text and "Stack absent" in text


def test_expired_credentials_are_explained_and_new_ones_are_picked_up(runtime):
    sessions = []
    visitor = Visitor(runtime, new_session=lambda: sessions.append(1) or runtime.session)
    visitor.get("/gates")
    Tap(runtime, script=[Answer.error(400, "ExpiredTokenException", "The security token is expired")])
    text = visitor.get("/gates").text
    assert "AWS needs you to sign in" in text and "aws sso login" in text and "000000000000" in text
    assert "Nothing is waiting" in visitor.get("/gates").text and len(sessions) == 2
