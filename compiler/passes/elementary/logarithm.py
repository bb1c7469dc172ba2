"""log(x) as e * ln(2) + log(m), where x = 2**e * m, and m lies from 3/4 up to 3/2."""

import math

from autotune.compiler.passes.elementary.real import Real, fma, horner, numbers, polynomial, where


def decompose(x: Real) -> tuple[Real, Real]:
    """e and m. For zero and infinity, e is infinite; for a negative x, e or m is NaN."""
    if x.has_avx512:
        m = x.apply("mantissa")
        return x.apply("exponent") - m.apply("exponent"), m
    place, is_subnormal = x.dtype.mantissa_bits, x < 2.0 ** (1 - x.bias)
    # A mantissa of 3/2 or more carries into the exponent.
    carried = where(is_subnormal, x / x.epsilon, x).bits + 2 ** (place - 1)
    m = ((carried & (2**place - 1)) + x.like(0.75).bits).as_float
    offset = x.like(2**place)
    e = ((carried >> place) | offset.bits).as_float
    e -= where(is_subnormal, offset + (x.bias + place), offset + x.bias)
    special = where(x.equals(0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), e, special), m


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


def long_log(x: Real) -> tuple[Real, Real, Real]:
    """log(x) roughly, which is right for zero and infinity too; and as the sum of two floats, with
    a dozen more bits than one has. With u = 2 * (m - 1) / (m + 1), log(m) is u + u**3 / 12 + ...
    Each name that ends in `_rest` is what rounding took from its namesake."""
    e, m = decompose(x)
    f, inverse = m - 1, 1 / fma(m, 0.5, 0.5)
    u = f * inverse
    u_rest = fma(u, f * -0.5, f - u) * inverse
    square = u * u
    cube = square * u
    cube_rest = fma(fma(u, u, -square), u, fma(square, u, -cube))
    series = fma(cube, 1 / 12, u)
    rest = fma(cube_rest, 1 / 12, fma(cube, 1 / 12, u - series))
    rest = fma(u_rest, horner(square, [1, 1 / 4, 1 / 16]), rest)
    ln2, ln2_rest = numbers("short ln2", x)
    rough = fma(e, ln2, series)
    rest += fma(e, ln2_rest, fma(e, ln2, -rough) + series)
    rest = fma(cube, polynomial("long log", square), rest)
    total = rough + rest
    return rough, total, (rough - total) + rest
