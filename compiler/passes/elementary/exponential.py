"""e**x as 2**n * e**r, where n is x / ln(2) rounded and r is what is left.

With AVX-512, n is rounded to a multiple of 1/32 (1/16 for float64), and a table in two registers
gives 2 to its fraction. So r is smaller, and the polynomial half as long.
"""

import math

from autotune.compiler.passes.elementary.real import (
    Real,
    at_least,
    at_most,
    fma,
    lookup,
    numbers,
    polynomial,
    rounder,
    two_to,
    where,
)

LOG2_E = 1 / math.log(2)


def exp(x: Real, tail: Real | None = None, doublings: int = 0) -> Real:
    """e**(x + tail) * 2**doublings. With a tail, which is tiny, the result is also closer than half
    an ulp before its last rounding, so that one that can be exact is."""
    x = _clamped(x, exp_limit(x))
    shifted = fma(x, LOG2_E, _shift(x))
    n, (ln2, ln2_rest) = shifted - _shift(x), numbers("ln2", x)
    r = fma(n, -ln2, x)
    if tail is None:
        return _assembled("exp", fma(n, -ln2_rest, r), shifted, doublings)
    if x.has_avx512:
        tail += lookup("powers of two rest", shifted)
    return _assembled("close exp", r + fma(n, -ln2_rest, tail), shifted, doublings)


def exp2(x: Real) -> Real:
    x = _clamped(x, exp_limit(x) * LOG2_E)
    shifted = x + _shift(x)
    return _assembled("exp2", x - (shifted - _shift(x)), shifted, 0)


def exp_limit(like: Real) -> float:
    """Beyond this, e**x is zero or infinite."""
    return 105.0 if like.is_single else 747.0


def _clamped(x: Real, limit: float) -> Real:
    # With AVX-512 a huge x does no harm: the polynomial has an even degree, so it is positive for
    # any r, and scaling it or even a NaN by a huge power of two gives infinity.
    return at_least(x, -limit) if x.has_avx512 else at_most(at_least(x, -limit), limit)


def _shift(like: Real) -> float:
    if like.has_avx512:
        return rounder(like, len(numbers("powers of two", like)))
    return rounder(like) + 2 * like.bias


def _assembled(fit: str, r: Real, shifted: Real, doublings: int) -> Real:
    """2**n * (1 + r * fit(r))."""
    if r.has_avx512:
        root, n = lookup("powers of two", shifted), shifted - _shift(r)
        power = fma(root * r, polynomial(f"short {fit}", r), root)
        return power.apply("scale", n + doublings if doublings else n)
    # 2**n in two halves, each a normal number, so that overflow and underflow round once.
    exponents, place = (shifted + doublings if doublings else shifted).bits, r.dtype.mantissa_bits
    half = (exponents >> 1) << place
    return _near_one(fit, r) * half.as_float * ((exponents << place) - half).as_float


def _near_one(fit: str, r: Real) -> Real:
    return 1 + _less_one(r) if fit == "close exp" else fma(polynomial(fit, r), r, 1)


def _less_one(r: Real) -> Real:
    return fma(r * r, polynomial("expm1", r), r)


def _parts(x: Real) -> tuple[Real, Real]:
    """A whole n, and e**r - 1."""
    n, (ln2, ln2_rest) = fma(x, LOG2_E, rounder(x)) - rounder(x), numbers("ln2", x)
    return n, _less_one(fma(n, -ln2_rest, fma(n, -ln2, x)))


def moderate_expm1(x: Real) -> Real:
    """e**x - 1, where e**x is far from the ends of the range. A zero may lose its sign."""
    n, small = _parts(x)
    scale = two_to(n)
    return fma(scale, small, scale - 1)


def expm1(x: Real) -> Real:
    n, small = _parts(at_most(at_least(x, -40), (x.bias + 1.25) / LOG2_E))
    # Halved, since 2**n may overflow where the result does not.
    scale = two_to(n - 1)
    return where(abs(x) < x.epsilon / 4, x, 2 * fma(scale, small, scale - 0.5))
