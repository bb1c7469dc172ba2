"""The values that stand in, during a trace, for what is known only at run time.

Everything else is static, and is simply the Python object.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from autotune.compiler.frontend.extents import Extent, Grid, Shape, bounds, is_same_shape
from autotune.compiler.frontend.signature import Source
from autotune.compiler.ir.build import const, unravel
from autotune.compiler.ir.expr import Const, Expr, Load, Var
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import substitution
from autotune.compiler.ir.types import Buffer, DType
from autotune.errors import UnsupportedError

if TYPE_CHECKING:
    from autotune.compiler.frontend.frame import Frame
    from autotune.compiler.frontend.merging import Selector

MAX_RANK = 32
# An array's own axes, in terms of which its index map is written.
AXES = tuple(Var(f"axis{n}") for n in range(MAX_RANK))


@dataclass(frozen=True, eq=False)
class Scalar:
    """A NumPy scalar; or, if `is_weak`, a Python bool, float or int, the last of type `INDEX`.
    It reads only buffers that never change, so it may be evaluated at any later point."""

    expr: Expr
    is_weak: bool = False


def scalar(expr: Expr, is_weak: bool = False) -> Any:
    """A `Scalar`, or the static number if the expression is a constant."""
    if isinstance(expr, Const):
        return expr.value if is_weak else expr.dtype.numpy.type(expr.value)
    return Scalar(expr, is_weak)


@dataclass(frozen=True, eq=False)
class Array:
    """A view of a buffer: element `AXES` of the array is element `indices` of the buffer."""

    buffer: Buffer
    shape: Shape
    indices: tuple[Expr, ...]
    is_writeable: bool = True

    @staticmethod
    def of(buffer: Buffer) -> Array:
        return Array(buffer, buffer.shape, AXES[: len(buffer.shape)])

    @staticmethod
    def over(buffer: Buffer, shape: Sequence[Extent], grid: Grid) -> Array:
        """All of a buffer that has the axes of `grid`, which is that of `shape`."""
        indices = [index for each in zip(AXES, grid.blocks) for index in unravel(*each)]
        return Array(buffer, tuple(shape), tuple(indices))

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(math.prod(self.shape))

    @property
    def is_whole(self) -> bool:
        return self.indices == AXES[: self.ndim] and is_same_shape(self.shape, self.buffer.shape)

    def element(self, indices: Sequence[Expr]) -> Load:
        if self.is_whole:
            return Load(self.buffer, tuple(indices))
        return Load(self.buffer, tuple(map(substitution(dict(zip(AXES, indices))), self.indices)))

    def at(self, indices: Sequence[Expr]) -> Expr:
        """The value of an element. An empty array has none, and is never read."""
        return self.element(indices) if all(bounds(self.shape)) else const(0, self.dtype)

    def view(self, shape: Sequence[Extent], indices: Sequence[Expr]) -> Array:
        """The array whose element `AXES` is this one's element `indices`."""
        check_rank(len(shape))
        mapped = self.element(indices).indices
        if any(index.depth > 1 for index in mapped) and all(bounds(shape)):
            facts = Facts.over(axis for axis in zip(AXES, bounds(shape)) if axis[1] > 1)
            mapped = tuple(map(facts.simplify, mapped))
        return replace(self, shape=tuple(shape), indices=mapped)

    def same_as(self, other: object) -> bool:
        is_alike = isinstance(other, Array) and is_same_shape(self.shape, other.shape)
        return is_alike and vars(self) == vars(other)


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise UnsupportedError(f"an array may have at most {MAX_RANK} axes, not {rank}")


@dataclass(frozen=True, eq=False)
class Counted:
    """What a loop can run over: the items are `item(n)` for n in `range(start, stop)`."""

    start: Expr
    stop: Expr
    item: Callable[[Expr], Any]
    is_listed: bool = False  # `n` must be a constant, since some of the items come from a list
    flat: Array | None = None  # for `a.flat`, which can also be indexed


@dataclass(frozen=True, eq=False)
class Rows:
    """A list that the loop `node` filled. Its items are the rows of `array`."""

    array: Array
    node: ast.AST
    kind: str | None  # "numpy", or "python" for Python's numbers; None if they are anything else


@dataclass(frozen=True, eq=False)
class Either:
    """One of several values that cannot be merged, such as two arguments. Only a whole statement
    can take it, since what follows is then traced once for each."""

    ways: list[Any]
    selector: Selector


@dataclass(frozen=True, eq=False)
class Captured:
    """An object of the user's. Each attribute that is read from it is an input of the kernel."""

    value: Any
    source: Source


@dataclass(frozen=True, eq=False)
class Closure:
    """A lambda or a nested function, made during the trace."""

    node: ast.FunctionDef | ast.Lambda
    frame: Frame
    defaults: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Partial:
    """A function with some of its arguments, such as a method with its `self`."""

    function: Any
    args: tuple[Any, ...]
    keywords: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Staged:
    """A function that exists only while tracing. It takes the trace, then its own arguments."""

    function: Callable[..., Any]


class Traceable:
    """A callable that stands for a Python function, which a trace enters in its place."""

    function: Callable[..., Any]


class Primitive:
    """A callable that says itself what it does in a trace."""

    stage: Callable[..., Any]


def leaves(value: Any) -> Iterator[Any]:
    """What is inside any nest of tuples, lists and dicts."""
    if isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif isinstance(value, slice):
        yield from (value.start, value.stop, value.step)
    else:
        yield value


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: map_leaves(item, change) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return like(value, [map_leaves(item, change) for item in value])
    if isinstance(value, slice):
        return slice(*map(change, leaves(value)))
    return change(value)


def like(sequence: Any, items: list[Any]) -> Any:
    """`items` in a tuple, a named tuple or a list, as `sequence` is."""
    if hasattr(sequence, "_make"):
        return sequence._make(items)
    return tuple(items) if isinstance(sequence, tuple) else items


def is_static(value: Any) -> bool:
    symbolic = Scalar | Array | Rows | Counted | Captured | Closure | Partial | Staged
    return not any(isinstance(leaf, symbolic) for leaf in leaves(value))
