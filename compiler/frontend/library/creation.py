"""Making arrays."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from autotune.compiler.frontend.library.elementwise import as_array, astype, operand
from autotune.compiler.frontend.library.indexing import set_item
from autotune.compiler.frontend.library.shapes import strided
from autotune.compiler.frontend.trace import Trace, declaration
from autotune.compiler.frontend.values import Array
from autotune.compiler.ir.build import cast
from autotune.compiler.ir.types import dense, dtype_of


def empty(trace: Trace, shape: Any, dtype: Any = None, order: Any = None) -> Array:
    """A new array is in whatever order suits the kernel, so `order` is ignored."""
    shape = trace.static(shape, "a shape")
    extents = [operator.index(extent) for extent in (shape if np.ndim(shape) else [shape])]
    buffer = trace.buffer("array", extents, dtype_of(dtype))
    trace.emit(declaration(buffer))
    return Array.of(buffer)


def full(trace: Trace, shape: Any, fill_value: Any, dtype: Any = None, order: Any = None) -> Array:
    array = empty(trace, shape, dtype or as_array(trace, fill_value).dtype.numpy)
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
    trace: Trace, object: Any, dtype: Any = None, copy: bool | None = True, order: Any = None
) -> Array:
    result = as_array(trace, object, dtype)
    return astype(trace, result, result.dtype.numpy) if copy and result is object else result


def copy(trace: Trace, a: Any, order: Any = None) -> Any:
    a = operand(trace, a)
    return array(trace, a) if isinstance(a, Array) else a


def contiguous(trace: Trace, a: Any, dtype: Any = None) -> Array:
    result = as_array(trace, a, dtype)
    result = result if result.ndim else result.view([1], [])
    layout, plain = strided(result), strided(Array.of(dense("", result.shape, result.dtype)))
    return result if layout and plain and layout.strides == plain.strides else array(trace, result)


def arange(trace: Trace, *args: Any, dtype: Any = None) -> Array:
    args = trace.static(args, "the length of np.arange")
    if not all(type(arg) is int for arg in args) or len(args) > 3:
        return trace.constant(np.arange(*args, dtype=dtype))
    steps, kind = range(*args), dtype_of(dtype or int)
    return trace.define(
        "steps", [len(steps)], lambda at: cast(at[0] * steps.step + steps.start, kind)
    )
