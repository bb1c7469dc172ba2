"""Reading and writing through `[]`. Slices are views; an index that may be outside is checked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from autotune.compiler.frontend.library.elementwise import (
    as_array,
    broadcast,
    element,
    operand,
    shape_of,
)
from autotune.compiler.frontend.library.numbers import (
    as_scalar,
    convert,
    expr_of,
    index_of,
    is_number,
    is_weak,
)
from autotune.compiler.frontend.trace import Trace, symbols
from autotune.compiler.frontend.values import AXES, Array, Scalar, is_static, scalar
from autotune.compiler.graph.nodes import Fail
from autotune.compiler.ir.build import all_of, cast, checked, const, in_range
from autotune.compiler.ir.expr import Const, Expr, Fault, Subscript, affine_parts, as_index
from autotune.compiler.ir.types import BOOL, INDEX
from autotune.errors import UnsupportedError


def get_item(trace: Trace, owner: Any, key: Any) -> Any:
    if is_weak(owner):
        raise TypeError("a Python number is not subscriptable")
    if isinstance(owner, Scalar):
        owner = as_array(trace, owner)
    if not isinstance(owner, Array):
        return _from_sequence(trace, owner, key)
    parts = _parts(trace, owner, key)
    if any(isinstance(part, Array) for part in parts):
        shape, locate = _advanced(trace, owner, parts, key)
        return trace.define("gathered", shape, lambda indices: _read(*locate(indices)))
    view = _view(trace, owner, parts)
    if view.shape or any(part is Ellipsis for part in (key if isinstance(key, tuple) else [key])):
        return view
    return scalar(trace.snapshot(_read(view, ())))


def set_item(trace: Trace, owner: Any, key: Any, value: Any) -> None:
    if isinstance(owner, list | dict):
        trace.require_mutable(owner)
        owner[trace.static(key, "an index into a list or dict")] = value
        return
    if not isinstance(owner, Array):
        raise TypeError(f"a {type(owner).__name__.lower()} does not support item assignment")
    value = operand(trace, value)
    if is_mask(key):
        _set_masked(trace, owner, key, value)
        return
    parts = _parts(trace, owner, key)
    if any(isinstance(part, Array) for part in parts):
        _scatter(trace, owner, parts, key, value)
    elif not (view := _view(trace, owner, parts)).same_as(value):
        value = _fitted(trace, value, view.shape, owner)
        trace.write(view, lambda indices: element(trace, value, indices, view.dtype))


def update_masked(trace: Trace, array: Array, mask: Array, change: Callable[[Array], Any]) -> None:
    """`array[mask] += number` and its kin: a copy is changed everywhere, and taken where chosen."""
    _check_mask(array, mask)
    change(changed := trace.define("changed", array.shape, array.at))
    mask = _apart(trace, mask, array)
    trace.write(array, changed.at, lambda indices: mask.at(indices[: mask.ndim]))


def is_mask(key: Any) -> bool:
    return isinstance(key, Array) and key.dtype is BOOL


def _from_sequence(trace: Trace, owner: Any, key: Any) -> Any:
    if isinstance(key, Scalar) and _is_table(owner) and not trace.can_meet(symbols(key.expr)):
        found = expr_of(get_item(trace, as_array(trace, owner), key))
        return scalar(cast(found, expr_of(owner[0]).dtype), is_weak(owner[0]))
    if not isinstance(owner, tuple | list | dict) and not is_static(owner):
        raise UnsupportedError(
            f"indexing a {type(getattr(owner, 'value', owner)).__name__} cannot be compiled"
        )
    item = owner[trace.static(key, "an index into a tuple or list")]
    return trace.made(item) if isinstance(key, slice) else item


def _is_table(owner: Any) -> bool:
    """Whether this is a sequence of numbers of one type, which can be indexed as an array."""
    if not isinstance(owner, tuple | list) or not all(map(is_number, owner)):
        return False
    return len({(expr_of(item).dtype, is_weak(item)) for item in owner}) == 1


def _parts(trace: Trace, array: Array, key: Any) -> list[Any]:
    """The key as one part for each axis, with None for each new one."""
    parts = []
    for part in key if isinstance(key, tuple) else [key]:
        if isinstance(part, list | tuple | range):
            part = as_array(trace, part, None if part else np.intp)
        part = as_scalar(trace, part) if isinstance(part, Array) and not part.shape else part
        if isinstance(part, Array) or is_number(part):
            dtype = part.dtype if isinstance(part, Array) else expr_of(part).dtype
            if dtype is BOOL:
                raise UnsupportedError(
                    "the shape of a[mask] depends on data; use np.where(mask, ...)"
                )
            is_valid = not dtype.is_float
        else:
            is_valid = part is None or part is Ellipsis or isinstance(part, slice)
        if not is_valid:
            raise IndexError(
                "only integers, slices, ..., None and integer arrays are valid indices"
            )
        parts.append(part)
    used = sum(part is not None and part is not Ellipsis for part in parts)
    if used > array.ndim or parts.count(Ellipsis) > 1:
        raise IndexError(f"too many indices for an array of shape {array.shape}")
    at = parts.index(Ellipsis) if Ellipsis in parts else len(parts)
    parts[at : at + 1] = [slice(None)] * (array.ndim - used)
    return parts


def _read(array: Array, indices: Sequence[Expr]) -> Expr:
    """An element. An empty buffer has none, so an index into it has already failed."""
    return array.element(indices) if array.buffer.size else const(0, array.dtype)


def _out_of_bounds(trace: Trace, axis: int, extent: int) -> Fault:
    return trace.fault(IndexError, f"an index is out of bounds for axis {axis} with size {extent}")


def subscript(trace: Trace, index: Expr, axis: int, extent: int) -> Expr:
    facts = trace.cursor.facts
    if (
        isinstance(index, Const)
        and not -extent <= index.value < extent
        and not trace.cursor.control
    ):
        raise IndexError(f"index {index.value} is out of bounds for axis {axis} with size {extent}")
    # How far a loop that indexes runs is part of the workload.
    trace.pin(trace.roots(index.vars))
    lo, hi = facts.bounds(index)
    if 0 <= lo <= hi < extent or -extent <= lo <= hi < 0:
        return index + extent * (lo < 0)
    return Subscript(index, extent, _out_of_bounds(trace, axis, extent))


def _view(trace: Trace, array: Array, parts: Sequence[Any]) -> Array:
    shape: list[int] = []
    indices: list[Expr] = []
    for part in parts:
        axis = len(indices)
        if part is None:
            shape.append(1)
        elif isinstance(part, slice):
            start, step, length = _slice(trace, part, array.shape[axis])
            indices.append(start + AXES[len(shape)] * step)
            shape.append(length)
        else:
            indices.append(subscript(trace, index_of(trace, part), axis, array.shape[axis]))
            if not array.shape[axis]:
                trace.emit(Fail(_out_of_bounds(trace, axis, 0)))
    return array.view(shape, indices)


def _slice(trace: Trace, part: slice, extent: int) -> tuple[Expr, int, int]:
    """Start, step and length. The start may vary at run time, but the length may not."""
    step = trace.static(part.step, "a slice's step")
    if is_static((part.start, part.stop)):
        picked = range(extent)[part.start : part.stop : step]
        return as_index(picked.start), picked.step, len(picked)
    start, stop = (
        index_of(trace, end) if end is not None else None for end in (part.start, part.stop)
    )
    ends = [end for end in (start, stop) if end is not None]
    needed = [symbol for end in ends for symbol in end.vars | end.buffers]
    if start is None or stop is None or not isinstance(stop - start, Const) or (step or 1) < 0:
        trace.demand(needed, "the length of a slice")
    assert start is not None and stop is not None
    span = affine_parts(stop - start)[1]
    inside = trace.cursor.facts.simplify(
        all_of([in_range(start, extent + 1), in_range(stop, extent + 1)])
    )
    if isinstance(inside, Const) and inside.value:
        return start, step or 1, len(range(0, span, step or 1))
    # NumPy clips a slice to the array, which would change its length.
    trace.pin(trace.roots(needed))
    fault = trace.fault(UnsupportedError, "a slice with run-time bounds reaches outside its array")
    return checked(inside, start, fault), step or 1, len(range(0, span, step or 1))


def _advanced(
    trace: Trace, array: Array, parts: list[Any], key: Any
) -> tuple[tuple[int, ...], Any]:
    """The shape that integer arrays select, and a map from its indices to those of a view."""
    is_picked = [isinstance(part, Array) or is_number(part) for part in parts]
    view = _view(
        trace, array, [slice(None) if picked else p for picked, p in zip(is_picked, parts)]
    )
    picked = [axis for axis, holds in enumerate(is_picked) if holds]
    try:
        common = broadcast(*(shape_of(parts[axis]) for axis in picked))
    except ValueError as error:
        raise IndexError(f"shape mismatch in indexing: {error}") from None
    for axis in picked:
        if all(common) and not view.shape[axis]:
            trace.emit(Fail(_out_of_bounds(trace, axis, 0)))
    others = [axis for axis in range(view.ndim) if axis not in picked]
    # The selected axes stay in place if they are adjacent, and come first otherwise.
    at = picked[0] if _are_adjacent(key) else 0
    shape = [view.shape[axis] for axis in others]
    shape[at:at] = common

    def locate(indices: Sequence[Expr]) -> tuple[Array, list[Expr]]:
        inner, rest = indices[at : at + len(common)], [*indices[:at], *indices[at + len(common) :]]
        found = dict(zip(others, rest))
        for axis in picked:
            part = parts[axis]
            index = (
                element(trace, part, inner, INDEX)
                if isinstance(part, Array)
                else index_of(trace, part)
            )
            found[axis] = subscript(trace, index, axis, view.shape[axis])
        return view, [found[axis] for axis in range(view.ndim)]

    return tuple(shape), locate


def _are_adjacent(key: Any) -> bool:
    """An ellipsis parts the indices around it, even where it stands for no axis."""
    parts = key if isinstance(key, tuple) else [key]
    picked = [
        n for n, part in enumerate(parts) if not isinstance(part, slice | NoneType | EllipsisType)
    ]
    return picked[-1] - picked[0] < len(picked)


def _fitted(trace: Trace, value: Any, shape: tuple[int, ...], written: Array) -> Any:
    """A value to assign. One that overlaps its destination is read in full first."""
    if not isinstance(value, Array):
        return scalar(convert(trace, value, written.dtype))
    own = value.shape
    while len(own) > len(shape) and own[0] == 1:
        own = own[1:]
    if len(own) > len(shape) or any(n not in (1, m) for n, m in zip(own[::-1], shape[::-1])):
        raise ValueError(
            f"could not broadcast input array from shape {value.shape} into shape {shape}"
        )
    return _apart(trace, value, written)


def _apart(trace: Trace, value: Any, written: Array) -> Any:
    is_shared = isinstance(value, Array) and value.buffer is written.buffer
    return trace.define("copy", value.shape, value.at) if is_shared else value


def _check_mask(array: Array, mask: Array) -> None:
    if mask.shape != array.shape[: mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not match the array's, {array.shape}")


def _set_masked(trace: Trace, array: Array, mask: Array, value: Any) -> None:
    _check_mask(array, mask)
    if len(shape_of(value)) > array.ndim - mask.ndim and value.size != 1:
        raise UnsupportedError("a[mask] = values depends on data for its shape; use np.where")
    value, mask = _fitted(trace, value, array.shape[mask.ndim :], array), _apart(trace, mask, array)
    trace.write(
        array,
        lambda indices: element(trace, value, indices, array.dtype),
        lambda indices: mask.at(indices[: mask.ndim]),
    )


def _scatter(trace: Trace, array: Array, parts: list[Any], key: Any, value: Any) -> None:
    """Indices may repeat, and the last write wins, so these are loops."""
    shape, locate = _advanced(trace, array, [_apart(trace, part, array) for part in parts], key)
    value = _fitted(trace, value, shape, array)
    with trace.loops(shape) as indices:
        view, at = locate(indices)
        trace.write(view.view((), at), lambda _: element(trace, value, indices, array.dtype))
