import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autotune as at
from tests.sampling import under_sampled_configs
from tests.scheduling import run, schedule_of, whole_numbers


@pytest.mark.parametrize("order", [1, -1])
def test_one_triangle_is_computed_and_mirrored(order):
    a = whole_numbers(2, 11, 3)
    s = schedule_of(lambda a: a @ a.transpose(0, 2, 1), a)
    rows, columns = s.loops()[1:3][::order]
    s.by_symmetry(s.stages()[-1], {rows: 3, columns: 2}, side=4)
    assert_array_equal(run(s), a @ a.transpose(0, 2, 1))


@pytest.mark.parametrize("function", [lambda a: a @ a, lambda a: a[:3] @ a[1:].T])
def test_a_product_that_is_not_symmetric_is_refused(function):
    s = schedule_of(function, whole_numbers(4, 4))
    with pytest.raises(at.ScheduleError, match="not symmetric in"):
        s.by_symmetry(s.stages()[-1], dict.fromkeys(s.loops()[:2], 2))


@pytest.mark.parametrize(
    ("function", "shape"),
    [(lambda a: a.T @ a, (40, 171)), (lambda a: a[:, :1] - 2 * (a @ a.T), (171, 40))],
)
def test_the_template_finds_the_symmetry(function, shape):
    kernel, a = at.jit(function), whole_numbers(*shape)
    assert at.space(kernel.workload(a)).default()["triangle"]
    for actual in under_sampled_configs(kernel, a, samples=6):
        assert_array_equal(actual, function(a))


def test_a_deep_product_is_shared_out_along_its_depth():
    kernel, a = at.jit(lambda a: a.T @ a), whole_numbers(2999, 19)
    assert len(kernel.workload(a).partition.groups) == 2
    for actual in under_sampled_configs(kernel, a):
        assert_array_equal(actual, np.dot(a.T, a))
