"""Joining, splitting and picking."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autotune.compiler.frontend.library.prelude import along
from autotune.compiler.frontend.notation import compute, static
from autotune.errors import UnsupportedError


def _raised(array: Any, rank: int) -> Any:
    array = np.asarray(array)
    return array[(None,) * (rank - array.ndim)] if array.ndim < rank else array


def _each_raised(arrays: Any, rank: int) -> Any:
    """The rows of one array stay together, however many they are."""
    if isinstance(arrays, np.ndarray):
        return arrays[(slice(None), *[None] * (rank + 1 - arrays.ndim))]
    return [_raised(each, rank) for each in arrays]


def _one_or_all(arrays: list[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def atleast_1d(*arys: Any) -> Any:
    return _one_or_all([_raised(each, 1) for each in arys])


def atleast_2d(*arys: Any) -> Any:
    return _one_or_all([_raised(each, 2) for each in arys])


def atleast_3d(*arys: Any) -> Any:
    return _one_or_all([_raised(a, 2)[..., None] if np.ndim(a) < 3 else a for a in arys])


def vstack(tup: Any, *, dtype: Any = None) -> Any:
    return np.concatenate(_each_raised(tup, 2), dtype=dtype)


def hstack(tup: Any, *, dtype: Any = None) -> Any:
    parts = _each_raised(tup, 1)
    return np.concatenate(parts, 1 if len(parts) and parts[0].ndim > 1 else 0, dtype=dtype)


def dstack(tup: Any) -> Any:
    return np.concatenate([atleast_3d(np.asarray(each)) for each in tup], 2)


def column_stack(tup: Any) -> Any:
    if isinstance(tup, np.ndarray) and tup.ndim == 2:
        return tup.T.copy()
    return np.concatenate([_raised(each, 2).T if np.ndim(each) < 2 else each for each in tup], 1)


def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate([np.asarray(arr), np.asarray(values)], axis)


def block(arrays: Any) -> Any:
    return _assembled(arrays, _depth(arrays), max(_depth(arrays), _most_axes(arrays)))


def _depth(arrays: Any) -> int:
    return 1 + _depth(arrays[0]) if isinstance(arrays, list) else 0


def _most_axes(arrays: Any) -> int:
    return max(map(_most_axes, arrays)) if isinstance(arrays, list) else int(np.ndim(arrays))


def _assembled(arrays: Any, depth: int, rank: int) -> Any:
    if isinstance(arrays, list) != (depth > 0):
        raise ValueError("the lists of np.block must all nest equally deep")
    if not depth:
        return _raised(arrays, rank).copy()
    return np.concatenate([_assembled(each, depth - 1, rank) for each in arrays], -depth)


def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    arr, axis = (np.ravel(arr), 0) if axis is None else (np.asarray(arr), axis)
    if np.ndim(obj) or isinstance(obj, slice):
        raise UnsupportedError("np.insert takes one position here; use np.concatenate")
    if abs(at := static(obj)) > arr.shape[axis]:
        raise IndexError("the index is out of bounds")
    new, shape = np.moveaxis(np.array(values, arr.dtype, ndmin=arr.ndim), 0, axis), list(arr.shape)
    shape[static(axis)] = new.shape[axis]
    parts = along(arr, axis, None, at), np.broadcast_to(new, shape), along(arr, axis, at, None)
    return np.concatenate(parts, axis)


def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr, axis = (np.ravel(arr), 0) if axis is None else (np.asarray(arr), axis)
    length = arr.shape[axis]
    if np.ndim(obj) or isinstance(obj, slice):
        raise UnsupportedError("np.delete takes one position here; use a mask or slices")
    if not -length <= obj < length:
        raise IndexError("the index is out of bounds")
    kept = np.arange(length - 1)
    return np.take(arr, kept + (kept >= obj % length), axis)


def unstack(x: Any, /, *, axis: int = 0) -> Any:
    return tuple(np.moveaxis(x, axis, 0))


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    cuts = indices_or_sections
    if not np.ndim(cuts):
        if (count := static(cuts)) <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(ary.shape[axis], count)
        cuts = [n * each + min(n, extra) for n in range(1, count)]
    return [along(ary, axis, start, stop) for start, stop in zip([0, *cuts], [*cuts, None])]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    if not np.ndim(indices_or_sections) and ary.shape[axis] % static(indices_or_sections):
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, normalize_axis_index(1, ary.ndim) - 1)


def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, 2)


def tile(A: Any, reps: Any) -> Any:
    times = static(tuple(reps) if np.ndim(reps) else (reps,))
    a = _raised(A, len(times))
    times = (1,) * (a.ndim - len(times)) + times
    shape = [n * extent for n, extent in zip(times, a.shape)]
    if not a.size:
        return np.empty(shape, a.dtype)
    return compute(shape, lambda *at: a[tuple([i % n for i, n in zip(at, a.shape)])])


def fliplr(m: Any) -> Any:
    return np.flip(m, 1)


def flipud(m: Any) -> Any:
    return np.flip(m, 0)


def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    turns = static(k % 4)
    if turns % 2:
        return np.swapaxes(np.flip(m, axes[1] if turns == 1 else axes[0]), *axes)
    return np.flip(m, tuple(axes) if turns else ())


def matrix_transpose(x: Any, /) -> Any:
    return np.swapaxes(x, -1, -2)


def real(val: Any) -> Any:
    return val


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
            values[0] if values.size == 1 else tile(values, -(-length // values.size))[:length]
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
