"""A slice of the fault simulation. `python -m benchmarks.soak` runs it at length."""

import pytest

from benchmarks.soak.judge import EXPLAINED
from benchmarks.soak.mutants import MUTANTS, without
from benchmarks.soak.outages import lateness_without
from benchmarks.soak.simulation import simulate
from benchmarks.soak.world import FAULTS
from duetime.model.times import HOUR, MINUTE, SECOND


def test_the_guarantees_hold_under_every_kind_of_fault():
    report = simulate(seed=1, tasks=1500)
    assert report.findings.keys() == {EXPLAINED}, "\n".join(report.histories)
    assert [fault for fault in FAULTS if not report.faults[fault]] == []


@pytest.mark.parametrize(
    ("mutant", "finding"),
    [("uncounted-pause", "unaccounted"), ("late-save", "saved_late"), ("newer-deletion-wins", "lost")],
)
def test_the_judge_sees_a_planted_fault(mutant, finding):
    with without(mutant):
        assert simulate(seed=1, tasks=600).findings[finding] > 0


@pytest.mark.parametrize("mutant", MUTANTS)
def test_every_mutant_still_fits_the_code(mutant):
    assert all(callable(mutate(getattr(owner, name))) for owner, name, mutate in MUTANTS[mutant]())


def test_a_seed_replays_exactly():
    assert simulate(seed=2, tasks=60) == simulate(seed=2, tasks=60)


@pytest.mark.parametrize(
    ("part", "latest"), [("tick", HOUR + 14 * MINUTE), ("queue", MINUTE + 5 * SECOND), ("stream", MINUTE + 5 * SECOND)]
)
def test_tasks_arrive_with_one_part_switched_off(part, latest):
    for mode in lateness_without(part, seed=1, tasks=30).values():
        assert mode["delivered"] == mode["scheduled"]
        assert 0 <= mode["min_ms"] <= mode["max_ms"] <= latest
