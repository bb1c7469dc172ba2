"""Races against a fake clock."""

from itertools import chain, repeat

import pytest

from autotune.tuner.bench import interleaved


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
    assert interleaved([a, b], 0.03, clock=lambda: now) == [1.0 * unit, 1.1 * unit]
