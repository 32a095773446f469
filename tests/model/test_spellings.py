"""A spelling with one meaning is accepted. One with two gets a message that names the cause."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import pytz

from duetime import InvalidInput
from duetime.cli.flags import time_or_offset
from duetime.config.file import parse_config
from duetime.model.cron import parse_cron
from duetime.model.payload import payload_text
from duetime.model.times import iso, parse_duration, parse_instant
from tests.cli.conftest import duetime, terminal  # noqa: F401
from tests.model.firings import firings_of


@pytest.mark.parametrize(
    ("seconds", "spellings"),
    [
        (900, ["PT15M", "pt15m", "15 minutes", "15 Min", "15m", "0H15M"]),
        (604_800, ["1 week", "P1W", "P7D", "7 days"]),
        (95_400, ["P1DT2H30M", "1 day, 2 hours and 30 minutes", "1D2H30M", "26.5 hrs"]),
        (0.25, ["PT0.25S", "250 ms", "250MS"]),
    ],
)
def test_durations(seconds, spellings):
    assert {parse_duration(text).total_seconds() for text in spellings} == {seconds}
    assert {time_or_offset(f"+{text}", 0) for text in spellings} == {iso(int(seconds * 1000))}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "months or minutes") for text in ("1M", "1D 2M")),
        *((text, "vary in length") for text in ("P1M", "P1Y", "1 month", "2mo", "1y")),
        *((text, "not a duration") for text in ("P", "PT", "1 fortnight", "1h30", "-1h", "01:30")),
    ],
)
def test_a_duration_with_two_meanings_or_none(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_duration(text)


@pytest.mark.parametrize(
    ("zone", "month", "hour"), [("America/New_York", 1, 14), ("America/New_York", 7, 13), ("Europe/London", 7, 8)]
)
def test_a_pytz_zone_gives_the_time_that_was_meant(zone, month, hour):
    wall, zone = datetime(2031, month, 1, 9, tzinfo=UTC).replace(tzinfo=None), pytz.timezone(zone)
    meant = f"2031-0{month}-01T{hour:02}:00:00.000Z"
    assert iso(parse_instant(wall.replace(tzinfo=zone))) == iso(parse_instant(zone.localize(wall))) == meant


def test_arithmetic_on_a_pytz_time_keeps_its_instant():
    winter = datetime(2031, 1, 1, 14, tzinfo=UTC).astimezone(pytz.timezone("America/New_York"))
    assert iso(parse_instant(winter + timedelta(days=181))) == "2031-07-01T14:00:00.000Z"


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("utc", "UTC"),
        (pytz.utc, "UTC"),
        ("america/new_york", "America/New_York"),
        (pytz.timezone("Asia/Tokyo"), "Asia/Tokyo"),
    ],
)
def test_zones_are_stored_as_iana_spells_them(scheduler, given, stored):
    assert scheduler.schedule("log:", cron="0 9 * * *", timezone=given).recurrence.timezone == stored


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("0 0 * * SAT-SUN", "0 0 * * 0,6"),
        ("0 0 * * wed,fri-mon", "0 0 * * 0,1,3,5,6"),
        ("0 22-2 * NOV-FEB *", "0 0,1,2,22,23 * 1,2,11,12 *"),
        ("0 9 ? * MON", "0 9 * * 1"),
        ("0 9 1 * ?", "0 9 1 * *"),
        ("cron(5, 0, 1, *, ?, *)", "5 0 1 * *"),
    ],
)
def test_other_spellings_of_cron_fire_alike_and_are_stored_in_one_that_every_release_reads(scheduler, given, meant):
    stored = scheduler.schedule("log:", cron=given).recurrence.cron
    assert firings_of(given, None, 0, 200) == firings_of(meant, None, 0, 200)
    assert parse_cron(stored)


def test_an_expression_may_name_its_zone_or_an_interval(scheduler, duetime):  # noqa: F811
    task = scheduler.schedule("log:", cron="CRON_TZ=Asia/Tokyo */20 * * * *")
    assert (task.recurrence.cron, task.recurrence.timezone) == ("*/20 * * * *", "Asia/Tokyo")
    assert scheduler.update(task.id, cron="TZ=Europe/Paris @daily").recurrence.timezone == "Europe/Paris"
    assert scheduler.update(task.id, cron="@every 1h30m").recurrence.every == timedelta(minutes=90)
    assert duetime.json("next 'CRON_TZ=Asia/Tokyo 0 9 * * *' --count 1") == ["2031-05-02T00:00:00Z"]
    assert duetime.json("next '@every 1h30m' --count 1") == ["2031-05-01T10:30:20Z"]
    with pytest.raises(InvalidInput, match="Give only one"):
        scheduler.schedule("log:", cron="CRON_TZ=Asia/Tokyo 0 9 * * *", timezone="UTC")


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("0 0 9 * * MON", "If the first is seconds"),
        ("0 0 9 ? * MON *", "7 fields"),
        ("cron(00 21 31 2 ? *)", "That day of the month does not exist"),
        ("0 22-2/2 * * *", "a step only to a rising range"),
        ("0 9 15W * *", "belong in cron(...)"),
        ("0 9 * * MON, WED", "no spaces after its commas"),
        ("@every 1s", "5s or more"),
    ],
)
def test_a_refused_expression_names_the_cause(scheduler, expression, cause):
    with pytest.raises(InvalidInput, match=re.escape(cause)):
        scheduler.schedule("log:", cron=expression)


@pytest.mark.parametrize("option", ["at", "after", "every", "max_runs", "retry", "id", "expires_after"])
def test_a_vast_integer_is_invalid_input(scheduler, option):
    timing = {} if option in ("at", "after", "every") else {"every": "1h"}
    with pytest.raises(InvalidInput):
        scheduler.schedule("log:", **timing, **{option: 10**5000})


def test_a_payload_of_vast_integers_is_refused_before_it_is_written_out(monkeypatch):
    monkeypatch.setattr("duetime.model.payload._COMPACT", None)
    with pytest.raises(InvalidInput, match="256 KB"):
        payload_text([10**4000] * 100_000)


@pytest.mark.parametrize(
    "text",
    [
        'tags = {team = ""}',
        'alarm_email = "x"',
        'kms_key = "alias/k"',
        '[handlers."1"]\nfunction = "a"',
        'dead_letter_queue = "q"',
        '[targets."*"]\nsigning_secrets = ["k"]',
    ],
)
def test_a_setting_in_the_wrong_form_is_explained_in_words(text):
    with pytest.raises(InvalidInput, match=r"It must be|Give its ARN") as raised:
        parse_config(text, Path("duetime.toml"))
    assert "^" not in str(raised.value)


@pytest.mark.parametrize("command", ["cancel", "erase", "pause", "resume", "list", "retry"])
def test_a_group_takes_no_star_unless_its_name_has_one(scheduler, duetime, command):  # noqa: F811
    scheduler.schedule("log:", after="1h", group="user/1")
    scheduler.schedule("log:", after="1h", group="5*")
    assert "takes no *" in duetime.error(f"{command} --group 'user/*'")
    duetime.run(f"{command} --group '5*'")
