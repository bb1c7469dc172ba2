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
    image, each = padded(x, rows, widths, 0), filters // groups

    def convolve(n: Any, group: Any, f: Any, h: Any, w: Any) -> Any:
        def term(c: Any, r: Any, s: Any) -> Any:
            y, z = h * strides[0] + r * dilations[0], w * strides[1] + s * dilations[1]
            channel, tap = group * depth + c, weight[group * each + f, c, r, s]
            if block:
                return image[n, channel // block, y, z, channel % block] * tap
            return (image[n, y, z, channel] if rows == 1 else image[n, channel, y, z]) * tap

        total = at.sum((depth, *window), term, regroup=True)
        return total if bias is None else total + bias[group * each + f]

    def any_filter(n: Any, f: Any, h: Any, w: Any) -> Any:
        return convolve(n, f // each, f % each, h, w) if groups > 1 else convolve(n, 0, f, h, w)

    if block:
        shape = (len(x), filters // block, height, width, block)
        return at.compute(shape, lambda n, f, h, w, lane: any_filter(n, f * block + lane, h, w))
    # With an axis for the groups, each is a convolution of its own.
    split = (groups, each) if min(groups, each) > 1 else (filters,)
    element: Any = convolve if len(split) > 1 else any_filter
    if rows == 1:
        out = at.compute((len(x), height, width, *split), lambda n, h, w, *f: element(n, *f, h, w))
        return out.reshape(len(x), height, width, filters)
    out = at.compute((len(x), *split, height, width), element)
    return out.reshape(len(x), filters, height, width)
