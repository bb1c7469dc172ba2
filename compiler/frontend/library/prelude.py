"""Functions that are loops. They are written in plain Python, and traced as a user's would be."""

from typing import Any

import numpy as np

from autotune.compiler.frontend.notation import compute


def fold(step: Any, items: Any, total: Any) -> Any:
    for item in items:
        total = step(total, item)
    return total


def power(base: Any, exponent: Any) -> Any:
    """Of integers, by squaring. No square is larger than the result, so none overflows first."""
    if exponent < 0:
        raise ValueError("integers to negative integer powers are not allowed; use a float base")
    result = 1
    while exponent:
        if exponent & 1:
            result = result * base
        exponent = exponent >> 1
        if exponent:
            base = base * base
    return result


def powers(bases: Any, exponents: Any, shape: tuple[int, ...]) -> Any:
    bases, exponents = np.broadcast_to(bases, shape), np.broadcast_to(exponents, shape)
    return compute(shape, lambda *index: power(bases[index], exponents[index]))


def gcd(a: int, b: int) -> int:
    while b:
        a, b = b, a % b
    return abs(a)


def isqrt(n: int) -> int:
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    # The root in floats is right, or one too large.
    root = int(np.sqrt(float(n)))
    return root - 1 if root and root > n // root else root
