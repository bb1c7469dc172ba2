"""Patterns of access, by which groups are formed and templates are chosen."""

from dataclasses import dataclass

from autotune.compiler.ir.expr import Expr, Var
from autotune.compiler.ir.stage import Stage


@dataclass(frozen=True)
class Contraction:
    """A sum of products in which each factor is reused along some axis of the other: a matrix
    product or a convolution, but not a dot product or a depthwise convolution."""

    factors: tuple[Expr, Expr]
    own_axes: tuple[list[Var], list[Var]]  # the spatial axes that only that factor depends on


def contraction_of(stage: Stage) -> Contraction | None:
    if not stage.factors:
        return None
    left, right = stage.factors
    axes = [var for var, extent in stage.axes if extent > 1]
    only_left, only_right = (
        [var for var in axes if var in mine.vars - theirs.vars]
        for mine, theirs in ((left, right), (right, left))
    )
    return Contraction((left, right), (only_left, only_right)) if only_left and only_right else None
