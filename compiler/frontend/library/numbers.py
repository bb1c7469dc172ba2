"""Numbers, static or not: their types and conversions. Python's own are weakly typed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import Array, Captured, Counted, Scalar, scalar
from autotune.compiler.ir.build import all_of, apply, cast, checked, const
from autotune.compiler.ir.expr import FALSE, TRUE, ZERO, Expr, Load, Op
from autotune.compiler.ir.facts import Interval
from autotune.compiler.ir.types import BOOL, FLOAT32, FLOAT64, INDEX, INT64, Buffer, DType, dtype_of
from autotune.errors import UnsupportedError

# A Python int that stays in this range, and moves by no more than a step, is a counter: it would
# take hours to overflow, so adding to it needs no check, and can be a reduction.
_COUNTER, _STEP = 2**62, 2**20
_WEAK = {bool: BOOL, int: INDEX, float: FLOAT64}


def is_number(value: Any) -> bool:
    return isinstance(value, Scalar | bool | int | float | np.number | np.bool_)


def is_weak(value: Any) -> bool:
    return (
        value.is_weak
        if isinstance(value, Scalar)
        else is_number(value) and not isinstance(value, np.generic)
    )


def expr_of(value: Any) -> Expr:
    """A number in its own type."""
    if isinstance(value, Scalar):
        return value.expr
    if isinstance(value, np.generic):
        return const(value.item(), dtype_of(value.dtype))
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise OverflowError(f"Python ints have 64 bits in a kernel, and {value} does not fit")
    return const(value, next(dtype for kind, dtype in _WEAK.items() if isinstance(value, kind)))


def operand_type(value: Any) -> Any:
    """What NumPy's promotion goes by: a dtype, or `int` or `float` for a Python number."""
    if isinstance(value, Array):
        return value.dtype.numpy
    if is_weak(value) and not isinstance(value, Scalar | bool):
        return float if isinstance(value, float) else int
    dtype = expr_of(value).dtype
    return {INDEX: int, FLOAT64: float}.get(dtype, dtype.numpy) if is_weak(value) else dtype.numpy


def promoted(*types: Any) -> DType:
    return dtype_of(np.result_type(*(each() if isinstance(each, type) else each for each in types)))


def accumulator(dtype: DType) -> DType:
    """The type in which a reduction runs. NumPy sums float16 in float32."""
    return FLOAT32 if dtype.is_float and dtype.bits < 32 else dtype


def convert(trace: Trace, value: Any, dtype: DType) -> Expr:
    """A number as `dtype`. NumPy's wrap around; Python's must fit."""
    if not is_weak(value) or dtype.is_float or dtype is BOOL:
        is_huge = isinstance(value, int) and dtype.is_float
        return const(float(value), dtype) if is_huge else cast(expr_of(value), dtype)
    if not isinstance(value, Scalar) and not trace.cursor.control:
        return const(dtype.numpy.type(value).item(), dtype)
    least, greatest = map(int, dtype.limits)
    if isinstance(value, int) and least <= value <= greatest:
        return const(value, dtype)
    whole = expr_of(to_int(trace, value))
    fits = [apply("le", const(least, INT64), cast(whole, INT64))] * (
        trace.cursor.facts.bounds(whole).lo < least
    )
    if trace.cursor.facts.bounds(whole).hi > greatest:
        fits.append(apply("le", cast(whole, INT64), const(greatest, INT64)))
    fault = trace.fault(OverflowError, f"a Python integer is out of bounds for {dtype}")
    return checked(all_of(fits), cast(whole, dtype), fault)


def to_int(trace: Trace, value: Any) -> Any:
    """Python's `int(value)`."""
    if not isinstance(value, Scalar):
        return int(value)
    expr, dtype = value.expr, value.expr.dtype
    whole = cast(cast(expr, INT64), INDEX) if dtype.is_float else cast(expr, INDEX)
    if dtype.is_float:
        whole = checked(
            apply("eq", expr, expr),
            whole,
            trace.fault(ValueError, "cannot convert float NaN to integer"),
        )
        fits = apply("not", apply("le", const(2**63, dtype), apply("abs", expr)))
    else:
        fits = apply("lt", expr, const(2**63, dtype)) if dtype.limits[1] >= 2**63 else TRUE
    return scalar(
        checked(fits, whole, trace.fault(OverflowError, "a Python int needs over 64 bits")), True
    )


def index_of(trace: Trace, value: Any) -> Expr:
    """What Python's `operator.index` accepts, as an index."""
    value = as_scalar(trace, value) if isinstance(value, Array) and not value.shape else value
    if not is_number(value) or expr_of(value).dtype.is_float:
        kind = "a float" if is_number(value) else f"a {type(value).__name__.lower()}"
        raise TypeError(f"{kind} cannot be interpreted as an integer")
    return expr_of(to_int(trace, value))


def as_scalar(trace: Trace, value: Any) -> Any:
    """A number, or the one element of an array as it is now."""
    if is_number(value):
        return value
    if not isinstance(value, Array):
        raise TypeError(f"expected a number, not a {type(value).__name__}")
    if value.size != 1:
        raise TypeError("only an array of one element can be converted to a scalar")
    return scalar(trace.snapshot(value.at([ZERO] * value.ndim)))


def truth(trace: Trace, value: Any) -> Expr:
    match value:
        case Array() if value.size != 1:
            raise ValueError("the truth value of an array is ambiguous; use a.any() or a.all()")
        case Array() | Scalar():
            return trace.cursor.facts.simplify(_nonzero(expr_of(as_scalar(trace, value))))
        case Counted():
            raise UnsupportedError("the truth of a range or an iterator cannot be compiled")
        case Captured(inner) if hasattr(inner, "__bool__") or hasattr(inner, "__len__"):
            raise UnsupportedError(f"the truth of a {type(inner).__name__} cannot be compiled")
        case _:
            return TRUE if value else FALSE


def _nonzero(expr: Expr) -> Expr:
    return apply("ne", expr, ZERO) if expr.dtype is INDEX and expr.is_pure else cast(expr, BOOL)


@dataclass(frozen=True)
class NumberType:
    """The type of a variable."""

    dtype: DType
    is_weak: bool
    is_counter: bool = False

    @property
    def stored(self) -> DType:
        return INT64 if self.dtype is INDEX else self.dtype

    def convert(self, trace: Trace, value: Any) -> Expr:
        return convert(trace, value, self.dtype)

    def wrap(self, expr: Expr) -> Any:
        return scalar(expr, self.is_weak)

    def store(self, trace: Trace, buffer: Buffer, value: Any) -> None:
        trace.write(Array.of(buffer), lambda _: cast(self.convert(trace, value), self.stored))

    def load(self, trace: Trace, buffer: Buffer) -> Any:
        value = cast(trace.snapshot(Load(buffer, ())), self.dtype)
        if self.is_counter:
            facts = trace.cursor.facts.restricted(value, Interval(-_COUNTER, _COUNTER))
            trace.cursor = trace.cursor._replace(facts=facts)
        return self.wrap(value)


def type_of(trace: Trace, value: Any, before: NumberType | None = None) -> NumberType:
    """The type of a variable that holds `value`, and elsewhere a number of type `before`."""
    expr = expr_of(value)
    lo, hi = trace.cursor.facts.bounds(expr) if expr.dtype is INDEX else (0, 0)
    own = NumberType(
        expr.dtype, is_weak(value), is_weak(value) and max(-lo, hi) <= _COUNTER + _STEP
    )
    both = (own, before or own)
    if all(each.is_weak for each in both):
        dtype = max((each.dtype for each in both), key=list(_WEAK.values()).index)
        return NumberType(dtype, True, dtype is INDEX and all(each.is_counter for each in both))
    dtype = promoted(*(operand_type(each.wrap(const(0, each.dtype))) for each in both))
    # A sentinel such as -1 widens an unsigned variable: the two never meet in one operation.
    if (
        not dtype.is_float
        and dtype.bits < 64
        and not dtype.limits[0] <= lo <= hi <= dtype.limits[1]
    ):
        dtype = INT64
    return NumberType(dtype, False)


def is_narrow_sum(value: Any) -> bool:
    expr = expr_of(value)
    return isinstance(expr, Op) and expr.name == "add" and expr.dtype.bits <= 16
