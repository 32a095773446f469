def test_a_calendar_from_its_making_to_its_deletion(http, stack):
    made = http("PUT", "/calendars/eu%2Fde", {"timezone": "Europe/Berlin", "days": "MON-FRI", "holidays": ["DE-BY"]})
    assert (made.status, made.json["name"], made.json["holidays_until"]) == (201, "eu/de", "2100-12-31")
    task = http("POST", "/tasks", {"target": "log:", "at": "2030-01-12T09:00Z", "calendar": "eu/de", "id": "a"}).json
    assert (task["due_at"], task["moved_from"]) == ("2030-01-14T09:00:00.000Z", "2030-01-12T09:00:00.000Z")

    assert http("POST", "/calendars/eu%2Fde/close", {"dates": "2030-01-14"}).json["moved"] == 1
    assert http("POST", "/calendars/eu%2Fde/open", {"dates": ["2030-01-13"]}).json["open"] == ["2030-01-13"]
    assert [calendar["closed"] for calendar in http("GET", "/calendars").json["calendars"]] == [["2030-01-14"]]
    refusal = http("DELETE", "/calendars/eu%2Fde")
    assert (refusal.status, refusal.json["code"]) == (409, "CalendarInUse")

    assert [each.at.day for each in stack.advance("8d")] == [13]
    assert http("DELETE", "/calendars/eu%2Fde").json == {"name": "eu/de", "deleted": True}
    assert http("GET", "/calendars/eu%2Fde").json["code"] == "CalendarNotFound"


def test_a_preview(http):
    http("PUT", "/calendars/weekdays", {"days": "MON-FRI"})

    found = http("POST", "/preview", {"rrule": "FREQ=WEEKLY;BYDAY=SA,SU;BYHOUR=9", "calendar": "weekdays", "count": 1})

    assert found.json["words"].startswith("Every week on Saturday and Sunday at 09:00 (UTC). A time that the calendar")
    run = {"at": "2030-01-14T09:00:00.000Z", "moved_from": "2030-01-12T09:00:00.000Z", "merged": 1, "skipped_before": 0}
    assert found.json["runs"] == [run]
    assert "no calendar 'other'" in http("POST", "/preview", {"every": "1d", "calendar": "other"}).json["detail"]
    assert "Leave it out" in http("POST", "/preview", {"every": "1d", "payload": 1}).json["detail"]
