"""log(x) as e * ln(2) + log(m), where x = 2**e * m, and m lies from 3/4 up to 3/2."""

import math
from typing import NamedTuple

from autotune.compiler.passes.elementary.real import (
    Real,
    fma,
    horner,
    lookup,
    numbers,
    polynomial,
    rarely,
    rounder,
    where,
)


class LongLog(NamedTuple):
    """A logarithm as the sum of two floats."""

    rough: Real  # right for zero and infinity too, where the others may be NaN
    high: Real
    low: Real


def decompose(x: Real) -> tuple[Real, Real]:
    """e and m. For zero and infinity, e is infinite; for a negative x, e or m is NaN."""
    if x.has_avx512:
        m = x.apply("mantissa")
        return x.apply("exponent") - m.apply("exponent"), m
    place, least = x.dtype.mantissa_bits, 2.0 ** (1 - x.bias)
    is_unusual = ~((x > least) & (x < math.inf))
    # A mantissa of 3/2 or more carries into the exponent.
    carried = rarely(is_unusual, x / x.epsilon, x).bits + (1 << (place - 1))
    m = ((carried & (2**place - 1)) + x.like(0.75).bits).as_float
    offset = x.like(2**place)
    e = ((carried >> place) | offset.bits).as_float - (offset + x.bias)
    special = where(x.equals(0), -math.inf, where(x < 0, math.nan, x))
    return rarely(is_unusual, where((x > 0) & (x < 1), e - place, special), e), m


def _near_one(m: Real) -> Real:
    f = m - 1
    if m.is_single:
        return fma(f * f, polynomial("log", f), f)
    # That polynomial would be 20 terms long. This is 2 * atanh(s), in which 2 * s is f - s * f.
    s = f / (m + 1)
    z = s * s
    return fma(s, fma(z, polynomial("log", z), -f), f)


def log(x: Real) -> Real:
    e, m = decompose(x)
    return fma(e, math.log(2), _near_one(m))


def log2(x: Real) -> Real:
    e, m = decompose(x)
    return fma(_near_one(m), 1 / math.log(2), e)


def log10(x: Real) -> Real:
    """Summed with care, so that a power of ten gives a whole number."""
    e, m = decompose(x)
    high, low = numbers("log10(2)", x)
    return fma(e, high, fma(_near_one(m), math.log10(math.e), e * low))


def log1p(x: Real) -> Real:
    """log(u + lost) is log(u) + lost / u, where u is 1 + x rounded."""
    u = 1 + x
    lost = x - (u - 1)
    result = log(u)
    return where(abs(lost) > 0, result + lost / u, where(x.equals(0), x, result))


def split_log(x: Real) -> LongLog:
    """With the error of log(m) alone, which is under an ulp of 0.4 however great x is."""
    e, m = decompose(x)
    return _with_exponent(e, _near_one(m))


def _with_exponent(e: Real, near_one: Real) -> LongLog:
    ln2, ln2_rest = numbers("short ln2", e)
    high = fma(e, ln2, near_one)
    return LongLog(high, high, fma(e, ln2_rest, fma(e, ln2, -high) + near_one))


def long_log(x: Real) -> LongLog:
    """With a dozen more bits than a float has. If u = 2 * (m - 1) / (m + 1), then log(m) is
    u + u**3 / 12 + ... Each name that ends in `_rest` is what rounding took from another."""
    e, m = decompose(x)
    if x.is_single and x.has_avx512:
        return _long_log_by_table(e, m)
    f, inverse = m - 1, 1 / fma(m, 0.5, 0.5)
    u = f * inverse
    u_rest = fma(u, f * -0.5, f - u) * inverse
    square = u * u
    cube = square * u
    cube_rest = fma(fma(u, u, -square), u, fma(square, u, -cube))
    series = fma(cube, 1 / 12, u)
    rest = fma(cube_rest, 1 / 12, fma(cube, 1 / 12, u - series))
    rest = fma(u_rest, horner(square, [1, 1 / 4, 1 / 16]), rest)
    rough, _, low = _with_exponent(e, series)
    rest = fma(cube, polynomial("long log", square), rest + low)
    total = rough + rest
    return LongLog(rough, total, (rough - total) + rest)


def _long_log_by_table(e: Real, m: Real) -> LongLog:
    """log(m) is log(c) + log(1 + r), where c is the nearest fortieth, and r is m / c - 1."""
    key, (ln2, ln2_rest) = fma(m, 40, rounder(m)), numbers("short ln2", m)
    inverse = lookup("inverses", key)
    ratio = m * inverse
    r, r_rest = ratio - 1, fma(m, inverse, -ratio)
    exact = fma(e, ln2, lookup("logarithms", key))
    rest = fma(e, ln2_rest, lookup("logarithms rest", key)) + fma(-r_rest, r, r_rest)
    rest = fma(r * r, polynomial("short log", r), rest)
    high = (exact + r) + rest
    return LongLog(high, high, ((exact - high) + r) + rest)
