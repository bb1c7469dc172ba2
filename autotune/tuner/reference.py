"""What a group's stages must compute, worked out by NumPy, so that it owes nothing to schedules or
to the code generator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import isqrt, prod
from typing import Any

import numpy as np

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
from autotune.compiler.ir.operations import OPERATIONS, identity
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer
from autotune.tuner.ranges import Array, Range, anywhere, apply, choose, exact, widened

# A sum may be off by this many roundings of the sum of its terms' magnitudes. Summed in blocks as
# ours are, it is off by a few.
_SUM_ROUNDINGS = 64
# The points that are evaluated at once.
_CHUNK = 1 << 22

Memory = Mapping[Buffer, Range]
Axes = tuple[int, ...]


def expected(stages: Sequence[Stage], arrays: Mapping[Buffer, Array]) -> dict[Buffer, Range]:
    """Every buffer after the stages have run on `arrays`."""
    memory = {buffer: exact(array) for buffer, array in arrays.items()}
    with np.errstate(all="ignore"):
        for stage in stages:
            memory[stage.buffer] = _written(stage, _values(stage, memory), memory)
    return memory


def _values(stage: Stage, memory: Memory) -> Range:
    """The result at each spatial point."""
    axes = {var: np.arange(extent) for var, extent in stage.extents}
    pattern = contraction_of(stage)
    if pattern and stage.points and not isinstance(stage.body, IfExpr):
        return _contracted(stage, *map(_Grid(axes, memory).value, pattern.factors))
    if not stage.axes or stage.points < _CHUNK:
        return _reduced(stage, _Grid(axes, memory))
    var, extent = max(stage.axes, key=lambda axis: axis[1])
    pieces = np.array_split(axes[var], min(extent, 1 + stage.points // _CHUNK))
    parts = [_reduced(stage, _Grid(axes | {var: piece}, memory)) for piece in pieces]
    lo, hi = (np.concatenate(ends, stage.vars.index(var)) for ends in zip(*parts))
    return exact(lo) if all(part.is_exact for part in parts) else Range(lo, hi)


def _reduced(stage: Stage, grid: _Grid) -> Range:
    terms, dtype = grid.everywhere(stage.body), stage.buffer.dtype
    if stage.reducer is None:
        return terms
    over = tuple(range(len(stage.axes), len(stage.extents)))
    if dtype.is_float and stage.reducer in ("add", "mul"):
        is_whole = all(map(_is_whole, grid.known.values()))
        result = _sum(terms, over, is_whole) if stage.reducer == "add" else _product(terms, over)
        return result.giving_up(np.broadcast_to(terms.unknown, grid.shape).any(over))
    ufunc: Any = OPERATIONS[stage.reducer].meaning
    start = identity(stage.reducer, dtype)
    lo = np.asarray(ufunc.reduce(terms.lo, over, dtype.numpy, initial=start))
    if terms.is_exact:
        return exact(lo)
    result = Range(lo, np.asarray(ufunc.reduce(terms.hi, over, dtype.numpy, initial=start)))
    if dtype.is_float:
        return result.giving_up(terms.unknown.any(over))
    if stage.reducer in ("min", "max"):
        return result
    if stage.reducer == "add":
        wrapped = [end.sum(over, np.float64) != total for end, total in zip(terms, result)]
        return result.giving_up(terms.loose.any(over) & anywhere(wrapped))
    if dtype.numpy.kind == "b" and stage.reducer != "xor":
        return result
    return result.giving_up(terms.loose.any(over))


def _sum(terms: Range, over: Axes, is_whole: bool) -> Range:
    wide = _wider(terms.lo.dtype)
    lo = terms.lo.sum(over, wide)
    total = exact(lo) if terms.is_exact else Range(lo, terms.hi.sum(over, wide))
    magnitude, dtype = _magnitude(terms).sum(over, wide), terms.lo.dtype
    if is_whole and _counts_exactly(magnitude, dtype):
        return exact(np.asarray(lo, dtype))
    return _summed(total, magnitude, _SUM_ROUNDINGS, dtype)


def _is_whole(values: Range) -> bool:
    return values.is_exact and (values.lo.dtype.kind != "f" or not (values.lo % 1).any())


def _counts_exactly(magnitude: Array, dtype: np.dtype[Any]) -> bool:
    """Whether whole numbers with this sum of magnitudes add up with no rounding, in any order."""
    return bool((magnitude <= 2 ** (np.finfo(dtype).nmant + 1)).all())


def _summed(total: Range, magnitude: Array, roundings: int, dtype: np.dtype[Any]) -> Range:
    """Whether a partial sum overflows depends on the order of the terms."""
    may_overflow = np.isfinite(magnitude) & (magnitude > np.finfo(dtype).max)
    may_be_nan = np.isnan(total.lo) != np.isnan(total.hi)
    return widened(total, roundings, magnitude, dtype).giving_up(may_overflow | may_be_nan)


def _product(terms: Range, over: Axes) -> Range:
    dtype, count = terms.lo.dtype, prod(terms.lo.shape[axis] for axis in over)
    info, wide, sizes = np.finfo(dtype), _wider(dtype), _magnitude(terms)
    centre = terms.lo.prod(over, wide)
    spread = (np.abs(terms.lo) + (terms.hi - terms.lo)).prod(over, wide) - np.abs(centre)
    spread = np.where(np.isfinite(centre), spread, 0)
    result = widened(Range(centre - spread, centre + spread), 2 * count, np.abs(centre), dtype)
    # A partial product may leave the type's range, in one order and not in another.
    most, least = np.maximum(sizes, 1).prod(over, wide), np.minimum(sizes, 1).prod(over, wide)
    return result.giving_up((most > info.max) | ((least < info.tiny) & (sizes != 0).all(over)))


def _contracted(stage: Stage, a: Range, b: Range) -> Range:
    """Sums of products, by BLAS."""
    dtype, depth = stage.buffer.dtype.numpy, prod(extent for _, extent in stage.over)
    doubts = [each.unknown if dtype.kind == "f" else each.loose for each in (a, b)]
    one = np.ones((1,) * len(stage.extents))
    undecided = anywhere([_total(stage, doubt * one, one) > 0 for doubt in doubts if doubt.any()])
    x, y = (each.lo.astype(np.float64) for each in (a, b))
    if dtype.kind != "f":
        # Floats are far faster, and exact while the sum stays below 2**53.
        bound = np.abs(x).max() * np.abs(y).max() * depth
        total = _total(stage, x, y).astype(np.int64) if bound < 2**53 else _total(stage, a.lo, b.lo)
        return exact(total.astype(dtype)).giving_up(undecided)
    centre = exact(_total(stage, x, y))
    if not (a.is_exact and b.is_exact):
        dx, dy = (np.where(each.loose, each.hi - each.lo, 0) for each in (a, b))
        spread = _total(stage, dx, _magnitude(b)) + _total(stage, np.abs(x), dy)
        spread = np.where(np.isfinite(centre.lo), spread, 0)
        centre = Range(centre.lo - spread, centre.hi + spread)
    magnitude = _total(stage, np.abs(x), np.abs(y))
    if _is_whole(a) and _is_whole(b) and _counts_exactly(magnitude, dtype):
        return exact(centre.lo.astype(dtype))
    # A contraction may be one running sum, whose roundings add up as a random walk does.
    roundings = 2 * max(_SUM_ROUNDINGS, isqrt(depth))
    return _summed(centre, magnitude, roundings, dtype).giving_up(undecided)


def _total(stage: Stage, x: Array, y: Array) -> Array:
    """The sum of `x * y` over the reduced axes. Each has a length of 1 along those it ignores."""
    x_axes, y_axes = ([axis for axis, n in enumerate(each.shape) if n > 1] for each in (x, y))
    spatial, used = range(len(stage.axes)), {*x_axes, *y_axes}
    kept = [axis for axis in spatial if axis in used]
    total = np.einsum(x.squeeze(), x_axes, y.squeeze(), y_axes, kept, optimize=True)
    repeats = prod(n for axis, (_, n) in enumerate(stage.over, len(spatial)) if axis not in used)
    total = np.expand_dims(total * repeats, [axis for axis in spatial if axis not in used])
    return np.broadcast_to(total, stage.shape)


def _magnitude(values: Range) -> Array:
    size: Array = np.abs(values.lo)
    return size if values.is_exact else np.maximum(size, np.abs(values.hi))


def _wider(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    return np.float64 if dtype.itemsize < 8 else np.longdouble


def _written(stage: Stage, values: Range, memory: Memory) -> Range:
    """The stage's buffer, once it has taken `values`."""
    grid = _Grid({var: np.arange(extent) for var, extent in stage.axes}, memory)
    if stage.reducer and stage.accumulates:
        old = grid.value(stage.target)
        values = apply(stage.reducer, [old, values], stage.buffer.dtype)
        if stage.buffer.dtype.is_float and stage.reducer == "add":
            # The old value is one more term, which may be added first.
            values = widened(values, _SUM_ROUNDINGS, np.abs(old.lo), old.lo.dtype)
    if stage.covers and stage.guard is TRUE:
        return values
    guard = grid.everywhere(stage.guard)
    values = choose(guard, values, grid.value(stage.target))
    indices = [grid.everywhere(index) for index in stage.target.indices]
    if any(index.loose.any() for index in indices):
        return memory[stage.buffer].giving_up(np.ones(stage.buffer.shape, bool))
    # A leading axis lets a buffer of no dimensions be indexed like any other.
    active = guard.hi[None]
    where = (np.zeros(active.sum(), int), *(index.lo[None][active] for index in indices))
    lo, hi = (end.copy() for end in memory[stage.buffer])
    lo[None][where], hi[None][where] = values.lo[None][active], values.hi[None][active]
    return exact(lo) if values.is_exact else Range(lo, hi)


class _Grid:
    """Evaluates expressions at all the points of a grid, each along just the axes that it uses."""

    def __init__(self, axes: Mapping[Var, Array], memory: Memory) -> None:
        self.memory, self.shape = memory, tuple(map(len, axes.values()))
        self.known: dict[Expr, Range] = dict(zip(axes, map(exact, np.ix_(*axes.values()))))

    def value(self, expr: Expr) -> Range:
        if expr not in self.known:
            self.known[expr] = self._compute(expr)
        return self.known[expr]

    def everywhere(self, expr: Expr) -> Range:
        value = self.value(expr)
        lo, hi = (np.broadcast_to(end, self.shape) for end in value)
        return exact(lo) if value.is_exact else Range(lo, hi)

    def _compute(self, expr: Expr) -> Range:
        match expr:
            case Const(number, dtype):
                return exact(np.full((1,) * len(self.shape), number, dtype.numpy))
            case Affine(terms, offset):
                total = sum((self.value(atom).lo * factor for atom, factor in terms), offset)
                return self._indexed(np.asarray(total), expr)
            case Subscript(index, extent):
                return self._indexed(self.value(index).lo % max(extent, 1), expr)
            case Load():
                return self._load(expr)
            case Checked(_, value):
                return self.value(value)
            case Invoke(intrinsic, args):
                return self.value(intrinsic.meaning(args))
            case _:
                name = expr.name if isinstance(expr, Op) else "where"
                return apply(name, list(map(self.value, expr.operands)), expr.dtype)

    def _indexed(self, value: Array, expr: Expr) -> Range:
        return exact(value).giving_up(self._loose_operands(expr))

    def _load(self, load: Load) -> Range:
        # An index is out of range only in an arm that is not taken.
        ones = (1,) * len(self.shape)
        if load.buffer.size == 0:
            return exact(np.zeros(ones, load.dtype.numpy))
        at = [self.value(i).lo.clip(0, n - 1) for i, n in zip(load.indices, load.buffer.shape)]
        stored = self.memory[load.buffer]

        def pick(array: Array) -> Array:
            return np.asarray(array[tuple(at)]) if at else np.array(array).reshape(ones)

        found = exact(pick(stored.lo)) if stored.is_exact else Range(*map(pick, stored))
        return found.giving_up(self._loose_operands(load))

    def _loose_operands(self, expr: Expr) -> Array:
        return anywhere([self.value(operand).loose for operand in expr.operands])
