"""The circular functions and their inverses, and the remainder that angles are reduced by."""

import math

from autotune.compiler.passes.elementary.real import (
    Real,
    copysign,
    fma,
    numbers,
    polynomial,
    rarely,
    rounder,
    sqrt,
    where,
)


def sin(x: Real) -> Real:
    return _unless_huge("sin", x, _sine(x, 0))


def cos(x: Real) -> Real:
    return _unless_huge("cos", x, _sine(x, 1))


def _quarter_turns(x: Real) -> tuple[Real, Real]:
    """The nearest count of them as a float, and bits that end in it."""
    shifted = fma(x, 2 / math.pi, rounder(x))
    return shifted - rounder(x), shifted.bits


def _is_odd(count: Real) -> Real:
    return ~(count & 1).equals(0)


def _sine(x: Real, more_turns: int) -> Real:
    """The sine and the cosine of one angle share all but the last few steps."""
    (n, count), r = _quarter_turns(x), x
    for part in numbers("half pi", x):
        r = fma(n, -part, r)
    z = r * r
    sine, cosine = r * fma(z, polynomial("sin", z), 1), fma(z, polynomial("cos", z), 1)
    size = where(_is_odd(count), *((cosine, sine), (sine, cosine))[more_turns])
    sign = ((count + more_turns) << (x.dtype.bits - 2)) & (1 << (x.dtype.bits - 1))
    return (size.bits ^ sign).as_float


def tan(x: Real) -> Real:
    """The quotient would double the error of the reduced angle, so that is kept as `rest`."""
    (n, count), (first, second, third) = _quarter_turns(x), numbers("half pi", x)
    exact, product = fma(n, -first, x), n * second
    r = exact - product
    rest = fma(n, -third, (exact - r - product) - fma(n, second, -product))
    z, is_odd = r * r, _is_odd(count)
    sine = r + fma(r * z, polynomial("sin", z), rest)
    cosine = fma(z, polynomial("cos", z), 1)
    ratio = where(is_odd, -cosine, sine) / where(is_odd, sine, cosine)
    return _unless_huge("tan", x, where(x.equals(0), x, ratio))


def _unless_huge(name: str, x: Real, usual: Real) -> Real:
    """Past this, three parts of pi are too few, and the C library is called."""
    return rarely(abs(x) > (2**18 if x.is_single else 2**40), x.apply(name), usual)


def asin(x: Real) -> Real:
    is_small, angle = _folded_asin(x)
    return copysign(where(is_small, angle, fma(angle, -2, math.pi / 2)), x)


def acos(x: Real) -> Real:
    is_small, angle = _folded_asin(x)
    outer = where(x < 0, fma(angle, -2, math.pi), angle + angle)
    return where(is_small, math.pi / 2 - copysign(angle, x), outer)


def _folded_asin(x: Real) -> tuple[Real, Real]:
    """Whether |x| is small; if so asin|x|, and otherwise acos|x| / 2."""
    a = abs(x)
    is_small, folded = ~(a > 0.5), fma(a, -0.5, 0.5)
    z, sine = where(is_small, a * a, folded), where(is_small, a, sqrt(folded))
    return is_small, fma(sine * z, polynomial("asin", z), sine)


def atan(x: Real) -> Real:
    a = abs(x)
    return copysign(_first_quadrant(a > 1, where(a > 1, 1 / a, a)), x)


def atan2(y: Real, x: Real) -> Real:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    slope = where(is_steep, run, rise) / where(is_steep, rise, run)
    # Two zeros or two infinities have no quotient.
    slope = where(rise.equals(run), where(run > 0, 1, run), slope)
    angle = _first_quadrant(is_steep, slope)
    return copysign(where(x.has_sign_bit, math.pi - angle, angle), y)


def _first_quadrant(is_steep: Real, slope: Real) -> Real:
    """`slope` is at most 1, and taken against the other axis if the line is steep."""
    z = slope * slope
    angle = fma(slope * z, polynomial("atan", z), slope)
    return where(is_steep, math.pi / 2 - angle, angle)


def fmod(x: Real, y: Real) -> Real:
    """Exact while the quotient's whole part is, though rounding may have raised that by one."""
    a, b = abs(x), abs(y)
    quotient = (a / b).apply("trunc")
    rest = fma(-quotient, b, a)
    usual = copysign(where(a < b, a, where(rest < 0, rest + b, rest)), x)
    return rarely(quotient > 1 / x.epsilon, x.apply("fmod", y), usual)
