"""Ufuncs, with NumPy's broadcasting and promotion. Scalars and arrays go the same way."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autotune.compiler.frontend.extents import Length, bounds, is_one, varies
from autotune.compiler.frontend.library import prelude
from autotune.compiler.frontend.library.broadcasting import (
    broadcast,
    equated,
    fitted,
    length_of,
    shape_of,
)
from autotune.compiler.frontend.library.formulas import FORMULAS
from autotune.compiler.frontend.library.numbers import (
    as_scalar,
    convert,
    expr_of,
    is_number,
    is_weak,
    operand_type,
    promoted,
)
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import AXES, Array, Captured, Scalar, is_static, scalar
from autotune.compiler.graph.inlining import cost
from autotune.compiler.ir.build import apply, cast, if_expr, less
from autotune.compiler.ir.expr import ZERO, Const, Expr, linear
from autotune.compiler.ir.operations import OPERATIONS
from autotune.compiler.ir.types import BOOL, FLOAT64, INT64, DType, dtype_of
from autotune.errors import UnsupportedError

_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


def operand(trace: Trace, value: Any) -> Any:
    """An array or a number."""
    return value if isinstance(value, Array) or is_number(value) else as_array(trace, value)


def as_array(trace: Trace, value: Any, dtype: Any = None, order: Any = None) -> Array:
    """`np.asarray`."""
    if isinstance(value, Array):
        return value if dtype is None else astype(trace, value, dtype, copy=False)
    if is_number(value):
        kind = promoted(operand_type(value)) if dtype is None else dtype_of(dtype)
        return trace.define("value", (), lambda _: convert(trace, value, kind))
    if is_static(value):
        return trace.constant(np.array(value, dtype))
    if isinstance(value, Captured):
        raise UnsupportedError(f"a {type(value.value).__name__} is no array; pass np.asarray of it")
    if not isinstance(value, tuple | list):
        raise TypeError(f"a {type(value).__name__.lower()} cannot be used as an array")
    rows = [as_array(trace, item, dtype) for item in value]
    if len({row.ndim for row in rows}) > 1:
        raise ValueError("the items of a list that is made an array must have the same shape")
    return joined(trace, [row.view((1, *row.shape), AXES[1 : row.ndim + 1]) for row in rows], 0)


def joined(trace: Trace, parts: Sequence[Array], axis: int) -> Array:
    """`np.concatenate`, of parts that have the same number of axes."""
    dtype, shape = promoted(*map(operand_type, parts)), [*parts[0].shape]
    shapes = ", ".join(str(part.shape) for part in parts[:8])
    problem = f"arrays of shapes {shapes} cannot be joined along axis {axis}"
    for part in parts[1:]:
        pairs = enumerate(zip(shape, part.shape))
        shape = [a if n == axis else equated(trace, a, b, problem) for n, (a, b) in pairs]

    def span(parts: Sequence[Array]) -> Expr:
        return linear((length_of(part.shape[axis]), 1) for part in parts)

    def pick(parts: Sequence[Array], indices: Sequence[Expr]) -> Expr:
        if len(parts) == 1:
            return cast(parts[0].at(indices), dtype)
        front, back = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        beyond = [index - span(front) if n == axis else index for n, index in enumerate(indices)]
        return if_expr(less(indices[axis], span(front)), pick(front, indices), pick(back, beyond))

    most = sum(bounds(part.shape)[axis] for part in parts)
    total = span(parts)
    shape[axis] = total.value if isinstance(total, Const) else Length(most, "", total)
    return trace.define("joined", shape, lambda indices: pick(parts, indices))


def element(trace: Trace, value: Any, indices: Sequence[Expr], dtype: DType) -> Expr:
    """An operand's element at the broadcast position `indices`."""
    if not isinstance(value, Array):
        return convert(trace, value, dtype)
    own = [ZERO if is_one(n) else index for index, n in zip(indices[::-1], value.shape[::-1])]
    return cast(value.at([*own, *[ZERO] * value.ndim][: value.ndim][::-1]), dtype)


def combine(
    trace: Trace,
    name: str,
    formula: Callable[..., Expr],
    operands: Sequence[Any],
    dtypes: Sequence[DType],
) -> Any:
    """An array, or a scalar if no operand has an axis."""
    shape, operands = broadcast(trace, operands)
    if not shape:
        operands = [as_scalar(trace, each) for each in operands]
    elif varies(shape):
        # A loop is judged by what it seems to cost, so what does not change in it is left outside.
        operands = [trace.stored(each) if _is_costly(each) else each for each in operands]

    def body(indices: Sequence[Expr]) -> Expr:
        return formula(
            *(element(trace, each, indices, dtype) for each, dtype in zip(operands, dtypes))
        )

    return trace.define(name, shape, body) if shape else trace.shallow(scalar(body(())))


def _is_costly(value: Any) -> bool:
    return isinstance(value, Scalar) and cost(value.expr) >= OPERATIONS["exp"].cost


def ufunc(
    function: np.ufunc,
    trace: Trace,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    if len(args) == function.nin + 1:
        *inputs, out = args
        return ufunc(function, trace, *inputs, out=out, where=where, dtype=dtype, casting=casting)
    if len(args) != function.nin:
        raise TypeError(f"{function.__name__}() takes {function.nin} operands, not {len(args)}")
    operands = [operand(trace, arg) for arg in args]
    types = [operand_type(each) for each in operands]
    if function in _COMPARISONS:
        types = _exact_comparison(trace, operands, types)
    out = out[0] if isinstance(out, tuple) else out
    if out is not None and not isinstance(out, Array):
        raise TypeError("out must be an array")
    signature = (None,) * len(types) + (dtype and np.dtype(dtype),)
    wanted: tuple[Any, ...] = (*types, out and out.dtype.numpy)
    loop = function.resolve_dtypes(wanted, signature=signature, casting=casting)[:-1]
    if function is np.power and loop[0].kind != "f" and not is_static(operands[1]):
        result = mapped(
            trace, prelude.power, *(astype(trace, each, loop[0], copy=False) for each in operands)
        )
    else:
        dtypes = [dtype_of(each) for each in loop]
        result = combine(trace, function.__name__, FORMULAS[function], operands, dtypes)
    if out is None and where is not True:
        raise UnsupportedError("where= leaves elements undefined unless out= is given; give it")
    if out is not None and len(shape_of(result)) > out.ndim:
        raise ValueError(f"a result of shape {result.shape} does not fit out, of shape {out.shape}")
    return result if out is None else store(trace, out, result, where)


def delivered(trace: Trace, result: Any, out: Any) -> Array:
    """`out=`, for a function that is no ufunc."""
    out = out[0] if isinstance(out, tuple) else out
    if not isinstance(out, Array):
        raise TypeError("out must be an array")
    if (result := as_array(trace, result)).dtype is not out.dtype:
        raise UnsupportedError(f"out must have the result's dtype, {result.dtype}; assign instead")
    problem = f"a result of shape {result.shape} does not fit out, of shape {out.shape}"
    if result.ndim != out.ndim:
        raise ValueError(problem)
    for pair in zip(result.shape, out.shape):
        equated(trace, *pair, problem)
    return store(trace, out, astype(trace, result, out.dtype.numpy))


def condition(trace: Trace, where: Any) -> Any:
    """A copy of what was given as `where=`."""
    if isinstance(where := operand(trace, where), Array) and where.dtype is not BOOL:
        raise TypeError("where= takes an array of bools")
    return astype(trace, where, bool)


def store(trace: Trace, out: Array, value: Any, where: Any = True) -> Array:
    """Broadcast a value, which must not overlap `out`, into it."""
    value, where = (fitted(trace, each, out.shape) for each in (value, condition(trace, where)))
    trace.write(
        out,
        lambda indices: element(trace, value, indices, out.dtype),
        lambda indices: element(trace, where, indices, BOOL),
    )
    return out


def mapped(trace: Trace, function: Any, *operands: Any) -> Any:
    """Apply a Python function of numbers to each element."""
    if any(map(shape_of, operands)):
        return trace.call(prelude.mapped, function, *operands)
    return trace.call(function, *(as_scalar(trace, each) for each in operands))


def _exact_comparison(trace: Trace, operands: list[Any], types: list[Any]) -> list[Any]:
    """NumPy compares an integer with a Python int by value, even one that is out of its range."""
    dtype = promoted(*types)
    for at, kind in enumerate(types):
        if kind is int and not dtype.is_float:
            value = operands[at]
            lo, hi = (
                trace.cursor.facts.bounds(value.expr)
                if isinstance(value, Scalar)
                else (value, value)
            )
            fits = dtype.limits[0] <= lo and hi <= dtype.limits[1]
            types[at] = dtype.numpy if fits else INT64.numpy
            if not fits and not isinstance(value, Scalar) and not -(2**63) <= value < 2**63:
                # Beyond every element, as an infinity is.
                operands[at], types[at] = (math.inf if value > 0 else -math.inf), FLOAT64.numpy
    return types


def where(trace: Trace, condition: Any, x: Any, y: Any) -> Any:
    operands = [operand(trace, each) for each in (condition, x, y)]
    dtype = promoted(*map(operand_type, operands[1:]))
    # Unlike a ufunc, `where` lets a Python int wrap around.
    operands[1:] = [
        scalar(cast(expr_of(each), dtype)) if is_weak(each) else each for each in operands[1:]
    ]
    result = combine(
        trace, "where", lambda *args: apply("where", *args), operands, [BOOL, dtype, dtype]
    )
    return as_array(trace, result)


def clip(
    trace: Trace,
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    a = as_array(trace, a) if is_weak(a) else operand(trace, a)
    bounds = [
        operand(trace, b) if b is not None else b
        for b in (min if a_min is None else a_min, max if a_max is None else a_max)
    ]
    dtype = promoted(*(operand_type(each) for each in (a, *bounds) if each is not None))
    result = ufunc(np.positive, trace, a, dtype=dtype.numpy) if dtype is not BOOL else a
    for function, bound, sign, limit in zip(
        (np.maximum, np.minimum), bounds, (1, -1), dtype.limits
    ):
        # A Python int beyond the dtype's range bounds nothing.
        if bound is not None and not (type(bound) is int and sign * bound <= sign * limit):
            result = ufunc(function, trace, result, bound)
    return result if out is None else ufunc(np.positive, trace, result, out=out)


def astype(trace: Trace, a: Any, dtype: Any, *, copy: bool = True, order: Any = None) -> Any:
    wanted = dtype_of(dtype)
    if not isinstance(a, Array):
        return scalar(convert(trace, a, wanted))
    if a.dtype is wanted and not copy:
        return a
    return trace.define("converted", a.shape, lambda indices: cast(a.at(indices), wanted))


def construct(dtype: type, trace: Trace, value: Any = 0) -> Any:
    """`np.float32(value)` and its kin."""
    value = operand(trace, value)
    return astype(trace, value if shape_of(value) else as_scalar(trace, value), dtype)


def round_(trace: Trace, a: Any, decimals: int = 0) -> Any:
    a = operand(trace, a)
    if not (decimals := trace.static(decimals, "the number of decimals")):
        is_integer = promoted(operand_type(a)).numpy.kind in "iu"
        return ufunc(np.positive if is_integer else np.rint, trace, a)
    if not promoted(operand_type(a)).is_float:
        raise UnsupportedError("rounding integers to decimals is not supported")
    up, down = (np.multiply, np.divide)[:: 1 if decimals > 0 else -1]
    scale = 10.0 ** abs(decimals)
    return ufunc(down, trace, ufunc(np.rint, trace, ufunc(up, trace, a, scale)), scale)
