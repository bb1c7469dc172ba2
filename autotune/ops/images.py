"""What convolution and pooling share: layouts, and windows that slide over an image."""

from typing import Any

import numpy as np

from autotune.compiler.frontend.notation import static


def layout_of(layout: Any, x: Any, may_lack_batch: bool = False) -> tuple[int, int]:
    """The axis of the image's rows, and the size of its blocks of channels, or 0 if it has none."""
    text = str(layout)
    is_blocked = text.startswith("NCHW") and text.endswith("c") and text[4:-1].isdecimal()
    if text not in ("NCHW", "NHWC") and not is_blocked:
        raise ValueError(f'layout must be "NCHW", "NHWC" or blocked like "NCHW16c", not {layout!r}')
    block = int(text[4:-1]) if is_blocked else 0
    missing = int(may_lack_batch and x.ndim == 3 + is_blocked)
    if x.ndim + missing != 4 + is_blocked or (is_blocked and x.shape[-1] != block):
        raise ValueError(f"an image of shape {x.shape} is not in the layout {layout}")
    return (1 if text == "NHWC" else 2) - missing, block


def rows_of(layout: Any, x: Any) -> int:
    """The axis of the rows, in a batch of images or in a lone one."""
    return layout_of(layout, x, may_lack_batch=True)[0]


def integers(name: str, value: Any, counts: tuple[int, ...], least: int) -> Any:
    """An integer or a sequence of them, repeated to the greatest of the lengths in `counts`."""
    value = static(value)
    numbers = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    if not all(isinstance(number, (int, np.integer)) for number in numbers):
        raise TypeError(f"{name} must be made of integers, not {value!r}")
    if len(numbers) not in counts or min(numbers) < least:
        wanted = " or ".join(map(str, counts))
        raise ValueError(f"{name} must be {wanted} integers, each at least {least}, not {value}")
    return (tuple(map(int, numbers)) * counts[-1])[: counts[-1]]


def margins(padding: Any) -> Any:
    """(top, bottom) and (left, right)."""
    top, left, bottom, right = integers("padding", padding, (1, 2, 4), 0)
    return (top, bottom), (left, right)


def windows(size: int, span: int, stride: int, margin: Any, ceil_mode: bool = False) -> int:
    """How many windows fit along one side. One that `ceil_mode` adds must start inside the image
    or the margin before it."""
    room = size + margin[0] + margin[1] - span
    count: int = room // stride + 1
    if ceil_mode and room % stride and count * stride < size + margin[0]:
        count += 1
    if count < 1:
        raise ValueError(f"a window of {span} does not fit a side of {size} with padding {margin}")
    return count


def padded(x: Any, rows: int, widths: Any, value: Any) -> Any:
    if widths == ((0, 0), (0, 0)):
        return x
    return np.pad(
        x, ((0, 0),) * rows + widths + ((0, 0),) * (x.ndim - rows - 2), constant_values=value
    )
