"""Picking elements by position, or by condition."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autotune.compiler.frontend.notation import static


def tril(m: Any, k: int = 0) -> Any:
    m = np.asarray(m)
    return np.where(np.tri(m.shape[-2:][0], m.shape[-1], k, dtype=bool), m, m.dtype.type(0))


def triu(m: Any, k: int = 0) -> Any:
    m = np.asarray(m)
    return np.where(np.tri(m.shape[-2:][0], m.shape[-1], k - 1, dtype=bool), m.dtype.type(0), m)


def diag(v: Any, k: int = 0) -> Any:
    v, k = np.asarray(v), static(k)
    if v.ndim != 1:
        if v.ndim != 2:
            raise ValueError("Input must be 1- or 2-d.")
        return np.diagonal(v, k)
    column = np.pad(v, (max(-k, 0), max(k, 0)))[:, None]
    return np.where(np.eye(len(column), k=k, dtype=bool), column, v.dtype.type(0))


def diagflat(v: Any, k: int = 0) -> Any:
    return diag(np.ravel(v), k)


def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim < 2 or (a.ndim > 2 and min(a.shape) != max(a.shape)):
        raise ValueError("the array must be a matrix, or have axes of one length")
    length, values = min(a.shape), np.ravel(val)
    if values.size:
        corner = a[(slice(length),) * a.ndim]
        repeated = (
            values[0] if values.size == 1 else np.tile(values, -(-length // values.size))[:length]
        )
        np.einsum(corner, [0] * a.ndim, [0])[...] = repeated


def _along_axis(shape: Any, indices: Any, axis: Any) -> Any:
    """The key that picks `indices` along one axis, and everything along the others."""
    if len(shape) != indices.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    if not np.issubdtype(indices.dtype, np.integer):
        raise IndexError("`indices` must be an integer array")
    axis = normalize_axis_index(axis, len(shape))
    grids = np.indices(shape, sparse=True)
    return tuple([indices if n == axis else grid for n, grid in enumerate(grids)])


def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None:
        arr, axis = arr.reshape(-1), 0
    return arr[_along_axis(arr.shape, indices, axis)]


def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    arr[_along_axis(arr.shape, indices, axis)] = values


def ix_(*args: Any) -> Any:
    lines = [np.nonzero(a)[0] if np.asarray(a).dtype == np.bool_ else np.asarray(a) for a in args]
    if [line for line in lines if line.ndim != 1]:
        raise ValueError("Cross index must be 1 dimensional")
    return np.meshgrid(*lines, indexing="ij", sparse=True, copy=False)


def flatnonzero(a: Any) -> Any:
    return np.nonzero(np.ravel(a))[0]


def argwhere(a: Any) -> Any:
    return np.stack(np.nonzero(a), 1)


def extract(condition: Any, arr: Any) -> Any:
    return np.ravel(arr)[flatnonzero(condition)]


def unravel_index(indices: Any, shape: Any) -> Any:
    if np.any((indices < 0) | (indices >= np.prod(shape))):
        raise ValueError("index is out of bounds for array")
    rest, found = np.intp(indices), []
    for extent in shape[::-1]:
        found.append(rest % extent)
        rest = rest // extent
    return tuple(found[::-1])


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("there must be as many choices as conditions, and at least one")
    choices = [each if np.isscalar(each) else np.asarray(each) for each in [*choicelist, default]]
    dtype = np.result_type(*choices)
    result = np.asarray(choices[-1]).astype(dtype)
    for condition, choice in list(zip(condlist, choices))[::-1]:
        if np.asarray(condition).dtype != np.bool_:
            raise TypeError("each condition must be a boolean array")
        result = np.where(condition, np.asarray(choice).astype(dtype), result)
    return result


def piecewise(x: Any, condlist: Any, funclist: Any) -> Any:
    x = np.asarray(x)
    masks = list(condlist) if isinstance(condlist, list | tuple) else [condlist]
    if len(funclist) == len(masks) + 1:
        masks.append(~np.any(masks, axis=0))
    if len(funclist) != len(masks):
        raise ValueError("there must be as many functions as conditions, or one more")
    result = np.zeros_like(x)
    for mask, piece in zip(masks, funclist):
        result[mask] = piece(x[mask]) if callable(piece) else piece
    return result


def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    return np.take(a, flatnonzero(condition), axis)


def choose(a: Any, choices: Any) -> Any:
    if np.any((a < 0) | (a >= len(choices))):
        raise ValueError("invalid entry in choice array")
    return select([a == n for n in range(len(choices))], list(choices), choices[0])[()]


def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    kind = np.result_type(dst, src) if np.isscalar(src) else np.asarray(src).dtype
    if not np.can_cast(kind, dst.dtype, casting):
        raise TypeError(f"cannot cast from {kind} to {dst.dtype} by the rule {casting!r}")
    dst[...] = np.where(where, np.asarray(src, dst.dtype), dst)


def putmask(a: Any, /, mask: Any, values: Any) -> None:
    if np.size(values):
        fill = values if np.isscalar(values) else np.resize(values, a.shape)
        copyto(a, fill, "safe", np.reshape(mask, a.shape))


def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    axis = normalize_axis_index(axis, arr.ndim)
    rows = np.moveaxis(arr, axis, -1)
    if not np.prod(rows.shape[:-1]):
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = np.asarray(func1d(rows[(0,) * (arr.ndim - 1)], *args, **kwargs))
    out = np.empty(rows.shape[:-1] + first.shape, first.dtype)
    for at in np.ndindex(rows.shape[:-1]):
        out[at] = func1d(rows[at], *args, **kwargs) if any(at) else first
    moved = tuple(range(out.ndim - first.ndim, out.ndim))
    return np.moveaxis(out, moved, tuple(range(axis, axis + first.ndim)))
