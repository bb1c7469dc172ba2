"""A stage: the definition of a buffer's elements, with no order of evaluation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from autotune.compiler.ir.build import all_of, and_then, less, nonneg, short_circuit_operands
from autotune.compiler.ir.expr import FALSE, TRUE, ZERO, Expr, IfExpr, Load, Op, Var, as_index
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import ExprRewrite, substitution
from autotune.compiler.ir.stmt import NOTHING, For, Stmt, Store, when
from autotune.compiler.ir.types import Buffer

Extents = tuple[tuple[Var, int], ...]


@dataclass(frozen=True, eq=False)
class Stage:
    """At each point of `axes` where `guard` holds, `target = body`; or, with a reducer, the
    reduction of `body` over `over`, which starts from the target's old value if it `accumulates`.

    The points are independent: each has a target of its own, and reads no other's. The guard and
    the target use no reduced axis, and only a stage that accumulates has both a guard and a
    reducer. Most stages define a whole new buffer; the others are the user's writes to arrays.

    An axis in `lengths` ends there, short of its extent. A new buffer is then never read past the
    end, and the guard of any other stage says the same as its lengths. No group has such a stage.
    """

    target: Load
    axes: Extents
    body: Expr
    reducer: str | None = None
    over: Extents = ()
    accumulates: bool = False
    guard: Expr = TRUE
    source: str = ""
    lengths: tuple[tuple[Var, Expr], ...] = ()
    regroups: bool = False  # its sum of products may be computed as other products, by Winograd

    @staticmethod
    def defining(buffer: Buffer, axes: Sequence[Var], body: Expr, source: str = "") -> Stage:
        return Stage(Load(buffer, tuple(axes)), tuple(zip(axes, buffer.shape)), body, source=source)

    @property
    def buffer(self) -> Buffer:
        return self.target.buffer

    @property
    def name(self) -> str:
        return self.buffer.name

    @property
    def vars(self) -> tuple[Var, ...]:
        return tuple(var for var, _ in self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(extent for _, extent in self.axes)

    @property
    def extents(self) -> Extents:
        return self.axes + self.over

    @property
    def terms(self) -> int:
        """How many go into each result."""
        return math.prod(extent for _, extent in self.over)

    @property
    def points(self) -> int:
        """How many times the body is evaluated."""
        return math.prod(extent for _, extent in self.extents)

    @property
    def facts(self) -> Facts:
        return Facts.over(self.extents)

    @property
    def inside(self) -> Expr:
        """Whether a point is within the lengths."""
        return all_of(less(var, length) for var, length in self.lengths)

    @property
    def own_guard(self) -> Expr:
        """The guard, for loops that end at the lengths."""
        given = short_circuit_operands(self.inside)
        kept = [each for each in short_circuit_operands(self.guard) if each not in given]
        return and_then(kept) if given else self.guard

    @property
    def covers(self) -> bool:
        """Whether its axes are the buffer's own."""
        return self.target.indices == self.vars and self.shape == self.buffer.shape

    @property
    def defines(self) -> bool:
        """Whether it gives every element of the buffer a value that owes nothing to the old one."""
        is_fresh = not self.accumulates and self.buffer not in self.body.buffers
        return self.guard is TRUE and is_fresh and self.covers

    @property
    def factors(self) -> tuple[Expr, ...]:
        """The two of a sum of products, which may be under a condition; or none."""
        term = self.body.then if isinstance(self.body, IfExpr) else self.body
        is_product = self.reducer == "add" and isinstance(term, Op) and term.name == "mul"
        return term.operands if is_product else ()

    @cached_property
    def reads(self) -> frozenset[Buffer]:
        others = (self.guard, self.inside, *self.target.indices)
        return self.body.buffers.union(*(expr.buffers for expr in others))

    @cached_property
    def writes(self) -> frozenset[Buffer]:
        return frozenset([self.buffer])

    def at(self, indices: Sequence[Expr]) -> Expr:
        """The body, for the point at `indices`."""
        return substitution(dict(zip(self.vars, indices)))(self.body)

    def rewritten(self, change: ExprRewrite) -> Stage:
        """With all that it evaluates changed. It writes the same buffer."""
        target = Load(self.buffer, tuple(map(change, self.target.indices)))
        body, guard = change(self.body), change(self.guard)
        lengths = tuple((var, change(length)) for var, length in self.lengths)
        return replace(self, target=target, body=body, guard=guard, lengths=lengths)

    def store(self) -> Store:
        starts_here = self.reducer and not self.accumulates
        first = all_of(nonneg(-var) for var, _ in self.over) if starts_here else FALSE
        return Store(self.target, self.body, self.reducer, first, self.name, self.source)

    def loops(self) -> Stmt:
        """The plain nest: one loop for each axis, in order."""
        if self.guard is FALSE:
            return NOTHING
        return nest(self.extents, when(self.guard, when(self.inside, self.store())))


def nest(extents: Sequence[tuple[Var, int]], body: Stmt) -> Stmt:
    for var, extent in reversed(extents):
        body = For(var, ZERO, as_index(extent), body)
    return body
