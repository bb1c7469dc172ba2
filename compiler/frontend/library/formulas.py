"""Each of NumPy's ufuncs as an expression, on operands that already have its loop's types."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from autotune.compiler.ir.build import apply, cast, const
from autotune.compiler.ir.expr import FALSE, Const, Expr
from autotune.compiler.ir.operations import OPERATIONS
from autotune.compiler.ir.types import BOOL, dtype_of

Formula = Callable[..., Expr]

_ON_BOOLS = {"add": "or", "max": "or", "mul": "and", "min": "and"}
_IDENTITY_ON_INTEGERS = ("floor", "ceil", "trunc", "rint")


def operation(name: str, *args: Expr) -> Expr:
    """An operation of the IR, with what NumPy makes of it for bools and for mixed signs."""
    dtype = args[0].dtype
    if name in _IDENTITY_ON_INTEGERS and not dtype.is_float:
        return args[0]
    if name in ("floordiv", "mod") and dtype.is_float:
        return _divmod(*args)[name == "mod"]
    if name == "fmod" and not dtype.is_float:
        return _truncated_remainder(*args)
    if dtype is not args[-1].dtype:
        return _compare_mixed(name, *args)
    return apply(reducer_for(name, dtype is BOOL), *args)


def reducer_for(name: str, on_bools: bool) -> str:
    return _ON_BOOLS.get(name, name) if on_bools else name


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
    np.power: power,
    np.sign: _sign,
    np.fmax: _ignoring_nan("max"),
    np.fmin: _ignoring_nan("min"),
    np.isnan: is_nan,
    np.isinf: _is_inf,
    np.isfinite: lambda x: apply("not", apply("or", is_nan(x), _is_inf(x))),
    np.bitwise_count: lambda x: cast(apply("popcount", apply("abs", x)), dtype_of("uint8")),
}
