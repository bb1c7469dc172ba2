"""The types in which the operators on real numbers compute, and answer."""

from typing import Any

import numpy as np


def float_type(*arrays: Any) -> Any:
    """Integers are taken as float64."""
    dtype = np.result_type(*arrays)
    return dtype if dtype.kind == "f" else np.dtype(np.float64)


def widened(x: Any) -> Any:
    """As in PyTorch, float16 is rounded once, after all the steps of an operator."""
    return x.astype(np.promote_types(float_type(x), np.float32), copy=False)
