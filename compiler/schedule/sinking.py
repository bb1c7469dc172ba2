"""Making a nest perfect, by sinking what sits between its loops into the innermost one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from autotune.compiler.ir.build import nonneg
from autotune.compiler.ir.expr import TRUE, Expr, Load
from autotune.compiler.ir.rewrite import map_exprs, redirection, writes
from autotune.compiler.ir.stmt import (
    NOTHING,
    Allocate,
    Block,
    For,
    If,
    Kind,
    Program,
    Stmt,
    block,
    when,
)
from autotune.compiler.ir.types import Buffer, dense
from autotune.compiler.schedule.legality import unstaged
from autotune.compiler.schedule.navigate import edited, find_loop, loops_in, refusal, wrap


def perfect_nest(
    program: Program, names: Sequence[str], action: str
) -> tuple[Program, list[Stmt], list[For]]:
    """An equal program in which nothing stands between the outermost and the innermost of the
    named loops; the statements around that nest; and its loops.

    for y in range(20):                         for y in range(20):
        out[y] = 0                        =>        for i in range(32):
        for i in range(32): out[y] += ...               if i == 0: out[y] = 0
                                                        out[y] += ...
    """
    if not names or len(set(names)) < len(names):
        raise refusal(action, program.body, "name each loop once")
    found = [find_loop(program, name) for name in names]
    around, innermost = max(found, key=lambda pair: len(pair[0]))
    if not {loop for _, loop in found} <= {*around, innermost}:
        raise refusal(action, innermost, "they are not all in one nest")
    path = [*around[min(len(outer) for outer, _ in found) :], innermost]
    if program.is_staged and any(isinstance(stmt, Block | Allocate) for stmt in path):
        return perfect_nest(unstaged(program), names, action)
    for loop in loops_in(path):
        if loop.proceed is not TRUE:
            raise refusal(action, loop, f"{loop.var.name} may end early")
        if not (loop.start.buffers | loop.stop.buffers).isdisjoint(writes(path[0])):
            raise refusal(action, loop, f"the bounds of {loop.var.name} are computed in the nest")

    loops, body = [innermost], innermost.body
    buffers: list[Buffer] = []
    for stmt, child in reversed(list(pairwise(path))):
        match stmt:
            case For():
                loops.insert(0, stmt)
                for at, buffer in enumerate(buffers):
                    buffers[at], body = _one_for_each(stmt, buffer, body, action)
            case Allocate(own):
                buffers[:0] = own
            case If(condition, _, otherwise) if otherwise is NOTHING:
                _require_stable(condition, loops, path[0], action)
                body = when(condition, body)
            case Block(stmts):
                at = stmts.index(child)
                first = _only_once(block(stmts[:at]), loops, False, action)
                body = block([first, body, _only_once(block(stmts[at + 1 :]), loops, True, action)])
            case _:
                raise refusal(action, stmt, "an `else` sits between them")
    for at in reversed(range(len(loops))):
        body = loops[at] = replace(loops[at], body=body)
    return (
        edited(program, path[0], wrap(buffers, [body])),
        around[: len(around) + 1 - len(path)],
        loops,
    )


def _only_once(stmt: Stmt, loops: list[For], at_end: bool, action: str) -> Stmt:
    """`stmt`, run in the first or the last iteration of `loops`."""
    for loop in () if stmt is NOTHING else loops:
        if not loop.extent:
            reason = f"statements sit beside {loop.var.name}, which may not run at all"
            raise refusal(action, loop, reason)
        if loop.kind is not Kind.SERIAL and loop.kind is not Kind.UNROLLED:
            raise refusal(action, loop, f"statements sit beside the {loop.kind.value} loop")
        stmt = when(nonneg(loop.var + 1 - loop.stop if at_end else loop.start - loop.var), stmt)
    return stmt


def _require_stable(condition: Expr, loops: list[For], nest: Stmt, action: str) -> None:
    if not condition.buffers.isdisjoint(writes(nest)):
        raise refusal(action, nest, "a condition between them reads what the nest writes")
    if not all(loop.start.is_pure and loop.stop.is_pure for loop in loops):
        raise refusal(action, nest, "a condition between them guards the reading of their bounds")


def _one_for_each(loop: For, buffer: Buffer, body: Stmt, action: str) -> tuple[Buffer, Stmt]:
    """Lift a buffer out of a loop, giving it an axis so that each iteration keeps its own."""
    if loop.extent is None:
        raise refusal(action, loop, f"{buffer.name} is local to {loop.var.name}, of unknown extent")
    wider = dense(buffer.name, (loop.extent, *buffer.shape), buffer.dtype)
    own = redirection(buffer, lambda indices: Load(wider, (loop.var - loop.start, *indices)))
    return wider, map_exprs(body, own)
