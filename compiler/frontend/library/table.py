"""The one table of the functions that a kernel may call, by their identity."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from autotune.compiler.frontend import notation as plain
from autotune.compiler.frontend.library import (
    creation,
    elementwise,
    iterables,
    linalg,
    notation,
    python,
    reductions,
    shapes,
)
from autotune.compiler.frontend.library.attributes import attribute
from autotune.compiler.frontend.library.formulas import FORMULAS
from autotune.compiler.frontend.library.indexing import get_item
from autotune.compiler.frontend.library.numbers import operand_type, promoted
from autotune.compiler.frontend.signature import PLAIN
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import Array, Scalar, is_static, leaves
from autotune.errors import UnsupportedError

Implementation = Callable[..., Any]  # takes the trace, then the call's own arguments


def _take(trace: Trace, a: Any, indices: Any, axis: Any = None) -> Any:
    a = shapes.reshape(trace, a, -1) if axis is None else elementwise.as_array(trace, a)
    before = range(a.ndim)[trace.static(axis, "an axis") or 0]
    return get_item(trace, a, (*[slice(None)] * before, indices))


def _result_type(trace: Trace, *args: Any) -> Any:
    types = [
        operand_type(arg)
        if isinstance(arg, Array | Scalar) or type(arg) in (int, float)
        else np.result_type(arg)
        for arg in args
    ]
    return promoted(*types).numpy


def _property(name: str) -> Implementation:
    return lambda trace, a: attribute(trace, elementwise.as_array(trace, a), name)


# These make a new array or call back, so they are compiled even when their arguments are static.
_ALWAYS: dict[Any, Implementation] = {
    np.empty: creation.empty,
    np.ndarray: creation.empty,
    np.zeros: partial(creation.filled, 0),
    np.ones: partial(creation.filled, 1),
    np.full: creation.full,
    np.arange: creation.arange,
    np.ndindex: iterables.once(iterables.positions),
    np.ndenumerate: iterables.once(iterables.elements),
    plain.static: lambda trace, value: trace.static(value),
    plain.compute: notation.compute,
    plain.sum: partial(notation.reduction, "add"),
    plain.prod: partial(notation.reduction, "mul"),
    plain.max: partial(notation.reduction, "max"),
    plain.min: partial(notation.reduction, "min"),
    **{each: python.FUNCTIONS[each] for each in (map, enumerate, zip, reversed, partial)},
}

_SCALAR_TYPES = {kind for kind in np.sctypeDict.values() if issubclass(kind, np.number | np.bool_)}

_FUNCTIONS: dict[Any, Implementation] = {
    **python.FUNCTIONS,
    **{function: partial(elementwise.ufunc, function) for function in FORMULAS},
    **{kind: partial(elementwise.construct, kind) for kind in _SCALAR_TYPES},
    **{getattr(np, name): _property(name) for name in ("shape", "ndim", "size")},
    np.result_type: _result_type,
    np.where: elementwise.where,
    np.clip: elementwise.clip,
    np.round: elementwise.round_,
    np.astype: elementwise.astype,
    np.asarray: elementwise.as_array,
    np.array: creation.array,
    np.copy: creation.array,
    np.ascontiguousarray: creation.contiguous,
    np.empty_like: creation.empty_like,
    np.zeros_like: partial(creation.filled_like, 0),
    np.ones_like: partial(creation.filled_like, 1),
    np.full_like: creation.full_like,
    np.sum: partial(reductions.total, "add"),
    np.prod: partial(reductions.total, "mul"),
    **dict.fromkeys([np.max, np.amax], partial(reductions.extreme, "max")),
    **dict.fromkeys([np.min, np.amin], partial(reductions.extreme, "min")),
    np.any: partial(reductions.logical, "or"),
    np.all: partial(reductions.logical, "and"),
    np.argmax: partial(reductions.position, "max"),
    np.argmin: partial(reductions.position, "min"),
    np.mean: reductions.mean,
    np.var: reductions.var,
    np.std: reductions.std,
    np.matmul: linalg.matmul,
    np.dot: linalg.dot,
    np.take: _take,
    np.reshape: shapes.keeping_scalars(shapes.reshape),
    np.ravel: shapes.ravel_,
    np.transpose: shapes.keeping_scalars(shapes.transpose),
    np.swapaxes: shapes.swapaxes,
    np.moveaxis: shapes.moveaxis,
    np.expand_dims: shapes.expand_dims,
    np.squeeze: shapes.keeping_scalars(shapes.squeeze),
    np.broadcast_to: shapes.broadcast_to,
    np.flip: shapes.flip,
    np.concatenate: shapes.concatenate,
    np.stack: shapes.stack,
    np.pad: shapes.pad,
}

# Without effects, so they can run while tracing if their arguments are static.
_STATIC = {
    *(sorted, str, repr, format, set, frozenset, hasattr, issubclass, callable),
    *(np.dtype, np.iinfo, np.finfo, np.issubdtype, np.promote_types, np.min_scalar_type),
    *(np.can_cast, np.broadcast_shapes, np.linspace, np.eye, np.identity, np.cumsum, np.outer),
    *(function for function in vars(math).values() if callable(function)),
}


def implementation(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Implementation | None:
    if not isinstance(function, Hashable):
        return None
    if function in _ALWAYS or is_static((args, kwargs)):
        return _ALWAYS.get(function)
    return _FUNCTIONS.get(function)


def call_static(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a call in Python, if that is the same as running it each time that the kernel is."""
    if isinstance(function, type) and issubclass(function, Exception):
        return function(*(arg if is_static(arg) else "<a run-time value>" for arg in args))
    owner = getattr(function, "__self__", None)
    is_method = isinstance(owner, (*PLAIN, tuple, float, np.generic))
    is_known = isinstance(function, Hashable) and (function in _FUNCTIONS or function in _STATIC)
    has_arrays = any(isinstance(leaf, Array) for leaf in leaves((args, kwargs)))
    if not callable(function):
        raise TypeError(f"a {type(function).__name__.lower()} cannot be called")
    is_foldable = isinstance(function, np.ufunc) and is_static((args, kwargs))
    if has_arrays or not (is_method or is_known or is_foldable):
        package = (getattr(function, "__module__", None) or "builtins").split(".")[0]
        name = f"{package}.{getattr(function, '__name__', function)}".removeprefix("builtins.")
        raise UnsupportedError(
            f"{name} cannot be compiled; call it outside the kernel, and pass in its result"
        )
    args, kwargs = trace.static((args, kwargs), f"an argument of {function.__name__}")
    with np.errstate(all="ignore"):
        return trace.take(function(*args, **kwargs))
