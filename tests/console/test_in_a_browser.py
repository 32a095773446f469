"""The console in Chromium, served from the built wheel."""

import re
import signal
import subprocess
import sys

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.console.browser import Served
from tests.dev.servers import Dev, receiving

SCREENS = (
    *(
        "/",
        "/upcoming?group=hooli",
        "/tasks",
        "/tasks?status=retrying",
        "/attempts?group=hooli",
        "/task?id=globex/price-feed",
    ),
    *("/task/edit?id=globex/price-feed", "/failures", "/gates", "/endpoints", "/endpoint?name=initech"),
    *("/endpoint/edit", "/activity", "/find?q=acme", "/task?id=absent", "/calendar?name=uk"),
)
# axe is slow. In the dark it is run on these, which between them use each colour.
EVERY_COLOUR = ("/", "/task?id=globex/price-feed", "/task/edit?id=globex/price-feed")


@pytest.fixture(scope="module")
def dev(browser, wheel_env, tmp_path_factory):
    dev = Dev(tmp_path_factory.mktemp("dev"), env=wheel_env)
    try:
        dev.ready().console = dev.until(lambda: re.search(r"console is at (\S+)", dev.output))[1]
        yield dev
    finally:
        dev.kill_group()


@pytest.fixture
def page(new_page, dev):
    page = new_page(dev.console, timezone_id="Asia/Tokyo")
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
    return page


def show(page, address):
    page.goto(address)
    page.wait_for_selector("main:not(:has([aria-busy]))")


def serious_findings(page):
    violations = Axe().run(page).response["violations"]
    return [(v["id"], v["nodes"][0]["html"]) for v in violations if v["impact"] in ("serious", "critical")]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_every_screen_of_the_demo_is_accessible_and_fits_wide_and_light_or_narrow_and_dark(
    new_page, wheel_env, tmp_path
):
    with Served(tmp_path, wheel_env, "--demo", "--no-open") as demo:
        wide = new_page(demo.address, color_scheme="light")
        for text in (
            "The scheduler is healthy",
            "delivered within 1 s",
            "delivered within 1 h",
            "HTTP 503",
            "disabled",
        ):
            expect(wide.locator("main")).to_contain_text(text)
        expect(wide.get_by_role("img", name="Runs of precision")).to_have_count(3)
        narrow = new_page(demo.address, color_scheme="dark", viewport={"width": 360, "height": 740})
        for page in (wide, narrow):
            for address in SCREENS:
                show(page, address)
                if page is wide or address in EVERY_COLOUR:
                    assert serious_findings(page) == [], address
                assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address
                page.evaluate("scrollTo(0, document.body.scrollHeight)")
                expect(page.locator(".place")).to_be_in_viewport()
            page.close()
        assert demo.stop() == 0 and not re.search("Traceback|opened", demo.output)


def test_a_task_is_scheduled_after_a_mistake_and_is_seen_to_be_delivered(page, dev):
    with receiving() as receiver:
        page.keyboard.press("n")
        page.get_by_label("Target", exact=True).fill(receiver.url)
        page.get_by_label("Payload").fill('{"note": "<b>bold</b>"')
        page.get_by_label("Id", exact=True).fill("../<i>first</i> #1")
        page.get_by_label("After", exact=True).fill("1s")
        press(page, "Schedule")
        expect(page.locator("form [role=alert]")).to_contain_text("Payload is not valid JSON")
        assert serious_findings(page) == []
        page.get_by_label("Payload").press("End")
        page.keyboard.type("}")
        press(page, "Schedule")
        expect(page.get_by_role("heading", level=1)).to_have_text("../<i>first</i> #1")
        expect(page.locator("tbody")).to_contain_text("delivered")
        assert receiver.received[0][1]["payload"] == {"note": "<b>bold</b>"}
    page.reload()
    expect(page.locator("#payload")).to_contain_text("<b>bold</b>")


def test_a_series_is_edited_moved_and_cancelled(page, dev):
    before = dev.scheduler.schedule("log:", 1, id="series", every="1d", start="2099-01-01T00:00:00.500Z")
    page.keyboard.press("/")
    page.keyboard.type("series\n")
    page.get_by_role("link", name="Edit").click()
    press(page, "Save changes")
    expect(page.locator("form [role=alert]")).to_have_text("Nothing was changed.")
    page.get_by_label("Payload").fill("2")
    press(page, "Save changes")
    expect(page.get_by_role("status")).to_have_text("Updated series.")
    after = dev.scheduler.get("series")
    assert (after.payload, after.recurrence, after.due_at) == (2, before.recurrence, before.due_at)
    press(page, "Move…")
    assert serious_findings(page) == []
    page.get_by_label("To a time, in Asia/Tokyo").fill("2098-06-01T09:00")
    press(page, "Move")
    expect(page.get_by_role("status")).to_contain_text("Moved series")
    assert dev.scheduler.get("series").due_at.isoformat() == "2098-06-01T00:00:00+00:00"
    expect(page.locator("dl").first).to_contain_text("1 Jun 2098, 09:00:00")
    page.keyboard.press("u")
    expect(page.locator("dl").first).to_contain_text("1 Jun 2098, 00:00:00")
    press(page, "Cancel…")
    press(page, "Cancel the task")
    expect(page.locator(".heading")).to_contain_text("cancelled")


def test_the_preview_follows_the_form_and_a_new_calendar(page, dev):
    show(page, "/calendar/edit")
    page.get_by_label("Name").fill("office")
    page.get_by_label("Days", exact=True).fill("MON-FRI")
    press(page, "Make the calendar")
    expect(page.get_by_role("status")).to_have_text("Made the calendar office.")
    show(page, "/new")
    preview = page.locator("[data-preview]")
    page.get_by_label("After", exact=True).fill("kept, but not sent")
    page.get_by_role("radio", name="Cron").check()
    page.get_by_role("textbox", name="Cron").fill("0 9 * * 9")
    expect(preview).to_contain_text("'0 9 * * 9'")
    page.get_by_role("textbox", name="Cron").fill("0 9 * * SAT")
    expect(preview).to_contain_text("Saturday (Asia/Tokyo)")
    page.get_by_label("Calendar", exact=True).fill("office")
    expect(preview.get_by_role("listitem")).to_have_text([re.compile(r"^Mon .*09:00:00 JST.*Moved from Sat", re.S)] * 5)
    page.get_by_label("Target", exact=True).fill("log:")
    page.get_by_label("Id", exact=True).fill("weekly")
    press(page, "Schedule")
    expect(page.get_by_role("status")).to_have_text("Scheduled weekly.")
    assert dev.scheduler.get("weekly").due_at.strftime("%a %H:%M") == "Mon 00:00"


def test_everything_that_matches_is_counted_and_then_changed(page, dev):
    dev.scheduler.schedule_many(
        {"target": "log:", "after": "1d", "group": "many", "payload": f"k{n % 2}"} for n in range(140)
    )
    show(page, "/tasks")
    page.get_by_label("Group", exact=True).fill("many")
    press(page, "Show")
    expect(page.get_by_role("button", name="Cancel…")).to_be_visible()
    page.get_by_label("Id or payload holds").fill("k1")
    expect(page.get_by_role("button", name="Cancel…")).to_be_hidden()
    press(page, "Show")
    press(page, "Cancel…")
    expect(page.locator("#job")).to_contain_text("70 tasks to cancel")
    assert serious_findings(page) == [] and not [*dev.scheduler.list(group="many", status="cancelled")]
    press(page, "Cancel 70 tasks")
    expect(page.locator("#job")).to_contain_text("Cancelled 70 tasks")
    assert [task.payload for task in dev.scheduler.list(group="many", status="cancelled")] == ["k1"] * 70
    page.go_back()
    expect(page.get_by_label("Id or payload holds")).to_have_value("k1")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator(".heading")).to_contain_text("cancelled")


def test_a_brake_and_an_endpoint_are_managed(page, dev):
    page.keyboard.type("gg")
    press(page, "Apply a brake…")
    page.get_by_label("Target").fill("https://held.example.com/*")
    page.keyboard.press("Enter")
    expect(page.locator("tbody")).to_contain_text("https://held.example.com/*")
    assert [*dev.scheduler.brakes()] == ["https://held.example.com/*"]
    press(page, "Lift…")
    press(page, "Lift")
    expect(page.locator("main")).to_contain_text("Nothing is waiting")
    page.keyboard.type("ge")
    page.get_by_role("link", name="New endpoint").click()
    page.get_by_label("Name").fill("acme")
    page.get_by_label("URL").fill("http://127.0.0.1:9/hook")
    press(page, "Make the endpoint")
    expect(page.get_by_role("dialog")).to_contain_text("whsec_")
    expect(page.locator("#secret pre")).to_have_text(dev.scheduler.endpoints.secret("acme"))
    press(page, "Done")
    expect(page.locator("body")).not_to_contain_text("whsec_")


def test_figures_refresh_only_while_the_tab_is_seen(new_page, dev):
    dev.scheduler.schedule("log:", id="watched", after="1d")
    page = new_page(dev.console)
    page.clock.install()
    show(page, "/task?id=watched")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    dev.scheduler.pause("watched")
    page.clock.run_for(30_000)
    assert requests == [] and "paused" not in page.locator(".heading").inner_text()
    page.evaluate("delete document.hidden")
    expect(page.locator(".heading")).to_contain_text("paused")


def test_the_token_leaves_the_address_serves_other_tabs_and_is_needed(page, new_page):
    assert "token" not in page.url
    press(page, "Switch between light and dark")
    tab = page.context.new_page()
    show(tab, "/gates")
    expect(tab.locator("html")).to_have_attribute("data-theme", "dark")
    expect(tab.get_by_role("heading", level=1)).to_have_text("Gates")
    stranger = new_page(f"{page.url}#token=wrong")
    expect(stranger.get_by_role("heading", level=1)).to_have_text("Open the console from its terminal")
    assert serious_findings(stranger) == []


def test_the_command_serves_a_stack_read_only(new_page, dev, wheel_env, tmp_path):
    dev.scheduler.schedule("log:", id="seen", after="1d")
    with Served(tmp_path, wheel_env | {"AWS_ENDPOINT_URL": dev.url}, "--local", "--read-only") as console:
        opened = console.printed(r"^opened (\S+)$")
        page = new_page(opened.replace("/#", "/task?id=seen#"))
        expect(new_page(opened).get_by_role("heading", level=1)).to_have_text("Open the console from its terminal")
        expect(page.locator(".place")).to_contain_text("read-only")
        expect(page.locator("main").get_by_role("button")).to_have_text(["Copy"])
        page.close()
        port = re.search(r":(\d+)/", console.address)[1]
        command = [sys.executable, "-m", "duetime", "console", "--no-open", "--port", port]
        second = subprocess.run(command, capture_output=True, text=True, timeout=40)
        assert second.returncode == 1 and "Choose another with --port" in second.stderr
        assert console.stop(signal.SIGINT) == 0
