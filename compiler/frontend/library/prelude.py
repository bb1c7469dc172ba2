"""What the library needs that is best said in plain Python. It is traced as a user's code is."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autotune.compiler.frontend.notation import compute
from autotune.errors import UnsupportedError


def fold(step: Any, items: Any, total: Any) -> Any:
    for item in items:
        total = step(total, item)
    return total


def along(array: Any, axis: int, start: Any, stop: Any) -> Any:
    return array[(slice(None),) * normalize_axis_index(axis, array.ndim) + (slice(start, stop),)]


def shared(total: Any, count: Any, lost: Any) -> Any:
    """A mean, where `lost` of the terms do not count."""
    return total / (np.maximum(count - lost, 0) if np.ndim(count) else float(max(count - lost, 0)))


def scan(step: Any, array: Any, out: Any, axis: int) -> None:
    if axis:
        for row in range(len(array)):
            scan(step, array[row], out[row], axis - 1)
    elif array.ndim > 1:
        out[:1] = array[:1]
        for row in range(1, len(array)):
            out[row] = step(out[row - 1], array[row])
    elif len(array):
        total = out[0] = array[0]
        for position in range(1, len(array)):
            total = out[position] = step(total, array[position])


def reduce(step: Any, array: Any, axes: tuple[int, ...], initial: Any, where: Any) -> Any:
    """By a ufunc whose order matters, or that has no reducer."""
    if where is not True:
        raise UnsupportedError("where= is not supported for this ufunc; use np.where first")
    rows = np.moveaxis(array, axes, tuple(range(len(axes))))
    if len(axes) != 1:
        rows = rows.reshape((-1, *rows.shape[len(axes) :]))
    total = np.array(rows[0]) if initial is None else np.full(rows.shape[1:], initial, rows.dtype)
    for row in range(int(initial is None), len(rows)):
        total[...] = step(total, rows[row])
    return total[()]


def outer(function: Any, a: Any, b: Any, /, *, dtype: Any = None) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    return function(a[(..., *[None] * b.ndim)], b, dtype=dtype)


def reduce_at(function: Any, array: Any, indices: Any, axis: int = 0, dtype: Any = None) -> Any:
    rows, starts = np.moveaxis(array, axis, 0), np.asarray(indices)
    if np.any((starts < 0) | (starts >= len(rows))):
        raise IndexError("an index of reduceat is out of bounds")
    kind = function.reduce(rows[:1], dtype=dtype).dtype
    out = np.empty((len(starts), *rows.shape[1:]), kind)
    for part in range(len(starts)):
        start = int(starts[part])
        stop = int(starts[part + 1]) if part + 1 < len(starts) else len(rows)
        out[part] = function.reduce(rows[start : max(stop, start + 1)], dtype=dtype)
    return np.moveaxis(out, 0, axis)


def vectorized(function: Any, otypes: Any, *operands: Any) -> Any:
    """`np.vectorize` hands its function Python numbers."""
    result = mapped(lambda *numbers: function(*[each.item() for each in numbers]), *operands)
    return result if otypes is None else result.astype(otypes[0])


def padded(array: Any, widths: Any, mode: str, ends: Any) -> Any:
    """In the modes of `np.pad` that compute what they add."""
    is_whole = array.dtype.kind != "f"
    for axis, (before, after) in enumerate(widths):
        if mode == "linear_ramp":
            edges = np.moveaxis(array, axis, 0)
            first = np.linspace(ends, edges[0], before, False, dtype=array.dtype, axis=axis)
            last = np.linspace(ends, edges[-1], after, False, dtype=array.dtype, axis=axis)
            parts = [first, array, np.flip(last, axis)]
        else:
            find: Any = {"mean": np.mean, "maximum": np.max, "minimum": np.min}[mode]
            found = find(array, axis, keepdims=True)
            found = (np.round(found) if is_whole and mode == "mean" else found).astype(array.dtype)
            parts = [found.repeat(before, axis), array, found.repeat(after, axis)]
        array = np.concatenate(parts, axis)
    return array


def strung(parts: Any, as_columns: bool) -> Any:
    """`np.r_` and `np.c_`. Numbers are weakly typed."""
    if [part for part in parts if isinstance(part, str)]:
        raise UnsupportedError("the directives of np.r_ are not supported; use np.concatenate")
    parts = [np.mgrid[part] if isinstance(part, slice) else part for part in parts]
    kind = np.result_type(*[part if np.isscalar(part) else np.asarray(part) for part in parts])
    arrays = [np.array(part, kind, ndmin=1) for part in parts]
    if as_columns:
        return np.concatenate([each[:, None] if each.ndim == 1 else each for each in arrays], -1)
    return np.concatenate(arrays)


def grid(key: Any, is_sparse: bool) -> Any:
    """`np.mgrid` and `np.ogrid`, of ints."""
    parts = key if isinstance(key, tuple) else (key,)
    lines = [np.arange(part.start or 0, part.stop, part.step or 1) for part in parts]
    if not isinstance(key, tuple):
        return lines[0]
    grids = np.meshgrid(*lines, indexing="ij", sparse=is_sparse)
    return grids if is_sparse else np.stack(grids)


def power(base: Any, exponent: Any) -> Any:
    """Of integers, by squaring. No square is larger than the result, so none overflows first."""
    if exponent < 0:
        raise ValueError("integers to negative integer powers are not allowed; use a float base")
    result = 1
    while exponent:
        if exponent & 1:
            result = result * base
        exponent = exponent >> 1
        if exponent:
            base = base * base
    return result


def mapped(function: Any, *operands: Any) -> Any:
    """A function of numbers, applied to each element of arrays that are broadcast together."""
    arrays = np.broadcast_arrays(*operands)
    return compute(arrays[0].shape, lambda *index: function(*[each[index] for each in arrays]))


def positions(mask: Any) -> Any:
    """Each position is written, and kept if it is chosen: a branch would be mispredicted."""
    found, count = np.empty(len(mask), np.intp), 0
    for position in range(len(mask)):
        found[count] = position
        count += int(mask[position])
    return found[:count]


def gcd(a: int, b: int) -> int:
    while b:
        a, b = b, a % b
    return abs(a)


def isqrt(n: int) -> int:
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    # The root in floats is right, or one too large.
    root = int(np.sqrt(float(n)))
    return root - 1 if root and root > n // root else root
