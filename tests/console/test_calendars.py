"""Calendars, and the preview of a schedule. It is Thursday 1 May 2031, 09:00 UTC."""

from datetime import UTC, datetime

import pytest

from tests.console.visitor import Page, Visitor
from tests.support import wait


@pytest.fixture
def office(scheduler):
    scheduler.calendars.put("office", days="MON-FRI", hours="10:00-17:00", holidays="GB-ENG,US", closed="2031-06-02")


def preview(visitor, page, action, **typed):
    page.forms[f"{action}/preview"] = page.forms[action]
    reply = visitor.submit(page, f"{action}/preview", **typed)
    return reply.get("problem") or Page(reply["markup"]).text


def test_a_calendar_is_made_changed_and_deleted(visitor, scheduler):
    typed = {"name": "uk", "timezone": "Europe/London", "days": "MON-FRI", "holidays": "GB-ENG, US"}
    made = visitor.submit(visitor.get("/calendar/edit"), "/calendar/new", **typed, closed="2031-06-02\n2031-06-04")
    assert "already" in visitor.submit(visitor.get("/calendar/edit"), "/calendar/new", **typed)["problem"]
    assert "Calendar uk open" in visitor.get(made["go"]).text and "GB-ENG, US" in visitor.get("/calendars").text
    scheduler.schedule("log:", id="a", at="2031-05-02T12:00Z", calendar="uk")
    form = visitor.get("/calendar/edit?name=uk")
    closing = visitor.submit(visitor.get(made["go"]), "/do/close_calendar", dates="2031-05-01..2031-05-02")
    assert closing["say"] == "Closed further dates of the calendar uk. 1 waiting task moved."
    assert "Calendar uk closed" in visitor.get("/find?q=uk").text
    visitor.submit(form, "/calendar/edit", hours="09:00-17:00")
    stored = scheduler.calendars.get("uk")
    assert (stored.hours, stored.days, stored.holidays) == ("09:00-17:00", "MON-FRI", ["GB-ENG", "US"])
    assert stored.closed == ["2031-05-01..2031-05-02", "2031-06-02", "2031-06-04"]
    assert "in use by the task 'a'" in visitor.submit(visitor.get(made["go"]), "/do/delete_calendar")["problem"]
    scheduler.cancel("a")
    wait(visitor.runtime, "1s")
    assert "No calendars" in visitor.get(visitor.submit(visitor.get(made["go"]), "/do/delete_calendar")["go"]).text


def test_a_read_only_console_previews_even_beside_a_broken_payload(runtime, office):
    visitor = Visitor(runtime, read_only=True)
    form = visitor.get("/new")
    assert "Say when" in preview(visitor, form, "/new")
    typed = {"when": "cron", "cron": "0 12 * * *", "calendar": "office", "if_closed": "skip", "payload": "{"}
    assert "Tue 6 May 2031, 12:00:00 UTC The calendar skips 3 occurrences" in preview(visitor, form, "/new", **typed)
    assert "no calendar 'ofice'" in preview(visitor, form, "/new", **typed | {"calendar": "ofice"})


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ({"every": "7h"}, {"every": "5h"}),
        ({"every": "7h"}, {"when": "rrule", "rrule": "FREQ=DAILY;BYHOUR=11"}),
        ({"cron": "0 9 * * *", "spread": "1h"}, {"timezone": "Asia/Tokyo"}),
        ({"cron": "0 8 * * *", "calendar": "office", "if_closed": "previous"}, {"calendar": ""}),
        ({"at": "2031-05-03T12:00Z"}, {"calendar": "office"}),
        ({"at": "2031-05-03T12:00Z", "calendar": "office"}, {"at": "2031-05-02T20:00"}),
    ],
)
def test_an_edits_preview_names_the_time_that_saving_gives(visitor, runtime, scheduler, office, stored, typed):
    scheduler.schedule("log:", id="a", **stored)
    wait(runtime, "20m")
    form = visitor.get("/task/edit?id=a")
    promised = preview(visitor, form, "/task/edit", **typed)
    assert visitor.submit(form, "/task/edit", **typed)["say"] == "Updated a."
    due = scheduler.get("a").due_at
    assert f"{due:%a} {due.day} May 2031, {due:%H:%M:%S} UTC" in promised


def test_moving_a_one_off_keeps_the_zone_in_which_its_calendar_is_read(visitor, scheduler, office):
    scheduler.schedule("log:", id="a", at="2031-05-07T12:00", timezone="Asia/Tokyo", calendar="office")
    visitor.submit(visitor.get("/task/edit?id=a"), "/task/edit", at="2031-05-08T11:00")
    assert scheduler.get("a").due_at == datetime(2031, 5, 8, 2, tzinfo=UTC)  # This is 11:00 in Tokyo.
    assert scheduler.get("a").timezone == "Asia/Tokyo"


def test_a_series_page_says_its_schedule_and_the_runs_that_are_left(visitor, runtime, scheduler):
    scheduler.schedule("log:", id="a", every="1h", max_runs=3)
    wait(runtime, "1m")
    text = visitor.get("/task?id=a").text
    assert "Every hour, at most 3 times. Thu 1 May 2031, 10:00:20 UTC Thu 1 May 2031, 11:00:20 UTC There are no" in text


def test_running_a_task_whose_calendar_is_closed_says_when_it_will_go(visitor, scheduler, office):
    scheduler.schedule("log:", id="a", at="2031-05-07T12:00Z", calendar="office")
    assert visitor.post("/do/run", id="a")["say"].endswith("is closed. It is sent on Thu 1 May 2031, 10:00:00 UTC.")
