"""Making explicit which updates of a reduction start it, and which do nothing."""

from dataclasses import replace

from autotune.compiler.ir.build import apply
from autotune.compiler.ir.expr import FALSE, IfExpr, Var
from autotune.compiler.ir.rewrite import map_children
from autotune.compiler.ir.stmt import For, Kind, Stmt, Store, block, when


def lower_reductions(stmt: Stmt, lane: Var | None = None) -> Stmt:
    """Turn a store's `first`, and a term that is conditional on data, into statements.

    c[i] += v, first where k == 0    =>    if k == 0: c[i] = 0 + v
                                           else: c[i] += v

    c[i] += v if m[k] else 0         =>    if m[k]: c[i] += v
    """
    if not isinstance(stmt, Store) or stmt.reducer is None:
        lane = stmt.var if isinstance(stmt, For) and stmt.kind is Kind.VECTOR else lane
        return map_children(stmt, lambda child: lower_reductions(child, lane))
    clear, update = stmt.reset(), replace(stmt, first=FALSE)
    match stmt.value:
        # Conditions on indices alone are better off as masks on the loads.
        case IfExpr(condition, term, otherwise) if (
            otherwise is clear.value and not condition.is_pure
        ):
            guarded = when(condition, lower_reductions(replace(update, value=term), lane))
            return block([when(stmt.first, clear), guarded])
        case value if lane not in stmt.first.vars:
            start = replace(clear, value=apply(stmt.reducer, clear.value, value))
            return when(stmt.first, start, update)
        case _:
            return block([when(stmt.first, clear), update])
