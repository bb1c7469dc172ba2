import numpy as np
import pytest

import autotune as at
from tests.sampling import under_sampled_configs


def loop_sum(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return total


@pytest.mark.parametrize("function", [lambda x: x.sum(), loop_sum])
def test_a_float32_sum_does_not_stall_at_two_to_the_24(function):
    assert at.jit(function)(np.ones(2**25, "float32")) == 2**25


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((3_000_001,), 0), ((200_003, 5), 0), ((3, 400_009), 1), ((40, 50, 601), None)],
)
def test_a_long_sum_is_about_as_accurate_as_pairwise_under_any_config(shape, axis):
    x = np.full(shape, 0.1, "float32")
    workload = at.jit(lambda x: x.sum(axis)).workload(x)
    for seed in range(3):
        result = at.compile(workload, config=at.space(workload).sample(seed))(x)
        np.testing.assert_allclose(result, x.sum(axis, "float64"), rtol=3e-6)


@pytest.mark.parametrize("function", [np.sum, np.prod, np.min, np.max, np.argmin, np.argmax])
def test_one_long_axis_is_shared_among_threads_with_the_same_bits_on_any_number(function):
    x = np.random.default_rng(0).uniform(0.999, 1.001, 1_000_003).astype("float32")
    workload = at.jit(lambda x: function(x)).workload(x)
    kernels = [at.compile(workload, target=at.Target(threads=n)) for n in (1, 2, 5)]
    assert "parallel(" in kernels[1].source("lowered")
    [result] = {kernel(x) for kernel in kernels for _ in range(5)}
    np.testing.assert_allclose(
        result, function(x.astype("float64")), rtol=1e-3 if function is np.prod else 1e-6
    )


def test_no_config_puts_thousands_of_terms_into_one_running_sum():
    x, picks = np.full(10, 0.1, "float32"), np.arange(200_000, dtype="int32") % 10
    for result in under_sampled_configs(at.jit(lambda x, i: x[i].sum()), x, picks, samples=12):
        np.testing.assert_allclose(result, 20_000, rtol=3e-6)


def moments(x):
    first, second = np.float32(0), np.float32(0)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            root = np.sqrt(x[i, j]) / np.float32(3)
            first += root
            second += root * root
    return first, second


def decaying(x):
    level, total = np.float32(0), np.float32(0)
    for value in x.ravel():
        level = max(level * np.float32(0.5), value)
        total += level
    return total


@pytest.mark.parametrize("shape", [(1, 3_000_001), (1500, 2000), (1_000_000, 3)])
def test_sums_in_loops_that_are_no_stages_are_blocked_too(shape):
    x = np.full(shape, 0.7, "float32")
    root = np.sqrt(x[0, 0]) / np.float32(3)
    for result in under_sampled_configs(at.jit(moments), x, samples=2):
        np.testing.assert_allclose(result, np.float64([root, root * root]) * x.size, rtol=3e-5)
    np.testing.assert_allclose(at.jit(decaying)(x), x.sum(dtype="float64"), rtol=3e-5)


def test_a_series_of_run_time_length_keeps_its_small_terms():
    @at.jit
    def harmonic(terms):
        total = np.float32(0)
        for n in range(1, terms + 1):
            total += np.float32(1) / np.float32(n)
        return total

    for terms in (0, 1, 1025, 30_000_000):
        np.testing.assert_allclose(harmonic(terms), np.sum(1 / np.arange(1, terms + 1)), rtol=3e-6)
