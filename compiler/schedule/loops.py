"""Reshaping a loop nest: split, fuse and reorder."""

import math
from collections.abc import Sequence
from dataclasses import replace

from autotune.compiler.ir.build import floordiv, less, ravel, unravel
from autotune.compiler.ir.dependence import reversed_by
from autotune.compiler.ir.expr import TRUE, ZERO, Const, Expr, Var, as_index
from autotune.compiler.ir.rewrite import map_children, substitute, substitution
from autotune.compiler.ir.stage import nest
from autotune.compiler.ir.stmt import For, Kind, Program, Stmt, when
from autotune.compiler.schedule.legality import check_nesting, conflicts, obstacle, unstaged
from autotune.compiler.schedule.navigate import Names, edited, find_loop, loops_in, refusal
from autotune.compiler.schedule.sinking import perfect_nest


def split(program: Program, name: str, factors: Sequence[int]) -> tuple[Program, list[str]]:
    """Turn one loop into a nest whose inner loops have the extents `factors`.

    for i in range(10): A(i)    =>    for i0 in range(3):
                                          for i1 in range(4):
                                              if i0 * 4 + i1 < 10: A(i0 * 4 + i1)
    """
    _, loop = find_loop(program, name)
    action = f"split loop {name}"
    _require_serial(loop, action)
    if not factors or not all(isinstance(factor, int) and factor > 0 for factor in factors):
        raise refusal(action, loop, f"factors must be positive integers, not {list(factors)}")
    names = Names(program)
    stem = f"{name}_" if name[-1].isdigit() else name
    parts = [Var(names.fresh(f"{stem}{level}")) for level in range(len(factors) + 1)]
    return edited(program, loop, tile(loop, parts, factors)), [var.name for var in parts]


def tile(loop: For, parts: Sequence[Var], factors: Sequence[int]) -> For:
    """The rewrite behind `split`. It keeps the order of iterations, so it is always legal."""
    length, step = loop.stop - loop.start, math.prod(factors)
    position = ravel(parts, [0, *factors])
    body = substitute(loop.body, {loop.var: loop.start + position})
    if loop.extent is None or loop.extent % step:
        body = when(less(position, length), body)
    inner = nest(list(zip(parts[1:], factors)), body)
    return For(parts[0], ZERO, floordiv(length + (step - 1), step), inner)


def fuse(program: Program, names: Sequence[str]) -> tuple[Program, str]:
    """Turn nested loops into one. This too keeps the order of iterations.

    for i in range(3):                =>    for i_j in range(12):
        for j in range(4): A(i, j)              A(i_j // 4, i_j % 4)
    """
    action = f"fuse loops {', '.join(names)}"
    program, around, loops = perfect_nest(program, names, action)
    if [loop.var.name for loop in loops] != list(names):
        order = ", ".join(loop.var.name for loop in loops)
        raise refusal(action, loops[0], f"they must be adjacent and in order; the nest is {order}")
    extents = []
    for loop in loops:
        _require_serial(loop, action)
        if not loop.extent:
            raise refusal(action, loop, f"{loop.var.name} has no constant, positive extent")
        extents.append(loop.extent)
    fused = Var(Names(program).fresh("_".join(names)))
    indices: dict[Var, Expr] = {}
    for loop, position in zip(loops, unravel(fused, extents)):
        # An index must mention the fused variable only if it moves with it.
        position = ZERO if loop.extent == 1 < math.prod(extents) else position
        indices[loop.var] = substitution(indices)(loop.start) + position
    merged = For(fused, ZERO, as_index(math.prod(extents)), substitute(loops[-1].body, indices))
    sized = [loop for loop in loops if loop.extent != 1 and program.is_staged]
    are_reduced = {bool(conflicts(program, around, loop)) for loop in sized}
    program = edited(program, loops[0], merged)
    # A loop that is partly reduced over is no longer one of a stage's axes.
    return unstaged(program) if len(are_reduced) > 1 else program, fused.name


def reorder(program: Program, names: Sequence[str]) -> Program:
    """Put the named loops of one nest in the given order. The others keep their places."""
    action = f"reorder loops {', '.join(names)}"
    program, around, loops = perfect_nest(program, names, action)
    present = [loop.var.name for loop in loops]
    wanted = iter(names)
    order = [present.index(next(wanted) if name in names else name) for name in present]
    if not program.is_staged and (found := reversed_by(loops, order, loops_in(around))):
        raise refusal(action, loops[0], f"{found}, which would then come first")
    body, inside = loops[-1].body, set[Var]()
    for loop in reversed([loops[at] for at in order]):
        for later in inside & (loop.start.vars | loop.stop.vars):
            raise refusal(action, loop, f"the bounds of {loop.var.name} depend on {later.name}")
        body = replace(loop, body=body)
        inside.add(loop.var)
    check_nesting(body, action)
    program = edited(program, loops[0], body)
    # A loop that moves outward may come to carry what an outer one did.
    for loop in () if program.is_staged else loops:
        if reason := obstacle(program, *find_loop(program, loop.var.name), loop.kind):
            raise refusal(action, loop, f"{loop.var.name} is {loop.kind.value}, but then {reason}")
    return program


def drop_unit_loops(stmt: Stmt) -> Stmt:
    """Replace each loop of one iteration by its body."""
    values: dict[Var, Expr] = {}

    def drop(stmt: Stmt) -> Stmt:
        if isinstance(stmt, For) and stmt.extent == 1 and isinstance(stmt.start, Const):
            values[stmt.var] = stmt.start
            return drop(stmt.body)
        return map_children(stmt, drop)

    return substitute(drop(stmt), values)


def _require_serial(loop: For, action: str) -> None:
    if loop.kind is not Kind.SERIAL:
        raise refusal(action, loop, f"{loop.var.name} is already {loop.kind.value}")
    if loop.proceed is not TRUE:
        raise refusal(action, loop, f"{loop.var.name} may end early")
