"""Checking a loop's indices once, so that its loads stay contiguous."""

from dataclasses import replace

from autotune.compiler.ir.build import all_of, apply, cast, const
from autotune.compiler.ir.expr import TRUE, Expr, Subscript, affine_parts, linear
from autotune.compiler.ir.rewrite import (
    always_evaluated,
    bottom_up,
    evaluated,
    map_children,
    map_exprs,
    nodes,
    substitution,
    walk,
    with_fresh_vars,
)
from autotune.compiler.ir.size import GROWTH_LIMIT, code_size
from autotune.compiler.ir.stmt import For, Kind, Stmt, when
from autotune.compiler.ir.types import INT64
from autotune.compiler.schedule.navigate import loops_in, ranges_along


def check_ranges_once(stmt: Stmt) -> Stmt:
    """Where a loop's bounds come from data, test the ends of each index that follows the loop.

    for k in range(p[i], p[i + 1]):           if 0 <= p[i] and p[i + 1] <= len(a):
        ... a[checked(k)] ...           =>        for k in range(p[i], p[i + 1]): ... a[k] ...
                                              else: the loop as it was
    """
    if isinstance(stmt, For) and stmt.kind is Kind.VECTOR:
        return stmt
    match stmt := map_children(stmt, check_ranges_once):
        case For(_, start, stop, _, Kind.SERIAL, proceed) if (
            proceed is TRUE and not (stop - start).is_pure
        ):
            exprs = [expr for inner in walk(stmt.body) for expr in evaluated(inner)]
            found = (node for node in nodes(*exprs) if isinstance(node, Subscript))
            tests = {node: test for node in found if (test := _in_range(node, stmt))}
            if not tests or 2 * code_size(stmt) > GROWTH_LIMIT:
                return stmt
            unchecked = bottom_up(
                lambda e: e.operands[0] if e in tests else e, lambda e: not e.is_pure
            )
            fast = replace(stmt, body=map_exprs(stmt.body, unchecked))
            return when(all_of(tests.values()), fast, with_fresh_vars(stmt))
        case _:
            return stmt


def _in_range(subscript: Subscript, loop: For) -> Expr | None:
    """A test, before the loop, that the index is in range in all its iterations."""
    inner = loops_in(walk(loop.body))
    bound = {each.var for each in inner}
    terms = dict(affine_parts(subscript.index)[0])
    if not terms.pop(loop.var, 0):
        return None
    within = linear(term for term in terms.items() if term[0] in bound)
    known = always_evaluated(loop.start, loop.stop)
    for atom in terms.keys() - bound:
        if atom.vars & (bound | {loop.var}) or not (atom.is_pure or atom in known):
            return None
    lo, hi = ranges_along(inner).bounds(within)
    if hi - lo >= subscript.extent:
        return None
    ends = [
        substitution({loop.var: at})(subscript.index - within) for at in (loop.start, loop.stop - 1)
    ]
    # Data can be anything, so these are compared as they are, with no algebra that could overflow.
    ranges = [(end, -lo, subscript.extent - 1 - hi) for end in ends]
    ranges.append((loop.stop - loop.start, 0, subscript.extent))
    return all_of(
        apply("le", *pair)
        for value, least, most in ranges
        for pair in (
            (const(least, INT64), cast(value, INT64)),
            (cast(value, INT64), const(most, INT64)),
        )
    )
