"""The one table of the functions that a kernel may call, by their identity."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Hashable
from functools import partial, reduce
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib import array_utils, stride_tricks

from autotune.compiler.frontend import notation as plain
from autotune.compiler.frontend.derived import (
    algebra,
    arranging,
    grids,
    numerics,
    picking,
    statistics,
)
from autotune.compiler.frontend.library import (
    creation,
    einsum,
    elementwise,
    indexing,
    iterables,
    joining,
    linalg,
    masks,
    notation,
    prelude,
    python,
    reductions,
    shapes,
    special,
    windows,
)
from autotune.compiler.frontend.library.attributes import attribute
from autotune.compiler.frontend.library.formulas import FORMULAS
from autotune.compiler.frontend.library.numbers import operand_type, promoted
from autotune.compiler.frontend.library.refusals import name_of, refusal
from autotune.compiler.frontend.signature import PLAIN
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import (
    Array,
    Partial,
    Scalar,
    is_static,
    leaves,
)
from autotune.errors import UnsupportedError

Implementation = Callable[..., Any]  # takes the trace, then the call's own arguments


def _traced(function: Callable[..., Any], *leading: Any) -> Implementation:
    """A function that is written in NumPy."""

    def implementation(trace: Trace, /, *args: Any, **kwargs: Any) -> Any:
        return trace.call(function, *leading, *args, **kwargs)

    signature = inspect.signature(partial(function, *leading))
    first = inspect.Parameter("_", inspect.Parameter.POSITIONAL_ONLY)
    vars(implementation)["__signature__"] = inspect.Signature(
        [first, *signature.parameters.values()]
    )
    return implementation


def _derived(*modules: ModuleType) -> dict[Any, Implementation]:
    return {
        getattr(np, name, None) or getattr(np.linalg, name): _traced(function)
        for module in modules
        for name, function in vars(module).items()
        if getattr(function, "__module__", None) == module.__name__ and not name.startswith("_")
    }


def _methods(function: np.ufunc) -> dict[Any, Implementation]:
    return {
        function.at: partial(indexing.update_at, function),
        function.reduce: partial(reductions.reduce, function),
        function.accumulate: partial(reductions.accumulate, function),
        function.reduceat: _traced(prelude.reduce_at, function),
        function.outer: _traced(prelude.outer, function),
    }


def _where(trace: Trace, condition: Any, /, *choices: Any) -> Any:
    return (elementwise.where if choices else masks.nonzero)(trace, condition, *choices)


def vectorize(trace: Trace, pyfunc: Any, otypes: Any = None) -> Partial:
    if otypes is None and pyfunc not in vars(math).values():
        raise UnsupportedError("np.vectorize takes its dtype from the data; give it otypes")
    return Partial(prelude.vectorized, (pyfunc, otypes), {})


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
    itertools.product: iterables.once(iterables.product),
    np.ndindex: iterables.once(iterables.positions),
    np.ndenumerate: iterables.once(iterables.elements),
    np.vectorize: vectorize,
    plain.static: lambda trace, value: trace.take(trace.static(value)),
    plain.compute: notation.compute,
    plain.sum: partial(notation.reduction, "add"),
    plain.prod: partial(notation.reduction, "mul"),
    plain.max: partial(notation.reduction, "max"),
    plain.min: partial(notation.reduction, "min"),
    **{each: python.FUNCTIONS[each] for each in (map, enumerate, zip, reversed, partial, reduce)},
}

_SCALAR_TYPES = {kind for kind in np.sctypeDict.values() if issubclass(kind, np.number | np.bool_)}

_FUNCTIONS: dict[Any, Implementation] = {
    **python.FUNCTIONS,
    **special.FUNCTIONS,
    **{function: partial(elementwise.ufunc, function) for function in FORMULAS},
    **{key: method for function in FORMULAS for key, method in _methods(function).items()},
    **_derived(algebra, arranging, grids, numerics, picking, statistics),
    **{kind: partial(elementwise.construct, kind) for kind in _SCALAR_TYPES},
    **{getattr(np, name): _property(name) for name in ("shape", "ndim", "size")},
    np.result_type: _result_type,
    np.where: _where,
    np.clip: elementwise.clip,
    **dict.fromkeys([np.round, np.around], elementwise.round_),
    np.astype: elementwise.astype,
    np.asarray: elementwise.as_array,
    np.asanyarray: elementwise.as_array,
    np.array: creation.array,
    np.copy: creation.array,
    np.ascontiguousarray: creation.contiguous,
    np.empty_like: creation.empty_like,
    np.zeros_like: partial(creation.filled_like, 0),
    np.ones_like: partial(creation.filled_like, 1),
    np.full_like: creation.full_like,
    np.sum: partial(reductions.total, np.add),
    np.prod: partial(reductions.total, np.multiply),
    **dict.fromkeys([np.max, np.amax], partial(reductions.total, np.maximum)),
    **dict.fromkeys([np.min, np.amin], partial(reductions.total, np.minimum)),
    np.any: partial(reductions.total, np.logical_or),
    np.all: partial(reductions.total, np.logical_and),
    np.argmax: partial(reductions.position, np.maximum),
    np.argmin: partial(reductions.position, np.minimum),
    np.cumsum: partial(reductions.running, np.add),
    np.cumprod: partial(reductions.running, np.multiply),
    np.mean: reductions.mean,
    np.var: reductions.var,
    np.std: reductions.std,
    np.matmul: linalg.matmul,
    np.dot: linalg.dot,
    np.einsum: einsum.einsum,
    np.reshape: shapes.keeping_scalars(shapes.reshape),
    np.ravel: shapes.ravel_,
    np.transpose: shapes.keeping_scalars(shapes.transpose),
    np.swapaxes: shapes.swapaxes,
    np.moveaxis: shapes.moveaxis,
    np.expand_dims: shapes.expand_dims,
    np.squeeze: shapes.keeping_scalars(shapes.squeeze),
    np.broadcast_to: shapes.broadcast_to,
    np.flip: shapes.flip,
    np.broadcast_arrays: shapes.broadcast_arrays,
    np.diagonal: windows.diagonal,
    stride_tricks.sliding_window_view: windows.sliding,
    stride_tricks.as_strided: windows.as_strided,
    np.concatenate: joining.concatenate,
    np.stack: joining.stack,
    np.pad: joining.pad,
    np.repeat: joining.repeat,
    np.roll: joining.roll,
    np.take: joining.take,
    np.nonzero: masks.nonzero,
}
_ALWAYS |= {
    function: _FUNCTIONS[function]
    for function in (np.eye, np.identity, np.tri, np.indices, np.fromfunction, np.apply_along_axis)
}

# Without effects, so they can run while tracing if their arguments are static.
_STATIC = {
    *(sorted, str, bin, repr, format, set, frozenset, hasattr, issubclass, callable),
    *(np.dtype, np.iinfo, np.finfo, np.issubdtype, np.promote_types, np.min_scalar_type),
    *(np.can_cast, np.isdtype, np.broadcast_shapes),
    *(np.geomspace, np.sort, np.argsort, np.unique),
    *(np.triu_indices, np.tril_indices, np.diag_indices, np.fft.fftfreq, np.fft.rfftfreq),
    *(np.errstate, np.hanning, np.hamming, np.blackman, np.bartlett, np.kaiser),
    *(array_utils.normalize_axis_index, array_utils.normalize_axis_tuple),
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
        raise refusal(name_of(function))
    args, kwargs = trace.static((args, kwargs), f"an argument of {function.__name__}")
    with np.errstate(all="ignore"):
        return trace.take(function(*args, **kwargs))
