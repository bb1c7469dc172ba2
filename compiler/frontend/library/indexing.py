"""Reading and writing through `[]`. Slices are views; an index that may be outside is checked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from autotune.compiler.frontend.extents import Extent, Shape, bounds
from autotune.compiler.frontend.library import prelude
from autotune.compiler.frontend.library.broadcasting import broadcast, equated, fitted
from autotune.compiler.frontend.library.elementwise import as_array, element, operand
from autotune.compiler.frontend.library.masks import chosen_by, is_mask, is_packed, nonzero
from autotune.compiler.frontend.library.numbers import (
    as_scalar,
    convert,
    expr_of,
    index_of,
    is_number,
    is_weak,
    operand_type,
)
from autotune.compiler.frontend.library.slices import out_of_bounds, sliced, subscript
from autotune.compiler.frontend.trace import Trace, symbols
from autotune.compiler.frontend.values import (
    AXES,
    Array,
    Counted,
    Scalar,
    check_rank,
    is_static,
    leaves,
    scalar,
)
from autotune.compiler.graph.nodes import Fail
from autotune.compiler.ir.build import apply, cast, const, unravel
from autotune.compiler.ir.expr import Expr, as_index
from autotune.compiler.ir.types import BOOL, INDEX
from autotune.errors import UnsupportedError


def get_item(trace: Trace, owner: Any, key: Any) -> Any:
    if is_weak(owner):
        raise TypeError("a Python number is not subscriptable")
    if isinstance(owner, Scalar):
        owner = as_array(trace, owner)
    if isinstance(owner, Counted) and owner.flat:
        found = get_item(trace, owner.flat, key)
        return trace.define("flat", found.shape, found.at) if isinstance(found, Array) else found
    if not isinstance(owner, Array):
        return _from_sequence(trace, owner, key)
    parts = _parts(trace, owner, key)
    if any(map(is_mask, parts)):
        view = _masked(trace, owner, parts, key)
        return trace.define("chosen", view.shape, view.at)
    if any(isinstance(part, Array) for part in parts):
        shape, locate = _advanced(trace, owner, parts, key)
        return trace.define("gathered", shape, lambda indices: _read(*locate(indices)))
    view = _view(trace, owner, parts)
    if view.shape or any(part is Ellipsis for part in (key if isinstance(key, tuple) else [key])):
        return view
    return scalar(trace.snapshot(_read(view, ())))


def set_item(trace: Trace, owner: Any, key: Any, value: Any) -> None:
    if isinstance(owner, list | dict):
        key = trace.static(key, "an index into a list or dict")
        # After `arrays[key] += ...`, the item is the array that it was.
        if not ((isinstance(owner, list) or key in owner) and owner[key] is value):
            trace.require_mutable(owner)
            owner[key] = value
        return
    if isinstance(owner, Counted) and owner.flat:
        owner = owner.flat
    if not isinstance(owner, Array):
        raise TypeError(f"a {type(owner).__name__.lower()} does not support item assignment")
    value, parts = operand(trace, value), _parts(trace, owner, key)
    if any(map(is_mask, parts)):
        view = _masked(trace, owner, parts, key)
    elif any(isinstance(part, Array) for part in parts):
        _scatter(trace, owner, parts, key, value)
        return
    else:
        view = _view(trace, owner, parts)
    if not view.same_as(value):
        value = _assignable(trace, value, view.shape, owner)
        trace.write(view, lambda indices: element(trace, value, indices, view.dtype))


def update_at(function: np.ufunc, trace: Trace, a: Any, indices: Any, b: Any = None) -> None:
    """`np.add.at` and its kin: an index that repeats is applied each time."""
    if not isinstance(a, Array):
        raise TypeError("the first operand must be an array")
    parts = [_apart(trace, part, a) for part in _parts(trace, a, indices, keeps_mask=False)]
    if any(isinstance(part, Array) for part in parts):
        shape, locate = _advanced(trace, a, parts, indices)
    else:
        view = _view(trace, a, parts)
        shape, locate = view.shape, lambda at: (view, at)
    given = [] if b is None else [fitted(trace, _apart(trace, as_array(trace, b), a), shape)]
    with trace.loops(shape) as at:
        whole, place = locate(at)
        cell = whole.view((), place)
        others = [scalar(element(trace, each, at, each.dtype)) for each in given]
        new = trace.call(function, scalar(trace.snapshot(_read(cell, ()))), *others)
        trace.write(cell, lambda _: convert(trace, new, a.dtype))


def _from_sequence(trace: Trace, owner: Any, key: Any) -> Any:
    if isinstance(owner, type(np.mgrid) | type(np.ogrid)) and _has_ints(key):
        return trace.call(prelude.grid, key, owner.sparse)
    if owner is np.s_:
        return key
    if owner is np.r_ or owner is np.c_:
        return trace.call(prelude.strung, key if isinstance(key, tuple) else (key,), owner is np.c_)
    if isinstance(key, Scalar) and _is_table(owner) and not trace.can_meet(symbols(key.expr)):
        found = expr_of(get_item(trace, as_array(trace, owner), key))
        return scalar(cast(found, expr_of(owner[0]).dtype), is_weak(owner[0]))
    if not isinstance(owner, tuple | list | dict) and not is_static(owner):
        raise UnsupportedError(
            f"indexing a {type(getattr(owner, 'value', owner)).__name__} cannot be compiled"
        )
    item = owner[trace.static(key, "an index into a tuple or list")]
    return (
        item
        if isinstance(owner, tuple | list | dict) and type(key) is not slice
        else trace.take(item)
    )


def _has_ints(key: Any) -> bool:
    return all(end is None or (is_number(end) and operand_type(end) is int) for end in leaves(key))


def _is_table(owner: Any) -> bool:
    """Whether this is a sequence of numbers of one type, which can be indexed as an array."""
    if not isinstance(owner, tuple | list) or not all(map(is_number, owner)):
        return False
    return len({(expr_of(item).dtype, is_weak(item)) for item in owner}) == 1


def _parts(trace: Trace, array: Array, key: Any, keeps_mask: bool = True) -> list[Any]:
    """The key as one part for each axis, with None for each new one. A mask among slices and
    numbers stays one part; among other arrays, it is the indices at which it holds."""
    parts = [_part(trace, part) for part in (key if isinstance(key, tuple) else [key])]
    used = sum(map(_axes_taken, parts))
    if used > array.ndim or parts.count(Ellipsis) > 1:
        raise IndexError(f"too many indices for an array of shape {array.shape}")
    at = parts.index(Ellipsis) if Ellipsis in parts else len(parts)
    parts[at : at + 1] = [slice(None)] * (array.ndim - used)
    keeps_mask &= sum(isinstance(part, Array) for part in parts) == 1 and not is_packed(trace)
    result, extents = list[Any](), iter(array.shape)
    for part in parts:
        taken = [next(extents) for _ in range(_axes_taken(part))]
        if is_mask(part):
            problem = f"a mask of shape {part.shape} does not match the array's, {array.shape}"
            for pair in zip(taken, part.shape):
                equated(trace, *pair, problem, IndexError)
        result += nonzero(trace, part) if is_mask(part) and not keeps_mask else [part]
    return result


def _part(trace: Trace, part: Any) -> Any:
    if isinstance(part, list | tuple | range):
        part = as_array(trace, part, None if part else np.intp)
    part = as_scalar(trace, part) if isinstance(part, Array) and not part.shape else part
    if is_number(part) and expr_of(part).dtype is BOOL:
        raise UnsupportedError("one bool as an index is not supported; use `if` or np.where")
    if isinstance(part, Array) or is_number(part):
        is_valid = not (part.dtype if isinstance(part, Array) else expr_of(part).dtype).is_float
    else:
        is_valid = part is None or part is Ellipsis or isinstance(part, slice)
    if not is_valid:
        raise IndexError("only integers, slices, ..., None and integer arrays are valid indices")
    return part


def _axes_taken(part: Any) -> int:
    return int(part.ndim if is_mask(part) else part is not None and part is not Ellipsis)


def _read(array: Array, indices: Sequence[Expr]) -> Expr:
    """An element. An empty buffer has none, so an index into it has already failed."""
    return array.element(indices) if array.buffer.size else const(0, array.dtype)


def _view(trace: Trace, array: Array, parts: Sequence[Any]) -> Array:
    check_rank(sum(not is_number(part) for part in parts))
    shape: list[Extent] = []
    indices: list[Expr] = []
    for part in parts:
        axis = len(indices)
        if part is None:
            shape.append(1)
        elif is_mask(part):
            indices += unravel(AXES[len(shape)], [max(most, 1) for most in bounds(part.shape)])
            shape.append(chosen_by(trace, part))
        elif isinstance(part, slice):
            size = math.prod(bounds(array.shape))
            start, step, extent = sliced(trace, part, array.shape[axis], size)
            indices.append(start + apply("mul", AXES[len(shape)], as_index(step)))
            shape.append(extent)
        else:
            indices.append(subscript(trace, index_of(trace, part), axis, array.shape[axis]))
            if not bounds(array.shape)[axis]:
                trace.emit(Fail(out_of_bounds(trace, axis, 0)))
    return array.view(shape, indices)


def _masked(trace: Trace, array: Array, parts: Sequence[Any], key: Any) -> Array:
    """A view with holes. As with integer arrays, its axis comes first if numbers stand apart."""
    view = _view(trace, array, parts)
    at = next(n for n, part in enumerate(p for p in parts if not is_number(p)) if is_mask(part))
    if _are_adjacent(key):
        return view
    shape = [view.shape[at], *view.shape[:at], *view.shape[at + 1 :]]
    return view.view(shape, [*AXES[1 : at + 1], AXES[0], *AXES[at + 1 : view.ndim]])


def _advanced(trace: Trace, array: Array, parts: list[Any], key: Any) -> tuple[Shape, Any]:
    """The shape that integer arrays select, and a map from its indices to those of a view."""
    is_picked = [isinstance(part, Array) or is_number(part) for part in parts]
    view = _view(
        trace, array, [slice(None) if picked else p for picked, p in zip(is_picked, parts)]
    )
    picked = [axis for axis, holds in enumerate(is_picked) if holds]
    common, parts = broadcast(trace, parts, IndexError)
    for axis in picked:
        if all(bounds(common)) and not bounds(view.shape)[axis]:
            trace.emit(Fail(out_of_bounds(trace, axis, 0)))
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


def _assignable(trace: Trace, value: Any, shape: Shape, written: Array) -> Any:
    """A value to assign. One that overlaps its destination is read in full first."""
    if not isinstance(value, Array):
        return scalar(convert(trace, value, written.dtype))
    return fitted(trace, _apart(trace, value, written), shape)


def _apart(trace: Trace, value: Any, written: Array) -> Any:
    is_shared = isinstance(value, Array) and value.buffer is written.buffer
    return trace.define("copy", value.shape, value.at) if is_shared else value


def _scatter(trace: Trace, array: Array, parts: list[Any], key: Any, value: Any) -> None:
    """Indices may repeat, and the last write wins, so these are loops."""
    shape, locate = _advanced(trace, array, [_apart(trace, part, array) for part in parts], key)
    value = _assignable(trace, value, shape, array)
    with trace.loops(shape) as indices:
        view, at = locate(indices)
        trace.write(view.view((), at), lambda _: element(trace, value, indices, array.dtype))
