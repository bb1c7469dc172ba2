"""Interval arithmetic on arrays: the values that a right kernel may give.

A range is a single point, and must be met exactly, until a float reduction or a math function,
whose results may differ by their allowed error. Where that leaves an element undecided (a root of
what may be negative, a cast of what may not fit), its range is the whole type, and anything goes.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autotune.compiler.ir.operations import OPERATIONS, evaluate
from autotune.compiler.ir.types import BOOL, DType

Array = NDArray[Any]

# The operations that turn round at zero.
_TURNING = ("abs", "cosh", "hypot", "pow", "copysign", "atan2")
# The operations on integers that neither wrap nor jump.
_ORDERED = ("min", "max", "lt", "le", "eq", "ne", "nonneg", "cast")


class Range(NamedTuple):
    lo: Array
    hi: Array  # the same object as `lo`, if every element is a point

    @property
    def is_exact(self) -> bool:
        return self.lo is self.hi

    @property
    def loose(self) -> Array:
        """Where there is more than one value."""
        return np.asarray(False if self.is_exact else self.lo < self.hi)

    @property
    def unknown(self) -> Array:
        """Where anything goes, even NaN."""
        if self.is_exact:
            return np.asarray(False)
        least, greatest = _limits(self.lo.dtype)
        return np.asarray((self.lo == least) & (self.hi == greatest))

    def holds(self, value: Array | int) -> Array:
        return np.asarray((self.lo <= value) & (value <= self.hi))

    def wrong(self, actual: Array) -> Array:
        """Where `actual` lies outside."""
        outside = ~self.holds(actual)
        if outside.any():
            outside = outside & ~(np.isnan(actual) & (np.isnan(self.lo) | self.unknown))
        return np.asarray(outside)

    def giving_up(self, where: Array | np.bool) -> Range:
        """The same, but unknown at `where`."""
        if not where.any():
            return self
        least, greatest = _limits(self.lo.dtype)
        return Range(np.where(where, least, self.lo), np.where(where, greatest, self.hi))


def exact(value: Array) -> Range:
    return Range(value, value)


def anywhere(masks: Sequence[Array]) -> Array:
    return np.asarray(reduce(np.logical_or, masks, np.asarray(False)))


def widened(values: Range, roundings: int, scale: Array, dtype: np.dtype[Any]) -> Range:
    """Out by so many roundings of `scale`, and a few of the least magnitude."""
    info = np.finfo(dtype)
    error = np.where(
        np.isfinite(scale), roundings * info.eps * scale + 8 * info.smallest_subnormal, 0
    )
    return Range(np.asarray(values.lo - error, dtype), np.asarray(values.hi + error, dtype))


def apply(name: str, operands: Sequence[Range], dtype: DType) -> Range:
    """Rounding is monotonic, so the ends of a result are found at the ends of the operands, or at
    zero; unless the operation jumps between them."""
    if name == "where":
        return choose(*operands)
    ulps = OPERATIONS[name].ulps
    points = [_points(operand, name in _TURNING) for operand in operands]
    corners = [np.asarray(evaluate(name, args, dtype)) for args in product(*points)]
    doubts = [_does_not_fit(operands[0], dtype)] if name == "cast" else []
    result = exact(corners[0])
    if len(corners) > 1:
        result = Range(reduce(np.fmin, corners), reduce(np.maximum, corners))
        doubts += [np.isnan(result.hi) & ~np.isnan(result.lo), _may_jump(name, operands)]
        doubts += [operand.unknown for operand in operands if operand.lo.dtype.kind == "f"]
    if name in ("sin", "cos") and not operands[0].is_exact:
        # At a crest, they rise above both ends by less than the square of the width.
        bulge = np.square(operands[0].hi - operands[0].lo)
        result = Range(result.lo - bulge, result.hi + bulge)
    if ulps:
        # NumPy's own functions are off by a few ulps too.
        below, above = (widened(exact(end), 2 * ulps, np.abs(end), dtype.numpy) for end in result)
        result = Range(below.lo, above.hi)
    return result.giving_up(anywhere(doubts))


def choose(condition: Range, then: Range, otherwise: Range) -> Range:
    lo = np.where(condition.lo, then.lo, otherwise.lo)
    if condition.is_exact and then.is_exact and otherwise.is_exact:
        return exact(lo)
    hi, either = np.where(condition.lo, then.hi, otherwise.hi), condition.loose
    lo = np.where(either, np.fmin(lo, then.lo), lo)
    hi = np.where(either, np.maximum(hi, then.hi), hi)
    return Range(lo, hi).giving_up(np.isnan(hi) & ~np.isnan(lo))


def _points(operand: Range, with_zero: bool) -> list[Array]:
    lo, hi = operand
    if operand.is_exact:
        return [lo]
    return [lo, hi, np.clip(np.zeros_like(lo), lo, hi)] if with_zero else [lo, hi]


def _may_jump(name: str, operands: Sequence[Range]) -> Array:
    """Where the results at the operands' ends say nothing of those between."""
    a, b = operands[0], operands[-1]
    is_loose = anywhere([operand.loose for operand in operands])
    if name == "bitcast" or (a.lo.dtype.kind in "iu" and name not in _ORDERED):
        return is_loose
    match name:
        case "eq" | "ne":
            jumps = (a.lo <= b.hi) & (b.lo <= a.hi)
        case "div" | "floordiv":
            jumps = b.holds(0)
        case "mod" | "fmod":
            quotients = [np.floor_divide(x, y) for x in a for y in b]
            jumps = b.holds(0) | anywhere([each != quotients[0] for each in quotients])
        case "pow":
            jumps = a.holds(0) | ((a.lo < 0) & b.loose)
        case "atan2":
            jumps = a.holds(0) & (b.lo <= 0)
        case "tgamma" | "lgamma":
            # They only rise from 1.4616 on, and only fall from 0 to there.
            jumps = (a.lo <= 0) | ((a.lo < 1.47) & (a.hi > 1.46))
        case "tan":
            jumps = (a.hi - a.lo > 3) | (np.tan(a.lo) > np.tan(a.hi))
        case _:
            return np.asarray(False)
    return np.asarray(is_loose & jumps)


def _does_not_fit(operand: Range, dtype: DType) -> Array:
    """Where a cast is unspecified, or may wrap between the operand's ends."""
    if dtype is BOOL:
        return np.asarray(operand.loose & operand.holds(0))
    is_from_float = operand.lo.dtype.kind == "f"
    if dtype.is_float or (operand.is_exact and not is_from_float):
        return np.asarray(False)
    least, greatest = map(float, _limits(dtype.numpy))
    lo, hi = (np.trunc(end.astype(np.float64)) for end in operand)
    fits = (least <= lo) & (hi < greatest + 1)
    return np.asarray(~fits if is_from_float else ~fits & operand.loose)


def _limits(dtype: np.dtype[Any]) -> Array:
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    return np.array([-np.inf, np.inf] if dtype.kind == "f" else [False, True], dtype)
