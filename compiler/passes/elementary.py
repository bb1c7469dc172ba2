"""Math functions as vector code. Those not listed here are calls to the C library, lane by lane."""

import math
from collections.abc import Callable

from autotune.compiler.ir.build import apply, const
from autotune.compiler.ir.expr import Expr
from autotune.compiler.ir.types import FLOAT32, dtype_of
from autotune.compiler.target import Target

# (e**r - 1 - r) / r**2 for |r| <= ln(2) / 2, lowest power first. The first is a Chebyshev fit,
# the second the Taylor series; each is good to well under an ulp of e**r.
_EXP_FLOAT32 = [0.5, 0.16666576, 0.041666552, 0.008363233, 0.001392625]
_EXP_FLOAT64 = [1 / math.factorial(power) for power in range(2, 14)]


def _exp(x: Expr, target: Target) -> Expr:
    """e**x as 2**n * e**r, where n is x / ln(2) rounded and r is what is left."""
    dtype, single = x.dtype, x.dtype is FLOAT32
    mantissa, limit = (23, 104.0) if single else (52, 746.0)
    integer = dtype_of(f"int{dtype.bits}")

    def number(value: float) -> Expr:
        return const(value, dtype)

    # Beyond the limits the result is zero or infinite anyway. A NaN passes through.
    x = apply("where", apply("lt", x, number(-limit)), number(-limit), x)
    x = apply("where", apply("lt", number(limit), x), number(limit), x)
    # Adding this pushes the fraction out of the mantissa, and leaves n in its low bits.
    shift = number(1.5 * 2**mantissa)
    shifted = apply("muladd", x, number(1 / math.log(2)), shift)
    n = apply("sub", shifted, shift)
    # ln(2) in two parts, the first so short that its product with n is exact.
    r = apply("muladd", n, number(-0.693145751953125), x)
    r = apply("muladd", n, number(-1.4286068203094173e-06), r)
    series = [1.0, 1.0] + (_EXP_FLOAT32 if single else _EXP_FLOAT64)
    power = number(series[-1])
    for coefficient in reversed(series[:-1]):
        power = apply("muladd", power, r, number(coefficient))

    # 2**n in two halves, each a normal number, so that overflow and underflow round once.
    whole = apply("sub", *(apply("bitcast", part, dtype=integer) for part in (shifted, shift)))
    half = apply("shr", whole, const(1, integer))
    bias = const(2 ** (dtype.bits - mantissa - 2) - 1, integer)
    for exponent in (half, apply("sub", whole, half)):
        bits = apply("shl", apply("add", exponent, bias), const(mantissa, integer))
        power = apply("mul", power, apply("bitcast", bits, dtype=dtype))
    return power


MATH_EXPANSIONS: dict[str, Callable[..., Expr]] = {"exp": _exp}
