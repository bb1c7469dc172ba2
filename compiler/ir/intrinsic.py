"""Logical intrinsics: named operations that stay whole until a late pass expands them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from autotune.compiler.ir.expr import Expr, Load, Var, affine_parts
from autotune.compiler.ir.rewrite import bottom_up
from autotune.compiler.ir.types import Buffer


@dataclass(frozen=True)
class Instruction:
    """An LLVM intrinsic that does `lanes` of the operation at once. Each operand is a vector that
    holds the parameter's elements for the first lane, then those for the second, and so on."""

    name: str
    lanes: int


@dataclass(frozen=True)
class Expansion:
    features: frozenset[str]  # what the target must have
    form: Expr | Instruction


@dataclass(frozen=True)
class Pattern:
    """The loop that an intrinsic can replace: `params[0] = reducer(params[0], term)` for `var` in
    `range(extent)`."""

    reducer: str
    var: Var
    extent: int
    term: Expr


@dataclass(frozen=True, eq=False)
class Intrinsic:
    """A function of scalars and short vectors, without effects. `definition` is its meaning. The
    first expansion that fits the target replaces it; failing that, a portable definition does."""

    name: str
    params: tuple[Buffer, ...]
    definition: Expr
    expansions: tuple[Expansion, ...] = ()
    is_portable: bool = True
    pattern: Pattern | None = None

    def by_parameter(self, args: Sequence[Expr]) -> list[tuple[Expr, ...]]:
        rest = iter(args)
        return [tuple(islice(rest, param.size)) for param in self.params]

    def meaning(self, args: Sequence[Expr], form: Expr | None = None) -> Expr:
        """The definition, or another form of it, applied to `args`."""
        elements = dict(zip(self.params, self.by_parameter(args)))

        def bind(expr: Expr) -> Expr:
            if not isinstance(expr, Load):
                return expr
            return elements[expr.buffer][sum(affine_parts(index)[1] for index in expr.indices)]

        return bottom_up(bind, lambda expr: expr.buffers)(form or self.definition)
