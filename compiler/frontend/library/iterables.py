"""What a `for` can run over."""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce, wraps
from typing import Any

import numpy as np

from autotune.compiler.frontend.library.broadcasting import length_of, size_of
from autotune.compiler.frontend.library.elementwise import as_array
from autotune.compiler.frontend.library.indexing import get_item
from autotune.compiler.frontend.library.numbers import expr_of, index_of
from autotune.compiler.frontend.library.operators import binary
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import Array, Captured, Counted, is_static, leaves, scalar
from autotune.compiler.ir.build import apply, cast, checked, floordiv, unravel
from autotune.compiler.ir.expr import ZERO, Const, Expr, affine_parts, as_index
from autotune.compiler.ir.types import BOOL
from autotune.errors import UnsupportedError

# The most items that a comprehension or an unpacking spells out, one by one.
MAX_ITEMS = 4096

Fetch = Callable[[], Any]


def counted(trace: Trace, value: range | Array | Counted) -> Counted:
    if isinstance(value, range):
        return _range(trace, *map(as_index, (value.start, value.stop, value.step)))
    if isinstance(value, Counted):
        trace.consume(value)
        return value
    if not value.shape:
        raise TypeError("iteration over a 0-d array")
    trace.iterated.add(value.buffer)
    return Counted(
        ZERO, length_of(value.shape[0]), lambda n: get_item(trace, value, scalar(n, True))
    )


def items(trace: Trace, value: Any) -> list[Any]:
    """Each item, for where their number must be static."""
    if isinstance(value, tuple | list):
        trace.consume(value)
        return list(value)
    return [fetch() for fetch in deferred(trace, value)]


def unpacked(trace: Trace, value: Any, count: int, star: int | None) -> list[Any]:
    """One part for each of `count` names, of which that at `star` takes what is left over."""
    parts = items(trace, value)
    if star is not None and len(parts) >= count - 1:
        end = len(parts) - count + star + 1
        parts[star:end] = [trace.made(parts[star:end])]
    if len(parts) != count:
        raise ValueError(f"cannot unpack {len(parts)} values into {count} names")
    return parts


def deferred(trace: Trace, value: Any) -> list[Fetch]:
    """Each item, still to be fetched: a loop's body may write to an array's later elements."""
    if isinstance(value, range | Array | Counted):
        sequence = counted(trace, value)
        length = trace.static(scalar(sequence.stop - sequence.start, True), "the number of items")
        if length > MAX_ITEMS:
            raise UnsupportedError(f"{length:,} items are too many to spell out; write a for loop")
        return [partial(sequence.item, sequence.start + n) for n in range(length)]
    if isinstance(value, Captured):
        raise UnsupportedError(f"a loop over a {type(value.value).__name__} cannot be compiled")
    if not isinstance(value, tuple | list | dict) and not is_static(value):
        raise TypeError(f"a {type(value).__name__.lower()} cannot be iterated over")
    trace.consume(value)
    trace.iterated.update(leaf.buffer for leaf in leaves(value) if isinstance(leaf, Array))
    return [partial(lambda item: item, item) for item in value]


def _listed(fetches: list[Fetch], *iterables: Any) -> Any:
    """What is made of `iterables`, not all of which can be counted through at run time."""
    if not any(isinstance(each, Array | Counted) for each in iterables):
        return [fetch() for fetch in fetches]
    return Counted(ZERO, as_index(len(fetches)), lambda n: fetches[affine_parts(n)[1]](), True)


def is_counted(value: Any) -> bool:
    """Whether a loop can run over this without being unrolled."""
    return not value.is_listed if isinstance(value, Counted) else isinstance(value, range | Array)


def once(make: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, for where Python's gives an iterator."""
    return wraps(make)(lambda trace, *args, **kwargs: trace.iterator(make(trace, *args, **kwargs)))


def range_(trace: Trace, *args: Any) -> Any:
    if is_static(args):
        return range(*args)
    start, stop, step = ((0, *args, 1), (*args, 1), args)[len(args) - 1]
    return _range(trace, *(index_of(trace, arg) for arg in (start, stop, step)))


def _range(trace: Trace, start: Expr, stop: Expr, step: Expr) -> Counted:
    if step is as_index(1):
        return Counted(start, stop, lambda n: scalar(n, True))
    trace.pin(trace.roots(step.buffers))
    span = expr_of(binary(trace, ast.Sub(), scalar(stop, True), scalar(start, True)))
    if isinstance(step, Const) and step.value:
        length = floordiv((span if step.value > 0 else -span) - 1, abs(int(step.value))) + 1
    else:
        step = checked(
            cast(step, BOOL), step, trace.fault(ValueError, "range() arg 3 must not be zero")
        )
        length = -apply("floordiv", -span, step)
    return Counted(ZERO, length, lambda n: scalar(start + apply("mul", n, step), True))


def enumerate_(trace: Trace, iterable: Any, start: Any = 0) -> Any:
    def count(n: Any) -> Any:
        return binary(trace, ast.Add(), start, n)

    def numbered(n: int, fetch: Fetch) -> Any:
        return count(n), fetch()

    if not is_counted(iterable):
        fetches = enumerate(deferred(trace, iterable))
        return _listed([partial(numbered, *each) for each in fetches], iterable)
    inner = counted(trace, iterable)
    return Counted(
        inner.start, inner.stop, lambda n: (count(scalar(n - inner.start, True)), inner.item(n))
    )


def zip_(trace: Trace, *iterables: Any, strict: bool = False) -> Any:
    def together(*fetches: Fetch) -> Any:
        return tuple(fetch() for fetch in fetches)

    if not (iterables and all(map(is_counted, iterables))):
        rows = zip(*(deferred(trace, each) for each in iterables), strict=strict)
        return _listed([partial(together, *row) for row in rows], *iterables)
    parts = [counted(trace, each) for each in iterables]
    lengths = [part.stop - part.start for part in parts]
    if strict and len(set(trace.static([scalar(n, True) for n in lengths], "a length"))) > 1:
        raise ValueError("zip() arguments have different lengths")
    length = reduce(lambda a, b: apply("min", a, b), lengths)
    return Counted(ZERO, length, lambda n: tuple(part.item(part.start + n) for part in parts))


def reversed_(trace: Trace, iterable: Any) -> Any:
    if not is_counted(iterable):
        return _listed(deferred(trace, iterable)[::-1], iterable)
    inner = counted(trace, iterable)
    return Counted(ZERO, inner.stop - inner.start, lambda n: inner.item(inner.stop - 1 - n))


def product(trace: Trace, *iterables: Any, repeat: Any = 1) -> Any:
    """`itertools.product`. Of ranges, it is one loop."""
    times = trace.static(repeat, "the number of repeats")
    if not iterables or not all(isinstance(each, range) for each in iterables):
        lists = [items(trace, each) for each in iterables] * times
        if (count := math.prod(map(len, lists))) > MAX_ITEMS:
            raise UnsupportedError(f"{count:,} items are too many to spell out; write for loops")
        return list(itertools.product(*lists))
    parts = [counted(trace, each) for each in iterables] * times
    inner = positions(trace, tuple(map(len, iterables)) * times)

    def item(n: Expr) -> Any:
        return tuple(part.item(part.start + expr_of(at)) for part, at in zip(parts, inner.item(n)))

    return replace(inner, item=item)


def positions(trace: Trace, *shape: Any) -> Counted:
    """`np.ndindex`."""
    given = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    extents = np.broadcast_shapes(trace.static(given, "a shape"))
    # An empty shape has no positions, but its extents are divisors all the same.
    divisors = [max(extent, 1) for extent in extents]
    return Counted(
        ZERO,
        as_index(math.prod(extents)),
        lambda n: tuple(scalar(index, True) for index in unravel(n, divisors)),
    )


def elements(trace: Trace, arr: Any) -> Counted:
    """`np.ndenumerate`."""
    array = as_array(trace, arr)
    inner = positions(trace, array.shape)
    trace.iterated.add(array.buffer)
    return replace(inner, item=lambda n: (at := inner.item(n), get_item(trace, array, at)))


def length(trace: Trace, value: Any) -> Any:
    if isinstance(value, Captured):
        raise UnsupportedError(f"the length of a {type(value.value).__name__} cannot be compiled")
    if not isinstance(value, Array | Counted):
        return len(value)
    if isinstance(value, Array) and value.shape:
        return size_of(trace, value.shape[:1])
    sequence = counted(trace, value)
    return scalar(apply("max", sequence.stop - sequence.start, ZERO), True)
