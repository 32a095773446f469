import pytest

UK = "--timezone Europe/London --days MON-FRI --hours 09:00-17:30 --holidays GB-ENG"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_calendar_commands(duetime):
    made = duetime.text(f"calendar put uk {UK} --closed 2032-08-02 --closed 2032-08-03")
    assert made == "Made the calendar uk. Its holidays are known until 2100-12-31.\n"
    scheduled = duetime.text("schedule log: --at 2032-08-02T10:00Z --calendar uk --id a")
    assert "due 2032-08-04T10:00:00.000Z" in scheduled and "moved it from 2032-08-02T10:00" in scheduled

    assert "Moved 1 waiting task." in duetime.text("calendar open uk 2032-08-03")
    assert duetime.json("calendar close uk 2032-12-29 2032-12-30")["closed"] == ["2032-08-02", "2032-12-29..2032-12-30"]
    assert "09:00-17:30" in duetime.text("calendar get uk")
    assert duetime.text("calendar list").splitlines()[2].split()[:3] == ["uk", "Europe/London", "MON-FRI"]
    assert "in use by the task 'a'" in duetime.error("calendar delete uk")
    duetime.run("cancel a")
    duetime.run("calendar delete uk")
    assert "There is no calendar 'uk'" in duetime.error("calendar delete uk")


def test_next_marks_what_a_calendar_did_and_says_the_schedule_in_words(duetime):
    duetime.run(f"calendar put uk {UK}")
    line = "next '0 10 * * *' --timezone Europe/London --calendar uk --after 2031-04-10 --count 2"

    moved, skipped = duetime.run(line), duetime.text(f"{line} --if-closed skip")

    assert moved.stderr.startswith("At 10:00 every day (Europe/London). A time that the calendar uk closes moves to")
    assert moved.stdout.splitlines()[-1].endswith("moved from Fri 11 Apr 2031 10:00:00 BST; one run for 5 times")
    assert skipped.splitlines()[-1].endswith("Tue 15 Apr 2031 10:00:00 BST   after 4 skipped")
    assert duetime.json(line) == ["2031-04-10T09:00:00Z", "2031-04-15T09:00:00Z"]
    assert duetime.json(f"{line} --details")["runs"][1]["merged"] == 4


def test_next_needs_no_stack_for_a_rule_or_for_a_calendar_in_the_file(terminal, tmp_path):
    (tmp_path / "duetime.toml").write_text('[calendars.weekdays]\ndays = "MON-FRI"\n')
    rule = "'FREQ=WEEKLY;INTERVAL=2' --start 2031-01-04T09:00 --timezone Asia/Tokyo --after 2031-01-01 --count 2"

    assert terminal.json(f"next {rule}") == ["2031-01-04T00:00:00Z", "2031-01-18T00:00:00Z"]
    assert terminal.json(f"next --rrule {rule} --calendar weekdays") == ["2031-01-06T00:00:00Z", "2031-01-20T00:00:00Z"]
    assert terminal.json("next 90m --after 2031-01-01 --count 1") == ["2031-01-01T01:30:00Z"]
    assert "Give one schedule" in terminal.error("next")


def test_a_dry_run_of_an_update_shows_the_runs_that_it_would_give(duetime):
    due = duetime.json("schedule log: --cron '0 9 * * *' --id a")["due_at"]

    assert "10:30:00 UTC" in duetime.text("update a --cron '30 10 * * *' --dry-run")
    assert duetime.json("show a")["due_at"] == due
