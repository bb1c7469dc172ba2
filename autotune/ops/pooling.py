"""Pooling. An integer average sums exactly, divides once and truncates toward zero."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autotune.compiler.frontend import notation as at
from autotune.kernel import jit
from autotune.ops.images import integers, margins, padded, rows_of, windows
from autotune.ops.precision import widened

_Pass = tuple[Any, Any, Any]  # a window, its strides and its margins


@jit
def avg_pool2d(
    x: Any,
    kernel: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: Any = False,
    count_include_pad: Any = False,
    layout: Any = "NCHW",
) -> Any:
    rows, window, strides, widths = _geometry(x, kernel, stride, padding, layout)
    include_pad = at.static(count_include_pad)

    def pixels(side: int, position: Any) -> Any:
        """How many pixels one side of a window counts."""
        size, (before, after) = x.shape[rows + side], widths[side]
        first, end = (-before, size + after) if include_pad else (0, size)
        start = position * strides[side] - before
        return min(start + window[side], end) - max(start, first)

    def pool(terms: Any) -> Any:
        if x.dtype.kind == "f" or strides[1] > 1 or 1 in window:
            return _slide(at.sum, terms, 0, rows, window, strides, widths, ceil_mode)
        # Integers add up the same in any order, so windows can share the sums of their rows.
        down, across = _sides(window, strides, widths)
        return _slide(
            at.sum, _slide(at.sum, terms, 0, rows, *across, ceil_mode), 0, rows, *down, ceil_mode
        )

    def divisor(*index: Any) -> Any:
        return pixels(0, index[rows]) * pixels(1, index[rows + 1])

    return _average(x, pool, math.prod(window), divisor)


@jit
def max_pool2d(
    x: Any,
    kernel: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: Any = False,
    layout: Any = "NCHW",
) -> Any:
    least = -np.inf if x.dtype.kind == "f" else 0 if x.dtype.kind == "b" else np.iinfo(x.dtype).min
    rows, window, strides, widths = _geometry(x, kernel, stride, padding, layout)
    # Down, then across: the first pass needs no shuffles, and leaves the second fewer rows.
    down, across = _sides(window, strides, widths)
    columns = _slide(at.max, x, least, rows, *down, ceil_mode)
    return _slide(at.max, columns, least, rows, *across, ceil_mode)


@jit
def global_avg_pool2d(x: Any, layout: Any = "NCHW") -> Any:
    """The image's two axes stay, with length 1."""
    rows = rows_of(layout, x)
    pixels = x.shape[rows] * x.shape[rows + 1]
    if not pixels:
        raise ValueError(f"an image of shape {x.shape} has no pixels to average")

    def pool(terms: Any) -> Any:
        return terms.sum(axis=(rows, rows + 1), dtype=terms.dtype, keepdims=True)

    return _average(x, pool, pixels, lambda *_: pixels)


@jit
def global_max_pool2d(x: Any, layout: Any = "NCHW") -> Any:
    """The image's two axes stay, with length 1."""
    rows = rows_of(layout, x)
    return x.max(axis=(rows, rows + 1), keepdims=True)


def _geometry(x: Any, kernel: Any, stride: Any, padding: Any, layout: Any) -> Any:
    rows = rows_of(layout, x)
    window, widths = integers("kernel", kernel, (1, 2), 1), margins(padding)
    if (
        any(max(margin) >= size for margin, size in zip(widths, window))
        or 0 in x.shape[rows : rows + 2]
    ):
        raise ValueError(f"with padding {widths}, some windows of {window} would hold no pixel")
    return rows, window, window if stride is None else integers("stride", stride, (1, 2), 1), widths


def _sides(window: Any, strides: Any, widths: Any) -> tuple[_Pass, _Pass]:
    """The geometry of a pass down the image, and of one across it."""
    down = (window[0], 1), (strides[0], 1), (widths[0], (0, 0))
    return down, ((1, window[1]), (1, strides[1]), ((0, 0), widths[1]))


def _slide(
    reduce: Callable[..., Any],
    x: Any,
    fill: Any,
    rows: int,
    window: Any,
    strides: Any,
    widths: Any,
    ceil_mode: Any,
) -> Any:
    """Reduce each window. Whatever of it lies outside the image is `fill`."""
    sides = x.shape[rows : rows + 2]
    counts = [windows(*side, at.static(ceil_mode)) for side in zip(sides, window, strides, widths)]
    reach = [(count - 1) * stride + size for count, stride, size in zip(counts, strides, window)]
    needed = tuple(
        (before, max(end - before - side, 0))
        for (before, _), end, side in zip(widths, reach, sides)
    )
    image = padded(x, rows, needed, fill)

    def pool(*index: Any) -> Any:
        h, w = index[rows] * strides[0], index[rows + 1] * strides[1]
        return reduce(window, lambda r, s: image[(*index[:rows], h + r, w + s, *index[rows + 2 :])])

    return at.compute((*x.shape[:rows], *counts, *x.shape[rows + 2 :]), pool)


def _average(x: Any, pool: Callable[[Any], Any], most: int, divisor: Callable[..., Any]) -> Any:
    """`pool` sums windows of at most `most` pixels, and `divisor` says how many each has."""
    if x.dtype.kind == "f":
        sums = pool(widened(x))
        return at.compute(sums.shape, lambda *index: sums[index] / divisor(*index), x.dtype)
    if x.dtype.kind == "b":
        raise TypeError("cannot average bools; convert them to a number type")
    if x.itemsize == 8:
        return _wide_average(x, pool, divisor)
    # The narrowest type that cannot overflow, so that a vector holds the most.
    limits = np.iinfo(x.dtype)
    wide = np.min_scalar_type((limits.min or limits.max) * most).type
    sums = pool(x.astype(wide))

    def average(*index: Any) -> Any:
        count = wide(np.int64(divisor(*index)))
        return (
            sums[index] + (count - 1) * (sums[index] < 0) if limits.min else sums[index]
        ) // count

    return at.compute(sums.shape, average, x.dtype)


def _wide_average(x: Any, pool: Callable[[Any], Any], divisor: Callable[..., Any]) -> Any:
    """No type is wider than 64 bits, so the halves are summed apart and divided in long form."""
    high, low = pool(x >> 32), pool(x & 0xFFFFFFFF)

    def average(*index: Any) -> Any:
        count = x.dtype.type(np.int64(divisor(*index)))
        rest = (high[index] % count << 32) + low[index]
        floor = (high[index] // count << 32) + rest // count
        return floor + ((floor < 0) & (rest % count != 0))

    return at.compute(high.shape, average)
