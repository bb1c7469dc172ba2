"""Choosing how a loop runs: on threads, in vector lanes, or unrolled."""

from dataclasses import replace

from autotune.compiler.ir.rewrite import walk
from autotune.compiler.ir.stmt import Kind, Program
from autotune.compiler.schedule.legality import check_nesting, obstacle
from autotune.compiler.schedule.navigate import edited, find_loop, loops_in, refusal
from autotune.errors import ScheduleError

_ACTIONS = {
    Kind.PARALLEL: "run loop {} in parallel",
    Kind.VECTOR: "vectorize loop {}",
    Kind.UNROLLED: "unroll loop {}",
}


def set_kind(program: Program, name: str, kind: Kind) -> Program:
    around, loop = find_loop(program, name)
    action = _ACTIONS.get(kind, f"bind loop {{}} to {kind.value}").format(name)
    if reason := obstacle(program, around, loop, kind):
        nest = [other.var.name for other in (*loops_in(around), *loops_in(walk(loop)))]
        free = [n for n in nest if not obstacle(program, *find_loop(program, n), Kind.PARALLEL)]
        choices = f"loops here that can run in parallel: {', '.join(free) or 'none'}"
        raise refusal(action, loop, reason, choices)
    program = edited(program, loop, replace(loop, kind=kind))
    if kind is not Kind.UNROLLED:
        check_nesting(program.body, action)
    return program


def thread_kind(axis: str) -> Kind:
    kinds = {kind.value: kind for kind in Kind if kind.is_bound}
    if axis not in kinds:
        raise ScheduleError(f"{axis!r} is no thread index\n  they are: {', '.join(kinds)}")
    return kinds[axis]
