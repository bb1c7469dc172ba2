"""Functions of numbers that are written in plain Python, and traced as a user's would be."""

import math
import operator
from typing import Any

from autotune.compiler.frontend.library.prelude import gcd


def least_multiple(a: int, b: int) -> int:
    divisor = gcd(a, b)
    return abs(a // divisor) * abs(b) if divisor else divisor


def lcm(*integers: int) -> int:
    result = 1
    for integer in integers:
        result = least_multiple(result, operator.index(integer))
    return result


def _counts(n: int, k: int) -> tuple[int, int]:
    if min(n, k) < 0:
        raise ValueError("factorials, permutations and combinations need nonnegative integers")
    return operator.index(n), operator.index(k)


def factorial(n: int) -> int:
    return perm(n, n)


def perm(n: int, k: int | None = None) -> int:
    n, k = _counts(n, n if k is None else k)
    result = int(k <= n)
    while result and k:
        result, n, k = result * n, n - 1, k - 1
    return result


def comb(n: int, k: int) -> int:
    n, k = _counts(n, k)
    result, step = int(k <= n), 0
    while step < min(k, n - k):
        step += 1
        # Cancelled first, so that no product is greater than the answer.
        common = gcd(result, step)
        result = result // common * ((n - step + 1) // (step // common))
    return result


def isclose(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be nonnegative")
    a, b = float(a), float(b)
    allowed = max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return a == b or (math.isfinite(a) and math.isfinite(b) and abs(a - b) <= allowed)


def dist(p: Any, q: Any) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    total = 0.0
    for a, b in zip(p, q):
        total = math.hypot(total, float(a) - float(b))
    return total
