import pytest

from tests.fuzzing.harness import fuzz


@pytest.mark.parametrize("kind", ["arrays", "loops"])
@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_programs_under_random_schedules_agree_with_numpy_and_the_interpreter(kind, first):
    assert sum(fuzz(kind, seed) for seed in range(first, first + 20)) >= 40


@pytest.mark.parametrize("first", [20, 24])
def test_random_loops_over_slices_agree_too(first):
    assert sum(fuzz("slices", seed, schedules=2) for seed in range(first, first + 4)) >= 4
