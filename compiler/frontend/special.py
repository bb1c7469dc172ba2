"""The error function on arrays, which NumPy lacks. Outside a kernel it is slow Python."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np


def erf(x: Any) -> Any:
    """`math.erf` of each element, in the dtype that `np.exp` would give."""
    return _elementwise(math.erf, x)


def erfc(x: Any) -> Any:
    """`math.erfc` of each element, in the dtype that `np.exp` would give."""
    return _elementwise(math.erfc, x)


def _elementwise(function: Callable[[float], float], x: Any) -> Any:
    return np.vectorize(function, [np.result_type(np.asarray(x), np.float16)])(x)[()]
