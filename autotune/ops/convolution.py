"""Convolution."""

from typing import Any

from autotune.compiler.frontend import notation as at
from autotune.kernel import jit
from autotune.ops.images import integers, layout_of, margins, padded, windows


@jit
def conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
    layout: Any = "NCHW",
) -> Any:
    """`weight` is (filters, channels / groups, height, width) in every layout."""
    rows, block = layout_of(layout, x)
    strides, dilations = (
        integers("stride", stride, (1, 2), 1),
        integers("dilation", dilation, (1, 2), 1),
    )
    (groups,), widths = integers("groups", groups, (1,), 1), margins(padding)
    channels = x.shape[3] if rows == 1 else x.shape[1] * (block or 1)
    if weight.ndim != 4 or weight.shape[1] * groups != channels or len(weight) % groups:
        raise ValueError(
            f"conv2d: a weight of shape {weight.shape} does not match "
            f"{channels} channels in {groups} group(s)"
        )
    filters, depth, *window = weight.shape
    if bias is not None and bias.shape != (filters,):
        raise ValueError(f"conv2d: a bias of shape {bias.shape} does not match {filters} filters")
    if block and filters % block:
        raise ValueError(f"conv2d: {filters} filters do not fill the blocks of the layout {layout}")
    spans = [(size - 1) * gap + 1 for size, gap in zip(window, dilations)]
    height, width = map(windows, x.shape[rows : rows + 2], spans, strides, widths)
    image = padded(x, rows, widths, 0)

    def convolve(n: Any, f: Any, h: Any, w: Any) -> Any:
        first = f // (filters // groups) * depth if groups > 1 else 0

        def term(c: Any, r: Any, s: Any) -> Any:
            y, z, channel = (
                h * strides[0] + r * dilations[0],
                w * strides[1] + s * dilations[1],
                first + c,
            )
            if block:
                return image[n, channel // block, y, z, channel % block] * weight[f, c, r, s]
            return (image[n, y, z, channel] if rows == 1 else image[n, channel, y, z]) * weight[
                f, c, r, s
            ]

        total = at.sum((depth, *window), term)
        return total if bias is None else total + bias[f]

    if block:
        shape = (len(x), filters // block, height, width, block)
        return at.compute(shape, lambda n, f, h, w, lane: convolve(n, f * block + lane, h, w))
    if rows == 1:
        return at.compute((len(x), height, width, filters), lambda n, h, w, f: convolve(n, f, h, w))
    return at.compute((len(x), filters, height, width), convolve)
