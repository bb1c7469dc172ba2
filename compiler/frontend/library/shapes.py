"""Rearranging arrays. Where NumPy gives a view, so do these."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autotune.compiler.frontend.library.elementwise import as_array, joined
from autotune.compiler.frontend.library.iterables import counted, items
from autotune.compiler.frontend.library.numbers import as_scalar, convert, is_number, is_weak
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import AXES, Array
from autotune.compiler.ir.build import (
    address,
    all_of,
    apply,
    if_expr,
    in_range,
    mod,
    ravel,
    unravel,
)
from autotune.compiler.ir.expr import ZERO, Expr, affine_parts, as_index, linear
from autotune.compiler.ir.facts import Facts
from autotune.errors import UnsupportedError


class Layout(NamedTuple):
    offset: Expr
    strides: list[int]


def strided(array: Array) -> Layout | None:
    """Where the array lies in its buffer, if strides can say."""
    axes = AXES[: array.ndim]
    if not array.size:
        return Layout(ZERO, [0] * array.ndim)
    position = Facts.over(zip(axes, array.shape)).simplify(address(array.element(axes)))
    steps = dict(affine_parts(position)[0])
    strides = [steps.get(axis, 0) for axis in axes]
    offset = position - linear(zip(axes, strides))
    return Layout(offset, strides) if offset.vars.isdisjoint(axes) else None


def ghost(shape: Sequence[int]) -> Any:
    """An array of this shape that takes no memory, so that NumPy can work out shapes and errors."""
    return np.broadcast_to(False, tuple(shape))


def keeping_scalars(rearrange: Callable[..., Array]) -> Callable[..., Any]:
    """The same function, for where NumPy's gives a scalar back as a scalar."""

    @wraps(rearrange)
    def rearranged(trace: Trace, a: Any, *args: Any, **kwargs: Any) -> Any:
        result = rearrange(trace, a, *args, **kwargs)
        is_scalar = is_number(a) and not is_weak(a) and not result.shape
        return a if is_scalar else result

    return rearranged


def reshape(trace: Trace, a: Any, shape: Any, *more: Any) -> Array:
    array = as_array(trace, a)
    shape = ghost(array.shape).reshape(*trace.static((shape, *more), "a shape")).shape
    view = _rearranged(array, shape)
    return view if strided(view) else trace.define("reshaped", shape, view.at)


def _rearranged(a: Array, shape: Sequence[int]) -> Array:
    if not a.size:
        return a.view(shape, [ZERO] * a.ndim)
    axes = [axis if extent > 1 else ZERO for axis, extent in zip(AXES, shape)]
    return a.view(shape, unravel(ravel(axes, shape), a.shape))


def flat(trace: Trace, a: Any) -> Any:
    """`a.flat`, for a loop to run over."""
    array = as_array(trace, a)
    return trace.iterator(counted(trace, _rearranged(array, [array.size])))


def flatten(trace: Trace, a: Any) -> Array:
    line = reshape(trace, a, -1)
    return trace.define("flat", line.shape, line.at)


def ravel_(trace: Trace, a: Any) -> Array:
    line = reshape(trace, a, -1)
    layout = strided(line)
    return line if layout and (layout.strides == [1] or line.size < 2) else flatten(trace, line)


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
    a = as_array(trace, a)
    return reshape(trace, a, np.expand_dims(ghost(a.shape), trace.static(axis, "an axis")).shape)


def squeeze(trace: Trace, a: Any, axis: Any = None) -> Array:
    a = as_array(trace, a)
    return reshape(trace, a, ghost(a.shape).squeeze(trace.static(axis, "an axis")).shape)


def broadcast_to(trace: Trace, array: Any, shape: Any) -> Array:
    a = as_array(trace, array)
    shape = np.broadcast_to(ghost(a.shape), trace.static(shape, "a shape")).shape
    axes = AXES[len(shape) - a.ndim : len(shape)]
    view = a.view(shape, [axis if extent > 1 else ZERO for axis, extent in zip(axes, a.shape)])
    return replace(view, is_writeable=False)


def flip(trace: Trace, m: Any, axis: Any = None) -> Any:
    a, axis = as_array(trace, m), trace.static(axis, "an axis")
    axes = range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim)
    indices = [extent - 1 - AXES[n] if n in axes else AXES[n] for n, extent in enumerate(a.shape)]
    return a.view(a.shape, indices) if a.ndim else as_scalar(trace, a)


def concatenate(trace: Trace, arrays: Any, axis: Any = 0) -> Array:
    given = items(trace, arrays)
    if any(map(is_weak, given)) and axis is None:
        raise UnsupportedError(
            "np.concatenate of Python numbers is not supported; make them arrays"
        )
    parts = [as_array(trace, each) for each in given]
    if (axis := trace.static(axis, "an axis")) is None:
        parts, axis = [reshape(trace, part, -1) for part in parts], 0
    if not parts:
        raise ValueError("need at least one array to concatenate")
    axis = normalize_axis_index(axis, parts[0].ndim)
    if len({(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        shapes = ", ".join(str(part.shape) for part in parts)
        raise ValueError(f"arrays of shapes {shapes} cannot be concatenated along axis {axis}")
    return joined(trace, parts, axis)


def stack(trace: Trace, arrays: Any, axis: Any = 0) -> Array:
    return concatenate(
        trace, [expand_dims(trace, each, axis) for each in items(trace, arrays)], axis
    )


def pad(
    trace: Trace, array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0
) -> Array:
    a = as_array(trace, array)
    widths = np.broadcast_to(trace.static(pad_width, "a padding"), (a.ndim, 2))
    if widths.dtype.kind != "i" or (widths < 0).any():
        raise ValueError("pad widths must be integers, and not negative")
    if mode not in ("constant", "edge", "wrap") or not is_number(constant_values):
        raise UnsupportedError(
            'np.pad supports the modes "edge", "wrap", and "constant" with one value'
        )
    if mode != "constant" and any(width.any() for width, n in zip(widths, a.shape) if not n):
        raise ValueError(f"cannot pad an empty array in the mode {mode!r}")

    def body(indices: Sequence[Expr]) -> Expr:
        inner = [index - before for index, (before, _) in zip(indices, widths.tolist())]
        padded = [axis for axis in range(a.ndim) if widths[axis].any()]
        if mode == "constant":
            inside = all_of(in_range(inner[axis], a.shape[axis]) for axis in padded)
            return if_expr(inside, a.at(inner), convert(trace, constant_values, a.dtype))
        for axis in padded:
            clamped = apply("min", apply("max", inner[axis], ZERO), as_index(a.shape[axis] - 1))
            inner[axis] = clamped if mode == "edge" else mod(inner[axis], a.shape[axis])
        return a.at(inner)

    return trace.define("padded", (widths.sum(axis=1) + a.shape).tolist() if a.ndim else (), body)
