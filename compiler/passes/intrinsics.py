"""Expanding logical intrinsics, which stay whole through scheduling, for the target."""

from dataclasses import replace

from autotune.compiler.ir.build import apply, neutral
from autotune.compiler.ir.expr import Expr, Invoke, Op
from autotune.compiler.ir.intrinsic import Expansion, Instruction, Intrinsic
from autotune.compiler.ir.rewrite import bottom_up, map_children, map_own_exprs
from autotune.compiler.ir.stmt import For, Kind, Stmt
from autotune.compiler.passes.elementary.table import FUNCTIONS, expand_function
from autotune.compiler.target import Target
from autotune.errors import UnsupportedError


def expand_intrinsics(stmt: Stmt, target: Target, lanes: int = 1) -> Stmt:
    """An `Invoke` that remains has one expansion, an instruction that fits where it stands; or it
    has none, and is a math function, whose definition is the target's code for it."""

    def expand(expr: Expr) -> Expr:
        match expr:
            case Op(name, args) if name in FUNCTIONS:
                return expand_function(name, args, target)
            # Python's `min` and `max`, which pass over a NaN in their second operand.
            case Op("min" | "max" as name, (a, Op("where", (Op("ne", (x, y)), start, b)))) if (
                x is y is b and start is neutral(name, a.dtype)
            ):
                return apply("where", apply("lt", *((b, a) if name == "min" else (a, b))), b, a)
            case Invoke(intrinsic, args):
                form = _choose(intrinsic, target, lanes)
                if isinstance(form.form, Instruction):
                    return Invoke(replace(intrinsic, expansions=(form,)), args)
                return intrinsic.meaning(args, rewrite(form.form))
            case _:
                return expr

    rewrite = bottom_up(expand, lambda expr: expr.operands)
    if isinstance(stmt, For) and stmt.kind is Kind.VECTOR:
        lanes = stmt.lanes
    inner = map_children(stmt, lambda child: expand_intrinsics(child, target, lanes))
    return map_own_exprs(inner, rewrite)


def _choose(intrinsic: Intrinsic, target: Target, lanes: int) -> Expansion:
    for expansion in intrinsic.expansions:
        fits = not isinstance(expansion.form, Instruction) or expansion.form.lanes == lanes
        if fits and expansion.features <= target.features:
            return expansion
    if not intrinsic.is_portable:
        raise UnsupportedError(
            f"the intrinsic {intrinsic.name} has no expansion for {target.cpu} at {lanes} lanes"
        )
    return Expansion(frozenset(), intrinsic.definition)
