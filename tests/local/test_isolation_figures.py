"""The arithmetic by which the isolation benchmark passes or fails."""

import json

import pytest

from benchmarks.isolation import __main__ as command
from benchmarks.isolation.figures import Figure, counts_in_each, most_in_any_window, overtaken, percentile
from duetime.local.shape.limits import Shape


def test_a_window_may_start_anywhere_and_leaves_out_its_end():
    assert most_in_any_window([0, 900, 950, 1100, 1899, 1900], 1000) == 4
    assert most_in_any_window([0, 1000, 2000], 1000) == 1


def test_only_a_task_that_was_due_later_can_overtake():
    sends = [(0, 30), (500, 20), (2000, 10), (3000, 30), (4000, 40)]
    assert (overtaken(sends, 0), overtaken(sends, 1000)) == (2, 1)


def test_percentiles_and_counts():
    assert percentile(range(1, 201), 99) == 198
    assert counts_in_each([5, 10, 19, 35, 40], 10, 40, 10) == [2, 0, 1]


@pytest.mark.parametrize(
    ("target", "status"),
    [({}, 0), ({"at_most": 5}, 0), ({"at_most": 0}, 1), ({"under": 5}, 1), ({"at_least": 5}, 0), ({"at_least": 6}, 1)],
)
def test_a_miss_fails_the_command(monkeypatch, capsys, target, status):
    scenario = command.Scenario(Shape(), lambda quick: [Figure("late_ms", 5, **target)])
    monkeypatch.setattr(command, "SCENARIOS", {"one": scenario})
    assert command.main(["--json"]) == status
    assert json.loads(capsys.readouterr().out)["scenarios"]["one"]["missed"] == ["late_ms"] * status
