"""What one iteration of a loop may owe to another, and how kinds of loop may nest."""

from collections.abc import Sequence
from dataclasses import replace

from autotune.compiler.ir.dependence import Access, Conflict, carried
from autotune.compiler.ir.expr import FALSE, TRUE, Const
from autotune.compiler.ir.rewrite import allocated, map_children, stores, walk
from autotune.compiler.ir.stmt import For, Kind, Program, Stmt, Store, block, when
from autotune.compiler.schedule.navigate import Names, loops_in, refusal


def conflicts(program: Program, around: Sequence[Stmt], loop: For) -> list[Conflict]:
    """The dependences that `loop` carries, those that fix its order first."""
    if loop.extent in (0, 1):
        return []
    if not program.is_staged:
        return sorted(carried(loop, loops_in(around)), key=lambda found: found.is_reduction)
    # In stages each element has one definition, so only a reduction meets an element twice.
    private = set(allocated(loop))
    updates = [
        Access(store.target, store, (), ())
        for store in stores(loop)
        if store.target.buffer not in private and loop.var not in store.target.vars
    ]
    return [Conflict(loop, update, update, 1) for update in updates]


def unstaged(program: Program) -> Program:
    """The program as plain loops, for a step after which they are no longer stages' axes. Each
    reduction's start becomes a store, which dependence analysis can see."""

    def explicit(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Store) or stmt.first is FALSE:
            return map_children(stmt, explicit)
        start = replace(stmt.reset(), stage=names.fresh(f"{stmt.stage}_init"))
        return block([when(stmt.first, start), replace(stmt, first=FALSE)])

    names = Names(program)
    return replace(program, body=explicit(program.body), is_staged=False)


def obstacle(program: Program, around: Sequence[Stmt], loop: For, kind: Kind) -> str | None:
    """Why `loop` cannot be of this kind, if it cannot."""
    if kind is Kind.SERIAL:
        return None
    if loop.proceed is not TRUE:
        return "it may end early"
    if kind in (Kind.VECTOR, Kind.UNROLLED) and loop.extent is None:
        return "its extent is not a constant; split it first"
    if kind is Kind.UNROLLED:
        return None
    for found in conflicts(program, around, loop):
        # Lanes that all update one element are combined by the reducer.
        if not (kind is Kind.VECTOR and found.is_reduction and _is_uniform(found)):
            return str(found)
    return None


def _is_uniform(found: Conflict) -> bool:
    """Whether each of the two accesses names the same element in all lanes."""
    private = set(allocated(found.loop))
    irregular = {
        loop.var for loop in loops_in(walk(found.loop)) if not isinstance(loop.start, Const)
    }
    irregular.add(found.loop.var)
    return all(
        access.element.buffers.isdisjoint(private) and access.element.vars.isdisjoint(irregular)
        for access in (found.earlier, found.later)
    )


def check_nesting(root: Stmt, action: str) -> None:
    """Threads do not start threads, and lanes have neither threads nor lanes of their own."""
    for outer in loops_in(walk(root)):
        if outer.kind in (Kind.SERIAL, Kind.UNROLLED):
            continue
        for inner in loops_in(walk(outer.body)):
            is_threaded = inner.kind is Kind.PARALLEL or inner.kind.is_bound
            if inner.kind is outer.kind or (outer.kind is Kind.VECTOR and is_threaded):
                first, second = (
                    f"{loop.kind.value} loop {loop.var.name}" for loop in (inner, outer)
                )
                raise refusal(action, inner, f"the {first} would be inside the {second}")
