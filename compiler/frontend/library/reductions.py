"""Reductions along axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autotune.compiler.frontend.library.elementwise import as_array, astype, ufunc
from autotune.compiler.frontend.library.formulas import is_nan, reducer_for
from autotune.compiler.frontend.library.numbers import as_scalar
from autotune.compiler.frontend.library.shapes import reshape
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import Array
from autotune.compiler.ir.build import apply, cast, const
from autotune.compiler.ir.expr import ZERO, Expr
from autotune.compiler.ir.types import BOOL, FLOAT64, INT64, DType, dtype_of


def _axis(trace: Trace, a: Array, axis: Any) -> Any:
    """NumPy lets a lone number be reduced along its first or last axis, though it has none."""
    axis = trace.static(axis, "an axis")
    return None if not a.ndim and axis in (0, -1) else axis


def _axes(trace: Trace, a: Array, axis: Any) -> tuple[int, ...]:
    axis = _axis(trace, a, axis)
    return (
        tuple(range(a.ndim)) if axis is None else tuple(sorted(normalize_axis_tuple(axis, a.ndim)))
    )


def _reduce(trace: Trace, reducer: str, a: Array, axis: Any, dtype: DType, keepdims: Any) -> Any:
    axes = _axes(trace, a, axis)
    kept = [n for n in range(a.ndim) if n not in axes]

    def term(indices: Sequence[Expr]) -> Expr:
        found = dict(zip([*kept, *axes], indices))
        return cast(a.at([found[n] for n in range(a.ndim)]), dtype)

    shape, over = ([a.shape[n] for n in group] for group in (kept, axes))
    result = trace.reduce(reducer_for(reducer, dtype is BOOL), shape, over, term)
    if trace.static(keepdims) and a.ndim:
        return reshape(
            trace, result, [1 if n in axes else extent for n, extent in enumerate(a.shape)]
        )
    return result if kept else as_scalar(trace, result)


def total(
    reducer: str,
    trace: Trace,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
) -> Any:
    """A sum or a product."""
    a = as_array(trace, a)
    wide = dtype_of(dtype or np.zeros(0, a.dtype.numpy).sum().dtype)
    return _reduce(trace, reducer, a, axis, wide, keepdims)


def extreme(reducer: str, trace: Trace, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    a = as_array(trace, a)
    if not all(a.shape[n] for n in _axes(trace, a, axis)):
        raise ValueError(f"zero-size array to reduction operation {reducer}, which has no identity")
    return _reduce(trace, reducer, a, axis, a.dtype, keepdims)


def logical(reducer: str, trace: Trace, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _reduce(trace, reducer, as_array(trace, a), axis, BOOL, keepdims)


def mean(
    trace: Trace, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False
) -> Any:
    return _average(trace, as_array(trace, a), axis, dtype, keepdims, 0)


def _average(trace: Trace, a: Array, axis: Any, dtype: Any, keepdims: Any, ddof: int) -> Any:
    wide = dtype_of(dtype) if dtype else a.dtype if a.dtype.is_float else FLOAT64
    count = max(math.prod(a.shape[n] for n in _axes(trace, a, axis)) - ddof, 0)
    quotient = ufunc(np.divide, trace, _reduce(trace, "add", a, axis, wide, keepdims), count)
    return astype(trace, quotient, wide.numpy, copy=False)


def var(
    trace: Trace,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    a = as_array(trace, a)
    deviations = ufunc(np.subtract, trace, a, mean(trace, a, axis, dtype, keepdims=True))
    squares = as_array(trace, ufunc(np.square, trace, deviations))
    return _average(trace, squares, axis, dtype, keepdims, trace.static(ddof, "ddof"))


def std(
    trace: Trace,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    return ufunc(np.sqrt, trace, var(trace, a, axis, dtype, ddof=ddof, keepdims=keepdims))


def position(reducer: str, trace: Trace, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    """The least index at which the extreme is found. As two plain reductions, any split of either
    gives the same answer. A NaN is the extreme wherever there is one."""
    a, rank = as_array(trace, a), as_array(trace, a).ndim
    if (axis := _axis(trace, a, axis)) is None:
        found = position(reducer, trace, reshape(trace, a, -1), 0)
        return reshape(trace, found, (1,) * rank) if trace.static(keepdims) else found
    axis = normalize_axis_index(axis, a.ndim)
    best = extreme(reducer, trace, a, axis, keepdims=True)
    # The narrowest lanes that hold an index.
    narrow = dtype_of("int32") if a.shape[axis] < 2**31 else INT64

    def candidate(indices: Sequence[Expr]) -> Expr:
        value = a.at(indices)
        wanted = best.at([ZERO if n == axis else index for n, index in enumerate(indices)])
        is_found = apply("or", apply("eq", value, wanted), is_nan(value))
        return apply("where", is_found, cast(indices[axis], narrow), const(a.shape[axis], narrow))

    first = _reduce(
        trace, "min", trace.define("candidates", a.shape, candidate), axis, narrow, keepdims
    )
    return astype(trace, first, INT64.numpy)
