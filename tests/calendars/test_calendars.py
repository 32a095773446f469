"""Making, changing and deleting calendars."""

from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import pytest

from duetime import AwsError, CalendarInUse, CalendarNotFound, InvalidInput
from duetime.config import holiday_dates
from duetime.config.file import parse_config
from duetime.model.calendar_request import CalendarRequest
from duetime.model.validation import validate
from duetime.storage.listing import Listing
from duetime.tasks import calendars
from duetime.tasks.config_file import apply_file
from duetime.testing import VirtualStack
from tests.calendars.conftest import UK


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ({"days": "monday to Friday"}, {"days": "MON-FRI"}),
        ({"days": ["Sun\u2013Thu"]}, {"days": "MON-THU,SUN"}),
        ({"days": "weekends, Tues"}, {"days": "TUE,SAT-SUN"}),
        ({"days": "MON-SUN", "hours": "00:00-24:00"}, {}),
        ({"hours": "9am - 5:30pm"}, {"hours": "09:00-17:30"}),
        ({"hours": "13-17, 9-12"}, {"hours": "09:00-12:00,13:00-17:00"}),
        ({"hours": "22:00-6:00"}, {"hours": "22:00-06:00"}),
        ({"hours": "08:00-00:00"}, {"hours": "08:00-24:00"}),
        (
            {"timezone": "europe/london", "holidays": "us, gb_eng"},
            {"timezone": "Europe/London", "holidays": ["GB-ENG", "US"]},
        ),
        (
            {"closed": [date(2031, 12, 24), "2031-12-25..2031-12-26, 2031-08-01"]},
            {"closed": ["2031-08-01", "2031-12-24..2031-12-26"]},
        ),
    ],
)
def test_a_spelling_with_one_meaning_is_read(given, stored):
    assert validate(CalendarRequest, given).model_dump(exclude_none=True) == stored
    assert validate(CalendarRequest, stored).model_dump(exclude_none=True) == stored


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"days": ""}, "never be open"),
        ({"hours": []}, "never be open"),
        ({"hours": "09:00-09:00"}, "never open or always"),
        ({"closed": "2031-01-01..2032-06-01"}, "never open from 2031-01-01"),
        ({"days": "1-5"}, "Sunday or Monday"),
        ({"days": "S"}, "does not name days"),
        ({"hours": "9-5"}, "morning or afternoon"),
        ({"hours": "1-5pm"}, "morning or afternoon"),
        ({"hours": "09:00-25:00"}, "not a stretch"),
        ({"hours": "09:00"}, "not a stretch"),
        ({"hours": "20:00-10:00,09:00-12:00"}, "overlap"),
        ({"closed": "03/04/2031"}, "Write 2031-12-24"),
        ({"closed": "2031-02-30"}, "not a date"),
        ({"closed": datetime(2031, 1, 1, 12)}, "no time of day"),
        ({"closed": "1970-01-01..4999-01-01"}, "limit of 5,000"),
        ({"closed": "2031-01-01", "open": "2031-01-01"}, "both closed and open"),
        ({"timezone": "London"}, "not a time zone"),
        ({"holidays": "GB-EN"}, "GB-ENG, GB-NIR"),
        ({"holidays": "LK"}, "known only until"),
    ],
)
def test_any_other_is_refused_with_its_cause(scheduler, given, cause):
    with pytest.raises(InvalidInput, match=cause):
        scheduler.calendars.put("uk", **given)
    assert scheduler.calendars.get("uk").hours == UK["hours"]


def test_put_replaces_the_whole_and_close_and_open_keep_the_rest(scheduler):
    calendars = scheduler.calendars
    calendars.close("uk", ["2031-08-04..2031-08-08", "2031-04-10..2031-04-15"])
    changed = calendars.open("uk", ["2031-08-06", "2031-12-25", "2031-04-10..2031-04-15"])
    assert (changed.closed, changed.open) == (["2031-08-04..2031-08-05", "2031-08-07..2031-08-08"], ["2031-12-25"])
    assert (changed.days, changed.holidays_until, changed.created) == ("MON-FRI", date(2100, 12, 31), False)

    replaced = calendars.put("uk", days="SAT")
    assert (replaced.hours, replaced.holidays, replaced.closed) == (None, [], [])
    assert calendars.put("de").created
    first = calendars.page(limit=1)
    assert [first.calendars[0].name, *(c.name for c in calendars.page(cursor=first.cursor).calendars)] == ["de", "uk"]
    with pytest.raises(CalendarNotFound):
        calendars.close("fr", "2031-01-01")


def test_a_calendar_is_deleted_only_once_no_unfinished_task_names_it(scheduler):
    scheduler.schedule("log:", cron="0 9 * * *", calendar="uk", id="a", paused=True, group="g")
    with pytest.raises(CalendarInUse, match="'a'"):
        scheduler.calendars.delete("uk")
    scheduler.cancel("a")

    assert [scheduler.calendars.delete("uk") for _ in range(2)] == [True, False]
    [refusal] = scheduler.schedule_batch([{"target": "log:", "after": "1h", "calendar": "uk"}])
    assert "There is no calendar 'uk'" in str(refusal)


def test_a_failed_task_whose_calendar_has_gone_is_not_sent_until_it_is_back(stack, scheduler):
    stack.fail(times=1, lasting=True)
    scheduler.schedule("log:", at="2031-01-06T10:00Z", calendar="uk", id="a")
    stack.advance("3h")
    scheduler.calendars.delete("uk")
    scheduler.retry("a")

    assert stack.advance("1m") == []
    assert "There is no calendar 'uk'" in scheduler.get("a").error
    scheduler.calendars.put("uk", **UK)
    assert len(stack.advance("10m")) == 1


def test_a_put_that_was_cut_short_is_finished_by_its_repeat(stack, scheduler, monkeypatch):
    scheduler.schedule("log:", at="2031-01-08T10:00Z", calendar="uk", if_closed="previous", id="a")
    with monkeypatch.context() as patched, pytest.raises(AwsError):
        patched.setattr(Listing, "rows_on_calendar", lambda *_: (_ for _ in ()).throw(AwsError("Cut short.")))
        scheduler.calendars.close("uk", "2031-01-08")

    assert [scheduler.calendars.close("uk", "2031-01-08").moved for _ in range(2)] == [1, 0]
    assert scheduler.get("a").due_at.day == 7


def test_holidays_do_not_run_out_in_silence():
    with VirtualStack(start="2035-12-30T00:00Z") as stack:
        scheduler = stack.scheduler
        assert scheduler.calendars.put("in", holidays="US,IN-MH").holidays_until == date(2035, 12, 31)
        with pytest.raises(InvalidInput, match="known only until 2035-12-31"):
            scheduler.schedule("log:", at="2036-01-02T09:00Z", calendar="in")
        scheduler.schedule("log:", cron="0 9 2,31 * *", calendar="in", retry=1)
        assert "known only until" in scheduler.preview(cron="0 9 2,31 * *", calendar="in").ends_with

        assert [each.at.day for each in stack.advance("4d")] == [31]
        assert ["known only until" in run.error for run in scheduler.list(status="failed")] == [True]


def test_the_functions_table_gives_what_the_library_does(tmp_path, monkeypatch):
    codes = ["GB-SCT", "UK", "NYSE", "IN"]
    expected = [holiday_dates.holidays_of([code]) for code in codes]
    (tmp_path / "table").write_bytes(holiday_dates.whole_table())
    monkeypatch.setattr(holiday_dates, "TABLE_FILE", tmp_path / "table")
    monkeypatch.setattr(holiday_dates, "find_spec", lambda name: None)
    monkeypatch.setattr(holiday_dates, "_from_library", None)

    assert [holiday_dates.holidays_of([code]) for code in codes] == expected
    assert date(2031, 1, 2) in expected[0].dates - expected[1].dates


FILE = """
[calendars.office]
days = "MON-FRI"
closed = [2031-01-07]

[schedules.report]
target = "log:"
rrule = "FREQ=DAILY;BYHOUR=9"
start = 2031-01-07T00:00:00Z
calendar = "office"
"""


def test_the_file_keeps_its_calendars_in_step(stack, scheduler):
    def apply(text, dry_run=False):
        config, store = parse_config(text, Path("duetime.toml")), scheduler._connection.store()
        changes = apply_file(store, config.schedules, config.calendar_entries, dry_run=dry_run)
        return changes.lines(dry_run=dry_run) + changes.problems

    assert apply(FILE, dry_run=True) == ["Calendar office: would be created.", "Schedule report: would be created."]
    assert apply(FILE) == ["Calendar office: created.", "Schedule report: created."]
    scheduler.calendars.close("office", "2031-01-08")
    assert (apply(FILE), scheduler.get("report").due_at.day) == ([], 9)

    assert apply(FILE.replace("2031-01-07]", "]")) == ["Calendar office: updated, which opens 2031-01-07..2031-01-08."]
    assert scheduler.get("report").due_at.day == 7
    assert "There is no calendar 'office'" in apply(FILE[FILE.index("[schedules") :], dry_run=True)[-1]

    scheduler.schedule("log:", after="1d", calendar="office", id="other")
    assert apply("") == ["Calendar office: kept, because a task still uses it.", "Schedule report: removed."]
    scheduler.cancel("other")
    assert apply("") == ["Calendar office: removed."]
    assert [calendar.name for calendar in scheduler.calendars.list()] == ["uk"]


def test_the_kit_applies_the_files_calendars(tmp_path):
    (tmp_path / "duetime.toml").write_text(FILE)
    with VirtualStack(start="2031-01-06T08:00Z", config=tmp_path / "duetime.toml") as stack:
        assert [each.at.day for each in stack.advance("3d")] == [8]


def test_new_dates_from_the_library_keep_a_closure_that_was_made_by_hand(scheduler, monkeypatch):
    store, entries = scheduler._connection.store(), {"us": {"holidays": ["US"]}}
    apply_file(store, {}, entries)
    scheduler.calendars.close("us", "2031-02-03")
    known = holiday_dates.holidays_of(["US"])
    monkeypatch.setattr(calendars, "holidays_of", lambda _: replace(known, dates=known.dates | {date(2031, 2, 4)}))

    assert apply_file(store, {}, entries).calendars == {"us": "updated"}
    assert scheduler.schedule("log:", at="2031-02-03T09:00Z", calendar="us").due_at.day == 5
