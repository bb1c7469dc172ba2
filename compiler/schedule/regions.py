"""Which part of a buffer the body of a loop reads."""

from collections.abc import Iterator

from autotune.compiler.ir.expr import ZERO, Expr, Load, Var, affine_parts, linear
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import children, evaluated, loads
from autotune.compiler.ir.stmt import For, Stmt
from autotune.compiler.ir.types import Buffer


def region_read(body: Stmt, buffer: Buffer, facts: Facts) -> list[tuple[Expr, int]]:
    """For each axis, the start and the constant extent of a box around all that `body` reads.

    A start depends only on variables bound outside `body`. Guards are ignored, so the box of a
    tile at the edge may stick out of the buffer.
    """
    accesses = list(_accesses(body, buffer, facts, frozenset()))
    box: list[tuple[Expr, int]] = []
    for axis, extent in enumerate(buffer.shape):
        anchors, ends = set(), []
        for load, inner, ranges in accesses:
            index = ranges.simplify(load.indices[axis])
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
    for child in children(stmt):
        yield from _accesses(child, buffer, facts, inner)
