"""Patterns of access, by which groups are formed and templates are chosen."""

from dataclasses import dataclass

from autotune.compiler.ir.expr import Expr, IfExpr, Op, Var
from autotune.compiler.ir.rewrite import substitution
from autotune.compiler.ir.stage import Stage


@dataclass(frozen=True)
class Contraction:
    """A sum of products in which each factor is reused along some axis of the other: a matrix
    product or a convolution, but not a dot product or a depthwise convolution."""

    factors: tuple[Expr, Expr]
    own_axes: tuple[list[Var], list[Var]]  # the spatial axes that only that factor depends on


def contraction_of(stage: Stage) -> Contraction | None:
    if not (factors := _factors(stage)):
        return None
    left, right = factors
    axes = [var for var, extent in stage.axes if extent > 1]
    only_left, only_right = (
        [var for var in axes if var in mine.vars - theirs.vars]
        for mine, theirs in ((left, right), (right, left))
    )
    return Contraction((left, right), (only_left, only_right)) if only_left and only_right else None


def is_symmetric(stage: Stage, i: Var, j: Var) -> bool:
    """Whether it defines a product that is the same with `i` and `j` exchanged, as `a @ a.T` is."""
    extents, exchange = dict(stage.axes), substitution({i: j, j: i})
    if not stage.defines or extents[i] != extents[j] or not (factors := _factors(stage)):
        return False
    body, (left, right) = stage.body, factors
    rest = (body.condition, body.otherwise) if isinstance(body, IfExpr) else ()
    return exchange(left) is right and all(exchange(each) is each for each in rest)


def _factors(stage: Stage) -> tuple[Expr, ...]:
    term = stage.body.then if isinstance(stage.body, IfExpr) else stage.body
    is_product = stage.reducer == "add" and isinstance(term, Op) and term.name == "mul"
    return term.operands if is_product else ()
