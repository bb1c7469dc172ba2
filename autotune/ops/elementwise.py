"""Operators on elements and rows."""

from typing import Any

import numpy as np

from autotune.kernel import jit


@jit
def softmax(x: Any, axis: Any = -1) -> Any:
    """Integers are taken as float64."""
    if x.dtype.kind != "f":
        x = x.astype(np.float64)
    if x.size == 0:
        return x - x.sum(axis=axis, keepdims=True)
    exps = np.exp(x - x.max(axis=axis, keepdims=True))
    return exps * (1 / exps.sum(axis=axis, keepdims=True))


@jit
def popcount(x: Any) -> Any:
    """The set bits of each integer, in two's complement, in the integer's own dtype."""
    if x.dtype.kind not in "iu":
        raise TypeError(f"popcount: expected integers, not {x.dtype}")
    return np.bitwise_count(x.astype(f"uint{8 * x.itemsize}")).astype(x.dtype)
