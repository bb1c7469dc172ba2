import numpy as np
import pytest

import autotune as at

HOSTED = [cpu for cpu in ("host", "avx2", "x86-64") if at.Target(cpu).runs_here]


@pytest.mark.parametrize("cpu", HOSTED)
@pytest.mark.parametrize(("dtype", "reach"), [("float32", 110), ("float64", 760)])
def test_exp_is_within_two_ulps_from_underflow_to_overflow(dtype, reach, cpu):
    x = np.concatenate([np.linspace(-reach, reach, 400_001), np.geomspace(1e-30, 1, 1000)]).astype(
        dtype
    )
    with np.errstate(over="ignore", under="ignore"):
        exact = np.exp(x.astype(np.longdouble))
        rounded = exact.astype(dtype)
    actual, finite = at.jit(lambda x: np.exp(x), target=cpu)(x), np.isfinite(rounded)
    assert np.max(np.abs(actual[finite] - exact[finite]) / np.spacing(rounded[finite])) <= 2
    assert np.all(actual[~finite] == np.inf)


@pytest.mark.parametrize("cpu", HOSTED)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exp_of_the_special_values(dtype, cpu):
    x = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 3e38, -3e38] * 5, dtype)
    expected = np.array([np.nan, np.inf, 0, 1, 1, np.inf, 0] * 5, dtype)
    np.testing.assert_array_equal(at.jit(lambda x: np.exp(x), target=cpu)(x), expected, strict=True)
