import random
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest
from dateutil.rrule import rrulestr

from duetime import InvalidInput
from duetime.model import rules
from duetime.model.preview import plan_of, preview
from duetime.model.times import parse_instant

NEW_YORK = ZoneInfo("America/New_York")
JANUARY = "1998 1:1-31; 1999 1:1-31; 2000 1:1-31"
FIVE_WEEKS = "1997 9:2,4,9,11,16,18,23,25,30 10:2"
# The examples of RFC 5545, section 3.8.5.3, that recur daily or less often. Each is at 09:00 in New York.
# Dates are given as `year month:days`. A closing ... means that the rule goes on.
EXAMPLES = [
    ("19970902", "FREQ=DAILY;COUNT=10", "1997 9:2-11"),
    ("19970902", "FREQ=DAILY;UNTIL=19971224T000000Z", "1997 9:2-30 10:1-31 11:1-30 12:1-23"),
    (
        "19970902",
        "FREQ=DAILY;INTERVAL=2",
        "1997 9:2,4,6,8,10,12,14,16,18,20,22,24,26,28,30 10:2,4,6,8,10,12,14,16,18,20,22,24,26,28,30 "
        "11:1,3,5,7,9,11,13,15,17,19,21,23,25,27,29 12:1,3...",
    ),
    ("19970902", "FREQ=DAILY;INTERVAL=10;COUNT=5", "1997 9:2,12,22 10:2,12"),
    ("19980101", "FREQ=YEARLY;UNTIL=20000131T140000Z;\n BYMONTH=1;BYDAY=SU,MO,TU,WE,TH,FR,SA", JANUARY),
    ("19980101", "FREQ=DAILY;UNTIL=20000131T140000Z;BYMONTH=1", JANUARY),
    ("19970902", "FREQ=WEEKLY;COUNT=10", "1997 9:2,9,16,23,30 10:7,14,21,28 11:4"),
    ("19970902", "FREQ=WEEKLY;UNTIL=19971224T000000Z", "1997 9:2,9,16,23,30 10:7,14,21,28 11:4,11,18,25 12:2,9,16,23"),
    ("19970902", "FREQ=WEEKLY;INTERVAL=2;WKST=SU", "1997 9:2,16,30 10:14,28 11:11,25 12:9,23; 1998 1:6,20 2:3,17..."),
    ("19970902", "FREQ=WEEKLY;UNTIL=19971007T000000Z;WKST=SU;BYDAY=TU,TH", FIVE_WEEKS),
    ("19970902", "FREQ=WEEKLY;COUNT=10;WKST=SU;BYDAY=TU,TH", FIVE_WEEKS),
    (
        "19970901",
        "FREQ=WEEKLY;INTERVAL=2;UNTIL=19971224T000000Z;WKST=SU;BYDAY=MO,WE,FR",
        "1997 9:1,3,5,15,17,19,29 10:1,3,13,15,17,27,29,31 11:10,12,14,24,26,28 12:8,10,12,22",
    ),
    ("19970902", "FREQ=WEEKLY;INTERVAL=2;COUNT=8;WKST=SU;BYDAY=TU,TH", "1997 9:2,4,16,18,30 10:2,14,16"),
    ("19970905", "FREQ=MONTHLY;COUNT=10;BYDAY=1FR", "1997 9:5 10:3 11:7 12:5; 1998 1:2 2:6 3:6 4:3 5:1 6:5"),
    ("19970905", "FREQ=MONTHLY;UNTIL=19971224T000000Z;BYDAY=1FR", "1997 9:5 10:3 11:7 12:5"),
    ("19970907", "FREQ=MONTHLY;INTERVAL=2;COUNT=10;BYDAY=1SU,-1SU", "1997 9:7,28 11:2,30; 1998 1:4,25 3:1,29 5:3,31"),
    ("19970922", "FREQ=MONTHLY;COUNT=6;BYDAY=-2MO", "1997 9:22 10:20 11:17 12:22; 1998 1:19 2:16"),
    ("19970928", "FREQ=MONTHLY;BYMONTHDAY=-3", "1997 9:28 10:29 11:28 12:29; 1998 1:29 2:26..."),
    ("19970902", "FREQ=MONTHLY;COUNT=10;BYMONTHDAY=2,15", "1997 9:2,15 10:2,15 11:2,15 12:2,15; 1998 1:2,15"),
    ("19970930", "FREQ=MONTHLY;COUNT=10;BYMONTHDAY=1,-1", "1997 9:30 10:1,31 11:1,30 12:1,31; 1998 1:1,31 2:1"),
    ("19970910", "FREQ=MONTHLY;INTERVAL=18;COUNT=10;BYMONTHDAY=10,11,12,\n 13,14,15", "1997 9:10-15; 1999 3:10-13"),
    (
        "19970902",
        "FREQ=MONTHLY;INTERVAL=2;BYDAY=TU",
        "1997 9:2,9,16,23,30 11:4,11,18,25; 1998 1:6,13,20,27 3:3,10,17,24,31...",
    ),
    ("19970610", "FREQ=YEARLY;COUNT=10;BYMONTH=6,7", "; ".join(f"{year} 6:10 7:10" for year in range(1997, 2002))),
    (
        "19970310",
        "FREQ=YEARLY;INTERVAL=2;COUNT=10;BYMONTH=1,2,3",
        "1997 3:10; 1999 1:10 2:10 3:10; 2001 1:10 2:10 3:10; 2003 1:10 2:10 3:10",
    ),
    (
        "19970101",
        "FREQ=YEARLY;INTERVAL=3;COUNT=10;BYYEARDAY=1,100,200",
        "1997 1:1 4:10 7:19; 2000 1:1 4:9 7:18; 2003 1:1 4:10 7:19; 2006 1:1",
    ),
    ("19970519", "FREQ=YEARLY;BYDAY=20MO", "1997 5:19; 1998 5:18; 1999 5:17..."),
    ("19970512", "FREQ=YEARLY;BYWEEKNO=20;BYDAY=MO", "1997 5:12; 1998 5:11; 1999 5:17..."),
    ("19970313", "FREQ=YEARLY;BYMONTH=3;BYDAY=TH", "1997 3:13,20,27; 1998 3:5,12,19,26; 1999 3:4,11,18,25..."),
    (
        "19970605",
        "FREQ=YEARLY;BYDAY=TH;BYMONTH=6,7,8",
        "1997 6:5,12,19,26 7:3,10,17,24,31 8:7,14,21,28; 1998 6:4,11,18,25 7:2,9,16,23,30 8:6,13,20,27; "
        "1999 6:3,10,17,24 7:1,8,15,22,29 8:5,12,19,26...",
    ),
    (
        "19970902",
        "FREQ=MONTHLY;BYDAY=FR;BYMONTHDAY=13\nEXDATE;TZID=America/New_York:19970902T090000",
        "1998 2:13 3:13 11:13; 1999 8:13; 2000 10:13...",
    ),
    (
        "19970913",
        "FREQ=MONTHLY;BYDAY=SA;BYMONTHDAY=7,8,9,10,11,12,13",
        "1997 9:13 10:11 11:8 12:13; 1998 1:10 2:7 3:7 4:11 5:9 6:13...",
    ),
    (
        "19961105",
        "FREQ=YEARLY;INTERVAL=4;BYMONTH=11;BYDAY=TU;BYMONTHDAY=2,3,4,5,6,7,8",
        "1996 11:5; 2000 11:7; 2004 11:2...",
    ),
    ("19970904", "FREQ=MONTHLY;COUNT=3;BYDAY=TU,WE,TH;BYSETPOS=3", "1997 9:4 10:7 11:6"),
    (
        "19970929",
        "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-2",
        "1997 9:29 10:30 11:27 12:30; 1998 1:29 2:26 3:30...",
    ),
    ("19970805", "FREQ=WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=MO", "1997 8:5,10,19,24"),
    ("19970805", "FREQ=WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=SU", "1997 8:5,17,19,31"),
    ("20070115", "FREQ=MONTHLY;BYMONTHDAY=15,30;COUNT=5", "2007 1:15,30 2:15 3:15,30"),
]


def listed(text):
    for year, *months in map(str.split, text.removesuffix("...").split("; ")):
        for month, days in (each.split(":") for each in months):
            for ends in (each.split("-") for each in days.split(",")):
                for day in range(int(ends[0]), int(ends[-1]) + 1):
                    yield datetime(int(year), int(month), day, 9, tzinfo=NEW_YORK)


def previewed(count=3, now="2031-01-01T10:17:23.456Z", **options):
    return preview(plan_of(options), None, parse_instant(now), count)


def times(count=3, **options):
    return [f"{run.at:%Y-%m-%d %H:%M:%S}".removesuffix(":00") for run in previewed(count, **options).runs]


@pytest.mark.parametrize(("start", "rule", "dates"), EXAMPLES)
def test_an_example_of_the_rfc(start, rule, dates):
    expected = [*listed(dates)]
    pasted = f"DTSTART;TZID=America/New_York:{start}T090000\nRRULE:{rule}"

    found = previewed(len(expected) + 1, "1990-01-01T00:00Z", rrule=pasted)

    assert [run.at for run in found.runs[: len(expected)]] == expected
    assert len(found.runs) == len(expected) + dates.endswith("...")


def test_the_example_of_the_rfc_with_many_times_a_day():
    rule = "FREQ=DAILY;BYHOUR=9,10,11,12,13,14,15,16;BYMINUTE=0,20,40"
    found = previewed(48, "1990-01-01T00:00Z", rrule=rule, start="1997-09-02T09:00", timezone="America/New_York")

    first = datetime(1997, 9, 2, 9, tzinfo=NEW_YORK)
    assert [run.at for run in found.runs] == [
        first + timedelta(days=d, minutes=20 * n) for d in (0, 1) for n in range(24)
    ]


def random_rule(dice):
    def some(values, most=3):
        return ",".join(map(str, dice.sample([*values], dice.randint(1, most))))

    frequency, days = dice.choice(["DAILY", "WEEKLY", "MONTHLY", "YEARLY"]), ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
    choices = [f"BYDAY={some(days, 5)}", ""]
    if frequency != "WEEKLY":
        choices.append(f"BYMONTHDAY={some([1, 2, 13, 28, -1, -2])}")
    if frequency in ("MONTHLY", "YEARLY"):
        choices.append(f"BYDAY={some(f'{nth}{day}' for nth in (1, 2, 4, -1) for day in days)}")
    if frequency == "YEARLY":
        choices += [f"BYYEARDAY={some([1, 60, 200, 366, -1])}", f"BYWEEKNO={some([1, 20, 52, -1])};BYDAY={some(days)}"]
    parts = [f"FREQ={frequency}", dice.choice(choices)]
    extras = [f"INTERVAL={dice.choice([2, 3, 5])}", f"WKST={dice.choice(days)}", f"COUNT={dice.randint(1, 40)}"]
    extras += [f"BYHOUR={some(range(24))}", f"BYMINUTE={some(range(60))}", f"BYSETPOS={some([1, -1], 2)}"]
    extras += [f"BYMONTH={some(range(1, 13), 4)}"]
    parts += [extra for extra in extras if dice.random() < 0.3]
    return ";".join(filter(None, parts))


@pytest.mark.parametrize("seed", range(6))
def test_rules_agree_with_a_walk_from_their_start(seed):
    dice, compared = random.Random(seed), 0
    for _ in range(50):
        rule = random_rule(dice)
        start = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(minutes=dice.randrange(10**6))
        if "WEEKLY" in rule and "BYSETPOS" in rule:
            # dateutil counts positions from the start in the first week, and not from that week's beginning.
            week_start = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"].index((rule.partition("WKST=")[2] or "MO")[:2])
            start -= timedelta(days=(start.weekday() - week_start) % 7)
        now = start + timedelta(hours=dice.choice([0, 100, 10_000]))
        try:
            found = [run.at for run in previewed(12, now, rrule=rule, start=start).runs]
        except InvalidInput:
            found = []
        if not found and "COUNT" not in rule:
            continue  # dateutil would search until the year 9999.
        walk = takewhile(lambda at: at.year < 2200, rrulestr(rule, dtstart=start))
        assert found == [*islice((at for at in walk if at >= now), 12)], (rule, start, now)
        compared += 1
    assert compared > 40


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (  # The clocks skip 02:30 on the 9th.
            {"rrule": "FREQ=DAILY", "start": "2031-03-08T02:30", "timezone": "America/New_York"},
            ["2031-03-08 07:30", "2031-03-09 07:00", "2031-03-10 06:30"],
        ),
        (
            {"rrule": "FREQ=DAILY;BYMINUTE=15,30", "start": "2031-03-08T02:30", "timezone": "America/New_York"},
            ["2031-03-08 07:30", "2031-03-09 07:00", "2031-03-10 06:15"],
        ),
        (  # They repeat 01:30 on the 2nd.
            {"rrule": "FREQ=DAILY", "start": "2031-11-01T01:30", "timezone": "America/New_York"},
            ["2031-11-01 05:30", "2031-11-02 05:30", "2031-11-03 06:30"],
        ),
        (
            {"rrule": "FREQ=WEEKLY;INTERVAL=2", "start": datetime(2031, 3, 17, 9, tzinfo=ZoneInfo("Europe/London"))},
            ["2031-03-17 09:00", "2031-03-31 08:00", "2031-04-14 08:00"],
        ),
        ({"rrule": "rrule:freq=daily;byhour=9;"}, ["2031-01-02 09:00", "2031-01-03 09:00", "2031-01-04 09:00"]),
        ({"rrule": "FREQ=DAILY;BYHOUR=9;COUNT=2"}, ["2031-01-02 09:00", "2031-01-03 09:00"]),
        ({"rrule": "FREQ=DAILY;COUNT=2"}, ["2031-01-01 10:17:24", "2031-01-02 10:17:24"]),
        ({"rrule": "FREQ=DAILY;BYHOUR=23;UNTIL=20310102"}, ["2031-01-01 23:00", "2031-01-02 23:00"]),
        ({"rrule": "FREQ=DAILY;BYHOUR=9;COUNT=3 EXDATE:20310103"}, ["2031-01-02 09:00", "2031-01-04 09:00"]),
        ({"rrule": "FREQ=MONTHLY;BYDAY=MO,1FR;BYHOUR=9"}, ["2031-01-03 09:00", "2031-01-06 09:00", "2031-01-13 09:00"]),
        (
            {"rrule": "DTSTART:20310131T090000Z RRULE:FREQ=MONTHLY;UNTIL=99991231T235959Z"},
            ["2031-01-31 09:00", "2031-03-31 09:00", "2031-05-31 09:00"],
        ),
    ],
)
def test_firings(options, expected):
    assert times(**options) == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rrule": "FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30"}, "never fires"),
        ({"rrule": "FREQ=DAILY;BYSETPOS=2"}, "never fires"),
        ({"rrule": "FREQ=DAILY;INTERVAL=7;BYDAY=TU", "start": "2031-01-06T09:00Z"}, "never fires"),
        ({"rrule": "FREQ=DAILY;COUNT=3", "start": "2020-01-06T09:00Z"}, "never fires"),
        ({"rrule": "FREQ=MONTHLY;BYDAY=6MO"}, "never fires"),
        ({"rrule": "FREQ=MINUTELY;BYSETPOS=70"}, "use every or cron"),
        ({"rrule": "FREQ=WEEKLY;BYDAY=2MO"}, "needs FREQ=MONTHLY"),
        ({"rrule": "FREQ=WEEKLY;BYDAY=MON"}, "two letters"),
        ({"rrule": "FREQ=WEEKLY;INTERVAL=0"}, "from 1 to"),
        ({"rrule": "FREQ=WEEKLY;INTERVALL=2"}, "Did you mean INTERVAL"),
        ({"rrule": "FREQ=WEEKLY,INTERVAL=2"}, "semicolon"),
        ({"rrule": "FREQ=DAILY;COUNT=2;UNTIL=20320101"}, "not both"),
        ({"rrule": "FREQ=DAILY;UNTIL=20320230"}, "Write UNTIL as"),
        ({"rrule": "FREQ=DAILY RDATE:20320101"}, "cannot have RDATE"),
        ({"rrule": ""}, "takes one rule"),
        ({"rrule": "DTSTART;TZID=Eastern Standard Time:20310106T090000\nRRULE:FREQ=DAILY"}, "not a time zone"),
        ({"rrule": "FREQ=DAILY", "start": "2031-01-06T09:00+09:00"}, "only an offset"),
        ({"rrule": "DTSTART:20310106T090000Z RRULE:FREQ=DAILY", "start": "2031-01-06T09:00Z"}, "only one"),
        ({"rrule": "DTSTART;TZID=Asia/Tokyo:20310106T090000 RRULE:FREQ=DAILY", "timezone": "UTC"}, "only one"),
        ({"rrule": "FREQ=DAILY", "cron": "0 9 * * *"}, "exactly one"),
    ],
)
def test_a_refusal_names_its_cause(options, cause):
    with pytest.raises(InvalidInput, match=cause):
        previewed(**options)


@pytest.mark.parametrize("rule", ["FREQ=DAILY", "FREQ=DAILY;COUNT=100000", "FREQ=MONTHLY;BYDAY=MO,FR;BYSETPOS=-1"])
def test_the_next_firing_takes_no_more_work_as_the_rule_ages(rule, monkeypatch):
    series = plan_of({"rrule": rule, "start": "1975-01-06T09:00Z"}).spec_for("a", 0).series
    years, matching_days = [], rules._matching_days
    monkeypatch.setattr(rules, "_matching_days", lambda days, year: years.append(year) or matching_days(days, year))

    assert series.next_after(parse_instant("2150-06-01T00:00Z")) < parse_instant("2150-07-01T00:00Z")
    assert {*years} <= {2149, 2150}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cron": "0 9 * * MON-FRI", "timezone": "Asia/Tokyo"}, "At 09:00 on Monday through Friday (Asia/Tokyo)."),
        ({"cron": "cron(0/15 * ? * MON-FRI *)"}, "Every 15th minute of every hour on Monday through Friday (UTC)."),
        (
            {"cron": "cron(0 9 LW * ? 2031-2033)"},
            "At 09:00 on the weekday nearest the last day of the month in 2031 through 2033 (UTC).",
        ),
        ({"every": "90m", "max_runs": 3}, "Every 1 hour and 30 minutes, at most 3 times."),
        ({"every": "1d", "spread": "10m"}, "Every day. Each run is delayed by up to 10 minutes."),
        ({"at": "2031-05-01T09:00", "timezone": "Asia/Tokyo"}, "Once, on Thursday 1 May 2031 at 09:00 (Asia/Tokyo)."),
        (
            {"rrule": "FREQ=WEEKLY;INTERVAL=2", "start": "2031-01-06T09:00Z"},
            "Every other week on Monday at 09:00 (UTC), from Monday 6 January 2031 at 09:00.",
        ),
        (
            {"rrule": "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1;BYHOUR=17"},
            "Every month on weekdays at 17:00 (UTC), but only the last of these each month.",
        ),
        (
            {"rrule": "FREQ=YEARLY;BYMONTH=11;BYDAY=4TH;BYHOUR=8;COUNT=2"},
            "Every year on the 4th Thursday in November at 08:00 (UTC), 2 times.",
        ),
        (
            {"rrule": "FREQ=MONTHLY;BYDAY=FR;BYMONTHDAY=13;BYHOUR=0"},
            "Every month on Friday when it is the 13th day of the month at 00:00 (UTC).",
        ),
    ],
)
def test_words(options, words):
    assert previewed(**options).words == words
