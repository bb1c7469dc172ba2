"""What a group must compute, worked out by NumPy, so that it owes nothing to the code generator.

Each value is a range. It is a single point, and must be met bit for bit, until a float reduction
or a math function, whose results may differ by their allowed error.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autotune.compiler.graph.patterns import contraction_of
from autotune.compiler.ir.expr import (
    TRUE,
    Affine,
    Checked,
    Const,
    Expr,
    IfExpr,
    Invoke,
    Load,
    Op,
    Subscript,
    Var,
)
from autotune.compiler.ir.operations import OPERATIONS, evaluate
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import BOOL, Buffer

# A sum may be off by this many roundings of the sum of its terms' magnitudes. Summed in blocks as
# ours are, it is off by a few; a term that is lost or doubled shows long before this.
_SUM_ROUNDINGS = 64
# The points that are evaluated at once.
_CHUNK = 1 << 22

Array = NDArray[Any]


class Range(NamedTuple):
    lo: Array
    hi: Array  # the same object as `lo`, if the value is exact

    def wrong(self, actual: Array) -> Array:
        """Where `actual` lies outside. If only one end is NaN, anything goes."""
        if self.lo is self.hi:
            differs = actual != self.lo
            return differs & ~(np.isnan(actual) & np.isnan(self.lo)) if differs.any() else differs
        outside = ~((self.lo <= actual) & (actual <= self.hi))
        if not outside.any():
            return outside
        no_lo, no_hi = np.isnan(self.lo), np.isnan(self.hi)
        return outside & (no_lo == no_hi) & ~(no_lo & np.isnan(actual))


def exact(value: Array) -> Range:
    return Range(value, value)


def expected(stages: Sequence[Stage], arrays: Mapping[Buffer, Array]) -> dict[Buffer, Range]:
    """Every buffer after the stages have run on `arrays`."""
    memory = {buffer: exact(array) for buffer, array in arrays.items()}
    with np.errstate(all="ignore"):
        for stage in stages:
            memory[stage.buffer] = _written(stage, _values(stage, memory), memory)
    return memory


def _values(stage: Stage, memory: Mapping[Buffer, Range]) -> Range:
    """The result at each spatial point."""
    axes = {var: np.arange(extent) for var, extent in stage.extents}
    if (pattern := contraction_of(stage)) and not isinstance(stage.body, IfExpr):
        return _contract(stage, *map(_Grid(axes, memory).value, pattern.factors))
    if not stage.axes:
        return _reduced(stage, _Grid(axes, memory))
    var, extent = max(stage.axes, key=lambda axis: axis[1])
    pieces = np.array_split(axes[var], min(extent, 1 + stage.points // _CHUNK))
    parts = [_reduced(stage, _Grid(axes | {var: piece}, memory)) for piece in pieces]
    lo, hi = (np.concatenate(ends, stage.vars.index(var)) for ends in zip(*parts))
    return exact(lo) if all(part.lo is part.hi for part in parts) else Range(lo, hi)


def _reduced(stage: Stage, grid: _Grid) -> Range:
    terms, dtype = grid.value(stage.body), stage.buffer.dtype
    lo, hi = (np.broadcast_to(end, grid.shape) for end in terms)
    over = tuple(range(len(stage.axes), len(stage.extents)))
    if stage.reducer is None:
        return exact(lo) if terms.lo is terms.hi else Range(lo, hi)
    reduce = OPERATIONS[stage.reducer].meaning.reduce  # type: ignore[attr-defined]
    if not dtype.is_float or stage.reducer in ("min", "max"):
        least = reduce(lo, over, dtype.numpy)
        return exact(least) if terms.lo is terms.hi else Range(least, reduce(hi, over, dtype.numpy))
    wide = np.float64 if dtype.bits < 64 else np.longdouble
    ends = np.sort([reduce(end, over, wide) for end in (lo, hi)], axis=0)
    scale = reduce(np.abs(hi), over, wide)
    roundings = _SUM_ROUNDINGS if stage.reducer == "add" else 2 * stage.points // stage.buffer.size
    return _widened(*ends, roundings * scale, dtype.numpy)


def _contract(stage: Stage, a: Range, b: Range) -> Range:
    def total(x: Array, y: Array) -> Array:
        operands = []
        for array in (x, y):
            operands += [array.squeeze(), [axis for axis, n in enumerate(array.shape) if n > 1]]
        used = {*operands[1], *operands[3]}
        kept = [axis for axis in range(len(stage.axes)) if axis in used]
        repeats = prod(
            n
            for axis, (_, n) in enumerate(stage.extents)
            if axis >= len(stage.axes) and axis not in used
        )
        summed = np.einsum(*operands, kept, optimize=True) * repeats
        return np.broadcast_to(
            np.expand_dims(summed, [n for n in range(len(stage.axes)) if n not in used]),
            stage.shape,
        )

    dtype = stage.buffer.dtype.numpy
    if dtype.kind != "f":
        # Floats are far faster, and exact while the sum stays below 2**53.
        bound = prod(float(np.abs(x.lo.astype(np.float64)).max()) for x in (a, b)) * prod(
            n for _, n in stage.over
        )
        kind = np.float64 if bound < 2**53 else dtype
        result = total(a.lo.astype(kind), b.lo.astype(kind))
        return exact((result.astype(np.int64) if kind is np.float64 else result).astype(dtype))
    x, y = (each.lo.astype(np.float64) for each in (a, b))
    centre, scale = total(x, y), 2 * _SUM_ROUNDINGS * total(np.abs(x), np.abs(y))
    if a.lo is not a.hi or b.lo is not b.hi:
        spread = total(a.hi - x, np.abs(y)) + total(np.abs(x), b.hi - y)
        scale = scale + 2 * spread / np.finfo(dtype).eps
    return _widened(centre, centre, scale, dtype)


def _widened(lo: Array, hi: Array, scale: Array, dtype: np.dtype[Any]) -> Range:
    """Out by one rounding of `scale`, and a few of the least magnitude."""
    info = np.finfo(dtype)
    error = np.where(np.isfinite(scale), scale * info.eps + 8 * info.smallest_subnormal, 0)
    return Range(np.asarray(lo - error).astype(dtype), np.asarray(hi + error).astype(dtype))


def _written(stage: Stage, values: Range, memory: Mapping[Buffer, Range]) -> Range:
    if stage.covers and stage.guard is TRUE:
        return values
    grid = _Grid({var: np.arange(extent) for var, extent in stage.axes}, memory)
    active = np.broadcast_to(grid.value(stage.guard).lo, grid.shape)
    where = tuple(
        np.broadcast_to(grid.value(i).lo, grid.shape)[active] for i in stage.target.indices
    )
    lo, hi = (end.copy() for end in memory[stage.buffer])
    lo[where], hi[where] = values.lo[active], values.hi[active]
    return exact(lo) if values.lo is values.hi else Range(lo, hi)


class _Grid:
    """Evaluates expressions at all the points of a grid, each along just the axes that it uses."""

    def __init__(self, axes: Mapping[Var, Array], memory: Mapping[Buffer, Range]) -> None:
        self.memory, self.shape = memory, tuple(map(len, axes.values()))
        self.known: dict[Expr, Range] = dict(zip(axes, map(exact, np.ix_(*axes.values()))))

    def value(self, expr: Expr) -> Range:
        if expr not in self.known:
            self.known[expr] = self._compute(expr)
        return self.known[expr]

    def _compute(self, expr: Expr) -> Range:
        match expr:
            case Const(number, dtype):
                return exact(np.full((1,) * len(self.shape), number, dtype.numpy))
            case Affine(terms, offset):
                return exact(
                    np.asarray(sum((self.value(atom).lo * k for atom, k in terms), offset))
                )
            case Load(buffer, indices):
                # An index is out of range only in an arm that is not taken.
                at = tuple(self.value(i).lo.clip(0, n - 1) for i, n in zip(indices, buffer.shape))
                lo, hi = self.memory[buffer]
                pick = at or (None,) * len(self.shape)
                return exact(lo[pick]) if lo is hi else Range(lo[pick], hi[pick])
            case Subscript(index, extent):
                return exact(self.value(index).lo % max(extent, 1))
            case Checked(_, value):
                return self.value(value)
            case Invoke(intrinsic, args):
                return self.value(intrinsic.meaning(args))
            case _:
                return self._operation(expr.name if isinstance(expr, Op) else "where", expr)

    def _operation(self, name: str, expr: Expr) -> Range:
        """Rounding is monotonic, so the ends of the result are found at the ends of the operands,
        or at zero."""
        ranges = [self.value(operand) for operand in expr.operands]
        points = [
            [lo]
            if lo is hi
            else [lo, hi, *([np.clip(0, lo, hi)] if name in ("abs", "div") else [])]
            for lo, hi in ranges
        ]
        corners = [np.asarray(evaluate(name, args, expr.dtype)) for args in product(*points)]
        ulps = OPERATIONS[name].ulps
        if len(corners) == 1 and not ulps:
            return exact(corners[0])
        lo, hi = np.min(corners := np.broadcast_arrays(*corners), axis=0), np.max(corners, axis=0)
        if name in ("eq", "ne") or (name == "cast" and expr.dtype is BOOL):
            a, b = (*ranges, exact(np.zeros(())))[:2]
            may_meet = (a.lo <= b.hi) & (b.lo <= a.hi)
            return Range(lo, hi | may_meet) if name == "eq" else Range(lo & ~may_meet, hi)
        # NumPy's own functions are off by a few ulps too.
        return _widened(lo, hi, 2 * ulps * np.abs(hi), lo.dtype) if ulps else Range(lo, hi)
