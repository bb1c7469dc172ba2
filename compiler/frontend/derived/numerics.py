"""Differences, sums under curves, filters, searches and comparisons."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autotune.compiler.frontend import notation
from autotune.compiler.frontend.library.prelude import along, mapped
from autotune.compiler.frontend.notation import compute, static

# Points are often in order, so a run this long is searched for only between its ends.
_RUN = 1024


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if (n := static(n)) < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if not n:
        return a
    a = np.asarray(a)
    axis = normalize_axis_index(axis, a.ndim)
    if prepend is not None or append is not None:
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [each for each in (prepend, a, append) if each is not None]
        a = np.concatenate([p if np.ndim(p) else np.broadcast_to(p, edge) for p in parts], axis)
    difference: Any = np.not_equal if a.dtype == np.bool_ else np.subtract
    for _ in list(range(n)):
        a = difference(along(a, axis, 1, None), along(a, axis, None, -1))
    return a


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    line = np.ravel(ary)
    parts = [
        np.ravel(each) for each in (to_begin, line[1:] - line[:-1], to_end) if each is not None
    ]
    return np.concatenate(parts, dtype=line.dtype)


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = np.asarray(f)
    f = f if f.dtype.kind in "fb" else f.astype(float)
    axes = tuple(range(f.ndim)) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if (order := static(edge_order)) > 2 or min([f.shape[n] for n in axes]) <= order:
        raise ValueError("edge_order must be 1 or 2, and each axis must be longer than it")
    slopes = [_slope(f, n, spacing, order) for n, spacing in zip(axes, spacings)]
    return slopes[0] if len(axes) == 1 else tuple(slopes)


def _slope(f: Any, axis: int, spacing: Any, order: int) -> Any:
    if not np.ndim(spacing):
        return _even_slope(f, axis, spacing, order)
    if np.shape(spacing) != (f.shape[axis],):
        raise ValueError("distances must be scalars, or as long as their axes")
    points = np.asarray(spacing)
    steps = np.diff(points if points.dtype.kind == "f" else points.astype(float))
    uneven = _uneven_slope(f, axis, steps.reshape((-1,) + (1,) * (f.ndim - 1 - axis)), order)
    return np.where(np.all(steps == steps[0]), _even_slope(f, axis, steps[0], order), uneven)


def _weighted(f: Any, axis: int, start: int, length: int, a: Any, b: Any, c: Any) -> Any:
    first, second, third = [along(f, axis, start + n, start + n + length) for n in range(3)]
    return a * first + b * second + c * third


def _with_ends(f: Any, axis: int, inner: Any, first_step: Any, last_step: Any) -> Any:
    first = (along(f, axis, 1, 2) - along(f, axis, 0, 1)) / first_step
    last = (along(f, axis, -1, None) - along(f, axis, -2, -1)) / last_step
    return np.concatenate([first, inner, last], axis, dtype=f.dtype)


def _even_slope(f: Any, axis: int, h: Any, order: int) -> Any:
    inner = (along(f, axis, 2, None) - along(f, axis, None, -2)) / (2.0 * h)
    if order == 1:
        return _with_ends(f, axis, inner, h, h)
    first = _weighted(f, axis, 0, 1, -1.5 / h, 2.0 / h, -0.5 / h)
    last = _weighted(f, axis, f.shape[axis] - 3, 1, 0.5 / h, -2.0 / h, 1.5 / h)
    return np.concatenate([first, inner, last], axis, dtype=f.dtype)


def _uneven_slope(f: Any, axis: int, steps: Any, order: int) -> Any:
    """The slope of the parabola through three neighbours, which are `g` and then `h` apart."""
    g, h = steps[:-1], steps[1:]
    weights = -h / (g * (g + h)), (h - g) / (g * h), g / (h * (g + h))
    inner = _weighted(f, axis, 0, len(g), *weights)
    if order == 1:
        return _with_ends(f, axis, inner, steps[0], steps[-1])
    weights = -(2.0 * g + h) / (g * (g + h)), (g + h) / (g * h), -g / (h * (g + h))
    first = _weighted(f, axis, 0, 1, *[each[0] for each in weights])
    weights = h / (g * (g + h)), -(h + g) / (g * h), (2.0 * h + g) / (h * (g + h))
    last = _weighted(f, axis, len(g) - 1, 1, *[each[-1] for each in weights])
    return np.concatenate([first, inner, last], axis, dtype=f.dtype)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.asarray(y)
    axis = normalize_axis_index(axis, y.ndim)
    if x is not None and np.ndim(x) == 1:
        dx = np.diff(x).reshape((-1,) + (1,) * (y.ndim - 1 - axis))
    elif x is not None:
        dx = np.diff(x, axis=axis - y.ndim)
    return (dx * (along(y, axis, 1, None) + along(y, axis, None, -1)) / 2.0).sum(axis)


def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    if a.ndim != 1 or v.ndim != 1 or not len(a) or not len(v):
        raise ValueError("both arrays must have one axis, and not be empty")
    size, taps, kind = static(len(a)), static(len(v)), np.result_type(a, v)
    if taps > size:
        return correlate(v, a, mode)[::-1].copy()
    if mode not in ("valid", "same", "full"):
        raise ValueError(f"the mode must be 'valid', 'same' or 'full', not {mode!r}")
    before = {"valid": 0, "same": taps // 2, "full": taps - 1}[mode]
    wide = np.promote_types(kind, np.float32) if kind.kind == "f" else kind
    a, v = a.astype(wide), v.astype(wide)

    def term(position: int, tap: int) -> Any:
        return a[position] * v[tap] if 0 <= position < size else wide.type(0)

    length = size if mode == "same" else size - taps + 1 + 2 * before
    return compute(length, lambda i: notation.sum(taps, lambda k: term(i + k - before, k)), kind)


def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = np.atleast_1d(a, v)
    return correlate(v, a[::-1], mode) if static(len(v) > len(a)) else correlate(a, v[::-1], mode)


def polyval(p: Any, x: Any) -> Any:
    x = np.asarray(x)
    value = np.zeros_like(x)
    for coefficient in list(np.asarray(p)):
        value = value * x + coefficient
    return value


def _rank(table: Any, value: Any, is_right: bool, low: int = 0, halvings: Any = None) -> Any:
    """With no branch on the data. It is known to be under `2 ** halvings` past `low`."""
    size = static(len(table))
    steps = size.bit_length() if halvings is None else halvings
    for step in range(steps):
        reach = min(low + (1 << min(steps - 1 - step, size.bit_length())), size)
        lesser, greater = (value, table[reach - 1]) if is_right else (table[reach - 1], value)
        # NaN sorts last.
        is_less = (lesser < greater) | ((greater != greater) & (lesser == lesser))
        low = reach if is_less != is_right else low
    return np.intp(low)


def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if side not in ("left", "right") or np.ndim(a) != 1:
        raise ValueError("the table must have one axis, and the side be 'left' or 'right'")
    kind = np.result_type(np.asarray(a), np.asarray(v))
    table = np.asarray(a, kind)
    return mapped(lambda value: _rank(table, value, side == "right"), np.asarray(v, kind))[()]


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins = np.asarray(bins)
    rises = np.all(bins[:-1] <= bins[1:])
    if not rises and not np.all(bins[:-1] >= bins[1:]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    found = searchsorted(np.where(rises, bins, bins[::-1]), x, "left" if right else "right")
    return np.where(rises, found, len(bins) - found)[()]


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = [np.asarray(each, float) for each in (x, xp, fp)]
    if xp.ndim != 1 or xp.shape != fp.shape or not len(xp):
        raise ValueError("fp and xp must have one axis, and the same length, which is not 0")
    left, right = fp[0] if left is None else float(left), fp[-1] if right is None else float(right)
    points, last = np.reshape(x, -1), len(xp) - 1
    values = np.empty_like(points)
    for start in range(0, len(points), _RUN):
        run = points[start : start + _RUN]
        low, halvings = int(_rank(xp, np.where(np.isnan(run), np.inf, run).min(), True)), 0
        span = int(_rank(xp, run.max(), True)) - low
        while span >> halvings > 0:
            halvings += 1
        for at in range(start, min(start + _RUN, len(points))):
            point = points[at]
            lo = max(int(_rank(xp, point, True, low, halvings)) - 1, 0)
            value = _on_line(point, xp, fp, lo, min(lo + 1, last))
            value = left if point < xp[0] else right if point > xp[last] else value
            values[at] = point if np.isnan(point) and last else value
    return values.reshape(x.shape)[()]


def _on_line(point: Any, xp: Any, fp: Any, lo: int, hi: int) -> Any:
    slope = (fp[hi] - fp[lo]) / (xp[hi] - xp[lo])
    value = slope * (point - xp[lo]) + fp[lo]
    # An infinite end spoils the line from that side only.
    value = slope * (point - xp[hi]) + fp[hi] if np.isnan(value) else value
    return fp[lo] if point == xp[lo] or (np.isnan(value) and fp[lo] == fp[hi]) else value


def sinc(x: Any) -> Any:
    angle = np.pi * np.asarray(x)
    return np.where(angle == 0, 1, np.sin(angle) / angle)[()]


def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    result = x = np.asarray(x)
    if x.dtype.kind == "f":
        limits = np.finfo(x.dtype)
        ends = [limits.max if posinf is None else posinf, limits.min if neginf is None else neginf]
        for holds, fill in zip([np.isnan(x), x == np.inf, x == -np.inf], [nan, *ends]):
            result = np.where(holds, np.asarray(fill, x.dtype), result)
    if not copy:
        x[...] = result
    result = result.copy() if copy else x
    return result if result.ndim else result[()]


def isposinf(x: Any) -> Any:
    return np.equal(x, np.inf)


def isneginf(x: Any) -> Any:
    return np.equal(x, -np.inf)


def fix(x: Any) -> Any:
    return np.trunc(x)


def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Any:
    a, b = [each if np.isscalar(each) else np.asarray(each) for each in (a, b)]
    b = b * 1.0
    is_close = np.less_equal(abs(a - b), atol + rtol * abs(b)) & np.isfinite(b) | np.equal(a, b)
    return is_close | np.isnan(a) & np.isnan(b) if equal_nan else is_close


def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Any:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a, b = np.asarray(a1), np.asarray(a2)
    if a.shape != b.shape:
        return False
    return bool(np.all((a == b) | np.isnan(a) & np.isnan(b) if equal_nan else a == b))


def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Any:
    is_found = (np.asarray(element)[..., None] == np.ravel(test_elements)).any(-1)
    return np.asarray(is_found != invert)
