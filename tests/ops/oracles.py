"""The operators by their definitions, one output at a time, in float64 or in Python's integers."""

import math

import numpy as np


def pool(kind, x, kernel, stride, padding, ceil_mode=False, count_include_pad=False):
    """`x` is NCHW, `kernel` and `stride` are pairs, and `padding` is (top, left, bottom, right)."""
    starts = []
    for side in range(2):
        size, before, after = x.shape[2 + side], padding[side], padding[side + 2]
        count = (math.ceil if ceil_mode else math.floor)(
            (size + before + after - kernel[side]) / stride[side]
        ) + 1
        starts.append(
            [n * stride[side] - before for n in range(count) if n * stride[side] - before < size]
        )
    out = np.empty((*x.shape[:2], *map(len, starts)), "float64" if x.dtype.kind == "f" else x.dtype)
    for n, c, h, w in np.ndindex(out.shape):
        top, left = starts[0][h], starts[1][w]
        pixels = x[n, c, max(top, 0) : top + kernel[0], max(left, 0) : left + kernel[1]]
        count = pixels.size
        if count_include_pad:
            count = min(kernel[0], x.shape[2] + padding[2] - top) * min(
                kernel[1], x.shape[3] + padding[3] - left
            )
        total = sum(pixels.ravel().tolist())
        whole = abs(total) // count * (1 if total > 0 else -1)
        out[n, c, h, w] = (
            pixels.max() if kind == "max" else total / count if x.dtype.kind == "f" else whole
        )
    return out


def conv2d(x, weight, stride, padding, dilation, groups):
    x = np.pad(x.astype("float64"), ((0, 0), (0, 0), padding[::2], padding[1::2]))
    spans = [(size - 1) * gap + 1 for size, gap in zip(weight.shape[2:], dilation)]
    sides = [(size - span) // step + 1 for size, span, step in zip(x.shape[2:], spans, stride)]
    out, depth = np.empty((len(x), len(weight), *sides)), weight.shape[1]
    for n, f, h, w in np.ndindex(out.shape):
        first = f // (len(weight) // groups) * depth
        patch = x[
            n, first : first + depth, h * stride[0] :: dilation[0], w * stride[1] :: dilation[1]
        ]
        out[n, f, h, w] = np.sum(patch[:, : weight.shape[2], : weight.shape[3]] * weight[f])
    return out


def in_layout(x, layout):
    """An NCHW image in another layout."""
    if layout == "NCHW":
        return x
    if layout == "NHWC":
        return np.ascontiguousarray(np.moveaxis(x, 1, -1))
    blocks = x.reshape(len(x), -1, int(layout[4:-1]), *x.shape[2:])
    return np.ascontiguousarray(np.moveaxis(blocks, 2, -1))
