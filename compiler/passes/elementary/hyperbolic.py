"""The hyperbolic functions and their inverses, by exponentials and logarithms."""

import math

from autotune.compiler.passes.elementary.exponential import exp, moderate_expm1
from autotune.compiler.passes.elementary.logarithm import log1p
from autotune.compiler.passes.elementary.real import (
    Real,
    at_most,
    copysign,
    fma,
    piecewise,
    polynomial,
    sqrt,
    where,
)


def sinh(x: Real) -> Real:
    a, z = abs(x), x * x
    half = exp(a, doublings=-1)
    return copysign(where(a < 1.5, fma(a * z, polynomial("sinh", z), a), half - 0.25 / half), x)


def cosh(x: Real) -> Real:
    half = exp(abs(x), doublings=-1)
    return half + 0.25 / half


def tanh(x: Real) -> Real:
    if x.is_single and x.has_avx512:
        return copysign(piecewise("tanh", abs(x)), x)
    grown = moderate_expm1(2 * at_most(abs(x), 20))
    return copysign(grown / (grown + 2), x)


def asinh(x: Real) -> Real:
    a = abs(x)
    return copysign(_log_of_sum(a, a + a * a / (1 + sqrt(fma(a, a, 1)))), x)


def acosh(x: Real) -> Real:
    t = x - 1
    return where(x < 1, math.nan, _log_of_sum(t, t + sqrt(fma(t, t, t + t))))


def _log_of_sum(a: Real, total: Real) -> Real:
    """log(1 + total), where `total` tends to 2 * a, and may have overflowed on the way."""
    is_huge = a > 1 / a.epsilon
    return log1p(where(is_huge, a, total)) + where(is_huge, math.log(2), a.like(0))


def atanh(x: Real) -> Real:
    a = abs(x)
    return copysign(0.5 * log1p((a + a) / (1 - a)), x)
