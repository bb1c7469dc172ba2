"""The operations that an `Op` may name, and what each means: NumPy's result for its types."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autotune.compiler.ir.types import DType


@dataclass(frozen=True)
class Operation:
    meaning: Callable[..., Any]
    symbol: str | None = None  # the Python operator that prints it
    is_predicate: bool = False  # gives a bool, where others give the type of their last argument
    cost: int = 1  # roughly, in vector instructions
    ulps: int = 0  # how far compiled code may stray from `meaning`


_LIBRARY_FUNCTIONS = (
    *("exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "hypot", "cbrt"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)

OPERATIONS = {
    "add": Operation(np.add, "+"),
    "sub": Operation(np.subtract, "-"),
    "mul": Operation(np.multiply, "*"),
    "div": Operation(np.divide, "/", cost=8),
    "floordiv": Operation(np.floor_divide, "//", cost=8),
    "mod": Operation(np.remainder, "%", cost=8),
    "neg": Operation(np.negative, "-"),
    "abs": Operation(np.absolute),
    "min": Operation(np.minimum),
    "max": Operation(np.maximum),
    "and": Operation(np.bitwise_and, "&"),
    "or": Operation(np.bitwise_or, "|"),
    "xor": Operation(np.bitwise_xor, "^"),
    "not": Operation(np.invert, "~"),
    "shl": Operation(np.left_shift, "<<"),
    "shr": Operation(np.right_shift, ">>"),
    "lt": Operation(np.less, "<", is_predicate=True),
    "le": Operation(np.less_equal, "<=", is_predicate=True),
    "eq": Operation(np.equal, "==", is_predicate=True),
    "ne": Operation(np.not_equal, "!=", is_predicate=True),
    "sqrt": Operation(np.sqrt, cost=8),
    "floor": Operation(np.floor),
    "ceil": Operation(np.ceil),
    "trunc": Operation(np.trunc),
    "rint": Operation(np.rint),
    "exp": Operation(np.exp, cost=16, ulps=4),
    **{name: Operation(getattr(np, name), cost=64, ulps=4) for name in _LIBRARY_FUNCTIONS},
    "erf": Operation(np.vectorize(math.erf, [float]), cost=64, ulps=4),
    "fmod": Operation(np.fmod, cost=64),
    "copysign": Operation(np.copysign),
    "popcount": Operation(lambda bits: np.bitwise_count(bits.astype(f"u{bits.itemsize}"))),
    "where": Operation(np.where),
    # The one comparison of indices: every other is rewritten to it.
    "nonneg": Operation(lambda index: index >= 0, is_predicate=True),
    # The result's type is the node's own.
    "cast": Operation(np.asarray),
    "bitcast": Operation(np.asarray, cost=0),
    # Rounds once or twice, so it appears only in reductions and in the expansions of intrinsics.
    "muladd": Operation(lambda a, b, c: np.float64(a) * b + c),
}


REDUCERS = ("add", "mul", "max", "min", "or", "xor", "and")


def evaluate(name: str, args: Sequence[Any], dtype: DType) -> Any:
    """Apply an operation to NumPy scalars or arrays."""
    with np.errstate(all="ignore"):
        result = np.asarray(OPERATIONS[name].meaning(*args))
        if name == "bitcast":
            return result.view(dtype.numpy)[()]
        return result.astype(dtype.numpy, copy=False)[()]


def identity(reducer: str, dtype: DType) -> bool | int | float:
    """The value from which a reduction by the operation `reducer` starts."""
    least, greatest = dtype.limits
    ones = -1 if dtype.is_signed else greatest
    starts = {"add": 0, "mul": 1, "max": least, "min": greatest, "or": 0, "xor": 0, "and": ones}
    return starts[reducer]
