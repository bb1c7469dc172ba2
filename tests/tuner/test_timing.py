"""Races against a fake clock."""

from itertools import chain, repeat
from statistics import median

import pytest

from autotune.tuner.races import in_turns, winner


@pytest.mark.parametrize("unit", [1e-6, 1e-3, 1.0])
@pytest.mark.parametrize("freak", range(6))
def test_neither_a_cold_start_nor_one_freak_reading_decides_a_race(unit, freak):
    now = 0.0

    def runner(readings):
        def run(times):
            nonlocal now
            seconds = next(readings) * unit
            now += seconds * times
            return seconds

        return run

    a = runner(chain([1.3], repeat(1.0)))
    b = runner(chain([1.1] * freak, [0.5], repeat(1.1)))
    default = runner(repeat(2.0))
    readings = in_turns([default, a, b], 0.03, clock=lambda: now)
    assert list(map(median, readings)) == [2.0 * unit, 1.0 * unit, 1.1 * unit]
    assert winner(readings, holder=0) == winner(readings, holder=1) == 1


@pytest.mark.parametrize(
    ("default", "holder", "challenger", "won"),
    [
        ([10] * 6, [8] * 6, [7] * 6, 2),
        ([10] * 6, [8] * 6, [9] * 6, 1),  # it beats only the default
        ([10] * 6, [12] * 6, [11] * 6, 0),  # it beats only the holder
        ([10] * 6, [8] * 6, [7.99] * 6, 1),  # by too little
        ([10] * 6, [8] * 6, [5, 5, 5, 9, 9, 9], 1),  # too seldom
        ([10] * 6, [10] * 6, [10] * 6, 0),
    ],
)
def test_a_title_is_won_only_by_beating_the_default_and_the_holder(
    default, holder, challenger, won
):
    assert winner([default, holder, challenger], holder=1) == won
