"""Making arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from autotune.compiler.frontend.extents import Grid, bounds
from autotune.compiler.frontend.library.broadcasting import as_extent, as_shape
from autotune.compiler.frontend.library.elementwise import as_array, astype, operand
from autotune.compiler.frontend.library.indexing import set_item
from autotune.compiler.frontend.library.numbers import (
    as_scalar,
    expr_of,
    index_of,
    operand_type,
    promoted,
    to_int,
)
from autotune.compiler.frontend.library.shapes import strided, with_unit_axes
from autotune.compiler.frontend.library.weak import python_operation
from autotune.compiler.frontend.trace import Trace, declaration
from autotune.compiler.frontend.values import Array, scalar
from autotune.compiler.ir.build import apply, cast, floordiv
from autotune.compiler.ir.expr import ZERO
from autotune.compiler.ir.types import INT64, dense, dtype_of


def empty(trace: Trace, shape: Any, dtype: Any = None, order: Any = None) -> Array:
    """A new array is in whatever order suits the kernel, so `order` is ignored."""
    shape = as_shape(trace, shape)
    grid = Grid(shape)
    buffer = trace.buffer("array", grid.shape, dtype_of(dtype))
    trace.emit(declaration(buffer))
    return Array.over(buffer, shape, grid)


def full(trace: Trace, shape: Any, fill_value: Any, dtype: Any = None, order: Any = None) -> Array:
    array = empty(trace, shape, as_array(trace, fill_value).dtype.numpy if dtype is None else dtype)
    set_item(trace, array, Ellipsis, fill_value)
    return array


def filled(value: int, trace: Trace, shape: Any, dtype: Any = None, order: Any = None) -> Array:
    return full(trace, shape, value, np.dtype(dtype))


def empty_like(
    trace: Trace, prototype: Any, dtype: Any = None, order: Any = None, shape: Any = None
) -> Array:
    model = as_array(trace, prototype)
    return empty(trace, model.shape if shape is None else shape, dtype or model.dtype.numpy)


def full_like(
    trace: Trace, a: Any, fill_value: Any, dtype: Any = None, order: Any = None, shape: Any = None
) -> Array:
    array = empty_like(trace, a, dtype, shape=shape)
    set_item(trace, array, Ellipsis, fill_value)
    return array


def filled_like(
    value: int, trace: Trace, a: Any, dtype: Any = None, order: Any = None, shape: Any = None
) -> Array:
    return full_like(trace, a, value, dtype, shape=shape)


def array(
    trace: Trace,
    object: Any,
    dtype: Any = None,
    copy: bool | None = True,
    order: Any = None,
    ndmin: Any = 0,
) -> Array:
    result = as_array(trace, object, dtype)
    result = astype(trace, result, result.dtype.numpy) if copy and result is object else result
    return with_unit_axes(result, range(trace.static(ndmin, "ndmin") - result.ndim))


def copy(trace: Trace, a: Any, order: Any = None) -> Any:
    a = operand(trace, a)
    return array(trace, a) if isinstance(a, Array) else a


def contiguous(trace: Trace, a: Any, dtype: Any = None) -> Array:
    result = as_array(trace, a, dtype)
    result = result if result.ndim else result.view([1], [])
    layout, plain = (
        strided(result),
        strided(Array.of(dense("", bounds(result.shape), result.dtype))),
    )
    return result if layout and plain and layout.strides == plain.strides else array(trace, result)


def arange(
    trace: Trace, start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None
) -> Array:
    """Of ints, the ends may be run-time values."""
    start, stop = (0, start) if stop is None else (start, stop)
    given = [as_scalar(trace, each) for each in (start, stop, 1 if step is None else step)]
    if promoted(int, *map(operand_type, given), INT64.numpy).is_float:
        return trace.constant(
            np.arange(*trace.static(given, "the length of np.arange"), dtype=dtype)
        )
    if not (step := int(trace.static(given[2], "the step of np.arange"))):
        raise ZeroDivisionError("the step of np.arange must not be zero")
    first, kind = index_of(trace, given[0]), dtype_of(dtype or int)
    span = expr_of(python_operation(trace, np.subtract, *(to_int(trace, n) for n in given[1::-1])))
    count = apply("max", floordiv((span if step > 0 else -span) - 1, abs(step)) + 1, ZERO)
    extent = as_extent(trace, scalar(trace.cursor.facts.simplify(count), True))
    return trace.define("steps", [extent], lambda at: cast(first + at[0] * step, kind))
