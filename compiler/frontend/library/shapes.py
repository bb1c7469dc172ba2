"""Rearranging arrays. Where NumPy gives a view, so do these."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autotune.compiler.frontend.extents import (
    Chosen,
    Shape,
    bounds,
    is_one,
    is_same_extent,
    is_same_shape,
    varies,
)
from autotune.compiler.frontend.library.broadcasting import (
    as_shape,
    broadcast,
    equated,
    fitted,
    length_of,
)
from autotune.compiler.frontend.library.elementwise import as_array
from autotune.compiler.frontend.library.iterables import counted
from autotune.compiler.frontend.library.numbers import as_scalar, is_number, is_weak
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import AXES, Array, check_rank, is_static
from autotune.compiler.ir.build import (
    address,
    ravel,
    unravel,
)
from autotune.compiler.ir.expr import ZERO, Expr, affine_parts, linear
from autotune.compiler.ir.facts import Facts
from autotune.errors import UnsupportedError


class Layout(NamedTuple):
    offset: Expr
    strides: list[int]


def strided(array: Array) -> Layout | None:
    """Where the array lies in its buffer, if strides can say."""
    axes = AXES[: array.ndim]
    if not all(bounds(array.shape)):
        return Layout(ZERO, [0] * array.ndim)
    position = Facts.over(zip(axes, bounds(array.shape))).simplify(address(array.element(axes)))
    steps = dict(affine_parts(position)[0])
    strides = [steps.get(axis, 0) for axis in axes]
    offset = position - linear(zip(axes, strides))
    return Layout(offset, strides) if offset.vars.isdisjoint(axes) else None


def ghost(shape: Sequence[int]) -> Any:
    """An array of this shape that takes no memory, so that NumPy can work out shapes and errors."""
    return np.broadcast_to(False, tuple(map(int, shape)))


def keeping_scalars(rearrange: Callable[..., Array]) -> Callable[..., Any]:
    """The same function, for where NumPy's gives a scalar back as a scalar."""

    @wraps(rearrange)
    def rearranged(trace: Trace, a: Any, *args: Any, **kwargs: Any) -> Any:
        result = rearrange(trace, a, *args, **kwargs)
        is_scalar = is_number(a) and not is_weak(a) and not result.shape
        return a if is_scalar else result

    return rearranged


def reshape(
    trace: Trace, a: Any, shape: Any = None, *more: Any, order: Any = "C", newshape: Any = None
) -> Array:
    array, shape = as_array(trace, a), newshape if shape is None else shape
    shape = trace.static(shape, "a shape").tolist() if isinstance(shape, Array) else shape
    given = shape if isinstance(shape, tuple | list) else (shape, *more)
    if trace.static(order) != "C":
        if order != "F":
            raise UnsupportedError(f"the order {order!r} depends on memory layout; use 'C' or 'F'")
        return transpose(trace, reshape(trace, transpose(trace, array), given[::-1]))
    if varies(array.shape) and (view := _with_other_unit_axes(trace, array, given)):
        return view
    if varies(array.shape) and is_static(given) and min(given, default=0) > 0:
        array = _of_size(trace, array, math.prod(given))
    shape = ghost(array.shape).reshape(trace.static(given, "a shape")).shape
    view = _rearranged(array, shape)
    return view if strided(view) else trace.define("reshaped", shape, view.at)


def _with_other_unit_axes(trace: Trace, a: Array, given: Sequence[Any]) -> Array | None:
    """The one way to reshape an array whose shape varies."""
    wanted = as_shape(trace, given)
    long, new = ([n for n, e in enumerate(shape) if not is_one(e)] for shape in (a.shape, wanted))
    own = [a.shape[n] for n in long]
    differing = [wanted[n] for n, extent in zip(new, own) if not is_same_extent(wanted[n], extent)]
    if len(long) != len(new) or not (is_same_shape(differing, [-1]) or not differing):
        return None
    core = a.view(own, [AXES[long.index(n)] if n in long else ZERO for n in range(a.ndim)])
    return with_unit_axes(core, [n for n in range(len(wanted)) if n not in new])


def _of_size(trace: Trace, a: Array, size: int) -> Array:
    """A new shape in full says how long the one axis that varies must be."""
    axis = next(n for n, extent in enumerate(a.shape) if varies([extent]))
    shape = [*a.shape[:axis], *a.shape[axis + 1 :]]
    shape.insert(axis, size // max(int(math.prod(shape)), 1))
    equated(trace, a.shape[axis], shape[axis], f"cannot reshape this array to {size} elements")
    return replace(a, shape=tuple(shape))


def with_unit_axes(a: Array, axes: Sequence[int]) -> Array:
    check_rank(a.ndim + len(axes))
    kept = [n for n in range(a.ndim + len(axes)) if n not in axes]
    shape = [a.shape[kept.index(n)] if n in kept else 1 for n in range(a.ndim + len(axes))]
    return a.view(shape, [AXES[n] for n in kept])


def _rearranged(a: Array, shape: Sequence[int]) -> Array:
    if not a.size:
        return a.view(shape, [ZERO] * a.ndim)
    axes = [axis if extent > 1 else ZERO for axis, extent in zip(AXES, shape)]
    return a.view(shape, unravel(ravel(axes, shape), a.shape))


def flat(trace: Trace, a: Any) -> Any:
    """`a.flat`."""
    array = as_array(trace, a)
    line = _rearranged(array, [array.size])
    return trace.iterator(replace(counted(trace, line), flat=line))


def flatten(trace: Trace, a: Any, order: Any = "C") -> Array:
    line = reshape(trace, a, -1, order=order)
    return trace.define("flat", line.shape, line.at)


def ravel_(trace: Trace, a: Any, order: Any = "C") -> Array:
    line = reshape(trace, a, -1, order=order)
    layout = strided(line)
    is_plain = layout and (layout.strides == [1] or bounds(line.shape)[0] < 2)
    return line if is_plain or isinstance(line.shape[0], Chosen) else flatten(trace, line)


def transpose(trace: Trace, a: Any, axes: Any = None, *more: Any) -> Array:
    a, axes = as_array(trace, a), trace.static((axes, *more) if more else axes, "an axis")
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError("axes don't match array")
    indices = [AXES[order.index(n)] for n in range(a.ndim)]
    return as_array(trace, a).view([a.shape[axis] for axis in order], indices)


def swapaxes(trace: Trace, a: Any, axis1: Any, axis2: Any) -> Array:
    a = as_array(trace, a)
    first, second = (
        normalize_axis_index(axis, a.ndim) for axis in trace.static((axis1, axis2), "an axis")
    )
    return transpose(trace, a, [{first: second, second: first}.get(n, n) for n in range(a.ndim)])


def moveaxis(trace: Trace, a: Any, source: Any, destination: Any) -> Array:
    a = as_array(trace, a)
    # An array whose strides number its axes shows where each one goes.
    numbered = np.lib.stride_tricks.as_strided(np.empty(0, bool), (0,) * a.ndim, range(a.ndim))
    return transpose(
        trace, a, np.moveaxis(numbered, *trace.static((source, destination), "an axis")).strides
    )


def expand_dims(trace: Trace, a: Any, axis: Any) -> Array:
    a, axis = as_array(trace, a), trace.static(axis, "an axis")
    return with_unit_axes(a, normalize_axis_tuple(axis, a.ndim + np.size(axis)))


def squeeze(trace: Trace, a: Any, axis: Any = None) -> Array:
    a = as_array(trace, a)
    return reshape(trace, a, ghost(a.shape).squeeze(trace.static(axis, "an axis")).shape)


def broadcast_to(trace: Trace, array: Any, shape: Any) -> Array:
    a, shape = as_array(trace, array), as_shape(trace, shape)
    if a.ndim > len(shape) or min(bounds(shape), default=0) < 0:
        raise ValueError(f"an array of shape {a.shape} cannot be broadcast to shape {shape}")
    return _spread(fitted(trace, a, shape), shape)


def flip(trace: Trace, m: Any, axis: Any = None) -> Any:
    a, axis = as_array(trace, m), trace.static(axis, "an axis")
    axes = range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim)
    indices = [length_of(a.shape[n]) - 1 - AXES[n] if n in axes else AXES[n] for n in range(a.ndim)]
    return a.view(a.shape, indices) if a.ndim else as_scalar(trace, a)


def broadcast_arrays(trace: Trace, *args: Any) -> tuple[Array, ...]:
    shape, arrays = broadcast(trace, [as_array(trace, each) for each in args])
    return tuple(a if is_same_shape(a.shape, shape) else _spread(a, shape) for a in arrays)


def _spread(a: Array, shape: Shape) -> Array:
    axes = AXES[len(shape) - a.ndim : len(shape)]
    view = a.view(shape, [ZERO if is_one(extent) else axis for axis, extent in zip(axes, a.shape)])
    return replace(view, is_writeable=False)
