"""Formulas that take a float apart: its sign, its exponent, its neighbours."""

import math

import numpy as np

from autotune.compiler.ir.build import apply, cast, const
from autotune.compiler.ir.expr import Expr
from autotune.compiler.ir.types import INT64, DType, dtype_of


def _bits(x: Expr) -> Expr:
    return apply("bitcast", x, dtype=x.dtype.as_integer)


def _with(name: str, x: Expr, number: float) -> Expr:
    return apply(name, x, const(number, x.dtype))


def _bias(dtype: DType) -> int:
    return int(np.finfo(dtype.numpy).maxexp) - 1


def is_finite(x: Expr) -> Expr:
    return _with("lt", apply("abs", x), math.inf)


def signbit(x: Expr) -> Expr:
    return _with("lt", _bits(x), 0)


def nextafter(x: Expr, toward: Expr) -> Expr:
    """Floats of one sign are in the order of their bits."""
    integer, least = x.dtype.as_integer, float(np.finfo(x.dtype.numpy).smallest_subnormal)
    shrinks = apply("xor", apply("lt", toward, x), signbit(x))
    step = apply("where", shrinks, const(-1, integer), const(1, integer))
    moved = apply("bitcast", apply("add", _bits(x), step), dtype=x.dtype)
    from_zero = apply("copysign", const(least, x.dtype), toward)
    moved = apply("where", _with("eq", x, 0), from_zero, moved)
    differ = apply("or", apply("lt", x, toward), apply("lt", toward, x))
    # Of two zeros, NumPy gives the first in float16, and otherwise the second.
    same = x if x.dtype.bits == 16 else toward
    same = apply("where", apply("eq", x, toward), same, const(math.nan, x.dtype))
    return apply("where", differ, moved, same)


def spacing(x: Expr) -> Expr:
    """To the next float away from zero; but in float16, to the next one up."""
    up, down = const(math.inf, x.dtype), const(-math.inf, x.dtype)
    toward = up if x.dtype.bits == 16 else apply("where", _with("lt", x, 0), down, up)
    gap = apply("sub", nextafter(x, toward), x)
    return apply("where", is_finite(x), gap, const(math.nan, x.dtype))


def ldexp(x: Expr, n: Expr) -> Expr:
    """By three factors, the slightest first: a product that has to round is either the last that
    changes anything, or goes on to zero."""
    most, integer = _bias(x.dtype) - 1, x.dtype.as_integer

    def clipped(value: Expr, limit: int) -> Expr:
        return _with("min", _with("max", value, -limit), limit)

    left, steps = cast(clipped(n, 3 * most), integer), []
    for _ in range(3):
        steps.append(clipped(left, most))
        left = apply("sub", left, steps[-1])
    for step in reversed(steps):
        bits = _with("shl", _with("add", step, most + 1), x.dtype.mantissa_bits)
        x = apply("mul", x, apply("bitcast", bits, dtype=x.dtype))
    return x


def frexp_exponent(x: Expr) -> Expr:
    place, size = x.dtype.mantissa_bits, apply("abs", x)
    is_subnormal = _with("lt", size, 2.0 ** (1 - _bias(x.dtype)))
    normal = apply("where", is_subnormal, _with("mul", size, 2.0**place), size)
    stored = _with("sub", _with("shr", _bits(normal), place), _bias(x.dtype) - 1)
    exponent = apply("where", is_subnormal, _with("sub", stored, place), stored)
    is_ordinary = apply("and", is_finite(x), _with("ne", x, 0))
    return cast(apply("where", is_ordinary, exponent, const(0, stored.dtype)), dtype_of("int32"))


def frexp_fraction(x: Expr) -> Expr:
    return ldexp(x, apply("neg", cast(frexp_exponent(x), INT64)))


def modf_fraction(x: Expr) -> Expr:
    is_infinite = _with("eq", apply("abs", x), math.inf)
    fraction = apply("where", is_infinite, const(0, x.dtype), apply("sub", x, apply("trunc", x)))
    return apply("copysign", fraction, x)
