"""Each operator as a NumPy user would write it: what `bench` checks against and times beside."""

import math
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from autotune.compiler.frontend.special import erf
from autotune.ops.images import integers, layout_of, margins, padded, rows_of, windows
from autotune.ops.precision import float_type, widened


def matmul(a: Any, b: Any, out_dtype: Any = None) -> Any:
    return np.matmul(a, b, dtype=out_dtype)


def csr_matmul(data: Any, indices: Any, indptr: Any, dense: Any) -> Any:
    rows = [data[start:end] @ dense[indices[start:end]] for start, end in pairwise(indptr)]
    return np.array(rows, np.result_type(data, dense)).reshape(len(rows), *dense.shape[1:])


def softmax(x: Any, axis: int = -1) -> Any:
    wide = widened(x)
    exps = np.exp(wide - wide.max(axis=axis, keepdims=True))
    return (exps / exps.sum(axis=axis, keepdims=True)).astype(float_type(x), copy=False)


def linear(x: Any, weight: Any, bias: Any = None) -> Any:
    return x @ weight.T if bias is None else x @ weight.T + bias


def layer_norm(x: Any, weight: Any, bias: Any, eps: float = 1e-5) -> Any:
    axes, wide = tuple(range(-max(np.ndim(weight), np.ndim(bias), 1), 0)), widened(x)
    out = (wide - wide.mean(axes, keepdims=True)) / np.sqrt(wide.var(axes, keepdims=True) + eps)
    out = out if weight is None else out * weight
    return (out if bias is None else out + bias).astype(float_type(x), copy=False)


def gelu(x: Any) -> Any:
    """NumPy has no error function, so Python's is called for each element."""
    wide = widened(x)
    return (0.5 * wide * (1 + erf(wide / math.sqrt(2)))).astype(float_type(x), copy=False)


def attention(q: Any, k: Any, v: Any, causal: bool = False) -> Any:
    scores = widened(q) @ widened(k).mT / math.sqrt(q.shape[-1])
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:]) > 0, scores, -np.inf)
    return (softmax(scores) @ widened(v)).astype(float_type(q, k, v), copy=False)


def popcount(x: Any) -> Any:
    return np.bitwise_count(x.astype(f"u{x.itemsize}")).astype(x.dtype)


def conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    layout: str = "NCHW",
) -> Any:
    """One matrix product with the matrix of all windows."""
    rows, block = layout_of(layout, x)
    if block:
        x = np.moveaxis(x, -1, 2).reshape(len(x), -1, *x.shape[2:4])
    image = padded(np.moveaxis(x, -1, 1) if rows == 1 else x, 2, margins(padding), 0)
    (sh, sw), (dh, dw) = (integers("step", each, (1, 2), 1) for each in (stride, dilation))
    span = (weight.shape[2] - 1) * dh + 1, (weight.shape[3] - 1) * dw + 1
    patches = sliding_window_view(image, span, (2, 3))[:, :, ::sh, ::sw, ::dh, ::dw]
    batch, _, height, width = patches.shape[:4]
    columns = patches.transpose(0, 1, 4, 5, 2, 3).reshape(batch, groups, -1, height * width)
    out = (weight.reshape(groups, len(weight) // groups, -1) @ columns).reshape(
        batch, -1, height, width
    )
    out = out if bias is None else out + bias[:, None, None]
    if block:
        return np.moveaxis(out.reshape(batch, -1, block, height, width), 2, -1)
    return np.moveaxis(out, 1, -1) if rows == 1 else out


def avg_pool2d(
    x: Any,
    kernel: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    layout: str = "NCHW",
) -> Any:
    """A sum of shifted slices."""
    rows = rows_of(layout, x)
    window, geometry = (
        np.prod(integers("kernel", kernel, (1, 2), 1)),
        (kernel, stride, padding, ceil_mode),
    )
    wide = _sum_type(x.dtype, int(window))
    first, *others = _shifted(x, rows, *geometry, 0, 0)
    total = first.astype(wide)
    for shifted in others:
        total += shifted
    pixels = np.ones([n if axis in (rows, rows + 1) else 1 for axis, n in enumerate(x.shape)], int)
    count = reduce(np.add, _shifted(pixels, rows, *geometry, int(count_include_pad), 0))
    return _divided(total, count.astype(wide), x.dtype)


def max_pool2d(
    x: Any,
    kernel: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    layout: str = "NCHW",
) -> Any:
    least = -np.inf if x.dtype.kind == "f" else 0 if x.dtype.kind == "b" else np.iinfo(x.dtype).min
    return reduce(
        np.maximum,
        _shifted(x, rows_of(layout, x), kernel, stride, padding, ceil_mode, least, least),
    )


def global_avg_pool2d(x: Any, layout: str = "NCHW") -> Any:
    rows = rows_of(layout, x)
    pixels = x.shape[rows] * x.shape[rows + 1]
    wide = _sum_type(x.dtype, pixels)
    return _divided(x.sum((rows, rows + 1), wide, keepdims=True), pixels, x.dtype)


def global_max_pool2d(x: Any, layout: str = "NCHW") -> Any:
    rows = rows_of(layout, x)
    return x.max((rows, rows + 1), keepdims=True)


def _shifted(
    x: Any,
    rows: int,
    kernel: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    margin: Any,
    beyond: Any,
) -> list[Any]:
    """For each position in the window, that pixel of every window."""
    window, widths = integers("kernel", kernel, (1, 2), 1), margins(padding)
    strides = window if stride is None else integers("stride", stride, (1, 2), 1)
    counts = [windows(*side, ceil_mode) for side in zip(x.shape[rows:], window, strides, widths)]
    x = padded(x, rows, widths, margin)
    x = padded(x, rows, tuple((0, step) for step in strides), beyond) if ceil_mode else x
    return [
        x[
            (
                *[slice(None)] * rows,
                *(
                    slice(at, at + (n - 1) * step + 1, step)
                    for at, n, step in zip(offset, counts, strides)
                ),
            )
        ]
        for offset in np.ndindex(*window)
    ]


def _sum_type(dtype: Any, terms: int) -> Any:
    """Python's own integers, where no dtype is wide enough."""
    if dtype.kind == "f":
        return np.promote_types(dtype, np.float32)
    return np.min_scalar_type((np.iinfo(dtype).min or np.iinfo(dtype).max) * max(terms, 2))


def _divided(total: Any, count: Any, dtype: Any) -> Any:
    if dtype.kind == "f":
        return (total / count).astype(dtype, copy=False)
    return (total // count if dtype.kind == "u" else np.sign(total) * (abs(total) // count)).astype(
        dtype
    )
