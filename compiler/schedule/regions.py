"""Which part of a buffer the body of a loop reads."""

from collections.abc import Iterator

from autotune.compiler.ir.build import all_of, conjuncts
from autotune.compiler.ir.expr import ZERO, Expr, Load, Var, affine_parts, linear
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import children, evaluated, loads
from autotune.compiler.ir.stmt import NOTHING, For, If, Stmt
from autotune.compiler.ir.types import Buffer


def region_read(body: Stmt, buffer: Buffer, facts: Facts) -> list[tuple[Expr, int]]:
    """For each axis, the start and the constant extent of a box around all that `body` reads.

    A start depends only on variables bound outside `body`. The extent is the same for all their
    values, so the box of a tile at the edge may stick out of the buffer.
    """
    accesses = list(_accesses(body, buffer, facts, frozenset()))
    box: list[tuple[Expr, int]] = []
    for axis, extent in enumerate(buffer.shape):
        anchors, ends = set(), list[int]()
        for load, inner, ranges in accesses:
            index = load.indices[axis]
            index = index if index.depth < 2 else ranges.simplify(index)
            terms, _ = affine_parts(index)
            anchor = linear(
                (atom, factor) for atom, factor in terms if atom.is_pure and not atom.vars & inner
            )
            anchors.add(anchor)
            ends += ranges.bounds(index - anchor)
        span = max(ends) - min(ends) + 1
        fits = len(anchors) == 1 and span < 2 * extent
        box.append((anchors.pop() + min(ends), span) if fits else (ZERO, extent))
    return box


def _accesses(
    stmt: Stmt, buffer: Buffer, facts: Facts, inner: frozenset[Var]
) -> Iterator[tuple[Load, frozenset[Var], Facts]]:
    for load in loads(*(expr for expr in evaluated(stmt) if buffer in expr.buffers)):
        if load.buffer is buffer:
            yield load, inner, facts
    if isinstance(stmt, For):
        facts, inner = facts.inside(stmt.var, stmt.start, stmt.stop), inner | {stmt.var}
    if isinstance(stmt, If) and stmt.otherwise is NOTHING:
        facts = facts.assuming(all_of(c for c in conjuncts(stmt.condition) if c.vars <= inner))
    for child in children(stmt):
        yield from _accesses(child, buffer, facts, inner)
