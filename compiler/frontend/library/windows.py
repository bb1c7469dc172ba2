"""Views whose axes are not those of their base: diagonals, sliding windows and raw strides."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib import stride_tricks
from numpy.lib.array_utils import normalize_axis_tuple

from autotune.compiler.frontend.library.elementwise import as_array
from autotune.compiler.frontend.library.shapes import ghost, strided
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import AXES, Array
from autotune.compiler.ir.expr import ZERO, Expr
from autotune.compiler.ir.facts import Facts
from autotune.errors import UnsupportedError


def diagonal(trace: Trace, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Array:
    array = as_array(trace, a)
    offset, *axes = trace.static((offset, axis1, axis2), "a diagonal")
    shape = ghost(array.shape).diagonal(offset, *axes).shape
    starts = dict(zip(normalize_axis_tuple(axes, array.ndim), (max(-offset, 0), max(offset, 0))))
    others, along = iter(AXES), AXES[array.ndim - 2]
    indices = [along + int(starts[n]) if n in starts else next(others) for n in range(array.ndim)]
    return replace(array.view(shape, indices), is_writeable=False)


def sliding(
    trace: Trace, x: Any, window_shape: Any, axis: Any = None, *, writeable: bool = False
) -> Array:
    a = as_array(trace, x)
    window_shape, axis = trace.static((window_shape, axis), "a window's shape")
    shape = stride_tricks.sliding_window_view(ghost(a.shape), window_shape, axis).shape
    axes = range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim, None, True)
    indices: list[Expr] = [*AXES[: a.ndim]]
    for n, within in zip(axes, AXES[a.ndim :]):
        indices[n] += within
    if writeable:
        raise UnsupportedError("windows that overlap cannot be written; write to their base")
    return replace(a.view(shape, indices), is_writeable=False)


def strides_of(array: Array) -> tuple[int, ...]:
    layout = strided(array)
    assert layout is not None
    return tuple(step * array.dtype.size for step in layout.strides)


def as_strided(
    trace: Trace, x: Any, shape: Any = None, strides: Any = None, *, writeable: bool = True
) -> Array:
    """Each new stride is a number of steps along one of the array's own axes."""
    a = as_array(trace, x)
    shape, strides = trace.static((shape, strides), "a view's shape and strides")
    own = strides_of(a)
    shape, strides = (
        np.broadcast_shapes(a.shape if shape is None else shape),
        own if strides is None else strides,
    )
    if len(shape) != len(strides):
        raise ValueError("mismatch in length of strides and shape")
    indices: list[Expr] = [ZERO] * a.ndim
    coarsest = sorted((n for n in range(a.ndim) if own[n]), key=lambda n: -abs(own[n]))
    problem = "this view leaves the axes of its array; use sliding_window_view or reshape"
    for axis, extent, stride in zip(AXES, shape, map(int, strides)):
        for n in coarsest if extent > 1 else ():
            steps = int(stride / own[n])
            indices[n], stride = indices[n] + axis * steps, stride - steps * own[n]
        if stride and extent > 1:
            raise UnsupportedError(problem)
    reach = map(Facts.over(zip(AXES, shape)).bounds, indices)
    if all(shape) and not all(0 <= lo <= hi < n for (lo, hi), n in zip(reach, a.shape)):
        raise UnsupportedError(problem)
    return replace(a.view(shape, indices), is_writeable=False)
