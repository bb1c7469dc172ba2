"""Arrays whose elements follow from their positions."""

from typing import Any

import numpy as np

from autotune.compiler.frontend.notation import static


def _band(rows: int, columns: int | None, k: int) -> tuple[Any, Any]:
    """Narrow indices make for wide vectors."""
    columns = rows if columns is None else columns
    if min(rows, columns) < 0:
        raise ValueError("negative dimensions are not allowed")
    k = max(min(k, columns), -rows)
    return np.arange(rows, dtype=np.int32)[:, None] + k, np.arange(columns, dtype=np.int32)


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float, order: Any = "C") -> Any:
    return np.equal(*_band(N, M, k)).astype(dtype)


def identity(n: int, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Any:
    return np.greater_equal(*_band(N, M, k)).astype(dtype)


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes = axes[:2][::-1] + axes[2:]
    shapes = [[-1 if n == axis else 1 for n in range(len(xi))] for axis in axes]
    grids: Any = [np.reshape(line, shape) for line, shape in zip(xi, shapes)]
    if not sparse:
        grids = np.broadcast_arrays(*grids)
    return tuple([grid.copy() if copy else grid for grid in grids])


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    grids = meshgrid(*[np.arange(n, dtype=dtype) for n in dimensions], sparse=sparse, indexing="ij")
    return grids if sparse else np.stack(grids)


def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    lines = [np.arange(extent, dtype=dtype) for extent in shape]
    return function(*meshgrid(*lines, indexing="ij"), **kwargs)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    """With NumPy's roundings, one for one."""
    if (num := static(num)) < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    start, stop = [end if np.isscalar(end) else np.asarray(end) for end in (start, stop)]
    kind, gaps = np.result_type(start, stop, 1.0), num - 1 if endpoint else num
    start, stop = np.asarray(start, kind), np.asarray(stop, kind)
    span = stop - start
    positions = np.arange(num).reshape((-1,) + (1,) * np.ndim(span))
    counts, step = positions.astype(kind), span / gaps if gaps > 0 else np.nan
    # A step may underflow where the whole span does not.
    values = np.where(np.any(step == 0), counts / gaps * span, counts * step)
    values = (values if gaps > 0 else counts * span) + start
    if endpoint and num > 1:
        values = np.where(positions == gaps, stop, values)
    if dtype is not None:
        values = (np.floor(values) if np.issubdtype(dtype, np.integer) else values).astype(dtype)
    values = np.moveaxis(values, 0, axis)
    return (values, step) if retstep else values


def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None
) -> Any:
    if np.ndim(base):
        base = static(base)
    values = np.power(np.expand_dims(base, 0), linspace(start, stop, num, endpoint))
    return values if dtype is None else values.astype(dtype)


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    powers = np.arange(len(x) if N is None else N)
    factors = np.where(powers > 0, x[:, None].astype(np.promote_types(x.dtype, int)), 1)
    rising = np.multiply.accumulate(factors, axis=1)
    return rising if increasing else rising[:, ::-1].copy()


def diag_indices_from(arr: Any) -> Any:
    if arr.ndim < 2 or min(arr.shape) != max(arr.shape):
        raise ValueError("the array must have two or more axes, all of one length")
    return np.diag_indices(len(arr), arr.ndim)


def triu_indices_from(arr: Any, k: int = 0) -> Any:
    rows, columns = arr.shape
    return np.triu_indices(rows, k, columns)


def tril_indices_from(arr: Any, k: int = 0) -> Any:
    rows, columns = arr.shape
    return np.tril_indices(rows, k, columns)
