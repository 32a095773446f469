from datetime import datetime
from importlib import import_module
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"

pytestmark = pytest.mark.duetime(config=EXAMPLES / "duetime.toml", start="2031-03-01T12:00:00Z")


@pytest.fixture
def example(duetime_stack):
    for handler in ("welcome", "remind", "tournament", "check_export", "digest"):
        duetime_stack.handle(handler)
    return import_module


def test_the_welcome_email_goes_a_day_after_sign_up(duetime_stack, example, capsys):
    app, dynamodb = example("welcome_email"), duetime_stack.session.client("dynamodb")
    app.create_users_table(dynamodb)
    app.sign_up(dynamodb, "u1", "new@example.com")

    assert duetime_stack.advance("23h59m59s") == []
    duetime_stack.advance("3d")
    duetime_stack.assert_delivered(id="welcome/u1", at="2031-03-02T12:00:00Z")
    assert capsys.readouterr().out.count("To new@example.com") == 1


def test_a_sign_up_that_fails_schedules_nothing(duetime_stack, example):
    app, dynamodb = example("welcome_email"), duetime_stack.session.client("dynamodb")
    app.create_users_table(dynamodb)
    dynamodb.put_item(TableName="users", Item={"id": {"S": "taken"}})

    with pytest.raises(dynamodb.exceptions.TransactionCanceledException):
        app.sign_up(dynamodb, "taken", "late@example.com")
    duetime_stack.assert_scheduled(times=0)


def test_each_change_pushes_the_cart_reminder_back(duetime_stack, example, capsys):
    app = example("abandoned_cart")
    app.cart_changed("7", ["kettle"])
    duetime_stack.advance("59m")
    app.cart_changed("7", ["kettle", "mug"])

    duetime_stack.advance("1d")
    duetime_stack.assert_delivered(at="2031-03-01T13:59:00Z")
    assert capsys.readouterr().out == "Still in your cart: kettle, mug\n"


def test_checking_out_cancels_the_reminder_of_that_cart_alone(duetime_stack, example):
    app = example("abandoned_cart")
    app.cart_changed("7", ["kettle"])
    app.cart_changed("8", ["mug"])
    duetime_stack.advance("59m59s")
    app.checked_out("7")

    assert [delivery.id for delivery in duetime_stack.advance("1d")] == ["cart/8"]


def test_a_tournament_keeps_local_time_over_a_clock_change(duetime_stack, example, capsys):
    app = example("tournament")
    for name in ("Spring Open", "Blitz"):
        app.announce(name, datetime(2031, 3, 8, 18), datetime(2031, 3, 9, 18), "America/New_York")
    app.call_off("Blitz")

    duetime_stack.advance("14d")
    duetime_stack.assert_delivered(id="tournament/Spring Open/started", at="2031-03-08T23:00:00Z")
    duetime_stack.assert_delivered(id="tournament/Spring Open/finished", at="2031-03-09T22:00:00Z")
    assert capsys.readouterr().out == "Spring Open has started\nSpring Open has finished\n"


def test_the_status_check_runs_until_the_job_is_ready(duetime_stack, example, tmp_path, capsys):
    example("status_check").watch(tmp_path / "orders.csv")
    duetime_stack.advance("5m")
    (tmp_path / "orders.csv").touch()

    duetime_stack.advance("1d")
    assert [f"{check.at:%M:%S}" for check in duetime_stack.deliveries] == ["00:30", "01:30", "03:30", "07:30"]
    assert capsys.readouterr().out == "orders.csv is ready, at check 4\n"


def test_the_status_check_gives_up_in_the_end(duetime_stack, example, tmp_path):
    example("status_check").watch(tmp_path / "orders.csv")

    duetime_stack.advance("1d")
    task = duetime_stack.scheduler.get("export/orders.csv")
    assert (task.status, task.error) == ("failed", "orders.csv was not ready after 8 checks.")


def test_the_digest_keeps_each_customers_night_and_holidays(duetime_stack, example):
    app, zones = example("weekly_digest"), {"ana": "America/Los_Angeles", "ken": "Asia/Tokyo"}
    duetime_stack.advance_to("2031-05-20T00:00Z")
    app.subscribe("ana", "US", zones["ana"])
    app.subscribe("ken", "JP", zones["ken"], day="FR", hour=20)
    duetime_stack.scheduler.update("digest/ken", retry={"backoff": "2h"})
    duetime_stack.fail(times=1)

    duetime_stack.advance("15d")

    local = [
        (a.payload["customer"], a.at.astimezone(ZoneInfo(zones[a.payload["customer"]]))) for a in duetime_stack.attempts
    ]
    assert [f"{customer} {at:%a %d %H}" for customer, at in local] == [
        "ken Fri 23 20",
        "ken Sat 24 08",  # The retry was due in the night.
        "ana Tue 27 08",  # Monday is Memorial Day.
        "ken Fri 30 20",
        "ana Mon 02 08",
    ]


def test_a_changed_subscription_keeps_the_digest_that_a_holiday_holds_back(duetime_stack, example):
    app = example("weekly_digest")
    duetime_stack.advance_to("2031-05-20T00:00Z")
    app.subscribe("ana", "US", "America/New_York")
    duetime_stack.advance_to("2031-05-26T18:00Z")
    app.subscribe("ana", "US", "America/New_York", day="FR")

    assert [each.at.day for each in duetime_stack.advance("8d")] == [27, 30]
