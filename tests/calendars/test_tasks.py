"""Tasks on a calendar, and how that meets each other feature."""

from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

from duetime import Again, CalendarInUse, InvalidInput
from tests.calendars.conftest import UK

HOOK = "https://example.com/hook"


def sent(stack, **criteria):
    """When each attempt was made, as day and time in January."""
    attempts = (a for a in stack.attempts if all(getattr(a, name) == value for name, value in criteria.items()))
    return [f"{attempt.at:%a %d %H:%M}" for attempt in attempts]


def counts(task):
    return task.recurrence.runs, task.recurrence.skipped


@pytest.mark.parametrize(
    ("at", "if_closed", "lands"),
    [
        ("2031-01-07T10:00", "next", "2031-01-07T10:00"),
        ("2031-01-07T17:30", "next", "2031-01-08T09:00"),
        ("2031-01-11T15:00", "next", "2031-01-13T15:00"),
        ("2031-01-11T20:00", "next", "2031-01-13T09:00"),
        ("2031-04-11T10:00", "next", "2031-04-15T10:00"),  # These are Good Friday and Easter Monday.
        ("2031-01-12T15:00", "previous", "2031-01-10T15:00"),
        ("2031-01-08T07:00", "previous", "2031-01-07T17:29"),
        ("2031-01-06T08:30", "previous", "2031-01-06T09:00"),  # Friday is over.
    ],
)
@pytest.mark.parametrize("precision", ["exact", "ttl"])
def test_where_a_time_lands(stack, scheduler, at, if_closed, lands, precision):
    asked, lands = (datetime.fromisoformat(text).replace(tzinfo=ZoneInfo("Europe/London")) for text in (at, lands))
    task = scheduler.schedule(HOOK, at=asked, calendar="uk", if_closed=if_closed, precision=precision, id="a")
    assert (task.due_at, task.moved_from) == (lands, None if asked == lands else asked)

    stack.advance_to(lands.timestamp() + 3600)

    [delivery], [attempt] = stack.deliveries, scheduler.history("a")
    assert (delivery.due_at, attempt.due_at, delivery.run_id) == (lands, lands, task.run_id)
    assert attempt.lateness_ms == (delivery.at - lands).total_seconds() * 1000
    assert delivery.at == lands or precision == "ttl"


def test_a_skipped_task_says_so(stack, scheduler):
    scheduler.schedule(HOOK, at="2031-01-06T20:00Z", calendar="uk", if_closed="skip", id="a")
    stack.advance("2d")

    task = scheduler.get("a")
    assert (stack.attempts, task.status, task.error) == ([], "done", "Skipped: its calendar was closed.")
    assert [attempt.result for attempt in scheduler.history("a")] == ["skipped"]


def test_one_set_of_quiet_hours_serves_every_zone(stack, scheduler):
    scheduler.calendars.put("awake", hours="08:00-21:00")
    at = datetime(2031, 1, 6, 14, tzinfo=UTC)
    scheduler.schedule(HOOK, at=at, timezone="Asia/Tokyo", calendar="awake", id="tokyo")
    scheduler.schedule(HOOK, at=at.astimezone(ZoneInfo("America/Los_Angeles")), calendar="awake", id="la")
    scheduler.schedule(HOOK, at=at, calendar="awake", id="utc")
    scheduler.update("tokyo", payload=1)
    with pytest.raises(InvalidInput, match="only an offset"):
        scheduler.schedule(HOOK, at="2031-01-06T23:00+09:00", calendar="awake")
    stack.advance("1d")

    assert [(each.id, each.at.hour) for each in stack.deliveries] == [("utc", 14), ("la", 16), ("tokyo", 23)]


def test_a_retry_waits_for_the_morning_and_is_not_late_for_that(stack, scheduler):
    stack.fail(times=1)
    scheduler.schedule(HOOK, at="2031-01-06T17:00Z", calendar="uk", retry={"backoff": "1h"}, id="a")
    stack.advance("12h")
    assert scheduler.get("a").next_attempt_at == datetime(2031, 1, 7, 9, tzinfo=UTC)
    with pytest.raises(CalendarInUse, match="'a'"):
        scheduler.calendars.delete("uk")
    stack.advance("1d")

    assert sent(stack) == ["Mon 06 17:00", "Tue 07 09:00"]
    assert len({(attempt.run_id, attempt.due_at) for attempt in stack.attempts}) == 1
    assert 3_600_000 <= scheduler.history("a")[1].lateness_ms <= 4_500_000
    assert scheduler.calendars.delete("uk")


def test_a_retry_that_would_expire_before_the_opening_fails_at_once(stack, scheduler):
    stack.fail()
    scheduler.schedule(HOOK, at="2031-01-06T17:29:58Z", calendar="uk", expires_after="2h", id="a")
    stack.advance("10h")

    assert (len(stack.attempts), scheduler.get("a").status) == (1, "failed")


def test_what_is_asked_for_by_hand_waits_for_the_opening_and_is_never_skipped(stack, scheduler):
    options = {"calendar": "uk", "if_closed": "skip"}
    scheduler.schedule(HOOK, cron="0 10 * * *", id="series", **options)
    scheduler.schedule(HOOK, at="2031-01-06T10:00Z", id="failed", retry=1, **options)
    scheduler.schedule(HOOK, at="2031-02-03T10:00Z", id="one-off", **options)
    stack.fail(times=2, lasting=True)
    stack.advance("12h")
    before = len(stack.attempts)

    scheduler.retry_failed()
    scheduler.run_now("series")
    scheduler.run_now("one-off")
    scheduler.backfill("series", start="2031-01-03T00:00Z", end="2031-01-05T23:00Z")
    stack.advance_to("2031-01-07T09:30Z")

    assert sent(stack)[before:] == ["Tue 07 09:00"] * 5
    assert sorted(each.due_at.day for each in stack.deliveries if each.id == "series") == [3, 6, 6]


def test_a_handlers_follow_up_waits_too(stack, scheduler):
    stack.handle("check", lambda run: Again(after="5h") if run.due_at.day == 6 and run.due_at.hour < 18 else None)
    scheduler.schedule("handler:check", at="2031-01-06T10:00Z", calendar="uk", if_closed="skip")
    stack.advance("2d")

    assert sent(stack) == ["Mon 06 10:00", "Mon 06 15:00", "Tue 07 09:00"]


@pytest.mark.parametrize(("at", "first", "last"), [("2031-01-06T22:00Z", 9, 10), ("2031-01-07T17:00Z", 17, 17.5)])
def test_spread_spreads_the_rush_within_the_hours(stack, scheduler, at, first, last):
    scheduler.schedule_many(
        {"target": HOOK, "at": at, "calendar": "uk", "spread": "1h", "id": f"{n}"} for n in range(40)
    )
    stack.advance("3d")

    hours = sorted(each.at.hour + each.at.minute / 60 for each in stack.deliveries if each.at.day == 7)
    assert len(hours) == 40
    assert first <= hours[0] < first + 0.15 and last - 0.15 < hours[-1] < last
    assert len({each.at for each in stack.deliveries}) == 40


def test_a_line_at_a_limit_stops_at_the_closing_and_goes_on_at_the_opening(stack, scheduler):
    scheduler.endpoints.put("slow", HOOK, max_per_minute=1)
    for number in range(8):
        scheduler.schedule("endpoint:slow", at="2031-01-06T17:26Z", calendar="uk", id=f"{number}")
    stack.advance("2d")

    assert [each.at.day for each in stack.deliveries] == [6] * 4 + [7] * 4
    assert all(each.at.hour == 9 for each in stack.deliveries[4:])


def test_a_destination_that_recovers_at_night_gets_its_tasks_in_the_morning(stack, scheduler):
    stack.fail()
    scheduler.schedule_many({"target": HOOK, "at": "2031-01-10T17:20Z", "calendar": "uk"} for _ in range(30))
    scheduler.schedule(HOOK, at="2031-01-10T19:00Z", id="free")
    stack.advance_to("2031-01-10T18:00Z")
    stack.heal()
    stack.advance("4d")

    assert len(stack.deliveries) == 31
    assert {each.at.day for each in stack.attempts if each.id != "free" and each.at.hour != 17} == {13}


class TestAChangedCalendar:
    @pytest.mark.parametrize(
        ("if_closed", "expected"), [("next", ["Thu 09 10:00"]), ("previous", ["Tue 07 10:00"]), ("skip", [])]
    )
    def test_a_later_closure_holds_for_a_task_that_waits(self, stack, scheduler, if_closed, expected):
        task = scheduler.schedule(HOOK, at="2031-01-08T10:00Z", calendar="uk", if_closed=if_closed)
        assert scheduler.calendars.close("uk", date(2031, 1, 8)).moved == len(expected)
        stack.advance("4d")

        assert sent(stack) == expected
        assert all(each.run_id == task.run_id for each in stack.deliveries)

    def test_so_does_one_of_the_last_second(self, stack, scheduler):
        for at in ("2031-01-06T09:30Z", "2031-01-06T10:00Z"):
            scheduler.schedule(HOOK, at=at, calendar="uk")
        stack.advance_to("2031-01-06T09:59:59.500Z")
        scheduler.calendars.close("uk", "2031-01-06")
        stack.advance("2d")

        assert sent(stack) == ["Mon 06 09:30", "Tue 07 10:00"]

    def test_a_run_that_it_puts_off_holds_up_no_later_one(self, stack, scheduler):
        scheduler.schedule(HOOK, cron="0 10,15 * * *", calendar="uk", missed="all")
        stack.advance_to("2031-01-06T14:59:59.500Z")
        scheduler.calendars.close("uk", "2031-01-06")
        stack.advance_to("2031-01-07T20:00Z")

        assert sent(stack) == ["Mon 06 10:00", "Tue 07 10:00", "Tue 07 10:00", "Tue 07 15:00"]

    def test_a_new_opening_brings_tasks_and_retries_forward(self, stack, scheduler):
        stack.fail(times=1)
        scheduler.schedule(HOOK, at="2031-01-10T17:00Z", calendar="uk", retry={"backoff": "1h"}, id="retry")
        scheduler.schedule(HOOK, at="2031-01-11T10:00Z", calendar="uk", id="first")
        stack.advance_to("2031-01-10T20:00Z")
        assert scheduler.calendars.open("uk", "2031-01-11").moved == 2
        stack.advance("4d")

        assert sent(stack) == ["Fri 10 17:00", "Sat 11 09:00", "Sat 11 10:00"]

    def test_closing_today_does_not_repeat_a_run_that_has_gone(self, stack, scheduler):
        scheduler.schedule(HOOK, cron="0 9 6 * *", calendar="uk")
        stack.advance("2h")
        scheduler.calendars.close("uk", "2031-01-06")
        stack.advance("5d")

        assert sent(stack) == ["Mon 06 09:00"]

    def test_nor_does_opening_a_day_whose_run_went_early(self, stack, scheduler):
        scheduler.schedule(HOOK, cron="0 9 12 * *", calendar="uk", if_closed="previous")
        stack.advance("5d")
        scheduler.calendars.put("uk", **UK | {"days": None})
        stack.advance("5d")

        assert sent(stack) == ["Fri 10 09:00"]

    def test_what_an_opening_brings_forward_is_spread(self, stack, scheduler):
        scheduler.calendars.close("uk", "2031-01-06")
        scheduler.schedule_many(
            {"target": HOOK, "at": "2031-01-06T10:00Z", "calendar": "uk", "spread": "20m"} for _ in range(9)
        )
        stack.advance("4h")
        scheduler.calendars.open("uk", "2031-01-06")

        assert len({each.at for each in stack.advance("20m")}) == 9

    @pytest.mark.parametrize(("if_closed", "cron"), [("previous", "0 10 * * *"), ("skip", "0 10-16 * * *")])
    def test_undoing_a_closure_brings_back_the_times_that_were_counted_ahead(self, stack, scheduler, if_closed, cron):
        scheduler.calendars.close("uk", "2031-01-07..2031-01-31")
        scheduler.schedule(HOOK, cron=cron, calendar="uk", if_closed=if_closed, end="2031-02-03T10:00Z", id="a")
        stack.advance_to("2031-01-07T15:30Z")
        before = len(stack.attempts)
        scheduler.calendars.open("uk", "2031-01-07..2031-01-31")
        stack.advance_to("2031-01-08T10:30Z")
        assert sent(stack)[before:] == ["Tue 07 16:00"] * (if_closed == "skip") + ["Wed 08 10:00"]

        stack.advance_to("2031-02-04T00:00Z")
        assert sum(counts(scheduler.get("a"))) == (29 if if_closed == "previous" else 28 * 7 + 1)

    def test_a_run_that_cannot_go_back_keeps_its_own_time_of_day(self, stack, scheduler):
        scheduler.schedule(HOOK, at="2031-01-11T10:00Z", calendar="uk", id="a")
        stack.advance_to("2031-01-12T15:37Z")

        assert scheduler.update("a", if_closed="previous").due_at == datetime(2031, 1, 13, 10, tzinfo=UTC)
        assert scheduler.run_now("a").next_attempt_at == datetime(2031, 1, 13, 9, tzinfo=UTC)

    def test_a_calendar_with_no_zone_is_never_read_in_the_wrong_one(self, scheduler):
        scheduler.calendars.put("awake", hours="08:00-21:00")
        night = datetime(2031, 1, 8, 23, tzinfo=ZoneInfo("Asia/Tokyo"))
        scheduler.schedule(HOOK, at="2031-01-08T23:00", timezone="Asia/Tokyo", id="named")
        scheduler.schedule(HOOK, at=night.isoformat(), id="offset")
        series = scheduler.schedule(HOOK, every="1d", start=night, calendar="awake")

        for task in (scheduler.update("named", calendar="awake"), series):
            assert (task.timezone, task.due_at.astimezone(night.tzinfo).hour) == ("Asia/Tokyo", 8)
        with pytest.raises(InvalidInput, match="only an offset"):
            scheduler.update("offset", calendar="awake")
        with pytest.raises(InvalidInput, match="only an offset"):
            scheduler.schedule(HOOK, every="1d", start=night.isoformat(), calendar="awake")
        assert scheduler.schedule(HOOK, every="1d", start=night.isoformat(), calendar="uk").due_at == night

    def test_a_task_can_be_given_a_calendar_and_freed_of_it(self, stack, scheduler):
        scheduler.calendars.put("awake", hours="08:00-21:00")
        task = scheduler.schedule(HOOK, at="2031-01-06T14:00Z", id="a")

        assert scheduler.update("a", calendar="awake", timezone="Asia/Tokyo").due_at.hour == 23
        assert scheduler.update("a", if_closed="previous").due_at.hour == 11
        assert scheduler.update("a", calendar=None).due_at == task.due_at
        assert scheduler.update("a", calendar="awake").due_at.hour == 23
        scheduler.update("a", calendar=None)
        with pytest.raises(InvalidInput, match="no calendar 'awke'"):
            scheduler.update("a", calendar="awke")
        assert scheduler.calendars.delete("awake")


class TestASeries:
    def test_the_last_business_day(self, scheduler):
        found = scheduler.preview(
            cron="0 9 L * *", timezone="Europe/London", calendar="uk", if_closed="previous", count=8
        )

        assert [run.at.day for run in found.runs] == [31, 28, 31, 30, 30, 30, 31, 29]
        assert [run.moved_from.day for run in found.runs if run.moved_from] == [31, 31]

    @pytest.mark.parametrize("missed", ["once", "all", "skip"])
    def test_runs_that_land_together_are_one_and_others_keep_their_times(self, stack, scheduler, missed):
        scheduler.schedule(HOOK, cron="0 10,15 11,12 1 *", calendar="uk", missed=missed, id="a")
        stack.advance("9d")

        assert sent(stack) == ["Mon 13 10:00", "Mon 13 15:00"]
        assert counts(scheduler.get("a")) == (2, 2)

    def test_skipped_times_are_counted_as_they_pass_and_use_up_no_runs(self, stack, scheduler):
        scheduler.schedule(HOOK, cron="0 10 * * *", calendar="uk", if_closed="skip", max_runs=6, id="a")
        stack.advance("6d")
        assert counts(scheduler.get("a")) == (5, 1)
        assert [run.at.day for run in scheduler.upcoming("7d")] == [13]
        stack.advance("3d")

        assert (scheduler.get("a").status, counts(scheduler.get("a"))) == ("done", (6, 2))

    def test_a_spread_does_not_decide_whether_a_new_series_owes_a_run(self, stack, scheduler):
        stack.advance_to("2031-01-06T17:20Z")
        options = {"cron": "0 20 6 1 *", "calendar": "uk", "if_closed": "previous", "spread": "3h"}
        scheduler.schedule_many({"target": HOOK, "id": f"{number}"} | options for number in range(9))

        assert len(stack.advance("10m")) == 9

    def test_a_frequent_series_costs_little_while_it_is_skipped(self, stack, scheduler):
        period = {"start": "2031-01-10T17:29:50Z", "end": "2031-01-13T09:00:05Z"}
        scheduler.schedule(HOOK, every="5s", calendar="uk", if_closed="skip", id="a", **period)
        stack.advance("8d")

        assert counts(scheduler.get("a")) == (4, 63.5 * 720)
        assert len(scheduler.history("a")) == 4 + 6

    def test_a_retry_gives_way_to_no_occurrence_that_will_be_skipped(self, stack, scheduler):
        options = {"cron": "20 17 * * *", "start": "2031-01-10T00:00Z", "retry": {"backoff": "20m"}}
        scheduler.schedule(HOOK, calendar="uk", if_closed="skip", id="a", **options)
        stack.fail(times=1)
        stack.advance("8d")

        assert (sent(stack), counts(scheduler.get("a"))) == (["Fri 10 17:20", "Mon 13 09:00", "Mon 13 17:20"], (2, 2))

    def test_a_replace_counts_the_runs_that_waited_for_the_opening(self, stack, scheduler):
        scheduler.schedule(HOOK, cron="0 10 * * SAT,SUN", calendar="uk", id="a")
        stack.advance_to("2031-01-12T20:00Z")

        assert counts(scheduler.schedule(HOOK, cron="0 10 * * TUE", id="a", replace=True)) == (0, 2)

    @pytest.mark.parametrize("start", ["2031-02-01T00:00", None])
    def test_a_rule_keeps_its_day_and_hour_in_a_new_zone(self, stack, scheduler, start):
        stack.advance_to("2031-02-01T00:00Z")
        scheduler.schedule(HOOK, rrule="FREQ=MONTHLY;BYHOUR=9", start=start, timezone="Europe/London", id="a")

        assert scheduler.update("a", timezone="America/New_York").due_at == datetime(2031, 2, 1, 14, tzinfo=UTC)

    def test_a_new_rule_begins_now_and_the_same_one_goes_on(self, stack, scheduler):
        scheduler.schedule(HOOK, cron="0 12 31 * *", id="a")
        for rule in ("FREQ=DAILY;BYHOUR=9;COUNT=5", "FREQ=DAILY;BYHOUR=10;COUNT=4", "FREQ=DAILY;BYHOUR=10;COUNT=4"):
            stack.advance("2d1m")
            scheduler.update("a", rrule=rule)
        stack.advance("9d")

        assert sent(stack) == [
            "Wed 08 09:00",
            "Thu 09 09:00",
            *(f"{day} 10:00" for day in ("Fri 10", "Sat 11", "Sun 12", "Mon 13")),
        ]

    def test_a_pause_skips_what_lands_in_it_and_nothing_else(self, stack, scheduler):
        scheduler.schedule(HOOK, cron="0 10 * * FRI,SAT", calendar="uk", id="a")
        stack.advance("3d")
        scheduler.pause("a")
        stack.advance("3d")
        scheduler.resume("a")
        stack.advance("3d")

        assert (sent(stack), counts(scheduler.get("a"))) == (["Mon 13 10:00"], (1, 1))

    def test_moving_a_run_moves_all_that_it_stands_for(self, stack, scheduler):
        scheduler.schedule(HOOK, cron="0 12 * * *", start="2031-01-11T00:00Z", calendar="uk", id="a")
        scheduler.reschedule("a", at="2031-01-13T10:00Z")
        stack.advance_to("2031-01-14T13:00Z")

        assert (sent(stack), counts(scheduler.get("a"))) == (["Mon 13 10:00", "Tue 14 12:00"], (2, 2))

    @pytest.mark.parametrize(
        ("when", "change", "expected"),
        [
            ("2031-01-09T00:00Z", {"cron": "0 11 * * SUN"}, ["Mon 13 11:00"]),
            ("2031-01-12T00:00Z", {"cron": "0 11 * * SUN"}, ["Mon 13 10:00", "Mon 13 11:00", "Mon 13 15:00"]),
            ("2031-01-12T00:00Z", {"max_runs": 9}, ["Mon 13 10:00", "Mon 13 15:00"]),
            ("2031-01-09T00:00Z", {"end": "2031-01-11T12:00Z"}, ["Mon 13 10:00"]),
            ("2031-01-09T00:00Z", {"calendar": None}, ["Sat 11 10:00", "Sat 11 15:00"]),
        ],
    )
    def test_a_new_schedule_keeps_what_already_waits_for_the_opening(self, stack, scheduler, when, change, expected):
        scheduler.schedule(HOOK, cron="0 10,15 * * SAT", calendar="uk", id="a")
        stack.advance_to(when)
        scheduler.update("a", **change)
        stack.advance_to("2031-01-15T00:00Z")

        assert sent(stack) == expected

    @pytest.mark.parametrize(
        ("change", "later"), [({"max_runs": 9}, ["Fri 10 15:00"]), ({"cron": "0 10,16 * * SAT,SUN"}, ["Fri 10 16:00"])]
    )
    def test_a_change_does_not_repeat_runs_that_went_early(self, stack, scheduler, change, later):
        scheduler.schedule(HOOK, cron="0 10,15 * * SAT,SUN", calendar="uk", if_closed="previous", id="a")
        stack.advance_to("2031-01-10T12:00Z")
        scheduler.update("a", **change)
        stack.advance_to("2031-01-15T00:00Z")

        assert sent(stack) == ["Fri 10 10:00", *later]

    def test_a_failed_run_keeps_its_due_time_through_a_retry(self, stack, scheduler):
        scheduler.schedule(HOOK, cron="0 10 * * SAT", calendar="uk", id="a")
        stack.fail(times=1, lasting=True)
        stack.advance_to("2031-01-14T10:00Z")
        [failed] = scheduler.list(status="failed")
        scheduler.retry(failed.id)
        stack.advance("1m")

        assert {(each.run_id, each.due_at) for each in stack.attempts} == {(failed.run_id, failed.due_at)}
        assert (failed.due_at.day, len(stack.deliveries)) == (13, 1)

    def test_a_backfill_repeats_no_run_that_stood_for_several(self, stack, scheduler):
        scheduler.schedule(HOOK, cron="0 10 * * *", calendar="uk", id="a")
        stack.advance_to("2031-01-14T09:30Z")

        assert scheduler.backfill("a", start="2031-01-12T00:00Z", end=stack.now).added == 0
        assert scheduler.backfill("a", start="2030-12-27T00:00Z", end="2030-12-30T23:00Z").added == 2
        assert [each.due_at.day for each in stack.advance("1m")] == [27, 30]

    def test_a_long_closure_keeps_the_row_small_and_the_counts_right(self, stack, scheduler):
        scheduler.calendars.close("uk", "2031-01-06..2031-11-30")
        scheduler.schedule(HOOK, cron="0 10,12,15 * * *", end="2031-12-01T23:00Z", calendar="uk", id="a")
        stack.advance_to("2031-12-01T11:00Z")
        row = stack.session.client("dynamodb").get_item(TableName=stack.tasks_table, Key={"id": {"S": "a"}})
        stack.advance("1d")

        assert len(row["Item"]["taskAdded"]["S"]) < 6000
        assert sent(stack) == [f"Mon 01 {hour}:00" for hour in (10, 11, 12, 13, 15, 16)]  # Summer's are an hour on.
        assert counts(scheduler.get("a")) == (6, 330 * 3 - 6)

    def test_a_rule_keeps_its_phase_and_count_through_an_update_and_a_pause(self, stack, scheduler):
        rule = "FREQ=WEEKLY;INTERVAL=2;COUNT=4"
        task = scheduler.schedule(HOOK, rrule=rule, start="2031-01-06T09:00", timezone="Europe/London", id="a")
        assert (task.recurrence.rrule, task.recurrence.cron) == (rule, None)
        stack.advance("8d")
        scheduler.update("a", payload=1)
        scheduler.pause("a")
        stack.advance("8d")
        scheduler.resume("a")
        stack.advance("27d")

        assert sent(stack) == ["Mon 06 09:00", "Mon 03 09:00", "Mon 17 09:00"]
        assert (scheduler.get("a").status, counts(scheduler.get("a"))) == ("done", (3, 1))

    def test_a_rule_that_takes_the_place_of_cron_fires_on_the_hour(self, stack, scheduler):
        stack.advance("17m23s")
        scheduler.schedule(HOOK, cron="0 12 * * *", id="a")

        assert scheduler.update("a", rrule="FREQ=DAILY;BYHOUR=9").due_at == datetime(2031, 1, 6, 9, tzinfo=UTC)


def test_a_plain_row_takes_the_new_options_only_under_their_prefix(stack, scheduler):
    def put(task_id, **attributes):
        item = {name: {"S": value} for name, value in {"id": task_id, "target": HOOK, **attributes}.items()}
        stack.session.client("dynamodb").put_item(TableName=stack.tasks_table, Item=item)

    put("own", at="2031-01-06T08:30Z", calendar="mine", rrule="mine")
    put("ours", **{"task:rrule": "FREQ=DAILY;BYHOUR=20;COUNT=1", "task:calendar": "uk"})
    put("typo", at="2031-01-06T10:00Z", **{"task:calendar": "ku"})
    stack.advance("2d")

    assert (sent(stack, id="own"), sent(stack, id="ours")) == (["Mon 06 08:30"], ["Tue 07 09:00"])
    assert "There is no calendar 'ku'" in scheduler.get("typo").error


def test_the_preview_of_an_update_stores_nothing_and_is_what_the_update_gives(stack, scheduler):
    scheduler.schedule(HOOK, rrule="FREQ=WEEKLY;BYDAY=SA", start="2031-01-04T10:00Z", max_runs=3, id="a")
    stack.advance("7d")
    before, changes = scheduler.get("a"), {"timezone": "America/New_York", "calendar": "uk"}

    found = scheduler.preview_update("a", **changes)

    assert scheduler.get("a") == before
    scheduler.update("a", **changes)
    assert [run.at for run in found.runs] == [each.at for each in stack.advance("30d")]
    assert ([f"{run.at:%a %H}" for run in found.runs], found.ends_with) == (
        ["Mon 15"] * 2,
        "There are no further runs.",
    )
