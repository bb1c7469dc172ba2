import pytest

from tests.fuzzing.harness import KINDS, fuzz


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_programs_under_random_schedules_agree_with_numpy_and_the_interpreter(kind, first):
    assert sum(fuzz(kind, seed) for seed in range(first, first + 20)) >= 40
