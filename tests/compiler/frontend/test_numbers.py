"""Python's numbers and NumPy's scalars: their types, arithmetic and errors."""

import math

import numpy as np
import pytest

import autotune as at
from tests.agree import agree, both_raise, floats, ints, raises_at_line, spelling

INTEGER_EXPRESSIONS = [
    lambda a, b: (a + b, a - b, a * b, a / b, a // b, a % b, -a, +a, ~a, abs(a), divmod(a, b)),
    lambda a, b: (a & b, a | b, a ^ b, a << abs(b), a >> abs(b), a >> 70, a**2, a**3),
    lambda a, b: (a < b, a <= b, a == b, a != b, not a, a and b, a or b, 0 < a < b),
    lambda a, b: (min(a, b), max(a, b, -a), float(a), int(a), bool(a), round(a), math.floor(a)),
    lambda a, b: ((a < b) + (a < 0), (a < b) & (a < 0), (a < b) * 2.5, a * 0.5, 2.0**a),
    lambda a, b: (a ** abs(b), 2 ** abs(b), (-1) ** abs(a), math.gcd(a, b), math.isqrt(abs(a))),
]


@pytest.mark.parametrize("kind", [int, np.int32])
@pytest.mark.parametrize("function", INTEGER_EXPRESSIONS, ids=spelling)
def test_integer_arithmetic(function, kind):
    kernel = at.jit(function)
    for a, b in [(7, 2), (-7, 2), (7, -2), (-7, -3), (0, 5), (12, 8)]:
        agree(kernel, kind(a), kind(b))


@pytest.mark.parametrize("kind", [float, np.float32])
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a + b, a - 1, a * 0.1, a / b, a // b, a % b, -a, abs(a), a**2, b**-1),
        lambda a, b: (
            int(a),
            round(a),
            math.floor(a),
            math.ceil(a),
            math.trunc(float(a)),
            float(a),
        ),
        lambda a, b: (min(a, b), max(a, b), a < b, a == b, not a, math.copysign(a, b)),
        lambda a, b: (math.sqrt(abs(a)), math.fabs(a), math.fmod(a, b), math.isnan(a)),
        lambda a, b: (math.radians(a), math.degrees(a), np.sqrt(abs(a)), np.float32(a)),
    ],
    ids=spelling,
)
def test_float_arithmetic(function, kind):
    kernel = at.jit(function)
    for a, b in [(2.5, 2.0), (-3.5, 0.25), (0.1, -4.0), (-0.0, 1.0)]:
        agree(kernel, kind(a), kind(b))


def test_math_functions_compute_in_float64():
    def functions(x):
        circular = math.sin(x), math.cos(x), math.tan(x), math.atan2(x, 2), math.asin(x)
        return *circular, math.exp(x), math.log(x), math.log(x, 3), math.erf(x), math.hypot(x, 2)

    agree(functions, np.float32(0.3), tolerance=1e-15)


def test_min_and_max_keep_the_first_against_nan():
    kernel = at.jit(lambda a, b: (min(a, b), max(a, b)))
    agree(kernel, math.nan, 1.0)
    agree(kernel, 1.0, math.nan)


def test_powers_of_a_long_loop_s_index():
    def series(out):
        for i in range(len(out)):
            out[i] = (-1) ** i * 2**-i + 3 ** (i % 20)

    agree(series, np.zeros(300))


def test_a_negative_power_of_an_int_is_a_float():
    kernel = at.jit(lambda base, n: (base**n, 2**n))
    agree(kernel, 4, 3)
    agree(kernel, 4, -3)


def test_floor_division_of_indices_as_values_and_as_indices():
    def divide(a, out):
        for i in range(8):
            out[i] = (i - 3) // 4, (i - 3) % 4, a[(i - 3) // 4], a[(i - 3) % 4], (i - 3) // -4

    agree(divide, ints(4), ints(8, 5))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_python_numbers_and_indices_take_the_array_s_type(dtype):
    def scale(a, n, x):
        out = np.empty(len(a), np.float64)
        for i in range(len(a)):
            out[i] = a[i] * i + n
        return out, a * n, a * x, a[0] + n, a[0] * x, a > n, a == 1000, a < -n

    agree(scale, ints(20, low=0, high=120, dtype=dtype), 100, 0.1)


def test_a_narrow_sum_wraps_and_warns_once():
    @at.jit
    def total(data):
        s = 0
        for i in range(len(data)):
            s += data[i]
        return s

    with pytest.warns(RuntimeWarning, match="may wrap") as caught:
        agree(total, np.full(9, 200, np.uint8))
        agree(total, np.full(9, 100, np.uint8))
    assert len(caught) == 1


def test_a_variable_takes_the_promoted_type_of_its_paths():
    def halve(a):
        x = 1
        if a[0] > 0:
            x = a[0] / 2
        return x

    result = at.jit(halve)(np.zeros(1, np.float32))
    assert (type(result), result) == (np.float32, 1)


def test_a_value_keeps_its_type_until_paths_meet():
    def wrap(a, out):
        x = -1
        for i in range(len(a)):
            out[i, 0] = x
            x = a[i]
            out[i, 1] = x + x

    agree(wrap, np.full(20, 200, np.uint8), ints(20, 2))


@pytest.mark.parametrize(
    ("error", "function", "args"),
    [
        (ZeroDivisionError, lambda a, b: a // b, (1, 0)),
        (ZeroDivisionError, lambda a, b: a % b, (1, 0)),
        (ValueError, lambda a, b: a << b, (1, -1)),
        (ValueError, lambda x: int(x), (math.nan,)),
        (ValueError, lambda n: math.isqrt(n), (-1,)),
        (ValueError, lambda a, b: a**b, (np.int32(2), np.int32(-1))),
        (OverflowError, lambda x: int(x), (math.inf,)),
        (OverflowError, lambda a, n: a + n, (np.ones(3, np.uint8), 300)),
        (OverflowError, lambda a, n: a + n, (np.ones(3, np.uint8), -1)),
        (OverflowError, lambda a: a + 300, (np.ones(3, np.uint8),)),
        (OverflowError, lambda a, n: a.fill(n), (np.ones(3, np.int8), 128)),
        (TypeError, lambda x: x & 1, (1.5,)),
        (TypeError, lambda x: range(x), (1.5,)),
        (TypeError, lambda x: len(x), (1.5,)),
        (TypeError, lambda x: x[0], (1.5,)),
    ],
    ids=spelling,
)
def test_errors_are_python_s(error, function, args):
    both_raise(error, function, *args)


@pytest.mark.parametrize(
    "function",
    [
        lambda n: n + n,
        lambda n: n * 3,
        lambda n: -n - n - 1,
        lambda n: n << 1,
        lambda n: n**2,
        lambda n: (-n - n) // -1,
        lambda n: 3 ** (n % 61 + 40),
    ],
    ids=spelling,
)
def test_a_python_int_raises_past_64_bits(function):
    raises_at_line(OverflowError, function, 2**62)


def test_python_ints_are_exact_up_to_64_bits():
    agree(lambda a, b: (a + b, a < b, a > -b, a - 1 + 1, min(a, b), a // 7), 2**63 - 1, 1 - 2**63)


def test_float_errors_give_inf_or_nan():
    result = at.jit(lambda x: (1.0 / x, math.log(x), math.sqrt(x - 1)))(0.0)
    np.testing.assert_array_equal(result, [np.inf, -np.inf, np.nan])


def test_stores_convert_as_numpy_does():
    def store(x, small, flags, single):
        for i in range(len(x)):
            small[i], flags[i], single[i] = x[i] * 10, x[i], x[i]
            small[i] += 0.5

    agree(store, floats(9), np.zeros(9, np.int16), np.zeros(9, bool), np.zeros(9, np.float32))
