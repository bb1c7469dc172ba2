"""The operations that an `Op` may name, and what each means: NumPy's result for its types."""

import ctypes
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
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


def _fused(*args: Any) -> float:
    a, b, c = map(float, args)
    rough = a * b + c
    exact = Fraction(a) * Fraction(b) + Fraction(c) if math.isfinite(rough) else 0
    return float(exact) if exact or (rough and math.isfinite(rough)) else rough


def _scale(x: Any, n: Any) -> Any:
    power = np.floor(np.nan_to_num(n).clip(-3000, 3000)).astype(int)
    return np.where(np.isfinite(n), np.ldexp(x, power), np.exp2(n))


def _exponent(x: Any) -> Any:
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(np.abs(x)))


def _mantissa(x: Any) -> Any:
    fraction = np.where(np.isinf(x) | (x == 0), 1, np.frexp(x)[0])
    return np.where(x < 0, np.nan, np.where(fraction < 0.75, 2 * fraction, fraction))


def _lookup(key: Any, *table: Any) -> Any:
    return np.array(table)[key.view(f"u{key.itemsize}") % len(table)]


def _from_c(name: str) -> Callable[..., Any]:
    """Python's own gamma functions raise at the poles, and lgamma is far off near its zeros."""
    function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)((name, ctypes.CDLL(None)))
    return np.vectorize(lambda x: function(x), [float])


# The math functions, and what each costs.
_FUNCTIONS = {
    "exp": 16, "exp2": 16, "expm1": 24, "log": 20, "log2": 20, "log10": 20, "log1p": 32,
    "sin": 24, "cos": 24, "tan": 36, "asin": 28, "acos": 28, "atan": 28, "atan2": 40,
    "sinh": 32, "cosh": 24, "tanh": 28, "asinh": 56, "acosh": 48, "atanh": 44,
    "pow": 64, "hypot": 16, "cbrt": 40,
}  # fmt: skip

# These appear only once the math functions are expanded.
STEPS = {
    "fma": Operation(_fused),  # rounds once
    # A condition that so seldom holds in any lane that its arm is worth a branch.
    "unlikely": Operation(np.asarray, cost=0),
    # AVX-512 has these: x * 2**floor(n); floor(log2(|x|)); x scaled by a power of two to lie from
    # 3/4 up to 3/2; and the constant that a float's lowest bits pick from two registers' worth.
    "scale": Operation(_scale),
    "exponent": Operation(_exponent),
    "mantissa": Operation(_mantissa),
    "lookup": Operation(_lookup),
}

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
    **{name: Operation(getattr(np, name), cost=cost, ulps=4) for name, cost in _FUNCTIONS.items()},
    "erf": Operation(np.vectorize(math.erf, [float]), cost=24, ulps=4),
    "erfc": Operation(np.vectorize(math.erfc, [float]), cost=48, ulps=4),
    # These two are left to the C library.
    **{name: Operation(_from_c(name), cost=256, ulps=4) for name in ("tgamma", "lgamma")},
    "fmod": Operation(np.fmod, cost=20),
    "copysign": Operation(np.copysign),
    "popcount": Operation(lambda bits: np.bitwise_count(bits.astype(f"u{bits.itemsize}"))),
    "where": Operation(np.where),
    # The one comparison of indices: every other is rewritten to it.
    "nonneg": Operation(lambda index: index >= 0, is_predicate=True),
    # The result's type is the node's own.
    "cast": Operation(np.asarray),
    "bitcast": Operation(np.asarray, cost=0),
    # Rounds once or twice, so it appears only in reductions.
    "muladd": Operation(lambda a, b, c: np.float64(a) * b + c),
    **STEPS,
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
