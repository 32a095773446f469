import pytest

from benchmarks.calendars import per_task


@pytest.mark.parametrize(("tasks", "spread"), [(400, "1s"), (100, "2m")])
def test_a_calendar_costs_no_read_for_each_task(tasks, spread):
    plain, on_calendar = (per_task(tasks, with_calendar=choice, spread=spread) for choice in (False, True))

    assert on_calendar["calendars_read_in_all"] <= 6
    assert on_calendar["keys_read"] <= plain["keys_read"] + 6 / tasks
