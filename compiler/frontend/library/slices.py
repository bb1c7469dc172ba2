"""Slices and subscripts of one axis, as Python takes them."""

from __future__ import annotations

from typing import NamedTuple

from autotune.compiler.frontend.extents import Extent, Length, Varying, bounds
from autotune.compiler.frontend.library.broadcasting import length_of
from autotune.compiler.frontend.library.numbers import index_of
from autotune.compiler.frontend.trace import Trace, symbols
from autotune.compiler.frontend.values import is_static
from autotune.compiler.ir.build import apply, cast, checked, floordiv, in_range, nonneg
from autotune.compiler.ir.expr import (
    ZERO,
    Checked,
    Const,
    Expr,
    Fault,
    Load,
    Op,
    Subscript,
    Var,
    affine_parts,
    as_index,
)
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import bottom_up
from autotune.compiler.ir.types import INDEX
from autotune.errors import UnsupportedError

# A loop of this few trips, that cuts slices of an array this large, is unrolled: static shapes fuse
# further, and have the better templates.
_FEW_TRIPS, _LARGE = 16, 4096
# Beyond any array, and far from overflowing.
_FAR = 2**60


class Slice(NamedTuple):
    start: Expr
    step: Expr | int
    extent: Extent


def out_of_bounds(trace: Trace, axis: int, extent: Extent) -> Fault:
    size = "" if isinstance(extent, Varying) else f" with size {extent}"
    return trace.fault(IndexError, f"an index is out of bounds for axis {axis}{size}")


def subscript(trace: Trace, index: Expr, axis: int, extent: Extent) -> Expr:
    """An index that counts from the end if it is negative, and is checked if it may be outside."""
    facts, fault = trace.cursor.facts, out_of_bounds(trace, axis, extent)
    # How far a loop that indexes runs is part of the workload.
    trace.pin(trace.roots(index.vars))
    if isinstance(extent, Varying):
        index = facts.simplify(_wrapped(index, length_of(extent)))
        return checked(facts.simplify(in_range(index, length_of(extent))), index, fault)
    lo, hi = facts.bounds(index)
    if 0 <= lo <= hi < extent or -extent <= lo <= hi < 0:
        return index + int(extent) * (lo < 0)
    if isinstance(index, Const) and not trace.cursor.control:
        raise IndexError(f"index {index.value} is out of bounds for axis {axis} with size {extent}")
    return Subscript(index, extent, fault)


def _wrapped(index: Expr, length: Expr) -> Expr:
    return apply("where", nonneg(index), index, index + length)


def sliced(trace: Trace, part: slice, extent: Extent, size: int) -> Slice:
    """`size` is that of the whole array."""
    if not is_static(part.step) and _is_open(trace, stride := index_of(trace, part.step)):
        start, _, whole = sliced(trace, slice(part.start, part.stop), extent, 0)
        count = apply("floordiv", length_of(whole) - 1, stride) + 1
        return Slice(
            start, stride, Length(bounds([whole])[0], "", count) if all(bounds([whole])) else 0
        )
    step = trace.static(part.step, "a slice's step")
    if part.start is None and part.stop is None and step in (None, 1):
        return Slice(ZERO, 1, extent)
    if is_static((part.start, part.stop)) and not isinstance(extent, Varying):
        picked = range(extent)[part.start : part.stop : step]
        return Slice(as_index(picked.start), picked.step, len(picked))
    step, facts, length = range(1)[::step].step, trace.cursor.facts, length_of(extent)
    given = [None if end is None else _index(trace, end) for end in (part.start, part.stop)]
    first, last = (ZERO, length) if step > 0 else (as_index(-1), length - 1)
    ends = [last if step < 0 else first, first if step < 0 else last]
    for n, end in enumerate(given):
        if end is not None:
            ends[n] = _clamped(facts, _wrapped(end, length), first, last, n == (step < 0))
    start, stop = ends
    start, count = facts.simplify(start), facts.simplify(_steps(start, stop, step))
    if isinstance(count, Const):
        return Slice(start, step, int(count.value))
    trace.pin(roots := trace.roots(symbols(count)))
    if size >= _LARGE and roots and all(_is_short(trace, root) for root in roots):
        trace.demand(roots, "the length of a slice")

    most = min(_upper_bound(facts, count), len(range(*bounds([extent]))[::step]))
    if given[0] is None or given[1] is None or step < 0:
        return Slice(start, step, Length(most, "", count) if most > 0 else 0)
    span = given[1] - given[0]
    if not span.is_pure and bounds([extent])[0] < 2**30:
        span = _without_wrapping(trace, span)
    if max(facts.bounds(span).lo, facts.bounds(given[1]).lo) >= 0:
        most = min(most, -(-_upper_bound(facts, span) // step))
    line = trace.line if isinstance(span, Const) else ""
    if line in trace.decisions.whole:
        problem = "this slice must keep its length, but its array ends first"
        trace.require(nonneg(count - most), UnsupportedError, problem)
        return Slice(start, step, max(most, 0))
    return Slice(start, step, Length(most, line, count) if most > 0 else 0)


def _is_open(trace: Trace, step: Expr) -> bool:
    """Whether a step can be left to run time, and had better be."""
    trace.pin(roots := trace.roots(symbols(step)))
    is_short = roots and all(_is_short(trace, root) for root in roots if isinstance(root, Var))
    return trace.cursor.facts.bounds(step).lo > 0 and not is_short


def _index(trace: Trace, end: object) -> Expr:
    """A slice takes any int, however large."""
    return index_of(trace, max(min(end, _FAR), -_FAR) if isinstance(end, int) else end)


def _clamped(facts: Facts, end: Expr, first: Expr, last: Expr, is_lower: bool) -> Expr:
    """An end that has passed the other leaves the slice empty, and so need not be held back: unless
    it may be far enough for their difference to overflow."""
    lo, hi = facts.bounds(end)
    end = apply("max", end, first) if is_lower or lo < -_FAR else end
    return apply("min", end, last) if not is_lower or hi > _FAR else end


def _steps(start: Expr, stop: Expr, step: int) -> Expr:
    span = stop - start if step > 0 else start - stop
    return apply("max", floordiv(span - 1, abs(step)) + 1, ZERO)


def _without_wrapping(trace: Trace, span: Expr) -> Expr:
    """Sees that `p[i] + 3` is 3 past `p[i]`. Were the sum to wrap, the slice would be empty."""

    def rule(expr: Expr) -> Expr:
        match expr:
            case Load(_, ()) if (source := trace.recipes.expanded(expr)) is not expr:
                return rewrite(source)
            case Checked(_, value):
                return value
            case Op("cast", (Op("add" | "sub" as name, (a, Const(int(b))), dtype),)) if (
                expr.dtype is INDEX and dtype.bits >= 32 and abs(b) < 2**29
            ):
                return apply(name, rule(cast(a, INDEX)), as_index(b))
        return expr

    rewrite = bottom_up(rule, lambda expr: not expr.is_pure)
    return rewrite(span)


def _is_short(trace: Trace, root: object) -> bool:
    if not isinstance(root, Var):
        return False
    lo, hi = trace.cursor.facts.bounds(root)
    return root in trace.unrollable and hi - lo < _FEW_TRIPS


def _upper_bound(facts: Facts, index: Expr) -> int:
    """Sees through one clamp: `i - max(i - w, 0)` is at most `w`."""
    found = [facts.bounds(index).hi]
    for atom, factor in affine_parts(index)[0]:
        if isinstance(atom, Op) and atom.name == ("min" if factor > 0 else "max"):
            found += [facts.bounds(index + (each - atom) * factor).hi for each in atom.args]
    return min(found)
