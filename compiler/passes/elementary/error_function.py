"""The error function and its complement."""

import math

from autotune.compiler.passes.elementary.exponential import exp, moderate_expm1
from autotune.compiler.passes.elementary.real import (
    Real,
    at_most,
    copysign,
    fma,
    piecewise,
    polynomial,
    where,
)


def erf(x: Real) -> Real:
    if x.is_single and x.has_avx512:
        return copysign(piecewise("erf", abs(x)), x)
    # 1 - e**-t, where t is smooth, and matters ever less as it grows.
    a = at_most(abs(x), 4 if x.is_single else 6)
    return copysign(moderate_expm1(-fma(a, polynomial("erf", a), a)), x)


def erfc(x: Real) -> Real:
    """e**-a**2 * (1 + t) / (1 + a * sqrt(pi)), where t is small, and zero at both ends."""
    a = at_most(abs(x), 10.2 if x.is_single else 27.3)
    square = a * a
    bell = exp(-square, fma(-a, a, square))
    u = a / (a + 3)
    t = u * polynomial("erfc", u - 0.5)
    result = fma(bell, t, bell) / fma(a, math.sqrt(math.pi), 1)
    return where(x < 0, 2 - result, result)
