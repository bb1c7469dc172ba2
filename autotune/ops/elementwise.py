"""Operators on elements and rows."""

from typing import Any

import numpy as np

from autotune.kernel import jit
from autotune.ops.precision import float_type, widened


@jit
def softmax(x: Any, axis: Any = -1) -> Any:
    """Integers are taken as float64."""
    wide = widened(x)
    if x.size == 0:
        return (wide - wide.sum(axis=axis, keepdims=True)).astype(float_type(x))
    exps = np.exp(wide - wide.max(axis=axis, keepdims=True))
    return (exps * (1 / exps.sum(axis=axis, keepdims=True))).astype(float_type(x), copy=False)


@jit
def popcount(x: Any) -> Any:
    """The set bits of each integer, in two's complement, in the integer's own dtype."""
    if x.dtype.kind not in "iu":
        raise TypeError(f"popcount: expected integers, not {x.dtype}")
    return np.bitwise_count(x.astype(f"uint{8 * x.itemsize}")).astype(x.dtype)
