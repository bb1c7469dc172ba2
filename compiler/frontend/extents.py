"""Axes whose lengths are known only at run time.

Such an extent stands in a shape where an int would. It refuses to act as one, so an operation that
was written for static shapes cannot mistake it for its bound: the trace starts again instead.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

from autotune.compiler.ir.build import all_of, and_then, apply, const, if_expr, less, ravel
from autotune.compiler.ir.expr import TRUE, Expr, Var
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import may_raise
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer

if TYPE_CHECKING:
    from autotune.compiler.frontend.values import Array

Extent = Any  # an int, or a `Varying`
Shape = tuple[Extent, ...]


class Varies(BaseException):
    """An extent that varies was needed as an int."""

    def __init__(self, extent: Varying) -> None:
        self.extent = extent


@dataclass(frozen=True, eq=False)
class Varying:
    most: int
    line: str  # the user's line that could make the axis in a plainer way, if there is one

    def _refuse(self, *_: object) -> NoReturn:
        raise Varies(self)

    __index__ = __int__ = __float__ = __bool__ = __neg__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __divmod__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = _refuse

    def __eq__(self, other: object) -> bool:
        return is_same_extent(self, other) or self._refuse()

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "?"


@dataclass(frozen=True, eq=False, repr=False)
class Length(Varying):
    """The first `expr` positions of `most`."""

    expr: Expr


@dataclass(frozen=True, eq=False, repr=False)
class Chosen(Varying):
    """The positions at which `mask`, which never changes, holds. Nothing is moved: the axis has
    holes, which reductions and writes pass over."""

    mask: Array


def is_same_extent(a: Extent, b: Extent) -> bool:
    """Whether two extents are equal by their form alone."""
    if isinstance(a, Varying) or isinstance(b, Varying):
        return a is b or (isinstance(a, Length) and isinstance(b, Length) and a.expr is b.expr)
    return bool(a == b)


def is_same_shape(a: Sequence[Extent], b: Sequence[Extent]) -> bool:
    return len(a) == len(b) and all(map(is_same_extent, a, b))


def is_one(extent: Extent) -> bool:
    return is_same_extent(extent, 1)


def varies(shape: Sequence[Extent]) -> bool:
    return any(isinstance(extent, Varying) for extent in shape)


def bounds(shape: Sequence[Extent]) -> tuple[int, ...]:
    return tuple(extent.most if isinstance(extent, Varying) else extent for extent in shape)


def deciding(shape: Sequence[Extent]) -> list[Expr]:
    """The expressions on which a shape depends."""
    exprs = [extent.expr for extent in shape if isinstance(extent, Length)]
    for mask in (extent.mask for extent in shape if isinstance(extent, Chosen)):
        exprs += [mask.element([Var("i")] * mask.ndim), *deciding(mask.shape)]
    return exprs


class Grid:
    """The axes of a stage that runs over a shape. An extent with holes has its mask's axes."""

    def __init__(self, shape: Sequence[Extent], letters: Sequence[str] = "ijlmnpq") -> None:
        self._letters = letters
        self.axes: list[tuple[Var, int]] = []
        self.lengths: list[tuple[Var, Expr]] = []
        self.chosen: Expr = TRUE
        self.indices: list[Expr] = []  # one for each extent of the shape
        self.blocks: list[list[int]] = []  # and the extents of the axes that it has
        for extent in shape:
            first = len(self.axes)
            self.indices.append(self._add(extent))
            self.blocks.append([most for _, most in self.axes[first:]])

    def _add(self, extent: Extent) -> Expr:
        if isinstance(extent, Chosen):
            indices = [self._add(each) for each in extent.mask.shape]
            self.chosen = and_then([self.chosen, self.tidy(extent.mask.at(indices))])
            return ravel(indices, bounds(extent.mask.shape))
        var = Var(self._letters[len(self.axes) % len(self._letters)])
        self.axes.append((var, bounds([extent])[0]))
        if isinstance(extent, Length):
            self.lengths.append((var, extent.expr))
        return var

    @property
    def vars(self) -> list[Var]:
        return [var for var, _ in self.axes]

    @property
    def shape(self) -> list[int]:
        return [most for _, most in self.axes]

    @property
    def inside(self) -> Expr:
        return all_of(less(var, length) for var, length in self.lengths)

    @property
    def is_empty(self) -> bool:
        return not math.prod(self.shape)

    @property
    def extents(self) -> Shape:
        """Those of the axes, with their lengths."""
        ends = dict(self.lengths)
        return tuple(
            Length(most, "", ends[var]) if var in ends else most for var, most in self.axes
        )

    def stage(self, buffer: Buffer, value: Expr) -> Stage:
        return replace(Stage.defining(buffer, self.vars, value), lengths=tuple(self.lengths))

    def where_chosen(self, value: Expr, otherwise: Expr | None = None) -> Expr:
        """In the holes, `otherwise`; or anything, as long as it raises nothing."""
        if self.chosen is not TRUE and may_raise(value):
            return if_expr(self.chosen, value, otherwise or const(0, value.dtype))
        return apply("where", self.chosen, value, otherwise) if otherwise else value

    def tidy(self, expr: Expr) -> Expr:
        """With each position along a mask taken apart into the mask's own axes again."""
        if self.chosen is TRUE:
            return expr
        return Facts.over(axis for axis in self.axes if axis[1] > 1).simplify(expr)
