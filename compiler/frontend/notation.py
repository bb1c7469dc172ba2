"""Index notation, for what array code cannot say well. Outside a kernel it is slow Python."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Extents = int | Sequence[int]


def compute(shape: Extents, element: Callable[..., Any], dtype: Any = None) -> NDArray[Any]:
    """A new array whose element `[i, j, ...]` is `element(i, j, ...)`."""
    grid = np.ndindex(shape if isinstance(shape, int) else tuple(shape))
    return np.array([element(*index) for index in grid], dtype).reshape(shape)


def sum(extents: Extents, term: Callable[..., Any], *, regroup: bool = False) -> Any:
    """The sum of `term(k, ...)` over all indices below `extents`, in the terms' own dtype. With
    `regroup`, a kernel may compute a convolution by Winograd's method."""
    terms = compute(extents, term)
    return terms.sum(dtype=terms.dtype)


def prod(extents: Extents, term: Callable[..., Any]) -> Any:
    """The product of `term(k, ...)` over all indices below `extents`, in the terms' own dtype."""
    terms = compute(extents, term)
    return terms.prod(dtype=terms.dtype)


def max(extents: Extents, term: Callable[..., Any]) -> Any:
    """The greatest `term(k, ...)` over all indices below `extents`; NaN if any is."""
    return compute(extents, term).max()


def min(extents: Extents, term: Callable[..., Any]) -> Any:
    """The least `term(k, ...)` over all indices below `extents`; NaN if any is."""
    return compute(extents, term).min()


def static(value: Any) -> Any:
    """`value`; and in a kernel, makes the numbers that it comes from part of the workload."""
    return value
