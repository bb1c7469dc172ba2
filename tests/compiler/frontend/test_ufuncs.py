"""The ufuncs with exact results, and the rest of `math`."""

import math

import numpy as np
import pytest

import autotune as at
from tests.accuracy import special_values
from tests.agree import agree, assert_same, both_raise, floats, ints, raises_at_line

FLOATS = ["float16", "float32", "float64"]


def pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def some_floats(dtype):
    return np.concatenate([special_values(dtype), 50 * floats(30, dtype=dtype)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_one_float_match_bit_for_bit(dtype):
    def everything(x):
        rounded = np.floor(x), np.ceil(x), np.trunc(x), np.rint(x), np.modf(x), np.frexp(x)
        angles = np.deg2rad(x), np.radians(x), np.rad2deg(x), np.degrees(x)
        tests = np.isfinite(x), np.isinf(x), np.isnan(x), np.signbit(x)
        return rounded, angles, tests, np.sign(x), np.reciprocal(x), np.spacing(x), np.conjugate(x)

    agree(everything, some_floats(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_two_floats_match_bit_for_bit(dtype):
    def everything(a, b):
        signs = np.copysign(a, b), np.heaviside(a, b), np.fmin(a, b) + 0, np.fmax(a, b) + 0
        return signs, np.fmod(a, b), np.divmod(a, b), np.nextafter(a, b)

    agree(everything, *pairs(some_floats(dtype)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("integer", ["int8", "int32", "int64"])
def test_ldexp_rounds_once_however_far_it_scales(dtype, integer):
    reach, limits = 2 * np.finfo(dtype).maxexp + 60, np.iinfo(integer)
    n = np.array([*range(-reach, reach), limits.min, limits.max]).astype(integer)
    agree(lambda x, n: np.ldexp(x, n), some_floats(dtype)[:, None], n)


@pytest.mark.parametrize("dtype", FLOATS)
def test_logaddexp_neither_overflows_nor_loses_infinities(dtype):
    def both(a, b):
        return np.logaddexp(a, b), np.logaddexp2(a, b)

    agree(both, *pairs(some_floats(dtype)), tolerance=4 * np.finfo(dtype).eps)


def test_float_power_computes_in_float64():
    a, b = ints(40, low=1, dtype=np.int8), floats(40, dtype=np.float32)
    agree(lambda a, b: (np.float_power(a, b), np.float_power(a, -2)), a, b, tolerance=1e-15)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
def test_functions_of_integers(dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.max, *range(max(limits.min, -12), 13), 96], dtype)
    a, b = pairs(values)
    agree(lambda a, b: (np.gcd(a, b), np.lcm(a, b), np.divmod(a, b), np.gcd(a, 12)), a, b)
    agree(lambda a: np.reciprocal(a), values[values != 0])


@pytest.mark.parametrize("x", [0.0, -0.0, 2.5, -7.5, 3.5, 1e-320, -1e300, 12345.678])
def test_the_rest_of_math(x):
    def everything(x, n):
        parts = math.modf(x), math.frexp(x), math.ldexp(x, -n), math.nextafter(x, 1)
        return parts, math.remainder(x, 1), math.remainder(x, -5), math.lcm(n, 4, -10)

    agree(everything, x, 6)
    agree(lambda x: math.erfc(x), x, tolerance=1e-15)


@pytest.mark.parametrize(("n", "k"), [(0, 0), (5, 7), (20, 3), (66, 33), (66, 64)])
def test_counting_is_exact_while_the_answer_fits(n, k):
    agree(lambda n, k: (math.comb(n, k), math.perm(n, k % 8), math.factorial(n % 21)), n, k)


def test_counting_refuses_what_is_negative_or_too_large():
    both_raise(ValueError, lambda n: math.factorial(n), -1)
    both_raise(ValueError, lambda n: math.comb(5, n), -1)
    raises_at_line(OverflowError, lambda n: math.factorial(n), 21)


def test_gamma_closeness_and_distance():
    def everything(x):
        gammas = at.compute(len(x), lambda i: math.gamma(x[i]) + math.lgamma(9 * x[i]))
        close = math.isclose(x[0], x[0] + 1e-12), math.isclose(x[0], math.inf, abs_tol=9.0)
        return gammas, close, math.dist(x[:5], x[5:10]), math.dist((x[0], 1), (2, x[1]))

    agree(everything, floats(37), tolerance=1e-14)


@pytest.mark.parametrize("dtype", ["bool", "int8", "int16", "int64", *FLOATS])
def test_erf_has_the_dtype_that_exp_has(dtype):
    x = ints(3, 7, low=-3, high=4).astype(dtype)
    actual, like = at.jit(lambda x: at.erf(x))(x), np.exp(x).dtype
    assert_same(actual, at.erf(x), 4 * np.finfo(like).eps)
    assert actual.dtype == like


def test_gcd_of_floats_is_a_type_error():
    both_raise(TypeError, lambda x: np.gcd(x, x), floats(3))
