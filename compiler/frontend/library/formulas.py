"""Each of NumPy's ufuncs as an expression, on operands that already have its loop's types."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from autotune.compiler.frontend.library import floats
from autotune.compiler.ir.build import apply, cast, const
from autotune.compiler.ir.expr import FALSE, TRUE, Const, Expr
from autotune.compiler.ir.operations import OPERATIONS
from autotune.compiler.ir.types import BOOL, FLOAT16, FLOAT32, dtype_of

Formula = Callable[..., Expr]

_ON_BOOLS = {"add": "or", "max": "or", "mul": "and", "min": "and"}
_IDENTITY_ON_INTEGERS = ("floor", "ceil", "trunc", "rint")


def operation(name: str, *args: Expr) -> Expr:
    """An operation of the IR, with what NumPy makes of it for bools and for mixed signs."""
    dtype = args[0].dtype
    if name in _IDENTITY_ON_INTEGERS and not dtype.is_float:
        return args[0]
    if name in ("floordiv", "mod") and dtype.is_float:
        return rounding_once(lambda a, b: _divmod(a, b)[name == "mod"])(*args)
    if name == "fmod" and not dtype.is_float:
        return _truncated_remainder(*args)
    if dtype is not args[-1].dtype:
        return _compare_mixed(name, *args)
    return apply(reducer_for(name, dtype is BOOL), *args)


def reducer_for(name: str, on_bools: bool) -> str:
    return _ON_BOOLS.get(name, name) if on_bools else name


def rounding_once(formula: Formula) -> Formula:
    """NumPy takes the steps of a formula on float16 in float32."""

    def widened(*args: Expr) -> Expr:
        if args[0].dtype is not FLOAT16:
            return formula(*args)
        wide = (cast(arg, FLOAT32) if arg.dtype is FLOAT16 else arg for arg in args)
        return cast(formula(*wide), FLOAT16)

    return widened


def _compare_mixed(name: str, a: Expr, b: Expr) -> Expr:
    """An int64 against a uint64: no type holds both."""
    signed = a if a.dtype.is_signed else b
    if_negative = name == "ne" or (name != "eq" and signed is a)
    as_unsigned = apply(name, *(cast(each, dtype_of("uint64")) for each in (a, b)))
    return apply("where", _is_negative(signed), const(if_negative, BOOL), as_unsigned)


def _is_negative(x: Expr) -> Expr:
    return apply("lt", x, const(0, x.dtype))


def _truncated_remainder(a: Expr, b: Expr) -> Expr:
    """C's remainder of integers, which takes the dividend's sign."""
    rest = apply("mod", a, b)
    adjusts = apply("and", cast(rest, BOOL), apply("xor", _is_negative(a), _is_negative(b)))
    return apply("where", adjusts, apply("sub", rest, b), rest)


def _divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """Python's division of floats: the remainder takes the divisor's sign."""
    zero, one = const(0, a.dtype), const(1, a.dtype)
    rest = apply("fmod", a, b)
    is_inexact = apply("ne", rest, zero)
    adjusts = apply("and", is_inexact, apply("xor", _is_negative(b), _is_negative(rest)))
    ratio = apply("div", apply("sub", a, rest), b)
    ratio = apply("where", adjusts, apply("sub", ratio, one), ratio)
    floor = apply("floor", ratio)
    rounds_up = apply("lt", const(0.5, a.dtype), apply("sub", ratio, floor))
    quotient = apply("where", rounds_up, apply("add", floor, one), floor)
    plain = apply("div", a, b)
    quotient = apply("where", apply("ne", ratio, zero), quotient, apply("copysign", zero, plain))
    rest = apply("where", adjusts, apply("add", rest, b), rest)
    rest = apply("where", is_inexact, rest, apply("copysign", zero, b))
    return apply("where", apply("eq", b, zero), plain, quotient), rest


def nearest_remainder(a: Expr, b: Expr) -> Expr:
    """`math.remainder`, whose quotient is rounded to the nearest whole number, or the even one."""
    size = apply("abs", b)
    rest = apply("abs", apply("fmod", a, size))
    is_odd = apply("le", size, apply("abs", apply("fmod", a, apply("add", size, size))))
    other = apply("sub", size, rest)
    passes_half = apply("where", is_odd, apply("le", other, rest), apply("lt", other, rest))
    nearest = apply("where", passes_half, apply("neg", other), rest)
    return apply("mul", nearest, apply("copysign", const(1, a.dtype), a))


def power(base: Expr, exponent: Expr) -> Expr:
    known = exponent.value if isinstance(exponent, Const) else None
    if base.dtype.is_float:
        if known == 0.5:
            return apply("sqrt", base)
        if known == -1:
            return apply("div", const(1, base.dtype), base)
        if known not in (0, 1, 2, 3, 4):
            return apply("pow", base, exponent)
    assert known is not None, "other powers of integers are loops"
    if known < 0:
        raise ValueError("integers to negative integer powers are not allowed")
    return by_squaring(base, int(known), partial(apply, "mul")) if known else const(1, base.dtype)


def by_squaring(base: Expr, exponent: int, times: Callable[[Expr, Expr], Expr]) -> Expr:
    def step(result: Expr, bit: str) -> Expr:
        return times(times(result, result), base) if bit == "1" else times(result, result)

    return reduce(step, bin(exponent)[3:], base)


def _log_of_sum(exp: str, base: float, a: Expr, b: Expr) -> Expr:
    """`np.logaddexp`, by NumPy's own steps."""
    lesser = apply(exp, apply("neg", apply("abs", apply("sub", a, b))))
    gain = apply("mul", apply("log1p", lesser), const(1 / math.log(base), a.dtype))
    # Two infinities have no difference.
    gain = apply("where", apply("eq", a, b), const(math.log(2, base), a.dtype), gain)
    return apply("add", apply("max", a, b), gain)


def _converted_angle(per: float, unit: float, x: Expr) -> Expr:
    return apply("mul", x, apply("div", const(per, x.dtype), const(unit, x.dtype)))


def _reciprocal(x: Expr) -> Expr:
    if x.dtype.is_float:
        return apply("div", const(1, x.dtype), x)
    return apply("where", apply("eq", apply("abs", x), const(1, x.dtype)), x, const(0, x.dtype))


def _heaviside(x: Expr, at_zero: Expr) -> Expr:
    zero = const(0, x.dtype)
    step = apply("where", is_nan(x), x, cast(apply("lt", zero, x), x.dtype))
    return apply("where", apply("eq", x, zero), at_zero, step)


def _sign(x: Expr) -> Expr:
    zero = const(0, x.dtype)
    sign = apply("sub", cast(apply("lt", zero, x), x.dtype), cast(_is_negative(x), x.dtype))
    return apply("where", is_nan(x), x, sign)


def is_nan(x: Expr) -> Expr:
    return apply("ne", x, x) if x.dtype.is_float else FALSE


def _is_inf(x: Expr) -> Expr:
    return apply("eq", apply("abs", x), const(math.inf, x.dtype)) if x.dtype.is_float else FALSE


def _logical(name: str) -> Formula:
    return lambda *args: apply(name, *(cast(arg, BOOL) for arg in args))


def _ignoring_nan(name: str) -> Formula:
    return lambda a, b: operation(
        name, apply("where", is_nan(a), b, a), apply("where", is_nan(b), a, b)
    )


FORMULAS: dict[np.ufunc, Formula] = {
    **{
        each.meaning: partial(operation, name)
        for name, each in OPERATIONS.items()
        if isinstance(each.meaning, np.ufunc)
    },
    np.greater: lambda a, b: operation("lt", b, a),
    np.greater_equal: lambda a, b: operation("le", b, a),
    np.logical_and: _logical("and"),
    np.logical_or: _logical("or"),
    np.logical_xor: _logical("xor"),
    np.logical_not: _logical("not"),
    np.positive: lambda x: x,
    np.fabs: partial(apply, "abs"),
    np.square: lambda x: apply("mul", x, x),
    np.conjugate: lambda x: x,
    np.reciprocal: _reciprocal,
    np.power: rounding_once(power),
    np.float_power: partial(apply, "pow"),
    np.logaddexp: rounding_once(partial(_log_of_sum, "exp", math.e)),
    np.logaddexp2: rounding_once(partial(_log_of_sum, "exp2", 2)),
    **dict.fromkeys(
        [np.deg2rad, np.radians], rounding_once(partial(_converted_angle, math.pi, 180))
    ),
    **dict.fromkeys(
        [np.rad2deg, np.degrees], rounding_once(partial(_converted_angle, 180, math.pi))
    ),
    np.heaviside: _heaviside,
    np.signbit: floats.signbit,
    np.nextafter: floats.nextafter,
    np.spacing: floats.spacing,
    np.ldexp: rounding_once(floats.ldexp),
    np.sign: _sign,
    np.fmax: _ignoring_nan("max"),
    np.fmin: _ignoring_nan("min"),
    np.isnan: is_nan,
    np.isinf: _is_inf,
    np.isfinite: lambda x: floats.is_finite(x) if x.dtype.is_float else TRUE,
    np.bitwise_count: lambda x: cast(apply("popcount", apply("abs", x)), dtype_of("uint8")),
}
