"""Making shapes agree, as NumPy does. What cannot be decided now is checked at run time."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

from autotune.compiler.frontend.extents import (
    Chosen,
    Extent,
    Length,
    Shape,
    Varies,
    Varying,
    bounds,
    is_one,
    is_same_extent,
    is_same_shape,
    varies,
)
from autotune.compiler.frontend.library.numbers import as_scalar, index_of
from autotune.compiler.frontend.trace import Trace, symbols
from autotune.compiler.frontend.values import AXES, Array, Scalar, scalar
from autotune.compiler.ir.build import apply, const, if_expr, less, nonneg
from autotune.compiler.ir.expr import ZERO, Const, Expr, as_index
from autotune.compiler.ir.facts import Interval
from autotune.compiler.ir.types import INT64

# A new array takes memory for the most that its length could be, so that must be modest.
_MOST_LENGTH = 2**24
_ONE = as_index(1)


def shape_of(value: Any) -> Shape:
    return value.shape if isinstance(value, Array) else ()


def length_of(extent: Extent) -> Expr:
    """Where an axis ends. One with holes has to be packed for that."""
    if isinstance(extent, Chosen):
        raise Varies(extent)
    return extent.expr if isinstance(extent, Length) else as_index(extent)


def size_of(trace: Trace, shape: Sequence[Extent]) -> Any:
    """The number of elements, as a Python int."""
    if not varies(shape):
        return math.prod(shape)
    sizes = [_counted(trace, extent) for extent in shape]
    return scalar(reduce(lambda a, b: apply("mul", a, b), sizes), True)


def _counted(trace: Trace, extent: Extent) -> Expr:
    if isinstance(extent, Chosen):
        count = trace.reduce("add", (), [extent], lambda _: const(1, INT64))
        size = index_of(trace, count)
    else:
        size = length_of(extent)
    if isinstance(extent, Varying):
        trace.extents[size] = extent
        facts = trace.cursor.facts.restricted(size, Interval(0, extent.most))
        trace.cursor = trace.cursor._replace(facts=facts)
    return size


def require_elements(trace: Trace, shape: Sequence[Extent], problem: str) -> None:
    if not all(bounds(shape)):
        raise ValueError(problem)
    for extent in shape:
        trace.require(less(ZERO, _counted(trace, extent)), ValueError, problem)


def as_shape(trace: Trace, shape: Any) -> Shape:
    """What the user gave for the shape of a new array."""
    if isinstance(shape, Array) and shape.ndim:
        shape = trace.static(shape, "a shape").tolist()
    given = shape if isinstance(shape, tuple | list | range) else [shape]
    return tuple(as_extent(trace, each) for each in given)


def as_extent(trace: Trace, size: Any) -> Extent:
    size = as_scalar(trace, size) if isinstance(size, Array) else size
    if not isinstance(size, Scalar):
        return size if isinstance(size, Varying) else operator.index(size)
    if (expr := index_of(trace, size)) in trace.extents:
        return trace.extents[expr]
    trace.pin(trace.roots(symbols(expr)))
    expr = trace.cursor.facts.simplify(expr)
    most = trace.cursor.facts.bounds(expr).hi
    if isinstance(expr, Const):
        return expr.value
    if most > max([_MOST_LENGTH, *(array.size for array in trace.inputs.samples.values())]):
        trace.demand(symbols(expr), "a shape")
    trace.require(nonneg(expr), ValueError, "negative dimensions are not allowed")
    return Length(most, "", expr) if most > 0 else 0


def _is_same(trace: Trace, a: Extent, b: Extent) -> bool:
    if isinstance(a, Length) and isinstance(b, Length):
        return trace.recipes.are_equal(a.expr, b.expr)
    if not (isinstance(a, Chosen) and isinstance(b, Chosen)) or a is b:
        return is_same_extent(a, b)
    first, second = a.mask, b.mask
    fits = first.ndim == second.ndim
    fits = fits and all(_is_same(trace, *pair) for pair in zip(first.shape, second.shape))
    return fits and trace.recipes.are_equal(
        first.at(AXES[: first.ndim]), second.at(AXES[: first.ndim])
    )


def _any_of(*pairs: tuple[Expr, Expr]) -> Expr:
    return reduce(lambda a, b: apply("or", a, b), (apply("eq", *pair) for pair in pairs))


def equated(
    trace: Trace, a: Extent, b: Extent, problem: str, error: type[Exception] = ValueError
) -> Extent:
    """The extent of two axes that must be equally long."""
    if _is_same(trace, a, b):
        return a
    if not varies([a, b]):
        raise error(problem)
    trace.require(_any_of((length_of(a), length_of(b))), error, problem)
    return min(a, b, key=lambda extent: (varies([extent]), bounds([extent])))


def _broadcast(trace: Trace, a: Extent, b: Extent, problem: str, error: type[Exception]) -> Extent:
    if is_one(a) or is_one(b) or _is_same(trace, a, b):
        return b if is_one(a) else a
    if not varies([a, b]):
        raise error(problem)
    first, second = length_of(a), length_of(b)
    trace.require(_any_of((first, second), (first, _ONE), (second, _ONE)), error, problem)
    if not (varies([a]) and varies([b])):
        return b if varies([a]) else a
    longer = apply("where", apply("eq", first, _ONE), second, first)
    return Length(max(a.most, b.most), a.line or b.line, trace.cursor.facts.simplify(longer))


def broadcast(
    trace: Trace, values: Sequence[Any], error: type[Exception] = ValueError
) -> tuple[Shape, list[Any]]:
    """The common shape; and the values, each axis of which has its extent or 1."""
    shapes = [shape_of(value) for value in values]
    problem = f"operands could not be broadcast together with shapes {' '.join(map(str, shapes))}"
    common: list[Extent] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, extent in enumerate(shape, len(common) - len(shape)):
            common[axis] = _broadcast(trace, common[axis], extent, problem, error)
    return tuple(common), [_stretched(trace, value, common) for value in values]


def fitted(trace: Trace, value: Any, shape: Shape) -> Any:
    """A value that is broadcast to `shape`, which must not grow to meet it."""
    own = shape_of(value)
    problem = f"could not broadcast input array from shape {own} into shape {shape}"
    for extent, wanted in zip(own[::-1], [*shape[::-1], *[1] * len(own)]):
        if not (is_one(extent) or _is_same(trace, extent, wanted)):
            if not varies([extent, wanted]):
                raise ValueError(problem)
            length = length_of(extent)
            trace.require(_any_of((length, length_of(wanted)), (length, _ONE)), ValueError, problem)
    return _stretched(trace, value, (*[1] * len(own), *shape))


def _stretched(trace: Trace, value: Any, shape: Sequence[Extent]) -> Any:
    """A length that turns out to be 1 repeats its element."""
    own = shape_of(value)
    wanted = [1 if is_one(mine) else theirs for mine, theirs in zip(own[::-1], shape[::-1])][::-1]
    if is_same_shape(own, wanted):
        return value
    indices = [
        if_expr(trace.cursor.facts.simplify(less(mine.expr, length_of(theirs))), ZERO, axis)
        if isinstance(mine, Length) and not _is_same(trace, mine, theirs)
        else axis
        for axis, mine, theirs in zip(AXES, own, wanted)
    ]
    return value.view(wanted, indices)
