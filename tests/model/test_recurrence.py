import json
from pathlib import Path

import pytest

from duetime import InvalidInput
from duetime.model.series import Series
from duetime.model.times import DAY, MINUTE, SECOND, iso, parse_instant
from tests.model.firings import firings_of

CASES = json.loads(Path(__file__).with_name("recurrence_cases.json").read_text(encoding="utf-8"))


def firings(expression, after, count, timezone="UTC"):
    return [iso(at)[:16] for at in firings_of(expression, timezone, parse_instant(after, "UTC"), count)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['expression']} {case['timezone']}")
def test_recorded_case(case):
    arguments = case["expression"], case["timezone"], parse_instant(case["after"])
    if case.get("error"):
        with pytest.raises(InvalidInput):
            firings_of(*arguments, 1)
    else:
        count = len(case["next"]) + case.get("exhausted", False)
        assert firings_of(*arguments, count) == [parse_instant(time) for time in case["next"]], case["why"]


@pytest.mark.parametrize(
    ("expression", "after", "days"),
    [
        ("0 9 * * 1", "2031-01-01", "2031-01-06"),
        ("0 9 * * 7", "2031-01-01", "2031-01-05"),
        ("cron(0 9 ? * 1 *)", "2031-01-01", "2031-01-05"),
        ("0 8 13 * 5", "2031-06-01", "2031-06-06 2031-06-13 2031-06-20 2031-06-27"),
        ("0 0 */2 * 1", "2031-01-01", "2031-01-13 2031-01-27 2031-02-03"),
        ("cron(15 23 L 2 ? *)", "2031-01-01", "2031-02-28 2032-02-29 2033-02-28"),
        ("cron(0 9 ? * 2#5 *)", "2031-01-01", "2031-03-31 2031-06-30 2031-09-29"),
        ("cron(0 9 1W * ? *)", "2031-01-15", "2031-02-03 2031-03-03 2031-04-01"),
        ("cron(0 9 31W * ? *)", "2031-04-01", "2031-05-30 2031-07-31 2031-08-29"),
        ("cron(0 9 LW * ? *)", "2031-05-01", "2031-05-30 2031-06-30 2031-07-31 2031-08-29"),
        ("cron(0 9 L-3 * ? *)", "2031-01-01", "2031-01-28 2031-02-25 2031-03-28"),
        ("cron(0 9 ? * FRI-MON *)", "2031-01-01", "2031-01-03 2031-01-04 2031-01-05 2031-01-06 2031-01-10"),
        ("cron(0 9 ? jan mon#1 *)", "2031-01-01", "2031-01-06 2032-01-05"),
        ("cron(0 0 1 1 ? 2199,2040)", "2031-01-01", "2040-01-01 2199-01-01"),
        ("cron(* * * * ? 2150)", "2031-01-01", "2150-01-01 2150-01-01"),
        ("0 9 29 2 *", "2096-03-01", "2104-02-29"),
        ("@Weekly", "2031-01-01", "2031-01-05 2031-01-12"),
    ],
)
def test_days(expression, after, days):
    assert [time[:10] for time in firings(expression, after, len(days.split()))] == days.split()


def test_hours_wrap_in_the_eventbridge_dialect():
    hours = [time[11:13] for time in firings("cron(0 20-2 * * ? *)", "2031-01-01T12:00", 8)]
    assert hours == ["20", "21", "22", "23", "00", "01", "02", "20"]


def test_every_hour_fires_in_both_passes_of_a_repeated_hour():
    times = firings("cron(30 * * * ? *)", "2031-11-02T05:00", 3, "America/New_York")
    assert times == ["2031-11-02T05:30", "2031-11-02T06:30", "2031-11-02T07:30"]


def test_several_matches_in_one_gap_make_one_run():
    times = firings("10,20,30 2 * * *", "2031-03-09", 2, "America/New_York")
    assert times == ["2031-03-09T07:00", "2031-03-10T06:10"]


def test_a_daily_rate_is_24_hours_whatever_the_clocks_do():
    times = firings("rate(1 days)", "2031-03-07T14:00", 2, "America/New_York")
    assert times == ["2031-03-08T14:00", "2031-03-09T14:00"]


@pytest.mark.parametrize(
    ("expression", "first"),
    [
        ("rate(1 minutes)", "2029-01-01T00:01"),
        ("rate(5 minute)", "2029-01-01T00:05"),
        ("rate(1 MINUTE)", "2029-01-01T00:01"),
        ("at(2030-01-01T00:00)", "2030-01-01T00:00"),
    ],
)
def test_loose_spellings_are_accepted(expression, first):
    assert firings(expression, "2029-01-01", 1) == [first]


@pytest.mark.parametrize(
    ("expression", "hint"),
    [
        ("cron(0 9 * * MON *)", "cron(0 9 ? * MON *)"),
        ("cron(0 9 * * MON)", "five fields without cron()"),
        ("cron(0 9 ? * 0 *)", "from 1 to 7"),
        ("cron(0/0 9 * * ? *)", "step"),
        ("0 9 * * FRI-MON/2", "rising range"),
        ("0 0 30 2 *", "never fires"),
        ("cron(0 0 30 2 ? *)", "never fires"),
        ("cron(0 0 31W 2 ? *)", "never fires"),
        ("cron(* * * * ? 2020)", "never fires"),
        ("at(2021-05-01T09:00:00)", "never fires"),
        ("at(2040-05-01T09:00:00Z)", "set timezone"),
        ("at(2040-05-01)", "at(2031-05-01T09:00:00)"),
        ("rate(0 minutes)", "rate(5 minutes)"),
        ("rate(30 seconds)", "rate(5 minutes)"),
        ("", "five fields"),
    ],
)
def test_refusals_quote_the_expression_and_give_a_remedy(expression, hint):
    with pytest.raises(InvalidInput) as raised:
        firings(expression, "2031-01-01", 1)
    assert hint in str(raised.value)
    assert repr(expression) in str(raised.value)


@pytest.mark.parametrize("end", [None, 10 * MINUTE, 10 * MINUTE - 1])
@pytest.mark.parametrize("offset", [0, 1234])
def test_an_interval_counts_what_it_would_walk(end, offset):
    series = Series(start=MINUTE, every=20 * SECOND, end=end, offset=offset)
    walked = [series.next_after(0)]
    while (following := series.next_after(walked[-1])) and following < 20 * MINUTE:
        walked.append(following)
    for after in (0, MINUTE, 100_001, 11 * MINUTE):
        for until in (0, after, after + 20 * SECOND, 10 * MINUTE + offset, 15 * MINUTE):
            assert series.count_between(after, until) == sum(after < at <= until for at in walked)


def test_a_long_outage_of_a_short_interval_is_counted_in_full():
    assert Series(start=0, every=5 * SECOND).count_between(0, 30 * DAY) == 518_400
