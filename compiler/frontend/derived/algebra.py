"""Products and norms. What NumPy keeps in `linalg` alone is found there."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autotune.compiler.frontend.notation import static
from autotune.errors import UnsupportedError


def outer(a: Any, b: Any) -> Any:
    return np.multiply(np.reshape(a, (-1, 1)), np.reshape(b, (1, -1)))


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b, axes = np.asarray(a), np.asarray(b), static(axes)
    if not isinstance(axes, tuple | list):
        axes = range(-axes, 0), range(axes)
    mine, theirs = normalize_axis_tuple(axes[0], a.ndim), normalize_axis_tuple(axes[1], b.ndim)
    if [a.shape[n] for n in mine] != [b.shape[n] for n in theirs]:
        raise ValueError("shape-mismatch for sum")
    shared = dict(zip(theirs, mine))
    left, right = list(range(a.ndim)), [shared.get(n, a.ndim + n) for n in range(b.ndim)]
    kept = [label for label in left + right if label not in mine]
    return np.asarray(np.einsum(a, left, b, right, kept))


def inner(a: Any, b: Any, /) -> Any:
    if not np.ndim(a) or not np.ndim(b):
        return np.dot(a, b)
    return tensordot(a, b, (-1, -1))[()]


def vdot(a: Any, b: Any, /) -> Any:
    return np.reshape(a, -1) @ np.reshape(b, -1)


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    rows, columns = np.moveaxis(x1, axis, -1)[..., None, :], np.moveaxis(x2, axis, -1)[..., None]
    return (rows @ columns)[..., 0, 0][()]


def kron(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    rank = max(a.ndim, b.ndim)
    pairs = list(zip((1,) * (rank - a.ndim) + a.shape, (1,) * (rank - b.ndim) + b.shape))
    coarse = a.reshape([extent for m, _ in pairs for extent in (m, 1)])
    fine = b.reshape([extent for _, n in pairs for extent in (1, n)])
    return (coarse * fine).reshape([m * n for m, n in pairs])


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = np.moveaxis(a, axisa, -1), np.moveaxis(b, axisb, -1)
    if (u.shape[-1], v.shape[-1]) in ((2, 2), (2, 3), (3, 2)):
        raise UnsupportedError(
            "np.cross of vectors in a plane is deprecated; give them a third axis"
        )
    if (u.shape[-1], v.shape[-1]) != (3, 3):
        raise ValueError("incompatible dimensions for cross product")
    parts = [u[..., m] * v[..., n] - u[..., n] * v[..., m] for m, n in ((1, 2), (2, 0), (0, 1))]
    return np.stack(parts, axisc if np.ndim(parts[0]) else 0)


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1, dtype)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x, ord = np.asarray(x), static(ord)
    x = x if x.dtype.kind == "f" else x.astype(float)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if (ord is None and axis is None) or (len(axes) == 2 and ord in (None, "fro", "f")):
        return _vector_norm(x, 2, axes, keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        return _vector_norm(x, 2 if ord is None else ord, axes, keepdims)
    if len(axes) == 2 and ord in (2, -2, "nuc"):
        raise UnsupportedError("this norm needs singular values; compute it outside the kernel")
    if len(axes) != 2 or ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"there is no norm of order {ord!r} over {len(axes)} axes")
    sums = np.abs(x).sum(axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
    return _vector_norm(sums, ord * np.inf, axes, keepdims)


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = np.asarray(x)
    return _vector_norm(x if x.dtype.kind == "f" else x.astype(float), static(ord), axis, keepdims)


def _vector_norm(x: Any, order: Any, axes: Any, keepdims: bool) -> Any:
    if order == np.inf:
        return np.abs(x).max(axes, keepdims=keepdims, initial=0)
    if order == -np.inf:
        return np.abs(x).min(axes, keepdims=keepdims)
    if order == 0:
        return (x != 0).sum(axes, x.dtype, keepdims=keepdims)
    total = (x * x if order == 2 else np.abs(x) ** order).sum(axes, keepdims=keepdims)
    return np.sqrt(total) if order == 2 else total ** float(x.dtype.type(1 / order))


def matrix_power(a: Any, n: int) -> Any:
    a, n = np.asarray(a), static(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    if n < 0:
        raise UnsupportedError("a negative power needs an inverse; pass that in")
    if not n:
        return np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape).copy()
    result = a
    for bit in bin(n)[3:]:
        result = result @ result @ a if bit == "1" else result @ result
    return result


def multi_dot(arrays: Any) -> Any:
    last = len(arrays)
    labels = [[n, n + 1] for n in range(last)]
    labels[0], labels[-1] = labels[0][2 - arrays[0].ndim :], labels[-1][: arrays[-1].ndim]
    return np.einsum(*[each for pair in zip(arrays, labels) for each in pair])
