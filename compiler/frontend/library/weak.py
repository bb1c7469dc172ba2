"""Arithmetic on Python's own numbers. An int has 64 bits, and raises rather than wrap."""

from __future__ import annotations

from typing import Any

import numpy as np

from autotune.compiler.frontend.library import prelude
from autotune.compiler.frontend.library.formulas import FORMULAS, by_squaring
from autotune.compiler.frontend.library.numbers import expr_of
from autotune.compiler.frontend.trace import Trace, symbols
from autotune.compiler.frontend.values import scalar
from autotune.compiler.ir.build import apply, cast, checked, const, floordiv, if_expr, mod
from autotune.compiler.ir.expr import TRUE, ZERO, Const, Expr, as_index
from autotune.compiler.ir.facts import EVERYTHING
from autotune.compiler.ir.types import BOOL, FLOAT64, INDEX, INT64

_EXACT = {np.add: "add", np.subtract: "sub", np.multiply: "mul"}
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)


def python_operation(trace: Trace, function: np.ufunc, *values: Any) -> Any:
    args = [expr_of(value) for value in values]
    kinds = {arg.dtype for arg in args}
    is_fraction = function is np.divide
    if function is np.power and FLOAT64 not in kinds:
        lo, hi = trace.cursor.facts.bounds(cast(args[1], INDEX))
        is_fraction = lo < 0 and hi <= 0
        if lo < 0 < hi:
            # The exponent's sign decides whether the result is an int.
            trace.pin(trace.roots(symbols(args[1])))
        if not is_fraction and not isinstance(args[1], Const):
            return _power(trace, *(cast(arg, INDEX) for arg in args))
    if FLOAT64 in kinds or is_fraction:
        function.resolve_dtypes((FLOAT64.numpy,) * len(args) + (None,))
        result = FORMULAS[function](*(cast(arg, FLOAT64) for arg in args))
    elif kinds == {BOOL} and function in _BITWISE:
        result = FORMULAS[function](*args)
    else:
        result = _on_ints(trace, function, *(cast(arg, INDEX) for arg in args))
    return trace.shallow(scalar(result, True))


def _power(trace: Trace, base: Expr, exponent: Expr) -> Any:
    """To an exponent that is known only at run time."""
    if base is as_index(2):
        return scalar(_shift(trace, np.left_shift, as_index(1), exponent), True)
    if base is as_index(-1):
        return scalar(1 - mod(exponent, 2) * 2, True)
    return trace.call(prelude.power, scalar(base, True), scalar(exponent, True))


def _on_ints(trace: Trace, function: np.ufunc, a: Expr, b: Expr = ZERO) -> Expr:
    facts = trace.cursor.facts
    known = int(b.value) if isinstance(b, Const) else None
    match function:
        case np.add | np.subtract | np.multiply:
            return _exact(trace, _EXACT[function], a, b)
        case np.negative:
            return _exact(trace, "sub", ZERO, a)
        case np.invert:
            return -1 - a
        case np.absolute:
            return apply("max", a, _exact(trace, "sub", ZERO, a))
        case np.floor_divide | np.remainder:
            is_nonzero = TRUE if facts.bounds(b).lo > 0 else cast(b, BOOL)
            fault = trace.fault(ZeroDivisionError, "integer division or modulo by zero")
            result = FORMULAS[function](a, b)
            if function is np.floor_divide and facts.bounds(b).lo < 0 and not _fits(trace, -a):
                result = if_expr(_equals(b, -1), _exact(trace, "sub", ZERO, a), result)
            return checked(is_nonzero, result, fault)
        case np.power:
            return (
                by_squaring(a, known, lambda x, y: _exact(trace, "mul", x, y))
                if known
                else as_index(1)
            )
        case np.left_shift if known in range(63):
            return _exact(trace, "mul", a, as_index(1 << (known or 0)))
        case np.right_shift if known in range(63):
            return floordiv(a, 1 << (known or 0))
        case np.left_shift | np.right_shift:
            return _shift(trace, function, a, b)
    # A comparison of indices subtracts them, which must not overflow either.
    if function not in _BITWISE and not (a.is_pure and b.is_pure and _fits(trace, (a - b) * 2)):
        result = FORMULAS[function](*(cast(arg, INT64) for arg in (a, b)[: function.nin]))
        return result if result.dtype is BOOL else cast(result, INDEX)
    return FORMULAS[function](*(a, b)[: function.nin])


def _equals(index: Expr, value: int) -> Expr:
    return apply("eq", cast(index, INT64), const(value, INT64))


def _fits(trace: Trace, index: Expr) -> bool:
    bounds = trace.cursor.facts.bounds(index)
    return bounds.intersection(EVERYTHING) == bounds


def _exact(trace: Trace, name: str, a: Expr, b: Expr) -> Expr:
    if _fits(trace, result := apply(name, a, b)):
        return result
    # A result that has wrapped is at least 2**64 away from its estimate in floats.
    wrapped = apply(name, cast(a, INT64), cast(b, INT64))
    estimate = apply(name, cast(a, FLOAT64), cast(b, FLOAT64))
    gap = apply("abs", apply("sub", estimate, cast(wrapped, FLOAT64)))
    fits = apply("lt", gap, const(2**62, FLOAT64))
    return checked(
        fits, cast(wrapped, INDEX), trace.fault(OverflowError, "a Python int needs over 64 bits")
    )


def _shift(trace: Trace, function: np.ufunc, a: Expr, b: Expr) -> Expr:
    value, count = cast(a, INT64), cast(b, INT64)
    result = FORMULAS[function](value, count)
    lo, hi = trace.cursor.facts.bounds(b)
    if function is np.left_shift and not (hi < 63 and _fits(trace, a * (1 << max(hi, 0)))):
        fits = apply("eq", apply("shr", result, count), value)
        result = checked(
            fits, result, trace.fault(OverflowError, "a Python int needs over 64 bits")
        )
    is_valid = TRUE if lo >= 0 else apply("le", const(0, INT64), count)
    return checked(
        is_valid, cast(result, INDEX), trace.fault(ValueError, "negative shift count or exponent")
    )
