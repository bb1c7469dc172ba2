"""Powers and roots."""

import math

from autotune.compiler.ir.expr import Const
from autotune.compiler.passes.elementary.exponential import exp, exp2, exp_limit
from autotune.compiler.passes.elementary.logarithm import LongLog, decompose, long_log, split_log
from autotune.compiler.passes.elementary.real import (
    Real,
    copysign,
    fma,
    horner,
    is_finite,
    polynomial,
    rarely,
    rounder,
    sqrt,
    two_to,
    where,
)

# Up to this whole exponent, multiplying is cheaper than a logarithm.
_MOST_MULTIPLIED = 16
# Up to this exponent, the error of an ordinary logarithm can be afforded.
_MOST_MAGNIFIED = 3


def power(x: Real, y: Real) -> Real:
    match x.expr, y.expr:
        case Const(2), _:
            return exp2(y)
        case _, Const(-2):
            return (1 / x) * (1 / x)
        case _, Const(n) if 1 < abs(n) <= _MOST_MULTIPLIED and n == int(n):
            return _whole_power(x, int(n))
        case _, Const(n) if n in (-1.5, -0.5, 1.5, 2.5):
            return _half_power(where(x.equals(-math.inf), math.inf, x + 0), n)
        case _, Const(n) if abs(n) <= _MOST_MAGNIFIED:
            return _by_logarithm(x, y, split_log(abs(x)))
    return _by_logarithm(x, y, long_log(abs(x)))


def _whole_power(x: Real, n: int) -> Real:
    """By squaring, with each product's rounding error carried beside it."""
    base = x if n > 0 else 1 / x
    base_rest = None if n > 0 else fma(-base, x, 1) * base
    high, low = base, base_rest
    for bit in bin(abs(n))[3:]:
        square = high * high
        error = fma(high, high, -square)
        high, low = square, error if low is None else fma(high + high, low, error)
        if bit == "1":
            product = high * base
            low = fma(low, base, fma(high, base, -product))
            high, low = product, low if base_rest is None else fma(high, base_rest, low)
    assert low is not None
    return where(abs(low) < abs(high), high + low, high)


def _half_power(x: Real, n: float) -> Real:
    """Three roundings at most, and no step leaves the range unless the result does."""
    root = sqrt(x)
    return {-1.5: 1 / x / root, -0.5: 1 / root, 1.5: x * root, 2.5: x * root * x}[n]


def _by_logarithm(x: Real, y: Real, log: LongLog) -> Real:
    """e**(y * log|x|), whose exponent needs ten more bits than the result."""
    product, rough = y * log.high, y * log.rough
    usual = exp(product, fma(y, log.low, fma(y, log.high, -product)))
    is_moderate = abs(rough) < exp_limit(x)

    beyond = where(rough > 0, math.inf, where(rough < 0, 0, rough))
    size = where(is_moderate, usual, beyond)
    size = where(y.equals(0) | x.equals(1) | (x.equals(-1) & abs(y).equals(math.inf)), 1, size)
    is_whole, half = y.apply("trunc").equals(y), y * 0.5
    is_odd = is_whole & ~half.apply("trunc").equals(half)
    signed = where(is_odd, copysign(size, x), size)
    careful = where((x < 0) & is_finite(x) & ~is_whole, math.nan, signed)
    return rarely(~(is_moderate & (x > 0)), careful, usual)


def cbrt(x: Real) -> Real:
    """Of 2**(3 * n + k) * m, with k from -1 to 1: an estimate, and one step of Newton's method."""
    e, m = decompose(abs(x))
    n = fma(e, 1 / 3, rounder(x)) - rounder(x)
    k = fma(n, -3, e)
    up, down = 2 ** (1 / 3), 2 ** (-1 / 3)
    root = polynomial("cbrt", m - 1) * horner(k, [1, (up - down) / 2, (up + down) / 2 - 1])
    square = root * root
    root += fma(-square, root, m * two_to(k)) / (3 * square)
    return where(is_finite(e), copysign(root * two_to(n), x), x)


def hypot(x: Real, y: Real) -> Real:
    square = fma(x, x, y * y)
    # Where the squares leave the range, the sides are scaled by a power of two.
    far = 2.0 ** (x.bias * 3 // 4)
    scale = where(square < 1, far, x.like(1 / far))
    a, b = x * scale, y * scale
    has_infinity = abs(x).equals(math.inf) | abs(y).equals(math.inf)
    careful = where(has_infinity, math.inf, sqrt(fma(a, a, b * b)) / scale)
    is_plain = (square > 2.0**-x.bias / x.epsilon) & (square < math.inf)
    return rarely(~is_plain, careful, sqrt(square))
