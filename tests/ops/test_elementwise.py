import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autotune as at
from autotune.ops import in_numpy
from tests.sampling import under_sampled_configs


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [
        ((37, 131), -1, "float32"),
        ((131, 37), 0, "float32"),
        ((3, 11, 5, 7), 1, "float64"),
        ((301, 10), 1, "float32"),
        ((9001,), 0, "float32"),
    ],
)
def test_sampled_configs_of_softmax_agree_with_numpy(shape, axis, dtype):
    x = np.random.default_rng(0).uniform(-4, 4, shape).astype(dtype)
    exps = np.exp((x - x.max(axis, keepdims=True)).astype(np.longdouble))
    for actual in (in_numpy.softmax(x, axis), *under_sampled_configs(at.ops.softmax, x, axis)):
        assert actual.dtype == dtype
        assert_allclose(
            actual,
            (exps / exps.sum(axis, keepdims=True)).astype("float64"),
            rtol=16 * np.finfo(dtype).eps,
        )


def test_softmax_gives_no_weight_to_minus_infinity():
    x = np.array([-np.inf] * 32 + [0, 0], "float32")
    for actual in under_sampled_configs(at.ops.softmax, x):
        assert_array_equal(actual, [0] * 32 + [0.5, 0.5])


def test_softmax_of_nothing_is_nothing():
    assert at.ops.softmax(np.ones((3, 0))).shape == (3, 0)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64", "int64"])
def test_popcount_counts_the_bits_of_twos_complement(dtype):
    x = np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (5, 37), dtype)
    expected = np.unpackbits(x.view("uint8")).reshape(5, 37, -1).sum(-1).astype(dtype)
    for actual in (in_numpy.popcount(x), *under_sampled_configs(at.ops.popcount, x, samples=1)):
        assert_array_equal(actual, expected, strict=True)
