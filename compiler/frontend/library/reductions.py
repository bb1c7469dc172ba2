"""Reductions along axes, and the methods of ufuncs that are like them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import wraps
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autotune.compiler.frontend.extents import bounds
from autotune.compiler.frontend.library import elementwise, prelude
from autotune.compiler.frontend.library.broadcasting import (
    fitted,
    length_of,
    require_elements,
    size_of,
)
from autotune.compiler.frontend.library.creation import empty_like
from autotune.compiler.frontend.library.elementwise import as_array, astype, element, ufunc
from autotune.compiler.frontend.library.formulas import is_nan, reducer_for
from autotune.compiler.frontend.library.numbers import accumulator, as_scalar
from autotune.compiler.frontend.library.shapes import reshape, with_unit_axes
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import Array
from autotune.compiler.ir.build import apply, cast, const, neutral
from autotune.compiler.ir.expr import ZERO, Expr
from autotune.compiler.ir.operations import OPERATIONS, REDUCERS
from autotune.compiler.ir.types import BOOL, FLOAT64, INT64, DType, dtype_of

# The ufuncs that may reduce in any order.
_REDUCERS = {OPERATIONS[name].meaning: name for name in REDUCERS} | {
    np.logical_and: "and",
    np.logical_or: "or",
    np.logical_xor: "xor",
}


def _axis(trace: Trace, a: Array, axis: Any) -> Any:
    """NumPy lets a lone number be reduced along its first or last axis, though it has none."""
    axis = trace.static(axis, "an axis")
    return None if not a.ndim and axis in (0, -1) else axis


def _axes(trace: Trace, a: Array, axis: Any) -> tuple[int, ...]:
    axis = _axis(trace, a, axis)
    return (
        tuple(range(a.ndim)) if axis is None else tuple(sorted(normalize_axis_tuple(axis, a.ndim)))
    )


def _reduce(
    trace: Trace, reducer: str, a: Array, axis: Any, dtype: DType, keepdims: Any, where: Any = True
) -> Any:
    axes, wide = _axes(trace, a, axis), accumulator(dtype)
    kept, reducer = [n for n in range(a.ndim) if n not in axes], reducer_for(reducer, dtype is BOOL)
    where = fitted(trace, elementwise.condition(trace, where), a.shape)

    def term(indices: Sequence[Expr]) -> Expr:
        found = dict(zip([*kept, *axes], indices))
        at = [found[n] for n in range(a.ndim)]
        value = cast(cast(a.at(at), dtype), wide)
        return apply("where", element(trace, where, at, BOOL), value, neutral(reducer, wide))

    shape, over = ([a.shape[n] for n in group] for group in (kept, axes))
    result = astype(trace, trace.reduce(reducer, shape, over, term), dtype.numpy, copy=False)
    if trace.static(keepdims) and a.ndim:
        return with_unit_axes(result, axes)
    return result if kept else as_scalar(trace, result)


def _result_type(function: np.ufunc, a: Array, dtype: Any) -> DType:
    return dtype_of(function.reduce(np.ones(1, a.dtype.numpy), dtype=dtype, keepdims=True).dtype)


def reduce(
    function: np.ufunc,
    trace: Trace,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a = as_array(trace, array)
    kind, axes = _result_type(function, a, dtype), _axes(trace, a, axis)
    if function.identity is None and initial is None:
        name = function.__name__
        if where is not True:
            raise ValueError(f"{name} has no identity, so to use `where` one has to give `initial`")
        problem = f"zero-size array to reduction operation {name} which has no identity"
        require_elements(trace, [a.shape[n] for n in axes], problem)
    if function not in _REDUCERS:
        options = initial if initial is not None else function.identity, where
        result = trace.call(prelude.reduce, function, astype(trace, a, kind.numpy), axes, *options)
        return with_unit_axes(as_array(trace, result), axes) if trace.static(keepdims) else result
    result = _reduce(trace, _REDUCERS[function], a, axis, kind, keepdims, where)
    if initial is None:
        return result
    return ufunc(function, trace, astype(trace, initial, kind.numpy), result)


def total(
    function: np.ufunc,
    trace: Trace,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """`np.sum`, `np.max`, `np.any` and their kin, which take all axes by default."""
    return reduce(function, trace, a, axis, dtype, keepdims=keepdims, initial=initial, where=where)


def accumulate(
    function: np.ufunc, trace: Trace, array: Any, axis: Any = 0, dtype: Any = None
) -> Array:
    """In NumPy's own order, one element after another."""
    a = as_array(trace, array)
    a = astype(trace, a, _result_type(function, a, dtype).numpy, copy=False)
    axis, out = normalize_axis_index(trace.static(axis, "an axis"), a.ndim), empty_like(trace, a)
    trace.call(prelude.scan, function, a, out, axis)
    return out


def running(function: np.ufunc, trace: Trace, a: Any, axis: Any = None, dtype: Any = None) -> Array:
    """`np.cumsum` and `np.cumprod`."""
    if axis is None or not as_array(trace, a).ndim:
        a, axis = reshape(trace, a, -1), axis or 0
    return accumulate(function, trace, a, axis, dtype)


def mean(
    trace: Trace,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    where: Any = True,
) -> Any:
    return _average(trace, as_array(trace, a), axis, dtype, keepdims, where, 0)


def _average(
    trace: Trace, a: Array, axis: Any, dtype: Any, keepdims: Any, where: Any, ddof: Any
) -> Any:
    kind = dtype_of(dtype) if dtype else a.dtype if a.dtype.is_float else FLOAT64
    if where is True:
        count = size_of(trace, [a.shape[n] for n in _axes(trace, a, axis)])
    else:
        ones = trace.define("one", a.shape, lambda _: const(1, INT64))
        count = _reduce(trace, "add", ones, axis, INT64, keepdims, where)
    summed = _reduce(trace, "add", a, axis, accumulator(kind), keepdims, where)
    return astype(trace, trace.call(prelude.shared, summed, count, ddof), kind.numpy, copy=False)


def var(
    trace: Trace,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    a = as_array(trace, a)
    centre = _average(trace, a, axis, dtype, True, where, 0) if mean is None else mean
    squares = as_array(trace, ufunc(np.square, trace, ufunc(np.subtract, trace, a, centre)))
    ddof = ddof if correction is None else correction
    return _average(trace, squares, axis, dtype, keepdims, where, ddof)


@wraps(var)
def std(trace: Trace, *args: Any, **kwargs: Any) -> Any:
    return ufunc(np.sqrt, trace, var(trace, *args, **kwargs))


def position(
    function: np.ufunc, trace: Trace, a: Any, axis: Any = None, *, keepdims: Any = False
) -> Any:
    """The least index at which the extreme is found. As two plain reductions, any split of either
    gives the same answer. A NaN is the extreme wherever there is one."""
    a, rank = as_array(trace, a), as_array(trace, a).ndim
    if (axis := _axis(trace, a, axis)) is None:
        found = position(function, trace, reshape(trace, a, -1), 0)
        return reshape(trace, found, (1,) * rank) if trace.static(keepdims) else found
    axis = normalize_axis_index(axis, a.ndim)
    length_of(a.shape[axis])  # positions count only what a mask has chosen
    best, most = reduce(function, trace, a, axis, keepdims=True), bounds(a.shape)[axis]
    # The narrowest lanes that hold an index.
    narrow = dtype_of("int32") if most < 2**31 else INT64

    def candidate(indices: Sequence[Expr]) -> Expr:
        value = a.at(indices)
        wanted = best.at([ZERO if n == axis else index for n, index in enumerate(indices)])
        is_found = apply("or", apply("eq", value, wanted), is_nan(value))
        return apply("where", is_found, cast(indices[axis], narrow), const(most, narrow))

    first = _reduce(
        trace, "min", trace.define("candidates", a.shape, candidate), axis, narrow, keepdims
    )
    return astype(trace, first, INT64.numpy)
