"""Sums and products of float16 accumulate in float32, as NumPy's do."""

from dataclasses import replace

from autotune.compiler.ir.build import apply, cast, if_expr, neutral
from autotune.compiler.ir.expr import TRUE, Expr, IfExpr, Load, Op
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import FLOAT16, FLOAT32, dense


def with_wide_accumulator(stage: Stage) -> list[Stage]:
    """Round a reduction of float16 once, at its end.

    s = sum(a[k] * b[k])    =>    wide = sum(float32(a[k]) * float32(b[k]))
                                  s = float16(wide)
    """
    if stage.buffer.dtype is not FLOAT16 or stage.reducer not in ("add", "mul") or not stage.over:
        return [stage]
    wide = Load(dense(f"{stage.name}_wide", stage.shape, FLOAT32), stage.vars)
    term = if_expr(stage.guard, _widened(stage.body), neutral(stage.reducer, FLOAT32))
    total = replace(stage, target=wide, body=term, guard=TRUE, accumulates=False)
    result = apply(stage.reducer, cast(stage.target, FLOAT32), wide) if stage.accumulates else wide
    rounded = replace(stage, body=cast(result, FLOAT16), reducer=None, over=(), accumulates=False)
    return [total, rounded]


def _widened(term: Expr) -> Expr:
    """A product stays one, so that a contraction is still seen to be one."""
    match term:
        case IfExpr(condition, then, otherwise):
            return if_expr(condition, _widened(then), cast(otherwise, FLOAT32))
        case Op("mul", factors):
            return apply("mul", *(cast(factor, FLOAT32) for factor in factors))
        case _:
            return cast(term, FLOAT32)
