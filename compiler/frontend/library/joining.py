"""New arrays that are made of the elements of others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autotune.compiler.frontend.library import prelude
from autotune.compiler.frontend.library.broadcasting import length_of, require_elements
from autotune.compiler.frontend.library.elementwise import as_array, astype, joined
from autotune.compiler.frontend.library.indexing import get_item
from autotune.compiler.frontend.library.iterables import items
from autotune.compiler.frontend.library.numbers import expr_of, index_of, is_number, is_weak
from autotune.compiler.frontend.library.shapes import expand_dims, moveaxis, reshape
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import Array, is_static
from autotune.compiler.ir.build import all_of, apply, cast, floordiv, if_expr, in_range, less, mod
from autotune.compiler.ir.expr import ZERO, Expr, as_index
from autotune.errors import UnsupportedError


def concatenate(trace: Trace, arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Array:
    if isinstance(arrays, Array) and arrays.ndim > 1 and axis is not None and not dtype:
        axis = normalize_axis_index(trace.static(axis, "an axis"), arrays.ndim - 1)
        count, *shape = arrays.shape
        shape[axis] *= count
        return reshape(trace, stack(trace, arrays, axis), shape)
    given = items(trace, arrays)
    if any(map(is_weak, given)) and axis is None:
        raise UnsupportedError(
            "np.concatenate of Python numbers is not supported; make them arrays"
        )
    parts = [as_array(trace, each) for each in given]
    if dtype and not all(np.can_cast(part.dtype.numpy, dtype, "same_kind") for part in parts):
        raise TypeError(f"cannot cast the arrays to {np.dtype(dtype)} by the rule 'same_kind'")
    parts = [as_array(trace, part, dtype) for part in parts]
    if (axis := trace.static(axis, "an axis")) is None:
        parts, axis = [reshape(trace, part, -1) for part in parts], 0
    if len({part.ndim for part in parts}) != 1:
        raise ValueError("need one or more arrays, all with the same number of axes")
    return joined(trace, parts, normalize_axis_index(axis, parts[0].ndim))


def stack(trace: Trace, arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Array:
    if isinstance(arrays, Array) and arrays.ndim and not dtype:
        rows = moveaxis(trace, arrays, 0, axis)
        require_elements(trace, arrays.shape[:1], "need at least one array to stack")
        return trace.define("stacked", rows.shape, rows.at)
    parts = [expand_dims(trace, each, axis) for each in items(trace, arrays)]
    return concatenate(trace, parts, axis, dtype=dtype)


def take(trace: Trace, a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    a = reshape(trace, a, -1) if axis is None else as_array(trace, a)
    axis = normalize_axis_index(trace.static(axis, "an axis") or 0, a.ndim)
    indices = as_array(trace, indices, None if indices != [] else np.intp)
    if indices.dtype.is_float:
        raise TypeError("the indices of np.take must be integers")
    indices = astype(trace, indices, np.intp, copy=False)
    if mode == "wrap":
        indices = trace.call(np.remainder, indices, int(a.shape[axis]))
    elif mode == "clip":
        indices = trace.call(np.clip, indices, 0, a.shape[axis] - 1)
    elif mode != "raise":
        raise ValueError(f"the mode must be 'clip', 'raise' or 'wrap', not {mode!r}")
    taken = get_item(trace, a, (*[slice(None)] * axis, indices))
    return astype(trace, taken, a.dtype.numpy)


def repeat(trace: Trace, array: Any, repeats: Any, axis: Any = None) -> Any:
    a = reshape(trace, array, -1) if axis is None else as_array(trace, array)
    axis = normalize_axis_index(trace.static(axis, "an axis") or 0, a.ndim)
    if np.ndim(times := trace.static(repeats, "the number of repeats")):
        return take(trace, a, np.arange(a.shape[axis]).repeat(times).tolist(), axis)
    shape = [extent * int(times) if n == axis else extent for n, extent in enumerate(a.shape)]

    def body(indices: Sequence[Expr]) -> Expr:
        return a.at(_with(indices, axis, floordiv(indices[axis], int(times) or 1)))

    return trace.define("repeated", shape, body)


def _with(indices: Sequence[Expr], axis: int, index: Expr) -> list[Expr]:
    return [index if n == axis else other for n, other in enumerate(indices)]


def roll(trace: Trace, a: Any, shift: Any, axis: Any = None) -> Array:
    """The shifts may be run-time values."""
    a = as_array(trace, a)
    if (axis := trace.static(axis, "an axis")) is None:
        return reshape(trace, roll(trace, reshape(trace, a, -1), shift, 0), a.shape)
    shifts = [shift] if is_number(shift) or getattr(shift, "ndim", 1) == 0 else items(trace, shift)
    totals: list[Expr] = [ZERO] * a.ndim
    for position, each in np.broadcast(range(len(shifts)), axis):
        n = normalize_axis_index(each, a.ndim)
        totals[n] += mod(index_of(trace, shifts[position]), a.shape[n] or 1)

    def body(indices: Sequence[Expr], n: int = 0) -> Expr:
        if n == a.ndim or totals[n] is ZERO:
            return a.at(indices) if n == a.ndim else body(indices, n + 1)
        step = trace.cursor.facts.simplify(mod(totals[n], a.shape[n] or 1))
        source = indices[n] - step
        wrapped, plain = (body(_with(indices, n, i), n + 1) for i in (source + a.shape[n], source))
        return if_expr(less(indices[n], step), wrapped, plain)

    return trace.define("rolled", a.shape, body)


def pad(
    trace: Trace,
    array: Any,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: Any = 0,
    end_values: Any = 0,
) -> Any:
    a = as_array(trace, array)
    widths = np.broadcast_to(trace.static(pad_width, "a padding"), (a.ndim, 2))
    if widths.dtype.kind != "i" or (widths < 0).any():
        raise ValueError("pad widths must be integers, and not negative")
    if mode in ("mean", "maximum", "minimum", "linear_ramp") and is_number(end_values):
        return trace.call(prelude.padded, a, widths.tolist(), mode, end_values)
    if mode not in ("constant", "empty", *_SOURCES):
        raise UnsupportedError("this mode of np.pad is not supported; use np.concatenate")
    padded = [axis for axis in range(a.ndim) if widths[axis].any()]
    if mode in _SOURCES and not all(a.shape[axis] for axis in padded):
        raise ValueError(f"cannot pad an empty array in the mode {mode!r}")
    pairs, shape = widths.tolist(), [*a.shape]
    for axis in padded:
        shape[axis] += sum(pairs[axis])
    fills = _fills(trace, constant_values, a)

    def body(indices: Sequence[Expr]) -> Expr:
        inner = [index - before for index, (before, _) in zip(indices, pairs)]
        if mode in _SOURCES:
            for axis in padded:
                inner[axis] = _SOURCES[mode](inner[axis], a.shape[axis], max(pairs[axis]))
            return a.at(inner)
        inside, value = [in_range(inner[n], length_of(a.shape[n])) for n in padded], a.at(inner)
        if len({fill for axis in padded for fill in fills[axis]}) == 1:
            return if_expr(all_of(inside), value, fills[padded[0]][0])
        # The later axis has the corners.
        for axis, holds in zip(padded, inside):
            value = if_expr(holds, value, apply("where", less(inner[axis], 0), *fills[axis]))
        return value

    return trace.define("padded", shape, body)


def _fills(trace: Trace, values: Any, a: Array) -> list[list[Expr]]:
    """For each axis, what goes before and after. Even a Python int wraps around."""
    if is_number(values):
        return [[cast(expr_of(values), a.dtype)] * 2] * a.ndim
    if is_static(values):
        pairs = np.broadcast_to(values, (a.ndim, 2)).tolist()
    else:
        pairs = trace.call(np.broadcast_to, values, (a.ndim, 2))
    return [[cast(expr_of(v), a.dtype) for v in items(trace, row)] for row in items(trace, pairs)]


def _edge(index: Expr, extent: int, _: int) -> Expr:
    return apply("min", apply("max", index, ZERO), as_index(extent - 1))


def _wrap(index: Expr, extent: int, width: int) -> Expr:
    """A choice by position can be partitioned out of the interior, where a remainder cannot."""
    if width > extent:
        return mod(index, extent)
    beyond = apply("where", less(index, extent), index, index - extent)
    return apply("where", less(index, 0), index + extent, beyond)


def _mirror(index: Expr, extent: int, width: int, repeats_edge: int = 0) -> Expr:
    period = 2 * (extent - 1 + repeats_edge)
    if width > period // 2:
        index = mod(index, period or 1)
    else:
        index = apply("max", index, -index - repeats_edge)
    return apply("min", index, period - repeats_edge - index)


# For each mode, the element that a position outside an axis copies.
_SOURCES: dict[str, Callable[[Expr, int, int], Expr]] = {
    "edge": _edge,
    "wrap": _wrap,
    "reflect": _mirror,
    "symmetric": partial(_mirror, repeats_edge=1),
}
