"""Joining, splitting and turning."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autotune.compiler.frontend.library.prelude import along
from autotune.compiler.frontend.notation import static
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
    copies = np.broadcast_to(a[(None, slice(None)) * a.ndim], sum(zip(times, a.shape), ()))
    return copies.copy().reshape(shape)


def fliplr(m: Any) -> Any:
    return np.flip(m, 1)


def flipud(m: Any) -> Any:
    return np.flip(m, 0)


def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    turns = static(k % 4)
    if turns % 2:
        return np.swapaxes(np.flip(m, axes[1] if turns == 1 else axes[0]), *axes)
    return np.flip(m, tuple(axes) if turns else ())


def rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    axis, start = normalize_axis_index(axis, a.ndim), static(start)
    start = a.ndim if start == a.ndim else normalize_axis_index(start, a.ndim)
    return np.moveaxis(a, axis, start - (axis < start))


def resize(a: Any, new_shape: Any) -> Any:
    line, size = np.ravel(a), int(np.prod(static(new_shape)))
    line = line if line.size else np.zeros(1, line.dtype)
    return tile(line, -(-size // line.size))[:size].reshape(new_shape)


def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return np.ascontiguousarray(np.transpose(a), dtype).T


def iscomplexobj(x: Any) -> bool:
    return False


def matrix_transpose(x: Any, /) -> Any:
    return np.swapaxes(x, -1, -2)


def real(val: Any) -> Any:
    return val
