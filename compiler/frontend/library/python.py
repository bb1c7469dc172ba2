"""Python's built-in functions, and its `math` module, which computes in float64."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from autotune.compiler.frontend.extents import bounds, varies
from autotune.compiler.frontend.library import iterables, prelude
from autotune.compiler.frontend.library.broadcasting import require_elements
from autotune.compiler.frontend.library.formulas import FORMULAS, is_nan, operation
from autotune.compiler.frontend.library.indexing import get_item
from autotune.compiler.frontend.library.iterables import items, once
from autotune.compiler.frontend.library.numbers import (
    as_scalar,
    convert,
    expr_of,
    index_of,
    is_weak,
    operand_type,
    promoted,
    to_int,
    truth,
    type_of,
)
from autotune.compiler.frontend.library.operators import OPERATORS, binary, operate
from autotune.compiler.frontend.library.reductions import total
from autotune.compiler.frontend.signature import Constant, Derived
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import (
    Array,
    Captured,
    Closure,
    Counted,
    Partial,
    Scalar,
    Staged,
    is_static,
    scalar,
)
from autotune.compiler.ir.build import all_of, apply, const, negation
from autotune.compiler.ir.operations import identity
from autotune.compiler.ir.types import FLOAT64, INDEX
from autotune.errors import UnsupportedError

# A longer array is folded in a loop.
_MAX_SPELLED_OUT = 8


def _extreme(name: str, trace: Trace, *args: Any) -> Any:
    """Python's `min` and `max` keep the first unless a later one beats it, which no NaN does."""

    def pick(a: Any, b: Any) -> Any:
        a, b = as_scalar(trace, a), as_scalar(trace, b)
        if is_static((a, b)):
            return min(a, b) if name == "min" else max(a, b)
        kind = type_of(trace, a, type_of(trace, b, type_of(trace, a)))
        first, second = kind.convert(trace, a), kind.convert(trace, b)
        if kind.dtype.is_float:
            second = apply(
                "where", is_nan(second), const(identity(name, kind.dtype), kind.dtype), second
            )
        return trace.shallow(kind.wrap(operation(name, first, second)))

    match args:
        case [Array(shape=(_,)) as array] if not array.dtype.is_float:
            return total(np.minimum if name == "min" else np.maximum, trace, array)
        case [Array(shape=(length,)) as array] if varies([length]) or length > _MAX_SPELLED_OUT:
            require_elements(trace, [length], f"{name}() of an empty array")
            step = Staged(lambda _, a, b: pick(a, b))
            return trace.call(prelude.fold, step, array, get_item(trace, array, 0))
    values = items(trace, args[0]) if len(args) == 1 else args
    return {"min": min, "max": max}[name](values) if is_static(values) else reduce(pick, values)


def _sum(trace: Trace, iterable: Any, start: Any = 0) -> Any:
    if isinstance(iterable, Array) and iterable.shape[:1] and bounds(iterable.shape)[0]:
        # The items are added one by one to `start`, in the type that those two make.
        kind = promoted(operand_type(start), operand_type(iterable))
        iterable = [total(np.add, trace, iterable, 0, kind.numpy)]
    return reduce(partial(binary, trace, ast.Add()), items(trace, iterable), start)


def _all(trace: Trace, iterable: Any, wanted: bool = True) -> Any:
    """`all`; or, for `any`, that not all are false."""
    if isinstance(iterable, Array) and iterable.ndim == 1:
        return scalar(
            expr_of(total(np.logical_and if wanted else np.logical_or, trace, iterable)), True
        )
    truths = [truth(trace, item) for item in items(trace, iterable)]
    return scalar(all_of(truths) if wanted else negation(all_of(map(negation, truths))), True)


def _isinstance(trace: Trace, value: Any, kinds: Any) -> bool:
    return issubclass(_type(trace, value), kinds)


def _type(trace: Trace, value: Any) -> type:
    match value:
        case Scalar(expr, weak):
            return type(scalar(const(0, expr.dtype), weak))
        case Captured(inner):
            return type(inner)
        case _:
            stand_ins = {Array: np.ndarray, Counted: range, Closure: type(_type), Partial: partial}
            return stand_ins.get(type(value), type(value))


def _float(trace: Trace, value: Any = 0.0) -> Any:
    if is_static(value):
        return float(value)
    return scalar(convert(trace, as_scalar(trace, value), FLOAT64), True)


def _math(formula: Callable[..., Any], trace: Trace, *args: Any) -> Any:
    operands = [convert(trace, as_scalar(trace, arg), FLOAT64) for arg in args]
    return trace.shallow(scalar(formula(*operands), True))


def _rounding(name: str, trace: Trace, value: Any) -> Any:
    number = expr_of(as_scalar(trace, value))
    return to_int(trace, scalar(operation(name, number), number.dtype is INDEX))


def _round(trace: Trace, number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _rounding("rint", trace, number)
    if is_weak(number := as_scalar(trace, number)):
        raise UnsupportedError("Python rounds its numbers in decimal; use np.round")
    return trace.call(np.round, number, ndigits)


def _callable(trace: Trace, value: Any) -> bool:
    inner = value.value if isinstance(value, Captured) else None
    return isinstance(value, Closure | Partial | Staged) or callable(inner)


def _hasattr(trace: Trace, value: Any, name: str) -> Any:
    if isinstance(value, Captured):
        found = Derived(hasattr, (value.source, Constant(name)))
        return trace.inputs.admit(hasattr(value.value, name), found, name)
    return hasattr(_type(trace, value), name)


def _log(trace: Trace, value: Any, base: Any = None) -> Any:
    natural = partial(_math, FORMULAS[np.log], trace)
    return (
        natural(value) if base is None else binary(trace, ast.Div(), natural(value), natural(base))
    )


def _dict(trace: Trace, pairs: Any = (), /, **named: Any) -> Any:
    given = pairs.items() if isinstance(pairs, dict) else items(trace, pairs)
    return trace.made({trace.static(key, "a key"): value for key, value in given} | named)


def _map(trace: Trace, function: Any, *iterables: Any) -> list[Any]:
    rows = zip(*(items(trace, each) for each in iterables))
    return [trace.call(function, *row) for row in rows]


def _reduce(trace: Trace, function: Any, iterable: Any, *initial: Any) -> Any:
    return reduce(partial(trace.call, function), items(trace, iterable), *initial)


def _hypot(trace: Trace, first: Any, second: Any = 0.0, *more: Any) -> Any:
    return reduce(partial(_math, FORMULAS[np.hypot], trace), (first, second, *more))


def _on_ints(function: Callable[..., Any], trace: Trace, *args: Any) -> Any:
    return trace.call(function, *(scalar(index_of(trace, arg), True) for arg in args))


def _scaled(factor: float, trace: Trace, angle: Any) -> Any:
    return binary(trace, ast.Mult(), _float(trace, angle), factor)


_MATH = """sqrt exp exp2 expm1 log2 log10 log1p pow cbrt fmod fabs copysign isnan isinf
    isfinite sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"""

FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{python: partial(operate, python, function) for python, function in OPERATORS.values()},
    **{getattr(math, name): partial(_math, FORMULAS[getattr(np, name)]) for name in _MATH.split()},
    **{getattr(math, name): partial(_rounding, name) for name in ("floor", "ceil", "trunc")},
    math.erf: partial(_math, partial(apply, "erf")),
    math.log: _log,
    math.hypot: _hypot,
    math.radians: partial(_scaled, math.pi / 180),
    math.degrees: partial(_scaled, 180 / math.pi),
    math.gcd: lambda trace, *args: reduce(partial(_on_ints, prelude.gcd, trace), args, 0),
    math.isqrt: partial(_on_ints, prelude.isqrt),
    math.prod: lambda trace, values: reduce(
        partial(binary, trace, ast.Mult()), items(trace, values), 1
    ),
    abs: partial(operate, abs, np.absolute),
    pow: lambda trace, base, exp: binary(trace, ast.Pow(), base, exp),
    divmod: lambda trace, a, b: tuple(
        binary(trace, op, a, b) for op in (ast.FloorDiv(), ast.Mod())
    ),
    round: _round,
    hasattr: _hasattr,
    callable: _callable,
    int: lambda trace, value: to_int(trace, as_scalar(trace, value)),
    operator.index: lambda trace, value: scalar(index_of(trace, value), True),
    float: _float,
    bool: lambda trace, value: scalar(truth(trace, value), True),
    min: partial(_extreme, "min"),
    max: partial(_extreme, "max"),
    sum: _sum,
    all: _all,
    any: partial(_all, wanted=False),
    isinstance: _isinstance,
    type: _type,
    np.isscalar: lambda trace, element: issubclass(_type(trace, element), np.ScalarType),
    reduce: _reduce,
    len: iterables.length,
    range: iterables.range_,
    enumerate: once(iterables.enumerate_),
    zip: once(iterables.zip_),
    reversed: once(iterables.reversed_),
    map: once(_map),
    partial: lambda trace, function, /, *args, **kwargs: Partial(function, args, kwargs),
    tuple: lambda trace, iterable: tuple(items(trace, iterable)),
    list: lambda trace, iterable: trace.made(items(trace, iterable)),
    slice: lambda trace, *args: slice(*args),
    dict: _dict,
}
