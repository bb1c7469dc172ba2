"""Summaries of data."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autotune.compiler.frontend.notation import static
from autotune.errors import UnsupportedError


def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.subtract(np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims))


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    count = np.asarray(a, bool).sum(axis, keepdims=keepdims)
    # Whether the whole count is a Python int depends on NumPy's version.
    return count if axis is not None or keepdims else type(np.count_nonzero(0))(count)


def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = np.asarray(a)
    axes = None if axis is None else normalize_axis_tuple(axis, a.ndim)
    if weights is None:
        mean = a.mean(axes, keepdims=keepdims)
        total = mean.dtype.type(a.size / mean.size)
    else:
        weights = np.asarray(weights)
        if weights.shape != a.shape:
            weights = _spread(weights, a.shape, axes)
        kind = np.result_type(a.dtype, weights.dtype, *["f8"] * (a.dtype.kind != "f"))
        total = weights.sum(axes, kind, keepdims=keepdims)
        if np.any(total == 0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        mean = np.multiply(a, weights, dtype=kind).sum(axes, keepdims=keepdims) / total
    return (mean, np.full_like(mean, total)[()]) if returned else mean


def _spread(weights: Any, shape: Any, axes: Any) -> Any:
    if axes is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    if weights.shape != tuple([shape[axis] for axis in axes]):
        raise ValueError("Shape of weights must be consistent with shape of a along the axis.")
    others = tuple(range(len(axes), len(shape)))
    return np.moveaxis(np.expand_dims(weights, others), tuple(range(len(axes))), axes)


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: None = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    given = [np.asarray(each) for each in (m, y) if each is not None]
    if max(given[0].ndim, given[-1].ndim) > 2:
        raise ValueError("the data has more than 2 dimensions")
    if fweights is not None:
        raise UnsupportedError("np.cov's fweights are not supported; repeat the observations")
    dtype = np.result_type(*given, np.float64) if dtype is None else dtype
    parts = [np.atleast_2d(each).astype(dtype) for each in given]
    if not rowvar:
        are_lines = [given[0].ndim == 1, len(parts[-1]) == 1]
        parts = [part if is_line else part.T for part, is_line in zip(parts, are_lines)]
    data, ddof = np.concatenate(parts), int(not bias) if ddof is None else ddof
    if aweights is None:
        weighted = centred = data - data.mean(1, keepdims=True)
        freedom = data.shape[1] - ddof
    else:
        weights = np.asarray(aweights, float)
        if np.any(weights < 0):
            raise ValueError("aweights cannot be negative")
        centred = (data - average(data, 1, weights, keepdims=True)).astype(dtype)
        weighted = centred * weights
        freedom = weights.sum() - ddof * (weights * weights).sum() / weights.sum()
    products = centred @ weighted.T
    return (products * np.divide(1, max(freedom, 0))).astype(products.dtype).squeeze()


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = np.sqrt(np.diag(c))
    return np.clip(c / deviations[:, None] / deviations, -1, 1)


def _filled(a: Any, fill: Any) -> Any:
    """With something else in place of each NaN."""
    a = np.asarray(a)
    return np.where(np.isnan(a), fill, a) if a.dtype.kind == "f" else a


def nansum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(_filled(a, 0), axis, dtype, keepdims=keepdims)


def nanprod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return np.prod(_filled(a, 1), axis, dtype, keepdims=keepdims)


def nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumsum(_filled(a, 0), axis, dtype)


def nancumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumprod(_filled(a, 1), axis, dtype)


def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return np.mean(a, axis, dtype, keepdims=keepdims, where=~np.isnan(a))


def nanvar(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    is_known = ~np.isnan(a)
    variance = np.var(a, axis, dtype, ddof=ddof, keepdims=keepdims, where=is_known)
    if np.asarray(a).dtype.kind != "f":
        return variance
    return np.where(is_known.sum(axis, keepdims=keepdims) > ddof, variance, np.nan)[()]


def nanstd(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    return np.sqrt(nanvar(a, axis, dtype, ddof=ddof, keepdims=keepdims))


def _extreme(find: Any, fill: float, a: Any, axis: Any, keepdims: bool) -> Any:
    found = find(_filled(a, fill), axis, keepdims=keepdims)
    if found.dtype.kind != "f":
        return found
    return np.where(np.isnan(a).all(axis, keepdims=keepdims), np.nan, found)[()]


def nanmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _extreme(np.max, -np.inf, a, axis, keepdims)


def nanmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _extreme(np.min, np.inf, a, axis, keepdims)


def _position(find: Any, fill: float, a: Any, axis: Any, keepdims: bool) -> Any:
    if np.isnan(a).all(axis).any():
        raise ValueError("All-NaN slice encountered")
    return find(_filled(a, fill), axis, keepdims=keepdims)


def nanargmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _position(np.argmax, -np.inf, a, axis, keepdims)


def nanargmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _position(np.argmin, np.inf, a, axis, keepdims)


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    x, length = np.asarray(x), static(minlength)
    problem = "the length of np.bincount's result depends on data; give a minlength above all of it"
    if x.dtype.kind == "f":
        raise TypeError("np.bincount takes integers")
    if x.ndim != 1 or (weights is not None and np.ndim(weights) != 1):
        raise ValueError("np.bincount takes arrays with one axis")
    is_narrow = x.itemsize <= 2 and x.size > 0
    if not length and not is_narrow:
        raise UnsupportedError(problem)
    if weights is not None and len(weights) != len(x):
        raise ValueError("The weights and list don't have the same length.")
    if np.any(x < 0):
        raise ValueError("'list' argument must have no negative elements")
    if not length:
        length = int(x.max()) + 1
    elif np.any(x >= length):
        raise UnsupportedError(problem)
    counts = np.zeros(length, np.intp if weights is None else np.float64)
    np.add.at(counts, x.astype(np.intp), 1 if weights is None else weights)
    return counts


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights should have the same shape as a.")
    a = np.ravel(a)
    if isinstance(bins, str):
        raise UnsupportedError("the number of bins would depend on data; give it as an int")
    if np.ndim(bins):
        edges = np.asarray(bins)
        if np.any(edges[:-1] > edges[1:]):
            raise ValueError("`bins` must increase monotonically, when an array")
        found = np.minimum(np.searchsorted(edges, a, "right"), len(edges) - 1) - 1
    else:
        edges = _even_edges(a, static(bins), range)
        found = _even_bins(a, edges)
    # What is outside goes to one more bin.
    found = np.where((a >= edges[0]) & (a <= edges[-1]), found, len(edges) - 1)
    counts = np.zeros(len(edges), np.intp if weights is None else np.result_type(weights, "i8"))
    np.add.at(counts, found, 1 if weights is None else np.ravel(weights))
    counts = counts[:-1].astype(np.intp if weights is None else weights.dtype)
    return counts / np.diff(edges).astype(float) / counts.sum() if density else counts, edges


def _even_edges(a: Any, bins: int, ends: Any) -> Any:
    lo, hi = (a.min(), a.max()) if ends is None else ends
    if bins < 1 or not (np.isfinite(lo) and np.isfinite(hi) and lo <= hi):
        raise ValueError("a histogram needs at least one bin, and a finite range in order")
    margin = 0.5 if lo == hi else 0.0
    edges = np.linspace(lo - margin, hi + margin, bins + 1, dtype=np.result_type(lo, hi, a, 1.0))
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError("Too many bins for data range.")
    return edges


def _even_bins(a: Any, edges: Any) -> Any:
    """Arithmetic finds the bin or its neighbour, and the edges decide."""
    last = len(edges) - 2
    place = (a - edges[0]) / (edges[-1] - edges[0]) * (last + 1)
    near = np.clip(np.where(place > 0, place, 0), 0, last).astype(np.intp)
    return np.minimum(near - (a < edges[near]) + (a >= edges[near + 1]), last)
